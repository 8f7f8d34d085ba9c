"""What a camera faces: rows of buildings and trees, with hills, mountains and water."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from visionair_model.arrays import Floats, Ints, Mask
from visionair_sim.world.mountains import random_range
from visionair_sim.world.noise import log_uniform, texture
from visionair_sim.world.terrain import PLAIN, Terrain, Vista

# Wider than a photo, so that a shaken camera still sees the scene in every corner.
WIDTH, HEIGHT = 384, 292
_X = np.arange(WIDTH, dtype=np.float32)
_Y = np.arange(HEIGHT, dtype=np.float32)[:, None]

# Linear albedos: concrete, whitewash, sandstone, brick, dark glass, blue glass, pink, ochre.
_WALLS = np.array(
    [
        [0.30, 0.29, 0.27],
        [0.62, 0.60, 0.55],
        [0.46, 0.37, 0.26],
        [0.28, 0.14, 0.09],
        [0.08, 0.09, 0.10],
        [0.12, 0.17, 0.23],
        [0.50, 0.33, 0.28],
        [0.50, 0.38, 0.16],
    ]
)
_WALL_SHARES = np.array([3, 2, 2, 1.5, 1.5, 0.6, 0.5, 0.3])
LEAVES = np.array([0.045, 0.07, 0.025])
_SOIL = np.array([0.13, 0.115, 0.09])
_WATER = np.array([0.015, 0.03, 0.035])
_HORIZON_M = 30_000


class Kind(IntEnum):
    SKY = 0
    LEVEL = 1
    WALL = 2
    TREE = 3
    RIVER = 4
    SEA = 5
    MOUNTAIN = 6


@dataclass(frozen=True, eq=False)
class Scene:
    """Each pixel names a surface; the arrays from `kind` to `height_km` describe them.

    Light and haze are thus worked out for some hundred surfaces instead of for every pixel.
    Surface 0 is the sky.
    """

    surface: NDArray[np.intp]
    shade: Floats
    """About 1: windows, leaves and stains. The same in four channels, as `render` works in four."""
    kind: Ints
    albedo: Floats
    distance_km: Floats
    facing_deg: Floats
    height_km: Floats
    """Above the camera for mountains. Everything else is low enough to count as 0."""
    horizon_px: int
    eye_m: float
    focal_px: float
    heading_deg: float

    @property
    def depth_km(self) -> Floats:
        """Return the distance at each pixel, infinite in the sky."""
        return np.where(self.surface == 0, np.inf, self.distance_km[self.surface])

    @cached_property
    def skyline_rows(self) -> slice:
        """Return the rows above the horizon that hold more than sky."""
        solid = self.surface[: self.horizon_px].any(axis=1)
        return slice(int(np.append(solid, True).argmax()), self.horizon_px)


def random_scene(rng: np.random.Generator, terrain: Terrain = PLAIN) -> Scene:
    vista = terrain.vista(rng.spawn(1)[0])
    painter = _Painter(rng, vista)
    farthest_m = max(vista.reach * log_uniform(rng, 3000, 10_000), 3 * painter.nearest_ground_m)
    for distance_km in vista.ranges_km:
        painter.mountains(distance_km, vista.relief_m)
        farthest_m = min(farthest_m, 900 * distance_km)
    if rng.random() < 0.35 and not (vista.ranges_km or vista.sea):
        painter.hills(farthest_m)
        painter.hills(0.7 * farthest_m)
        farthest_m *= 0.55

    shore_m = log_uniform(rng, 500, 2000) if rng.random() < 0.15 else 0
    edge_m = 1000 * min(vista.ranges_km, default=_HORIZON_M / 1000)
    if vista.sea:
        shore_m = 0
    painter.ground(edge_m if vista.lookout_m or vista.ranges_km else farthest_m, shore_m)
    if vista.sea:
        painter.sea(farthest_m, edge_m)
    greenery = rng.uniform(0.15, 0.8)
    downtown_m = farthest_m * rng.uniform(0.35, 1) if rng.random() < 0.8 else 0
    nearest_m = max(rng.uniform(60, 110), 0.8 * painter.nearest_ground_m)
    for distance_m in np.geomspace(farthest_m, nearest_m, 11) * rng.uniform(0.93, 1.07, 11):
        if shore_m / 5 < distance_m < shore_m:
            continue
        if vista.built_share < 1 and rng.random() > vista.built_share:
            painter.trees(distance_m, greenery=1)
            continue
        painter.buildings(distance_m, towers=downtown_m / 2 < distance_m < downtown_m * 1.2)
        if distance_m < 1500 and rng.random() < greenery:
            painter.trees(0.88 * distance_m, greenery)
    painter.trees(0.7 * nearest_m, greenery)
    if vista.lookout_m and rng.random() < 0.6:
        painter.hillside(greenery)
    return painter.scene()


class _Painter:
    """Paints from far to near, through a level pinhole camera above a plain."""

    def __init__(self, rng: np.random.Generator, vista: Vista) -> None:
        self._rng = rng
        self._horizon = int(HEIGHT * rng.uniform(0.33, 0.68))
        self._focal_px = vista.zoom * log_uniform(rng, 260, 520)
        self._heading_deg = rng.uniform(0, 360)
        self._street_deg = rng.uniform(-40, 40)
        self._eye_m = log_uniform(rng, 20, 90) + vista.lookout_m
        self._roof_m = min(rng.uniform(9, 24), 0.65 * self._eye_m)
        self._wall_limits = np.cumsum(rng.dirichlet(_WALL_SHARES))[:-1]
        self._surface = np.zeros((HEIGHT, WIDTH), np.intp)
        self._shade = np.ones((HEIGHT, WIDTH), np.float32)
        self._tables = [np.zeros((1, 7))]
        self._sea = np.zeros((HEIGHT, WIDTH), bool)
        self.nearest_ground_m = self._focal_px * self._eye_m / (HEIGHT - self._horizon)

    def mountains(self, distance_km: float, relief_m: float) -> None:
        rng = self._rng
        # Foothills are lower than the peaks behind them.
        summit_km = relief_m / 1000 * rng.uniform(0.6, 1) * min(1, distance_km / 25) ** 0.6
        room = (self._horizon // 2, WIDTH)
        shape = random_range(rng, distance_km, summit_km, self._focal_px, room)
        # Forest gives way to rock with height.
        bare = np.clip(rng.uniform(-0.6, 0.7) + 0.4 * shape.height_km, 0, 1)[:, None]
        albedo = 0.8 * LEAVES + bare * (1.6 * _SOIL - 0.8 * LEAVES)
        facing_deg = self._heading_deg + 180 + shape.turn_deg
        first = self._add(Kind.MOUNTAIN, albedo, 1000 * distance_km, facing_deg, shape.height_km)
        rows = slice(self._horizon - len(shape.solid), self._horizon)
        self._paint(rows, shape.solid, first + shape.face, shape.shade)

    def hills(self, distance_m: float) -> None:
        ridge = texture(self._rng, 1, WIDTH, (8, 32, 128))[0] + self._rng.uniform(0, 2)
        top = self._horizon - np.maximum(ridge, 0) * self._rng.uniform(4, 12)
        rows = self._rows(top, distance_m)
        first = self._add(Kind.LEVEL, (LEAVES + _SOIL)[None] / 2, distance_m)
        slopes = texture(self._rng, rows.stop - rows.start, WIDTH, (4, 16))
        self._paint(rows, _Y[rows] >= top, first, np.exp(0.25 * slopes))

    def ground(self, farthest_m: float, shore_m: float) -> None:
        below_px = np.arange(HEIGHT - self._horizon) + 0.5
        distance_m = np.minimum(self._focal_px * self._eye_m / below_px, farthest_m)
        water = (shore_m / 6 < distance_m) & (distance_m < shore_m)
        land = _SOIL + self._rng.uniform(0, 0.7) * (LEAVES - _SOIL)
        albedo = np.where(water[:, None], _WATER, land)
        first = self._add(np.where(water, Kind.RIVER, Kind.LEVEL), albedo, distance_m)
        self._surface[self._horizon :] = first + np.arange(len(below_px))[:, None]
        patches = texture(self._rng, 3 * len(below_px), WIDTH, (4, 16))[::3]
        self._shade[self._horizon :] = np.exp(np.where(water, 0.1, 0.5)[:, None] * patches)

    def sea(self, farthest_m: float, edge_m: float) -> None:
        """Flood a bay that opens to one side. Nothing is built or planted on it afterwards."""
        rng = self._rng
        rows = slice(self._horizon, HEIGHT)
        below_px = np.arange(HEIGHT - self._horizon) + 0.5
        distance_m = np.minimum(self._focal_px * self._eye_m / below_px, edge_m)
        beach_m = self.nearest_ground_m * log_uniform(rng, 1, 3.5)
        far_shore_m = farthest_m * rng.uniform(0.4, 0.9) if rng.random() < 0.5 else np.inf
        capes = texture(rng, 1, len(below_px), (4, 16))[0]
        opening = np.tanh(2 * np.log(distance_m / beach_m))
        width = opening * (rng.uniform(0.6, 1.3) + 0.15 * capes) * (distance_m < far_shore_m)
        self._sea[rows] = _X[:: rng.choice([1, -1])] < WIDTH * width[:, None]
        albedo = np.tile(_WATER * rng.uniform(0.5, 1.6), (len(below_px), 1))
        first = self._add(Kind.SEA, albedo, distance_m)
        ripples = texture(rng, 4 * len(below_px), WIDTH, (4, 16, 64))[::4]
        surface = first + np.arange(len(below_px))[:, None]
        self._paint(rows, self._sea[rows], surface, np.exp(0.08 * ripples))

    def hillside(self, greenery: float) -> None:
        """Treetops just below a lookout, in the bottom of the frame. It is painted last."""
        distance_m = self._rng.uniform(50, 100)
        # The trees stand on the frame's bottom edge.
        above_trees_m = (HEIGHT - self._horizon) * distance_m / self._focal_px
        above_plain_m, self._eye_m = self._eye_m, above_trees_m
        self._sea[:] = False
        self.trees(distance_m, greenery)
        self._eye_m = above_plain_m

    def buildings(self, distance_m: float, towers: bool) -> None:
        rng = self._rng
        px_per_m = self._focal_px / distance_m
        usual_px = max(22 * px_per_m, 3.5)
        count = int(2 * WIDTH / usual_px) + 3
        size, split, storeys, tall, vacant, paint, tone, bay, glazing = rng.random((9, count))
        widths = usual_px * (0.55 + 1.2 * size**2)
        edges = np.cumsum(widths) - widths[0] * rng.random()
        lot = np.searchsorted(edges, _X)
        across_px = _X - (edges - widths)[lot].astype(np.float32)

        height_m = self._roof_m * (0.45 + storeys) * np.where(tall > 0.95, 1.6, 1)
        if towers:
            centre = np.exp(-(((edges / WIDTH - rng.uniform(0.2, 0.8)) / 0.25) ** 2))
            height_m += (tall < 0.04 + 0.25 * centre) * (20 + 130 * storeys**3)
        height_m[vacant < (0.4 if distance_m < 300 else 0.15)] = 0
        height_m[self._at_sea(edges - widths / 2, distance_m)] = 0
        eaves = self._horizon + (self._eye_m - height_m) * px_per_m
        # Seen from above, a roof 14 m deep shows; from below, only a parapet.
        roof_px = np.maximum((eaves - self._horizon) * 14 / (distance_m + 14), 0.5 * px_per_m)
        top = np.where(height_m > 0, eaves - roof_px, HEIGHT).astype(np.float32)[lot]
        rows = self._rows(top, distance_m)

        walls = _WALLS[np.searchsorted(self._wall_limits, paint)] * (0.55 + 0.7 * tone[:, None])
        front_deg = self._heading_deg + 180 + self._street_deg + 40 * (bay - 0.5)
        side_deg = front_deg - np.copysign(90, self._street_deg)
        first = self._add(Kind.WALL, walls, distance_m, front_deg)
        self._add(Kind.WALL, 0.8 * walls, distance_m, side_deg)
        self._add(Kind.LEVEL, 0.3 * walls + 0.6 * walls[::-1] * glazing[:, None], distance_m)
        wall = first + lot + count * (across_px > (widths * (0.6 + 0.4 * split))[lot])

        # Windows too small for a pixel give way to larger, fainter patterns of the facade.
        floor_px = max(3.2 * px_per_m, 2.6)
        down = (_Y[rows] - eaves.astype(np.float32)[lot]) * np.float32(1 / floor_px)
        glazed = (across_px / (floor_px * (0.8 + bay))[lot] % 1 > 0.55 * glazing[lot]) * min(
            0.8, 0.3 + px_per_m
        )
        curtains = texture(rng, rows.stop - rows.start, WIDTH, (2, 4))
        windows = (down - np.floor(down) > 0.5) & (down > 0)
        darkening = windows * glazed.astype(np.float32) * np.minimum(1 + 0.3 * curtains, 1.15)
        surface = np.where(down < 0, first + 2 * count + lot, wall)
        self._paint(rows, _Y[rows] >= top, surface, (1 - darkening) * np.exp(0.12 * curtains))

    def trees(self, distance_m: float, greenery: float) -> None:
        rng = self._rng
        px_per_m = self._focal_px / distance_m
        crown_px = max(10 * px_per_m, 4)
        place = _X / crown_px + rng.random()
        tree = place.astype(np.intp)
        tall, vacant, tone, hue = rng.random((4, tree[-1] + 1))
        vacant[self._at_sea(crown_px * np.arange(len(vacant)), distance_m)] = 1
        height_m = min(16, 0.7 * self._eye_m) * (0.55 + 0.6 * tall)
        droop_m = 7 * (1 - np.sqrt(1 - (2 * (place - tree) - 1) ** 2))
        top = self._horizon + (self._eye_m - height_m[tree] + droop_m) * px_per_m
        top = np.where(vacant[tree] < 0.25 + 0.7 * greenery, top, 2 * HEIGHT).astype(np.float32)
        rows = self._rows(top - 2 * px_per_m, distance_m)
        leaves = texture(rng, rows.stop - rows.start, WIDTH, (1, 2, 4))
        inside = (_Y[rows] - top) * np.float32(1 / crown_px)
        albedo = LEAVES * (0.6 + tone[:, None]) * (1 + np.outer(hue - 0.3, [0.7, 0, 0]))
        first = self._add(Kind.TREE, albedo, distance_m)
        shade = np.exp(0.55 * leaves + 0.4 - np.clip(inside, 0, 1.2))
        self._paint(rows, inside + 0.08 * leaves > 0, first + tree, shade)

    def scene(self) -> Scene:
        table = np.concatenate(self._tables)
        # Most surfaces end up hidden, and need not be lit.
        visible = np.bincount(self._surface.ravel(), minlength=len(table)) > 0
        visible[0] = True
        table = table[visible]
        return Scene(
            surface=np.take(np.cumsum(visible) - 1, self._surface),
            shade=np.asarray(cv2.cvtColor(self._shade, cv2.COLOR_GRAY2RGBA), np.float32),
            kind=table[:, 0].astype(np.intp),
            distance_km=table[:, 1] / 1000,
            facing_deg=table[:, 2],
            height_km=table[:, 3],
            albedo=table[:, 4:],
            horizon_px=self._horizon,
            eye_m=self._eye_m,
            focal_px=self._focal_px,
            heading_deg=self._heading_deg,
        )

    def _at_sea(self, columns: Floats, distance_m: float) -> Mask:
        foot = min(HEIGHT - 1, int(self._horizon + self._eye_m * self._focal_px / distance_m))
        return np.asarray(self._sea[foot].take(columns.astype(np.intp), mode="clip"))

    def _rows(self, top: Floats, distance_m: float) -> slice:
        """Return the rows from the highest of `top` down to the ground at this distance."""
        foot = min(HEIGHT, int(self._horizon + self._eye_m * self._focal_px / distance_m) + 1)
        return slice(min(max(int(top.min()), 0), foot), foot)

    def _add(
        self,
        kind: Kind | Ints,
        albedo: Floats,
        distance_m: Floats | float,
        facing_deg: Floats | float = 0.0,
        height_km: Floats | float = 0.0,
    ) -> int:
        """Describe one surface per row of `albedo`, and return the number of the first."""
        first = sum(map(len, self._tables))
        table = np.empty((len(albedo), 7))
        table[:, 0], table[:, 1], table[:, 2] = kind, distance_m, facing_deg
        table[:, 3], table[:, 4:] = height_km, albedo
        self._tables.append(table)
        return first

    def _paint(self, rows: slice, where: Mask, surface: Ints | int, shade: Floats) -> None:
        np.copyto(self._surface[rows], surface, where=where)
        np.copyto(self._shade[rows], shade, where=where)
