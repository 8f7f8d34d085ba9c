"""The network that a simulation trains."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from visionair_model.errors import InputError
from visionair_model.model.conversion import HEIRS
from visionair_model.model.inputs import Inputs
from visionair_model.model.spec import CURRENT, ModelSpec

ORIGINAL_INPUTS = (
    *("haze_degree", "contrast", "entropy", "solar_hour", "humidity_growth", "temperature_c"),
    *("log_wind_speed", "wind_from_east", "wind_from_north", "pressure_hpa", "log_past_pm25"),
)
"""Those of VisionAir's 2020 model: three features of the photo, and what was known beside it."""
_STAND_INS = HEIRS | {"wet_haze": "cloud_texture"}


@dataclass(frozen=True)
class NetworkChoice:
    widths: str = "-".join(map(str, CURRENT.widths))
    inputs: str = "all"
    """Inputs and blocks of them, between commas; or `all`, or `original`."""
    slopes_by_look: bool = CURRENT.slopes_by_look

    def __post_init__(self) -> None:
        self.spec()

    def spec(self) -> ModelSpec:
        if not re.fullmatch(r"[0-9]{1,9}-[0-9]{1,9}", self.widths):
            raise InputError(f"widths is {self.widths}; give two layers' units, as in 15-25")
        widths = cast("tuple[int, int]", tuple(map(int, self.widths.split("-"))))
        # The estimator weighs a past reading by its trust.
        groups = {"all": CURRENT.inputs.names, "original": (*ORIGINAL_INPUTS, "past_trust")}
        for item in CURRENT.inputs:
            groups[item.block] = (*groups.get(item.block, ()), item.name)
        # A stored run may name an input that is no longer measured.
        words = [_STAND_INS.get(word, word) for word in self.inputs.split(",")]
        if unknown := [w for w in words if w not in groups and w not in CURRENT.inputs.names]:
            raise InputError(
                f"no input is called {unknown[0]!r}; choose from {', '.join(groups)}, or the "
                "columns of `dataset features`"
            )
        chosen = {name for word in words for name in groups.get(word, [word])}
        inputs = Inputs(tuple(item for item in CURRENT.inputs if item.name in chosen))
        spec = ModelSpec(inputs, widths, CURRENT.feature_version, self.slopes_by_look)
        return CURRENT if spec == CURRENT else spec


def spelled(value: object, between: str) -> str:
    """Returns one spelling of a list, so that `(15, 25)`, `"15, 25"` and `"15-25"` are equal."""
    is_listed = isinstance(value, Iterable) and not isinstance(value, str)
    text = ",".join(map(str, cast("Iterable[object]", value))) if is_listed else str(value)
    return between.join(re.findall(r"[^\s,-]+", text.lower()))
