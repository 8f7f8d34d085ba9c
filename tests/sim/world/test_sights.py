"""Mountains, water, snow, smoke, glare and tone mapping against what physics says of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_sim.world import water
from visionair_sim.world.air import Air
from visionair_sim.world.camera import Pose, random_camera
from visionair_sim.world.mountains import curvature_drop_km
from visionair_sim.world.optics import Sun, render
from visionair_sim.world.scene import HEIGHT, WIDTH, Kind, random_scene
from visionair_sim.world.snow import Snow
from visionair_sim.world.terrain import Terrain, terrain_of

rng = np.random.default_rng
NOON = Sun(50, 180)


@pytest.fixture(scope="module")
def coast():
    """A bay with much water and mountain in sight, the nearest range beyond 12 km."""
    for seed in range(200):
        scene = random_scene(rng(seed), Terrain(mountain_share=1, sea_share=1))
        peaks, sea = pixels(scene, Kind.MOUNTAIN), pixels(scene, Kind.SEA)
        if peaks.sum() > 5000 and sea.sum() > 10_000 and scene.depth_km[peaks].min() > 12:
            return scene
    pytest.fail("no seed gives such a coast")


def pixels(scene, kind):
    return scene.kind[scene.surface] == kind


def contrast_with_sky(scene, air):
    """Each pixel's darkening of the sky that would be there without it."""
    empty = replace(scene, surface=np.zeros_like(scene.surface))
    with_land, without = (render(s, air, NOON, rng(0))[..., 1] for s in (scene, empty))
    return 1 - with_land[: scene.horizon_px] / without[: scene.horizon_px]


def test_the_earth_curves_away_as_the_sailors_rule_says():
    # With refraction the horizon is 3.86 √h km from an eye h metres up.
    assert curvature_drop_km(3.86 * 100**0.5) == pytest.approx(0.1, rel=0.01)


def test_a_summit_is_seen_through_less_haze_than_its_foot():
    air = Air(50, mixing_height_km=0.5)
    foot, summit = air.transmission(np.array([20.0, 20.0]), np.array([0.0, 2.0]))
    heights_km = np.linspace(0, 2, 2001)
    along = air.extinction_per_km()[1] - air.particles_per_km()[1] * (1 - np.exp(-heights_km / 0.5))
    assert foot == pytest.approx(np.exp(-20 * air.extinction_per_km()))
    assert summit[1] == pytest.approx(np.exp(-20 * along.mean()), rel=0.01)


def test_far_mountains_in_clean_air_are_as_pale_as_near_ones_in_dirty_air():
    clean, dirty = (
        Air(pm25).transmission(np.array([km]), np.zeros(1))[0, 1]
        for pm25, km in ((4, 50), (70, 4.7))
    )
    assert clean == pytest.approx(dirty, rel=0.1)


@pytest.mark.parametrize(
    "air",
    [
        Air(300, mixing_height_km=2),
        Air(3, precip_mm=3, cloud_cover=1),
        Air(3, precip_mm=1, snow_share=1, cloud_cover=1),
    ],
)
def test_mountains_vanish_without_an_outline_beyond_the_visibility(coast, air):
    peaks = pixels(coast, Kind.MOUNTAIN)[: coast.horizon_px]
    assert np.median(contrast_with_sky(coast, Air(3))[peaks]) > 0.1
    # 2% is the least contrast that an eye sees.
    assert np.quantile(np.abs(contrast_with_sky(coast, air)[peaks]), 0.95) < 0.02


def test_low_cloud_hides_summits_and_leaves_the_town_clear(coast):
    overcast = Air(3, cloud_cover=1)
    low = replace(overcast, cloud_base_km=0.3)
    summits = coast.height_km[coast.surface][: coast.horizon_px] > 0.7
    assert np.median(contrast_with_sky(coast, overcast)[summits]) > 0.1
    assert np.median(np.abs(contrast_with_sky(coast, low)[summits])) < 0.01
    high_town, low_town = (render(coast, air, NOON, rng(0)) for air in (overcast, low))
    assert np.array_equal(high_town[coast.horizon_px :], low_town[coast.horizon_px :])


