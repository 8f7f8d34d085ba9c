"""The shape of a range of mountains as a camera sees it."""

from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats, Ints, Mask
from visionair_sim.world.noise import texture

# Refraction bends a level ray as if the Earth's radius were 7/6 of what it is.
_EARTH_RADIUS_KM = 6371 * 7 / 6
_FACINGS_DEG = np.array([-75.0, -40.0, 0.0, 40.0, 75.0])
_BAND_PX = 2


@dataclass(frozen=True, eq=False)
class Range:
    """The pixels above the horizon, cut into faces that each have one height and direction."""

    solid: Mask
    face: Ints
    shade: Floats
    height_km: Floats
    """For each face: how far it is above the camera."""
    turn_deg: Floats
    """For each face: how far it is turned away from the camera."""


def curvature_drop_km(distance_km: float) -> float:
    """Return how far the Earth's surface falls below a level line of sight."""
    return distance_km**2 / (2 * _EARTH_RADIUS_KM)


def random_range(
    rng: np.random.Generator,
    distance_km: float,
    summit_km: float,
    focal_px: float,
    room: tuple[int, int],
) -> Range:
    """Draw a range whose summit is `summit_km` above the camera, or less to fit `room`."""
    height, width = room
    px_per_km, drop_km = focal_px / distance_km, curvature_drop_km(distance_km)
    summit_px = float(np.clip((summit_km - drop_km) * px_per_km, 3, height))
    ridge = texture(rng, 1, width, (4, 8, 16, 32, 64, 128))[0]
    ridge = ridge + np.linspace(-1, 1, width) * rng.normal(0, 1.5)
    ridge_px = summit_px * (1 - rng.uniform(0.5, 1.15) * (ridge.max() - ridge) / np.ptp(ridge))

    rows = int(summit_px)
    up_px = np.arange(rows, 0, -1, dtype=np.float32)[:, None]
    gullies, crags = (texture(rng, rows, width, cells) for cells in ((2, 4, 8, 16), (2, 4, 8)))
    bands = rows // _BAND_PX + 1
    # Ragged bands make a ragged snowline.
    band = np.clip(up_px * (1 + 0.15 * crags) / _BAND_PX, 0, bands - 1).astype(np.intp)
    facing = np.clip(1.3 * gullies + len(_FACINGS_DEG) / 2, 0, len(_FACINGS_DEG) - 1)
    return Range(
        solid=up_px <= ridge_px,
        face=band * len(_FACINGS_DEG) + facing.astype(np.intp),
        shade=np.exp(0.2 * crags),
        height_km=np.repeat(np.arange(bands) * _BAND_PX / px_per_km + drop_km, len(_FACINGS_DEG)),
        turn_deg=np.tile(_FACINGS_DEG, bands),
    )
