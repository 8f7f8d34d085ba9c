"""Noticing that a fixed camera was moved or replaced, or has stopped showing anything."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from visionair_client.features.refusals import Refusal
from visionair_client.health.state import HEALTHY, CameraState, Health
from visionair_data.sun import sun_elevation_deg
from visionair_model.arrays import Floats
from visionair_model.conditions import Conditions

REMEMBERED_S = 3 * 86_400
"""A camera's usual framing is that of most of its frames over this time."""
SILENT_AFTER_S = 86_400
SILENT = Health(CameraState.DOWN, "The camera has sent no frame for more than a day.")
_VISITS_OF_A_PRESET = 3
# A nudge shifts and rolls a picture. Only another lens magnifies it.
_OTHER_ZOOM = 1.08
# Lower than this, a camera may still be in its night mode.
_DAY_DEG = 12
_MOVED = Health(
    CameraState.MOVED,
    "The camera no longer shows its usual view: it was moved, or something is in its way.",
)
_REPLACED = Health(
    CameraState.REPLACED,
    "The camera seems to have been replaced or set up anew, so its calibration may not hold.",
)
_STATE_BY_REFUSAL = {
    "frozen": CameraState.FROZEN,
    **dict.fromkeys(("blurred", "obscured"), CameraState.DIRTY),
    **dict.fromkeys(("no_sky", "no_horizon", "close_up", "indoors"), CameraState.MOVED),
    **dict.fromkeys(("blank", "card", "too_small", "bars"), CameraState.DOWN),
}


@dataclass(frozen=True)
class Framing:
    view: int | None
    size: str
    zoom: float


def framing_of(view: int | None, size: str, placement: Floats | None) -> Framing:
    zoom = 1 if placement is None else np.hypot(*placement[0, :2]) / abs(placement[2, 2])
    return Framing(view, size, float(zoom))


def framing_health(now: Framing, recent: Sequence[Framing]) -> Health:
    """Judge a framing. A change is a fault until it has lasted, or recurred as a preset does."""
    view = Counter(one.view for one in recent).most_common(1)[0][0] if recent else None
    if view is None:
        return HEALTHY
    visits = sum(shown == now.view for shown, _ in groupby(one.view for one in (now, *recent)))
    if now.view != view and (now.view is None or visits < _VISITS_OF_A_PRESET):
        return _MOVED
    usual = [one for one in recent if one.view == now.view]
    size = Counter(one.size for one in usual).most_common(1)[0][0]
    zoom = now.zoom / np.median([one.zoom for one in usual])
    return HEALTHY if now.size == size and 1 / _OTHER_ZOOM < zoom < _OTHER_ZOOM else _REPLACED


def refusal_health(refusal: Refusal) -> Health | None:
    """Return the fault that a refusal shows, or None if it shows none, as at night."""
    state = _STATE_BY_REFUSAL.get(refusal.kind)
    return Health(state, f"{refusal.reason}.") if state else None


def unlit_health(refused: str, known: Conditions, blind_for_s: float, before: Health) -> Health:
    """Judge a frame that was refused for its light, which is a fault only if it lasts a day."""
    when, lat, lon = known.taken_at, known.lat, known.lon
    if blind_for_s < SILENT_AFTER_S or when is None or lat is None or lon is None:
        return before
    if sun_elevation_deg(when, lat, lon) < _DAY_DEG:
        return before
    return Health(CameraState.DOWN, f"No frame has been usable for more than a day. {refused}.")
