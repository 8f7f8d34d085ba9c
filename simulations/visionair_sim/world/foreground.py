"""What stands close to a camera on an ordinary roof or in a field, and shows little or no air."""

from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_sim.world.noise import log_uniform, texture
from visionair_sim.world.scene import HEIGHT, LEAVES, WIDTH, Kind, Scene, random_scene
from visionair_sim.world.terrain import Terrain

_X = np.arange(WIDTH)
_Y = np.arange(HEIGHT)[:, None]
# Linear albedos: a white membrane, gravel, concrete, tar, grass and straw.
_FLOORS = np.array(
    [
        [0.70, 0.70, 0.68],
        [0.32, 0.29, 0.24],
        [0.36, 0.35, 0.33],
        [0.08, 0.08, 0.08],
        [0.08, 0.13, 0.04],
        [0.25, 0.21, 0.10],
    ]
)
# Whitewash, pale brick, concrete, red brick and dark cladding.
_WALLS = np.array(
    [
        [0.65, 0.63, 0.58],
        [0.45, 0.38, 0.29],
        [0.33, 0.32, 0.30],
        [0.26, 0.13, 0.09],
        [0.07, 0.07, 0.08],
    ]
)
_STEEL = np.array([[0.05, 0.05, 0.055]])
_TREE_PX = 16


def ordinary_view(rng: np.random.Generator, terrain: Terrain) -> Scene:
    """Draw the view from any place for a camera. Some show nothing that is far away."""
    terrain = replace(terrain, lookout_share=0, reach_limits=(0.1, 1.2), zoom_limits=(0.5, 1.1))
    scene = random_scene(rng, terrain)
    hidden = min(rng.uniform(0.6, 1.8), 1)
    if (obstacle := rng.choice(["nothing", "trees", "wall"], p=[0.33, 0.42, 0.25])) == "trees":
        scene = with_trees(scene, rng, log_uniform(rng, 30, 500), hidden)
    elif obstacle == "wall":
        scene = with_wall(scene, rng, hidden)
    return with_roof(scene, rng) if rng.random() < 0.8 else scene