def test_water_reflects_as_fresnels_equations_say():
    # Unpolarised light, refractive index 1.333.
    reflected = water.reflectance(np.cos(np.radians([0, 80, 90])))
    assert reflected == pytest.approx([0.020, 0.348, 1], rel=0.17)


def test_glitter_reflects_as_much_sunlight_as_a_flat_sea():
    down, bearing = np.radians(np.mgrid[0.25:90:0.5, -180:180:0.5])
    glitter = water.glitter(down, bearing, np.radians(60), wind_ms=2)
    leaving = (glitter * np.sin(down) * np.cos(down)).sum() * np.radians(0.5) ** 2 / np.pi
    assert leaving / np.sin(np.radians(60)) == pytest.approx(0.021, rel=0.2)


def test_the_sea_takes_the_skys_colour_and_glitters_under_the_sun(coast):
    sea = pixels(coast, Kind.SEA)

    def seen(turn_deg, cloud_cover):
        sun = Sun(20, coast.heading_deg + turn_deg)
        return render(coast, Air(3, cloud_cover=cloud_cover), sun, rng(0))[sea]

    blue, grey = seen(180, 0).mean(axis=0), seen(180, 1).mean(axis=0)
    assert blue[2] / blue[0] > 1.1 * grey[2] / grey[0]
    assert seen(0, 0).max() > 5 * seen(180, 0).max()


def test_snow_hides_more_than_the_same_water_as_rain():
    rain, snow = (3.912 / Air(0, precip_mm=1, snow_share=s).extinction_per_km()[1] for s in (0, 1))
    assert 10 < rain < 20
    assert 0.6 < snow < 3


def test_lying_snow_whitens_land_and_summits_but_not_the_sea(coast):
    bare, white, capped = (
        render(coast, Air(3), NOON, rng(0), snow=snow).mean(axis=2)
        for snow in (Snow(), Snow(cover=1), Snow(line_km=0.4))
    )
    land, sea = pixels(coast, Kind.LEVEL), pixels(coast, Kind.SEA)
    summits = coast.height_km[coast.surface] > 0.7
    assert white[land].mean() > 3 * bare[land].mean()
    assert np.array_equal(white[sea], bare[sea])
    assert capped[summits].mean() > 1.3 * bare[summits].mean()
    assert np.array_equal(capped[land], bare[land])


def test_smoke_browns_the_sky(coast):
    haze = Air(60, aloft_optical_depth=1)
    grey, brown = (
        render(coast, air, NOON, rng(0))[:20].mean(axis=(0, 1))
        for air in (haze, replace(haze, smoke_absorption=0.1))
    )
    assert brown[0] > brown[1] > brown[2]
    assert brown[0] / brown[2] > 1.15 * grey[0] / grey[2]


def test_the_browner_the_smoke_the_darker_and_more_orange_the_day(coast):
    skies = np.array(
        [
            render(coast, Air(600, smoke_absorption=depth), NOON, rng(0))[:20].mean(axis=(0, 1))
            for depth in (0.02, 0.25, 0.7)
        ]
    )
    red, green, blue = skies.T
    assert (np.diff(green) < 0).all()
    assert (np.diff(red / blue) > 0).all()
    assert red[-1] > green[-1] > 2 * blue[-1]


def test_clouds_show_through_rain_but_not_through_smoke_as_thick(coast):
    rain = Air(3, precip_mm=2, cloud_cover=0.7)
    per_pm25 = Air(1).particles_per_km()[1]
    smoke = Air(3 + rain.rain_per_km() / per_pm25, cloud_cover=0.7)
    assert smoke.extinction_per_km()[1] == pytest.approx(rain.extinction_per_km()[1], rel=0.01)
    in_rain, in_smoke = (
        np.diff(np.log(render(coast, air, NOON, rng(0))[:20, ::4, 1])).std()
        for air in (rain, smoke)
    )
    assert in_rain > 1.5 * in_smoke


