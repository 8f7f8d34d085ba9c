"""What a known view can tell with no anchor: how it compares with its other days."""

import math
from collections.abc import Mapping

# Water has at least doubled the view's haze.
_HIDDEN_FROM = math.log(2)


def is_view_hidden(values: Mapping[str, float]) -> bool:
    """By rain, fog, cloud or glare. `values` is a result of `input_values`."""
    return values.get("wet_haze", 0) > _HIDDEN_FROM


def times_usual_haze(values: Mapping[str, float]) -> float | None:
    """Less what water adds. None at an unknown view, which has no other days, or a hidden one."""
    if "view_haze" not in values or is_view_hidden(values):
        return None
    return round(math.exp(values["view_haze"] - values["wet_haze"]), 2)
