"""The regressor: two hidden layers, with a direct path beside them.

The direct path is linear, as the physics nearly is in log space, and carries on sensibly beyond the
training data. Its slopes depend on what is known, through gates: without a view the weather has to
explain more. The hidden layers add what is not linear.

The network is made of `MEMBERS` independent columns, and answers with their mean. Each day belongs
to one fold, and column k never trains on fold k. So every labelled photo both trains the network
and has an honest held-out error (cross-validation+, Barber et al. 2021).
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.model.inputs import COLUMN, NAMES, SCALES, in_blocks

MEMBERS = 5
HIDDEN = (15, 25)
TYPICAL_LOG_PM25 = 3.4

FLAGGED = (
    "far_haze",
    "sun_elevation_deg",
    "temperature_c",
    "humidity_growth",
    "pressure_hpa",
    "log_past_pm25",
)
"""The network is told when each of these is missing."""
WIDTH = len(NAMES) + len(FLAGGED)
_GATES = 4

LAYERS = {
    "first_kernel": (WIDTH, HIDDEN[0]),
    "first_bias": (1, HIDDEN[0]),
    "second_kernel": HIDDEN,
    "second_bias": (1, HIDDEN[1]),
    "output_kernel": (HIDDEN[1], 1),
    "direct_kernel": (WIDTH, _GATES),
    "direct_bias": (1, _GATES),
}
_ENDS = np.cumsum([math.prod(shape) for shape in LAYERS.values()]).tolist()
SLICES = dict(zip(LAYERS, map(slice, [0, *_ENDS], _ENDS), strict=False))
SHAPE = (MEMBERS, _ENDS[-1])
"""Weights travel as one array of this shape."""

_FLAGGED_COLUMNS = np.array([COLUMN[name] for name in FLAGGED])
_SCENE = in_blocks("scene")
_FAR_HAZE = slice(COLUMN["far_haze"], COLUMN["far_haze"] + 1)


def _gate_matrix() -> tuple[Floats, Floats]:
    """Linear in the design: known view, unknown view, missing weather, trust in the past."""
    kernel = np.zeros((WIDTH, _GATES), np.float32)
    flag = {name: len(NAMES) + index for index, name in enumerate(FLAGGED)}
    kernel[flag["far_haze"], :2] = -1, 1
    kernel[[flag["temperature_c"], flag["humidity_growth"]], 2] = 0.5
    kernel[COLUMN["past_trust"], 3] = 1
    return kernel, np.array([1, 0, 0, 0], np.float32)


GATE_KERNEL, GATE_BIAS = _gate_matrix()


def physical_weights() -> Floats:
    """What to believe before any data: at a known view, PM2.5 is in proportion to optical depth.

    Training starts here, and the L2 penalty pulls back here.
    """
    direct = np.zeros(LAYERS["direct_kernel"], np.float32)
    for name, share in (("far_haze", 0.5), ("distant_haze", 0.25), ("middle_haze", 0.25)):
        direct[COLUMN[name], 0] = share * SCALES[COLUMN[name]]
    weights = np.zeros(SHAPE, np.float32)
    weights[:, SLICES["direct_kernel"]] = direct.ravel()
    return weights


def initial_weights(seed: int) -> Floats:
    """LeCun's initialisation for the hidden layers, whose output starts at zero."""
    rng = np.random.default_rng(seed)
    weights = physical_weights()
    for name in ("first_kernel", "second_kernel"):
        part = weights[:, SLICES[name]]
        part[:] = rng.normal(0, math.sqrt(1 / LAYERS[name][0]), part.shape)
    return weights


def split_layers(weights: Floats) -> dict[str, Floats]:
    return {name: weights[:, SLICES[name]].reshape(-1, *LAYERS[name]) for name in LAYERS}


def in_use(inputs: Floats) -> Floats:
    """`inputs` less those that the network ignores: single-photo measures, at a known view."""
    known_view = ~np.isnan(inputs[:, _FAR_HAZE])
    return np.where(known_view & _SCENE, np.float32(np.nan), inputs)


def design(inputs: Floats, hidden: Mask | bool = False) -> Floats:
    """Rows x WIDTH: the inputs in use with zero for the missing or `hidden`, then the flags."""
    missing = np.isnan(inputs) | hidden
    missing |= _SCENE & ~missing[:, _FAR_HAZE]
    rows = np.concatenate([inputs, missing[:, _FLAGGED_COLUMNS]], axis=1, dtype=np.float32)
    rows[:, : len(NAMES)][missing] = 0
    return rows


def forward(layers: Mapping[str, Any], rows: Any, relu: Callable[[Any], Any]) -> Any:
    """Members x rows of log PM2.5. Written once for NumPy arrays and TensorFlow tensors."""
    first = relu(rows @ layers["first_kernel"] + layers["first_bias"])
    second = relu(first @ layers["second_kernel"] + layers["second_bias"])
    gated = (rows @ layers["direct_kernel"] + layers["direct_bias"]) * (
        rows @ GATE_KERNEL + GATE_BIAS
    )
    total = second @ layers["output_kernel"] + gated @ np.ones((_GATES, 1), np.float32)
    return total[..., 0] + TYPICAL_LOG_PM25


def member_outputs(weights: Floats, inputs: Floats, hidden: Mask | bool = False) -> Floats:
    """Members x rows of log PM2.5."""
    rows = design(inputs, hidden)
    return np.asarray(forward(split_layers(weights), rows, lambda x: np.maximum(x, 0)))