def test_glare_falls_with_the_square_of_the_angle_and_needs_the_sun_in_sight(coast):
    def veil(elevation_deg, turn_deg=0, cloud_cover=0):
        sun, air = Sun(elevation_deg, coast.heading_deg + turn_deg), Air(3, cloud_cover=cloud_cover)
        return render(coast, air, sun, rng(0), glare=3) - render(coast, air, sun, rng(0))

    column = veil(12)[:, WIDTH // 2, 1]
    ten_below, twenty_below = (
        column[round(coast.horizon_px - coast.focal_px * np.tan(np.radians(12 - degrees)))]
        for degrees in (10, 20)
    )
    assert ten_below / twenty_below == pytest.approx(4, rel=0.1)
    assert not veil(12, turn_deg=180).any()
    assert not veil(12, cloud_cover=1).any()
    assert coast.surface[coast.horizon_px - 1, WIDTH // 2]
    assert not veil(0.15).any()


def test_tone_mapping_lifts_shadows_and_keeps_their_detail_and_the_sky():
    radiance = np.ones((HEIGHT, WIDTH, 3), np.float32)
    radiance[HEIGHT // 2 :] = 0.05
    radiance[HEIGHT // 2 :, np.arange(WIDTH) % 4 < 2] = 0.1
    plain = replace(random_camera(rng(0)), noise=0, vignetting=0)
    before, after = (
        camera.develop(radiance, Pose(), rng(0))[..., 1].astype(float)
        for camera in (plain, replace(plain, shadow_lift=0.5))
    )
    assert np.array_equal(after[:100], before[:100])
    assert after[150:].mean() > 1.4 * before[150:].mean()
    assert after[150:].std() > before[150:].std()


def test_automatic_contrast_takes_away_some_of_the_veil(coast):
    radiance = render(coast, Air(300), NOON, rng(0))
    plain = replace(random_camera(rng(0)), noise=0)
    before, after = (
        np.quantile(camera.develop(radiance, Pose(), rng(0)), 0.02)
        for camera in (plain, replace(plain, black_stretch=0.5))
    )
    assert after < 0.85 * before


def test_smudges_stay_in_place_from_photo_to_photo():
    sky = np.ones((HEIGHT, WIDTH, 3), np.float32)
    clean = replace(random_camera(rng(0)), noise=0, vignetting=0)
    plain, first, second = (
        camera.develop(sky, Pose(), rng(seed))[..., 1].ravel().astype(float)
        for seed, camera in enumerate([clean, *[replace(clean, smudges=0.03)] * 2])
    )
    assert first.std() > 1 + plain.std()
    assert np.corrcoef(first, second)[0, 1] > 0.9


def test_drops_on_the_glass_blur_only_in_rain(coast):
    radiance = render(coast, Air(3), NOON, rng(0))
    sheltered = random_camera(rng(0))
    exposed = replace(sheltered, wet_blur=0.4)
    sharp = sheltered.photograph(radiance, rng(0), raining=True)
    assert exposed.photograph(radiance, rng(0)) == sharp
    assert len(exposed.photograph(radiance, rng(0), raining=True)) < 0.95 * len(sharp)


@given(
    st.integers(1, 10**6),
    st.builds(
        Air,
        pm25=st.floats(0, 1000),
        cloud_cover=st.floats(0, 1),
        precip_mm=st.floats(0, 30),
        snow_share=st.floats(0, 1),
        cloud_base_km=st.floats(0.05, 3),
        smoke_absorption=st.floats(0, 1),
    ),
    st.builds(Sun, st.floats(5, 90), st.floats(0, 360)),
    st.builds(Snow, st.floats(0, 1), st.floats(0, 4)),
)
def test_any_terrain_in_any_weather_has_sky_and_finite_light(seed, air, sun, snow):
    scene = random_scene(rng(seed), terrain_of(seed))
    assert np.isinf(scene.depth_km).mean() > 0.05
    radiance = render(scene, air, sun, rng(seed), snow=snow, glare=8)
    assert np.isfinite(radiance).all()
    assert radiance.min() > 0
