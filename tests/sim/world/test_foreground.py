"""What stands near an ordinary camera: how much it hides, and how little air it shows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_sim.world.air import Air
from visionair_sim.world.foreground import (
    ordinary_view,
    with_crane,
    with_roof,
    with_trees,
    with_wall,
)
from visionair_sim.world.optics import Sun, render
from visionair_sim.world.scene import Kind, random_scene
from visionair_sim.world.terrain import Terrain, terrain_of

rng = np.random.default_rng
NOON = Sun(50, 180)
SEEDS = st.integers(1, 10**6)


@pytest.fixture(scope="module")
def town():
    return random_scene(rng(0), Terrain())


def added(before, after):
    return after.surface >= len(before.kind)


def farthest_km(scene):
    return np.quantile(scene.depth_km[np.isfinite(scene.depth_km)], 0.99)


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_a_wall_and_a_wood_hide_their_share_of_the_horizon(town, share):
    for scene in (with_wall(town, rng(1), share), with_trees(town, rng(1), 100, share)):
        assert added(town, scene)[town.horizon_px].mean() == pytest.approx(share, abs=0.01)


def test_trees_stand_at_their_distance_and_look_taller_when_near(town):
    near, far = (with_trees(town, rng(1), metres, 1) for metres in (100, 400))
    assert set(near.kind[near.surface[town.horizon_px]]) == {Kind.TREE}
    edges_km = [with_trees(town, rng(seed), 100, 1).depth_km[town.horizon_px] for seed in range(30)]
    assert np.median(edges_km) == pytest.approx(0.1, rel=0.15)
    near_px, far_px = (added(town, scene)[: town.horizon_px].sum() for scene in (near, far))
    assert near_px / far_px == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("obstacle", [with_roof, with_crane])
def test_the_rest_of_the_view_stays_as_it_was(town, obstacle):
    scene = obstacle(town, rng(1))
    rest = ~added(town, scene)
    before, after = (render(one, Air(30), NOON, rng(0)) for one in (town, scene))
    assert 0 < rest.mean() < 1
    np.testing.assert_array_equal(scene.depth_km[rest], town.depth_km[rest])
    np.testing.assert_allclose(after[rest], before[rest], rtol=1e-5)


def test_a_crane_is_thin_and_dark_against_the_sky(town):
    scene = with_crane(town, rng(1))
    in_the_sky = added(town, scene) & np.isinf(town.depth_km)
    before, after = (render(one, Air(10), NOON, rng(0))[in_the_sky] for one in (town, scene))
    assert 0.002 < in_the_sky.mean() < 0.02
    assert after.mean() < 0.5 * before.mean()


def test_severe_smoke_hides_the_town_and_leaves_the_roof_as_sharp_as_ever(town):
    scene, smoke = with_roof(town, rng(1)), Air(500)
    passed = np.exp(-smoke.extinction_per_km()[1] * scene.depth_km)
    roof = added(town, scene)
    assert roof[-1].all()
    assert passed[roof].min() > 0.85
    assert np.median(passed[~roof & np.isfinite(scene.depth_km)]) < 0.3

    def grain(air):
        floor = render(scene, air, NOON, rng(0))[-20:, :, 1]
        return floor.std() / floor.mean()

    assert grain(smoke) == pytest.approx(grain(Air(5)), rel=0.15)


def test_some_ordinary_views_are_blind_and_most_are_not():
    scenes = [ordinary_view(rng(seed), terrain_of(seed)) for seed in range(1, 101)]
    reach_km = np.array([farthest_km(scene) for scene in scenes])
    assert 0.03 < np.mean(reach_km < 0.1) < 0.3
    assert np.mean(reach_km > 0.5) > 0.4
    # A phone's lens takes in 63° at the most.
    assert min(scene.focal_px for scene in scenes) < 180


@given(SEEDS, st.floats(0, 1000), st.floats(0, 1), st.floats(5, 90))
def test_any_ordinary_view_has_sky_and_finite_light(seed, pm25, absorption, elevation_deg):
    scene = with_crane(ordinary_view(rng(seed), terrain_of(seed)), rng(seed))
    air = replace(Air(pm25), smoke_absorption=absorption)
    radiance = render(scene, air, Sun(elevation_deg, 180), rng(seed), glare=40)
    assert np.isinf(scene.depth_km).mean() > 0.03
    assert np.isfinite(radiance).all()
    assert radiance.min() > 0
