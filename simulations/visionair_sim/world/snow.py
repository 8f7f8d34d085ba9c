"""Snow: when it falls, how long it lies, and its flakes in front of a camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from visionair_model.arrays import Floats
from visionair_sim.world.noise import texture

# Rain and snow are equally likely here (Jennings et al. 2018, Nat. Commun. 9, 1148).
SNOW_BELOW_C = 1.0
# A degree-day factor of 4 mm (Hock 2003, Journal of Hydrology 282, 104).
_MELT_MM_PER_DEGREE_HOUR = 4 / 24
# Ploughs, heated roofs and evaporation clear a town even in frost.
_CLEARED_PER_HOUR = 0.004
_COVERING_MM = 4.0


@dataclass(frozen=True)
class Snow:
    """Snow on the ground."""

    cover: float = 0.0
    """The share of roofs and ground that is white."""
    line_km: float = np.inf
    """Mountains are white from this height above the camera."""


NO_SNOW = Snow()


def snow_cover(snowfall_mm: Floats, temperature_c: Floats) -> Floats:
    """Return the white share of the ground in each hour. Snowfall is in melted water."""
    gains_mm = snowfall_mm - _MELT_MM_PER_DEGREE_HOUR * np.maximum(temperature_c, 0)
    pack_mm = [0.0]
    for gain_mm in gains_mm.tolist():
        pack_mm.append(max(pack_mm[-1] * (1 - _CLEARED_PER_HOUR) + gain_mm, 0))
    return np.asarray(np.tanh(np.array(pack_mm[1:]) / _COVERING_MM))


def add_flakes(radiance: Floats, snow_mm: float, white: Floats, rng: np.random.Generator) -> None:
    """Paint the flakes that are near enough to be seen one by one. The rest are extinction."""
    height, width = radiance.shape[:2]
    near = texture(rng, height // 2, width, (1,)) > 3.1 - 0.5 * np.tanh(snow_mm)
    streaks = cv2.resize(near.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    flakes = np.divmod(np.flatnonzero(streaks), width)
    radiance[flakes] += rng.uniform(0.1, 0.4) * (white - radiance[flakes])
