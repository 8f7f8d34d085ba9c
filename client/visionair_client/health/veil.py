"""A veil that is not the air's: a film on the lens, a phone's lifted shadows, or snow.

Air veils the far scenery more than the near. These veil both alike. How closely the two go together
differs between cameras, so each view's own photos say how much excess is ordinary.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from visionair_client.health.state import HEALTHY, CameraState, Health
from visionair_model.estimator.assumptions import SATURATED_VEIL
from visionair_model.model.inputs import ZONES, optical_depth

Features = Mapping[str, float]

# Of the optical depth that air adds to the distant zone, it adds at most this share to the near.
_NEAR_SHARE = 0.55
_DEVIATIONS = 3
# The prior of a view's scatter, which counts as one more day of photos.
_PRIOR_SD = 0.02
_LEAST_EXCESS, _LEAST_WHITE_SHARE = 0.03, 0.1
# Light alone changes the near ground's veil, but not its contrast.
_LEAST_FADING = 0.15
_REMEDY = "The estimate rests on the far ground alone, and its interval is wider."
VEILED = Health(
    CameraState.DIRTY,
    "Near and far are veiled alike, which air cannot do: the lens is dirty or fogged, the camera "
    f"lifts shadows, or there is snow. {_REMEDY}",
)
_SNOWY = Health(CameraState.DIRTY, f"Snow or glare has whitened the ground. {_REMEDY}")
CLEANED = Health(
    CameraState.REPLACED,
    "Near and far are both clearer than when this view was learned, as after its lens is cleaned. "
    "The interval is wider until a few more photos have taught the view again.",
)


@dataclass(frozen=True, eq=False)
class ClearLook:
    """How a view's features go together when nothing but air veils it."""

    near_depth: float
    distant_depth: float
    near_fading: float
    near_share: float
    """In clearer air the near zone loses at most this share of the distant one's lost depth."""
    most_excess: float
    most_white_share: float

    @classmethod
    def of(cls, photos: Sequence[Features], days: int) -> Self:
        photos = [one for one in photos if "near_veil" in one]
        if not photos:
            return cls(0, 0, 0, 0, math.inf, math.inf)
        measures = np.array([_measures(one) for one in photos])
        usual = np.median(measures, axis=0)
        near, distant, _ = (measures - usual).T
        scatter = 1.48 * np.median(np.abs(near - _NEAR_SHARE / 2 * distant))
        sd = math.sqrt((days * scatter**2 + _PRIOR_SD**2) / (days + 1))
        white = np.quantile([one["white_ground"] for one in photos], [0.5, 0.85])
        most_white = white[0] + _LEAST_WHITE_SHARE + _DEVIATIONS * (white[1] - white[0])
        near_depth, distant_depth, near_fading = usual.tolist()
        most_excess = max(_LEAST_EXCESS, _DEVIATIONS * sd)
        slope = (near @ distant + _NEAR_SHARE * _PRIOR_SD) / (distant @ distant + _PRIOR_SD)
        share = float(np.clip(slope, 0, _NEAR_SHARE))
        return cls(near_depth, distant_depth, near_fading, share, most_excess, float(most_white))

    def health(self, photo: Features) -> Health:
        """Return whether the photo's near ground is veiled or cleared by more than air explains."""
        # With the distant zone gone, nothing says how thick the air is.
        if "near_veil" not in photo or photo["distant_veil"] >= SATURATED_VEIL:
            return HEALTHY
        if photo["white_ground"] > self.most_white_share:
            return _SNOWY
        near, distant, fading = _measures(photo)
        added, afar = near - self.near_depth, distant - self.distant_depth
        # The change in the near zone's depth, less as much of it as air could explain.
        excess = added - np.clip(added, min(self.near_share * afar, 0), max(_NEAR_SHARE * afar, 0))
        faded = (fading - self.near_fading) * np.sign(excess)
        if abs(excess) <= self.most_excess or faded < _LEAST_FADING:
            return HEALTHY
        return VEILED if excess > 0 else CLEANED


def unveiled(photo: Features, state: CameraState) -> Features:
    """Behind a dirty lens, limit each zone's change to the far zone's, which it spoils least."""
    if state is not CameraState.DIRTY:
        return photo
    # Snow's edges pass for a sharper lens.
    found = {name: value for name, value in photo.items() if name != "near_blur"}
    for zone, what in product((*ZONES, "upper"), ("haze", "fading")):
        if (name := f"{zone}_{what}") in photo:
            far = photo.get(f"far_{what}", 0)
            found[name] = min(max(photo[name], min(far, 0)), far)
    return found


def _measures(photo: Features) -> tuple[float, float, float]:
    veils = np.array([photo["near_veil"], photo["distant_veil"]])
    near, distant = optical_depth(veils, SATURATED_VEIL).tolist()
    return near, distant, photo.get("near_fading", 0)
