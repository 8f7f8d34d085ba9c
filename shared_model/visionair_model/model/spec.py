"""What a model is made of. Each checkpoint carries its own, and every size follows from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.inputs import MEASURABLE, Input, Inputs

MEMBERS = 5
"""The first five towers are an ensemble. Each gives the PM2.5 that would explain a photo."""
NOISE, BOUND_ONLY = MEMBERS, MEMBERS + 1
"""The other two towers say how far that can be trusted."""
FLAGGED = ("far_haze", "sun_elevation_deg", "temperature_c", "humidity_growth", "pressure_hpa")
"""The network is told when each of these is missing."""
GATES = ("known view", "unknown view", "no weather")
"""The direct path has a set of slopes for each."""
MAX_UNITS = 64
"""A hidden layer has at most this many units, so that a round's messages fit their limit."""

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class ModelSpec:
    inputs: Inputs
    widths: tuple[int, int]
    """The units in each of the two hidden layers."""
    feature_version: int
    """The version of the code that measured the photos."""
    slopes_by_look: bool = False
    """Whether each measure of a view's usual look has a set of slopes too.

    Views that look alike then share their slopes, and a clean coast does not set those of a smoggy
    plain. It helps at the views that were trained on, and costs a little at others.
    """

    def __post_init__(self) -> None:
        if len(self.widths) != 2 or not all(1 <= units <= MAX_UNITS for units in self.widths):
            raise InputError(f"a network has two hidden layers, each of 1 to {MAX_UNITS} units")

    def __hash__(self) -> int:
        """Hash only the names and widths, since every step of training looks a spec up."""
        return hash((self.inputs.names, self.widths))

    @property
    def towers(self) -> int:
        return BOUND_ONLY + 1

    @cached_property
    def network_inputs(self) -> tuple[Input, ...]:
        return tuple(item for item in self.inputs if item.block != "past")

    @cached_property
    def design_columns(self) -> tuple[str, ...]:
        """What the first layer is given: the inputs, then the flags."""
        names = (item.name for item in self.network_inputs)
        return *names, *(f"{name} is missing" for name in FLAGGED)

    @cached_property
    def gates(self) -> tuple[str, ...]:
        looks = (item.name for item in self.inputs if item.block == "usual")
        return (*GATES, *looks) if self.slopes_by_look else GATES

    @cached_property
    def layers(self) -> Shapes:
        """The shape of each layer in one tower."""
        columns, (first, second) = len(self.design_columns), self.widths
        return {
            "first_kernel": (columns, first),
            "first_bias": (1, first),
            "second_kernel": (first, second),
            "second_bias": (1, second),
            "output_kernel": (second, 1),
            "direct_kernel": (columns, len(self.gates)),
            "direct_bias": (1, len(self.gates)),
        }

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Weights travel as one array of this shape, with a row for each tower."""
        return self.towers, size_of(self.layers)

    @property
    def weight_count(self) -> int:
        return math.prod(self.shape)

    def split(self, weights: Floats) -> dict[str, Floats]:
        """Return each layer of `weights` by name, as a NumPy view that can be written to."""
        return split(weights, self.layers)


def size_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def split(packed: Floats, shapes: Shapes) -> dict[str, Floats]:
    """Return NumPy views of the arrays that lie end to end along the last axis of `packed`."""
    ends = list(accumulate(map(math.prod, shapes.values())))
    return {
        name: packed[..., start:end].reshape(*packed.shape[:-1], *shape)
        for (name, shape), start, end in zip(shapes.items(), [0, *ends], ends, strict=False)
    }


CURRENT = ModelSpec(Inputs(MEASURABLE), widths=(15, 25), feature_version=3)
"""What this release measures, and the model that it builds. See docs/architecture.md."""
