from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_sim.world.air import Air
from visionair_sim.world.camera import MAX_ROLL_DEG, MAX_SHIFT, MAX_ZOOM, Pose, random_camera
from visionair_sim.world.optics import Sun, render
from visionair_sim.world.scene import HEIGHT, WIDTH, Kind, random_scene

rng = np.random.default_rng
NOON = Sun(50, 180)


def test_visibility_matches_koschmieders_rule_worked_by_hand():
    # 100 µg/m³ at 4 m²/g is 0.4 per km, and clean air adds 0.012: 3.912 / 0.412 = 9.5 km.
    dry = Air(100, humidity_pct=0)
    assert 3.912 / dry.extinction_per_km()[1] == pytest.approx(9.5, rel=0.02)


def test_humid_air_swells_particles_and_greys_them():
    dry, humid = (Air(50, humidity_pct=rh).particles_per_km() for rh in (20, 90))
    assert 1.8 < humid[1] / dry[1] < 3
    assert 1 < humid[2] / humid[0] < dry[2] / dry[0]


@pytest.mark.parametrize("wet", [{"fog_per_km": 1.0}, {"precip_mm": 8.0}])
def test_fog_and_rain_hide_the_view_without_the_colour_of_smog(wet):
    red, green, blue = Air(5, **wet).extinction_per_km()
    smog = Air(200).extinction_per_km()
    assert green == pytest.approx(smog[1], rel=0.2)
    assert blue / red < 1.05 < 1.3 < smog[2] / smog[0]


def test_the_extinction_can_be_read_back_from_a_black_scene():
    scene = random_scene(rng(3))
    black = replace(scene, albedo=0 * scene.albedo, kind=np.full_like(scene.kind, Kind.WALL))
    air = Air(60)
    column = render(black, air, NOON, rng(0))[:, 200].astype(float)
    airlight = render(replace(black, distance_km=black.distance_km + 1e4), air, NOON, rng(0))
    solid = np.isfinite(scene.depth_km[:, 200])
    contrast = 1 - column[solid] / airlight[solid, 200]
    measured = -np.log(contrast) / scene.depth_km[solid, 200, None]
    assert np.allclose(measured, air.extinction_per_km(), rtol=0.01)


def test_the_sky_pales_step_by_step():
    scene = random_scene(rng(1))
    skies = [render(scene, Air(pm25), NOON, rng(0))[5].mean(axis=0) for pm25 in (3, 30, 100, 400)]
    blueness = [blue / red for red, _, blue in skies]
    assert blueness == sorted(blueness, reverse=True)
    assert blueness[0] > 2
    assert blueness[-1] < 1.15


def test_walls_are_bright_with_the_sun_behind_the_camera_and_dull_under_cloud():
    scene = random_scene(rng(2))
    walls = (scene.kind[scene.surface] == Kind.WALL) & (scene.depth_km < 1)

    def brightness(turn_deg, cloud_cover):
        sun = Sun(30, scene.heading_deg + turn_deg)
        return render(scene, Air(5, cloud_cover=cloud_cover), sun, rng(0))[walls].mean()

    assert brightness(180, 0) > 2 * max(brightness(0, 0), brightness(180, 1))


def test_trees_lose_their_green_in_winter():
    scene = random_scene(rng(2))
    trees = scene.kind[scene.surface] == Kind.TREE
    summer, winter = (render(scene, Air(5), NOON, rng(0), leaf)[trees].mean(0) for leaf in (1, 0))
    assert summer[1] > summer[0]
    assert winter[1] < winter[0]


@given(
    st.integers(0, 10**6),
    st.builds(
        Air,
        pm25=st.floats(0, 1000),
        humidity_pct=st.floats(0, 100),
        fog_per_km=st.floats(0, 20),
        cloud_cover=st.floats(0, 1),
    ),
    st.builds(Sun, st.floats(5, 90), st.floats(0, 360)),
)
def test_any_scene_has_sky_depth_and_finite_light(seed, air, sun):
    scene = random_scene(rng(seed))
    depth_km = scene.depth_km
    assert np.isinf(depth_km).mean() > 0.05
    assert depth_km.min() < 0.5
    assert np.isfinite(depth_km[scene.horizon_px :]).all()
    radiance = render(scene, air, sun, rng(seed))
    assert np.isfinite(radiance).all()
    assert radiance.min() > 0


def test_the_worst_shake_leaves_no_blank_border():
    camera = replace(random_camera(rng(0)), vignetting=0, noise=0)
    even = np.ones((HEIGHT, WIDTH, 3), np.float32)
    for x, y, roll in product((-1, 1), repeat=3):
        pose = Pose(x * MAX_SHIFT, y * MAX_SHIFT, roll * MAX_ROLL_DEG, 1 - MAX_ZOOM)
        assert np.ptp(camera.develop(even, pose, rng(0)), axis=(0, 1)).max() <= 1
