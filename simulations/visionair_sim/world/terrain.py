"""The lie of the land around a city, and what one window or lookout in it faces.

None of it depends on the city's air, so a pale view may be a dirty one or only a long one.
"""

from dataclasses import dataclass

import numpy as np

from visionair_sim.world.noise import evenly, log_uniform


@dataclass(frozen=True)
class Vista:
    """The large features of one view. The defaults are a town on a plain, seen from a roof."""

    reach: float = 1.0
    """How far the town stretches, as a multiple of 3 to 10 km."""
    lookout_m: float = 0.0
    """The height of the hill or tower on which the camera stands."""
    built_share: float = 1.0
    """The share of the rows that are buildings and not woods."""
    ranges_km: tuple[float, ...] = ()
    """The distance of each range of mountains, the farthest first."""
    relief_m: float = 0.0
    sea: bool = False
    zoom: float = 1.0
    """Of the lens: 1 is a phone's, and less is wider."""


@dataclass(frozen=True)
class Terrain:
    """The share of a city's views that has each feature. The defaults are an inland plain."""

    mountain_share: float = 0.0
    sea_share: float = 0.0
    lookout_share: float = 0.0
    wooded_share: float = 0.0
    reach_limits: tuple[float, float] = (1.0, 1.0)
    zoom_limits: tuple[float, float] = (1.0, 1.0)

    def vista(self, rng: np.random.Generator) -> Vista:
        mountains, sea, lookout, wooded = rng.random(4) < (
            self.mountain_share,
            self.sea_share,
            self.lookout_share,
            self.wooded_share,
        )
        ranges_km = sorted(log_uniform(rng, 5, 60) for _ in range(mountains * rng.integers(1, 4)))
        reach = log_uniform(rng, *self.reach_limits)
        return Vista(
            reach=max(reach, 1) if lookout else reach,
            lookout_m=log_uniform(rng, 50, 350) if lookout else 0,
            built_share=rng.uniform(0, 0.5) if wooded else 1,
            ranges_km=tuple(reversed(ranges_km)),
            relief_m=log_uniform(rng, 700, 2800),
            sea=bool(sea),
            zoom=log_uniform(rng, *self.zoom_limits),
        )


PLAIN = Terrain()


def terrain_of(number: int) -> Terrain:
    return Terrain(
        mountain_share=0.75 if evenly(number, 3) < 0.55 else 0.1,
        sea_share=0.7 if evenly(number, 7) < 0.4 else 0.05,
        lookout_share=0.2,
        wooded_share=0.15,
        reach_limits=(0.2, 2.0),
    )
