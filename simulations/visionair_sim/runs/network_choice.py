"""The network that a simulation trains."""

import re
from functools import cache

from visionair_model.errors import InputError
from visionair_model.model.conversion import HEIRS
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT, ModelSpec

ORIGINAL_INPUTS = (
    *("haze_degree", "contrast", "entropy", "solar_hour", "humidity_growth", "temperature_c"),
    *("log_wind_speed", "wind_from_east", "wind_from_north", "pressure_hpa", "log_past_pm25"),
)
"""Those of VisionAir's 2020 model: three features of the photo, and what was known beside it."""
# A stored run may name an input that is no longer measured.
_REPLACEMENTS = HEIRS | {"wet_haze": "cloud_texture"}


@cache
def network_spec(widths: str, inputs: str, slopes_by_look: bool) -> ModelSpec:
    """Return the network with widths such as `15-25`, and inputs such as `scene,weather`."""
    if not (units := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", widths)):
        raise InputError(f"widths is {widths}; give two layers' units, as in 15-25")
    # The estimator weighs a past reading by its trust.
    groups = {"all": CURRENT.inputs.names, "original": (*ORIGINAL_INPUTS, "past_trust")}
    for item in CURRENT.inputs:
        groups[item.block] = (*groups.get(item.block, ()), item.name)
    words = [_REPLACEMENTS.get(word, word) for word in inputs.split(",")]
    names = {name for word in words for name in groups.get(word, [word])}
    if unknown := names - set(CURRENT.inputs.names):
        raise InputError(
            f"no input is called {min(unknown)!r}; choose from {', '.join(groups)}, or the "
            "columns of `dataset features`"
        )
    chosen = Inputs(tuple(item for item in CURRENT.inputs if item.name in names))
    spec = ModelSpec(
        chosen, (int(units[1]), int(units[2])), CURRENT.feature_version, slopes_by_look
    )
    return CURRENT if spec == CURRENT else spec
