"""What a device sends by default: its step in whole numbers, plus its share of the sum's noise.

This is the distributed discrete Gaussian mechanism (Kairouz, Liu and Steinke 2021). The noise has a
fixed size, so the length of the step alone decides what a round costs the device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from visionair_model.arrays import Floats, Ints
from visionair_model.model.inputs import ZONES
from visionair_model.model.spec import MEMBERS, ModelSpec
from visionair_model.protocol.update import MAX_COHORT, MIN_SURVIVORS, clipped, length

NOISE_SD = 2**14
"""The least noise in each entry of a sum, even for a member that takes its own away."""
_MULTIPLIERS = (0.1, 10_000)
# A day's photos say little about the air, and much about that day.
_DAYS_FOR_A_WHOLE_STEP = 7
# So a budget lasts for months of daily rounds, and no number of rounds can overdraw it.
_SHARE_OF_WHAT_IS_LEFT = 1 / 30
_TAIL_SDS = 9
_COHORT_FOR_ALL_WEIGHTS = 25
_OF_THE_HAZE = tuple(f"{zone}_{what}" for zone in ZONES for what in ("haze", "fading", "tint"))


@dataclass(frozen=True)
class Noise:
    """What a server asks for. It can ask for more noise than a device needs, but not for less."""

    multiplier: float
    """`NOISE_SD` over the length of the longest step."""
    cohort: int
    """The devices that were asked."""

    def __post_init__(self) -> None:
        least, most = _MULTIPLIERS
        if not (least <= self.multiplier <= most and 1 <= self.cohort <= MAX_COHORT):
            raise ValueError("no such noise")

    @property
    def quorum(self) -> int:
        """A sum of fewer updates has too little noise, and is never unmasked."""
        return max(MIN_SURVIVORS, self.cohort // 2 + 1)

    @property
    def device_sd(self) -> float:
        return NOISE_SD / math.sqrt(self.quorum - 1)

    @property
    def longest(self) -> float:
        """Of a step in whole numbers."""
        return NOISE_SD / self.multiplier

    def fault(self, total: Floats, devices: int) -> str | None:
        """Honest noise passes six standard deviations of its length once in a billion sums."""
        noise = self.device_sd * math.sqrt(devices) * (math.sqrt(total.size) + 6 / math.sqrt(2))
        return "step too long" if length(total) > devices * self.longest + noise else None


def worth_sending(step: Floats, spec: ModelSpec, cohort: int) -> Floats:
    """A small cohort can teach only the level and the slopes on haze, so it keeps the rest home.

    No cohort teaches how far to trust the evidence: noise there could make an answer too sure.
    """
    kept, members = np.zeros(spec.shape), step.reshape(spec.shape)[:MEMBERS]
    if cohort >= _COHORT_FOR_ALL_WEIGHTS:
        kept[:MEMBERS] = members
        return kept
    whole, layers = spec.split(members), spec.split(kept[:MEMBERS])
    hazes = np.flatnonzero([name.endswith(_OF_THE_HAZE) for name in spec.design_columns])
    layers["direct_bias"][..., :2] = whole["direct_bias"][..., :2]
    layers["direct_kernel"][:, hazes, 0] = whole["direct_kernel"][:, hazes, 0]
    return kept


def whole_step(step: Floats, clip_norm: float, noise: Noise, days: int, rho_left: float) -> Ints:
    """From a device with labels on so many `days`, and so much of its budget left."""
    if not np.isfinite(step).all():  # to decline would say what the noise does not cover
        return np.zeros(step.size, np.int64)
    share = min(days / _DAYS_FOR_A_WHOLE_STEP, 1)
    scaled = clipped(step.astype(float).ravel(), clip_norm) * (share * noise.longest / clip_norm)
    affordable = NOISE_SD * math.sqrt(2 * _SHARE_OF_WHAT_IS_LEFT * max(rho_left, 1e-30))
    # Towards zero, so that rounding cannot lengthen it.
    return np.asarray(np.trunc(clipped(scaled, min(affordable, noise.longest))), np.int64)


def cost_rho(whole: Ints) -> float:
    """A device may stop by its actual costs, whatever they depend on (Feldman and Zrnic 2021)."""
    return float(whole @ whole) / (2 * NOISE_SD**2)


def discrete_gaussian(sd: float, size: int, random_bytes: Callable[[int], bytes]) -> Ints:
    """By inverting the distribution at 53 random bits for each entry."""
    uniform = (np.frombuffer(random_bytes(8 * size), "<u8") >> 11) / 2**53
    shares = _cumulative_shares(sd)
    return np.asarray(shares.searchsorted(uniform, side="right") - len(shares) // 2)


@lru_cache(4)
def _cumulative_shares(sd: float) -> Floats:
    reach = math.ceil(_TAIL_SDS * sd)
    below = np.cumsum(np.exp(-((np.arange(-reach, reach + 1) / sd) ** 2) / 2))
    return np.asarray(below / below[-1])
