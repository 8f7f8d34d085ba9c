"""Episodes of wildfire smoke over a year."""

from dataclasses import dataclass

import numpy as np

from visionair_model.arrays import Floats
from visionair_sim.world.noise import log_uniform, wander

_PEAK_LIMITS = (2.5, 60)
_HIGHEST_PEAK_PM25 = 1500.0


@dataclass(frozen=True, eq=False)
class Smoke:
    """Hourly series. The amounts are zero outside an episode."""

    pm25: Floats
    aloft_optical_depth: Floats
    """Smoke overhead comes earlier and stays longer, so a brown sky may lie over clean air."""
    absorbed_share: Floats
    """Of the light that smoke meets. Fresh smoke is brown, and days of sun bleach it to grey."""
    depth_km: Floats
    """Under a shallow layer of it the sky stays blue."""
    dry_spell: Floats
    """From 0 to 1: the warm, dry, settled weather in which fires burn. Smoke that has come a long
    way arrives in any weather."""


def random_smoke(
    rng: np.random.Generator, fire_season: Floats, episodes: int, usual_pm25: float
) -> Smoke:
    """Draw episodes of 3 to 12 days at 2.5 to 60 times `usual_pm25`.

    `fire_season` says for each hour how likely one is to be centred there.
    """
    hours = len(fire_season)
    pm25, aloft, dry_spell = np.zeros((3, hours))
    for centre in rng.choice(hours, episodes, p=fire_season / fire_season.sum()):
        half_h = 12 * log_uniform(rng, 3, 12)
        apart = np.abs((np.arange(hours) - centre + hours // 2) % hours - hours // 2) / half_h
        level = min(usual_pm25 * log_uniform(rng, *_PEAK_LIMITS), _HIGHEST_PEAK_PM25)
        pm25 = np.maximum(pm25, (level - usual_pm25) * _plateau(apart))
        aloft = np.maximum(aloft, log_uniform(rng, 0.01, 1.2) * _plateau(apart / 1.3))
        dry_spell = np.maximum(dry_spell, max(rng.uniform(-0.6, 1), 0) * _plateau(apart / 1.6))
    return Smoke(
        pm25=pm25 * np.exp(0.45 * wander(rng, hours, 14)),
        aloft_optical_depth=aloft * np.exp(0.4 * wander(rng, hours, 20)),
        # Single-scattering albedos are mostly 0.9 to 0.98 (Reid et al. 2005, ACP 5, 827).
        absorbed_share=0.045 * np.exp(0.8 * wander(rng, hours, 100)),
        depth_km=0.6 * np.exp(0.7 * wander(rng, hours, 40)),
        dry_spell=dry_spell,
    )


def _plateau(apart: Floats) -> Floats:
    """Return 1 in the middle, a half where `apart` is 1, and 0 from 1.3."""
    return np.asarray(np.clip((1.3 - apart) / 0.6, 0, 1))