def with_trees(scene: Scene, rng: np.random.Generator, distance_m: float, share: float) -> Scene:
    """Add a wood that hides `share` of the horizon. Its edge wanders about `distance_m`."""
    tree = _X // _TREE_PX
    bend = texture(rng, 1, WIDTH, (64, 128))[0] * rng.uniform(0.1, 0.7)
    px_per_m = scene.focal_px / (distance_m * np.exp(bend))
    crown_px = int(np.clip(8 * px_per_m.mean(), 4, 64))
    crowns = texture(rng, 1, WIDTH, (max(crown_px // 4, 1), crown_px))[0]
    eye_m = log_uniform(rng, 2, 16)
    above_eye_m = rng.uniform(4, 14) * np.exp(0.25 * crowns)
    top = np.maximum(scene.horizon_px - above_eye_m * px_per_m, 0.25 * scene.horizon_px)
    foot = scene.horizon_px + np.maximum(eye_m * px_per_m, 4)
    leaves = texture(rng, HEIGHT, WIDTH, (1, 2, max(crown_px // 4, 2), max(crown_px // 2, 4)))
    where = (top < _Y + 0.05 * crown_px * leaves) & _stretch(rng, share)
    albedo = LEAVES * rng.uniform(0.6, 1.6) * rng.uniform(0.8, 1.25, (tree[-1] + 1, 1))
    distances_m = scene.focal_px / px_per_m[::_TREE_PX]
    shade = np.exp(rng.uniform(0.35, 0.7) * leaves)
    wooded = _painted(scene, where, Kind.TREE, albedo, distances_m, shade, tree)
    return _with_floor(wooded, rng, where & (foot < _Y))


def with_roof(scene: Scene, rng: np.random.Generator) -> Scene:
    """Add a flat roof or a field up to near the horizon, with whatever stands on it."""
    edge = scene.horizon_px + log_uniform(rng, 3, 60) + rng.normal(0, 0.04) * (_X - WIDTH / 2)
    scene = _with_floor(scene, rng, edge < _Y)
    for _ in range(rng.integers(3)):
        scene = with_wall(scene, rng, rng.uniform(0.04, 0.3))
    for _ in range(rng.integers(6)):  # Railings, cables and masts.
        column, lean = rng.uniform(0, WIDTH), rng.normal(0, 1)
        top = scene.horizon_px + rng.uniform(-30, 60)
        bar = (np.abs(_X - column - lean * (_Y - top)) < rng.uniform(1, 3)) & (top < _Y)
        scene = _painted(scene, bar, Kind.WALL, _STEEL * rng.uniform(0.5, 3), 5)
    return scene


def with_wall(scene: Scene, rng: np.random.Generator, share: float) -> Scene:
    """Add a stair head or the house next door, which hides `share` of the horizon."""
    steps = rng.uniform(0.55, 0.95, 4)[np.searchsorted(rng.uniform(0, WIDTH, 3).cumsum(), _X)]
    foot = scene.horizon_px + rng.uniform(10, 70)
    where = (steps * scene.horizon_px < _Y) & (foot > _Y) & _stretch(rng, share)
    stains = texture(rng, HEIGHT, WIDTH, (1, 4, 16)) * rng.uniform(0.05, 0.3)
    panes = (_X % rng.integers(14, 50) < 6) & (_Y % rng.integers(14, 40) < 6) & (rng.random() < 0.5)
    albedo = rng.choice(_WALLS)[None] * rng.uniform(0.7, 1.2)
    shade = np.exp(stains) * np.where(panes, 0.2, 1)
    facing_deg = scene.heading_deg + 180 + rng.uniform(-50, 50)
    return _painted(scene, where, Kind.WALL, albedo, log_uniform(rng, 6, 40), shade, 0, facing_deg)


def with_crane(scene: Scene, rng: np.random.Generator) -> Scene:
    """Add a tower crane against the sky."""
    column, top = rng.uniform(0.1, 0.9) * WIDTH, rng.uniform(0.3, 0.8) * scene.horizon_px
    mast = (np.abs(_X - column) < 1.5) & (top < _Y) & (scene.horizon_px + 10 > _Y)
    jib = (np.abs(_Y - top - 4) < 1.2) & (np.abs(_X - column - 20) < rng.uniform(30, 60))
    return _painted(scene, mast | jib, Kind.WALL, 2 * _STEEL, log_uniform(rng, 100, 800))


def _with_floor(scene: Scene, rng: np.random.Generator, where: Mask) -> Scene:
    grain = texture(rng, HEIGHT, WIDTH, (1, 2, 16)) * log_uniform(rng, 0.04, 0.6)
    albedo = rng.choice(_FLOORS)[None] * rng.uniform(0.8, 1.2)
    return _painted(scene, where, Kind.LEVEL, albedo, 10, np.exp(grain))


def _stretch(rng: np.random.Generator, share: float) -> Mask:
    """Draw so many neighbouring columns, which may wrap around from one side to the other."""
    return np.asarray((_X / WIDTH + rng.random()) % 1 < share)


def _painted(
    scene: Scene,
    where: Mask,
    kind: Kind,
    albedo: Floats,
    distance_m: Floats | float,
    shade: Floats | float = 1.0,
    surface: Ints | int = 0,
    facing_deg: float = 0,
) -> Scene:
    """Add a surface for each row of `albedo`. `surface` says which one each pixel shows."""

    def longer(values: Floats | Ints, more: Floats | float) -> Floats:
        return np.concatenate([values, np.broadcast_to(more, len(albedo))])

    return replace(
        scene,
        surface=np.where(where, len(scene.kind) + surface, scene.surface),
        shade=np.where(where[..., None], np.asarray(shade, np.float32)[..., None], scene.shade),
        kind=longer(scene.kind, kind).astype(np.intp),
        albedo=np.vstack([scene.albedo, albedo]),
        distance_km=longer(scene.distance_km, distance_m / 1000),
        facing_deg=longer(scene.facing_deg, facing_deg),
        height_km=longer(scene.height_km, 0),
    )
