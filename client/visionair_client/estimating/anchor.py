"""A photo tells haze against its view's other days. An anchor turns that into a level."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from visionair_model.conditions import Conditions
from visionair_model.model.counts import ViewCase

Anchor = Literal["labels", "typical", "past"]


def anchor_of(case: ViewCase, conditions: Conditions, *, trusted_past: bool) -> Anchor | None:
    """The best of what gives an estimate its level."""
    if case is ViewCase.CALIBRATED:
        return "labels"
    if conditions.typical_pm25 is not None:
        return "typical"
    return "past" if trusted_past else None


def times_usual_haze(features: Mapping[str, float]) -> float | None:
    """None at an unknown view, which has no other days."""
    logs = [features[name] for name in ("far_haze", "distant_haze") if name in features]
    return round(math.exp(fmean(logs)), 2) if logs else None
