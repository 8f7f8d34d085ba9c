"""The network: towers of two hidden layers, each with a direct path beside them.

The direct path is linear, as the physics nearly is in log space, and carries on sensibly beyond the
training data. Its slopes depend on what is known, through gates: without a view the weather has to
explain more. The hidden layers add what is not linear.

Five towers are members, and the network's evidence is their mean. Each day belongs to one fold, and
member k never trains on fold k. So every labelled photo both trains the network and has a held-out
error (cross-validation+, Barber et al. 2021). Two more towers learn from those errors how far the
evidence can be trusted.
"""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from visionair_model.arrays import Floats, Mask
from visionair_model.estimator.assumptions import READING_SPREAD
from visionair_model.estimator.evidence import Evidence
from visionair_model.model.inputs import Inputs, without
from visionair_model.model.spec import BOUND_ONLY, FLAGGED, GATES, MEMBERS, NOISE, ModelSpec

TYPICAL_LOG_PM25 = 3.4
"""The members give this value while their weights are zero."""
# Where training starts. At a known view PM2.5 is about in proportion to optical depth
# (Koschmieder), which these all measure, and haze under clouds in damp air may be water.
_PHYSICAL_SLOPES = {
    "far_haze": 0.3,
    "distant_haze": 0.5,
    "far_fading": 0.1,
    "humidity_growth": -0.15,
}
_SIGNS_OF_WATER = {"humidity_growth": 1.5, "cloud_texture": 1.5, "log_precip": 3.0}
# Zero weights give a noise of 0.5, and a chance of 0.12 that the haze is only a bound.
_LOG_NOISE_AT_ZERO, _LOGIT_AT_ZERO = -0.7, -2.0
LEAST_NOISE = READING_SPREAD / 2
"""This floor under the noise keeps the gradient finite."""
OUTPUT_LIMIT = 7.0
"""The outputs of the last two towers are clipped to this, either way."""

_LOOK_GATE = 0.5
# What each flag adds to the three `GATES`, which are (1, 0, 0) when nothing is missing.
_GATE_ROWS = {
    "far_haze is missing": (-1, 1, 0),
    "temperature_c is missing": (0, 0, 0.5),
    "humidity_growth is missing": (0, 0, 0.5),
}


@lru_cache(8)
def gate_layer(spec: ModelSpec) -> tuple[Floats, Floats]:
    """Return the fixed kernel and bias that compute the gates from a design matrix."""
    columns = spec.design_columns
    fixed = [_GATE_ROWS.get(name, (0,) * len(GATES)) for name in columns]
    looks = _LOOK_GATE * np.equal.outer(columns, np.array(spec.gates[len(GATES) :], str))
    return np.hstack([fixed, looks], dtype=np.float32), np.eye(len(spec.gates), dtype=np.float32)[0]


def physical_weights(spec: ModelSpec) -> Floats:
    """Return the weights' prior mean: training starts here, and the L2 penalty pulls back here."""
    weights = np.zeros(spec.shape, np.float32)
    slopes = spec.split(weights)["direct_kernel"][..., 0]
    for column, item in enumerate(spec.network_inputs):
        slopes[:MEMBERS, column] = _PHYSICAL_SLOPES.get(item.name, 0) * item.scale
        slopes[BOUND_ONLY, column] = _SIGNS_OF_WATER.get(item.name, 0) * item.scale
    return weights


def initial_weights(spec: ModelSpec, seed: int) -> Floats:
    """Return the prior mean, with LeCun's random hidden layers, whose output starts at zero."""
    rng = np.random.default_rng(seed)
    weights = physical_weights(spec)
    for name in ("first_kernel", "second_kernel"):
        kernel = spec.split(weights)[name]
        kernel[:] = rng.normal(0, math.sqrt(1 / kernel.shape[1]), kernel.shape)
    return weights


def is_known_view(inputs: Inputs, rows: Floats) -> Mask:
    return ~np.isnan(inputs.unscaled(rows, "far_haze"))


def in_use(inputs: Inputs, rows: Floats) -> Floats:
    """Return `rows` without what the network ignores: a single photo's measures at a known view."""
    return without(rows, is_known_view(inputs, rows)[:, None] & inputs.in_blocks("scene"))


def design(inputs: Inputs, rows: Floats, hidden: Mask | bool = False) -> Floats:
    """Return the design matrix: the inputs, with zero if missing or `hidden`, then their flags."""
    shown = in_use(inputs, without(rows, hidden))
    missing, for_network = np.isnan(shown), ~inputs.in_blocks("past")
    count = int(for_network.sum())
    columns = np.ones((len(rows), count + len(FLAGGED)), np.float32)
    columns[:, :count] = np.where(missing, np.float32(0), shown)[:, for_network]
    for flag, name in enumerate(FLAGGED, count):
        if name in inputs.column:
            columns[:, flag] = missing[:, inputs.column[name]]
    return columns


class Activations(NamedTuple):
    first: Any
    second: Any
    gates: Any
    outputs: Any
    """Their shape is towers x rows."""


def forward(
    spec: ModelSpec, layers: Mapping[str, Any], columns: Any, relu: Callable[[Any], Any]
) -> Activations:
    """Run every tower on a design matrix, which may be a NumPy array or a TensorFlow tensor."""
    first = relu(columns @ layers["first_kernel"] + layers["first_bias"])
    second = relu(first @ layers["second_kernel"] + layers["second_bias"])
    gate_kernel, gate_bias = gate_layer(spec)
    gates = columns @ gate_kernel + gate_bias
    gated = (columns @ layers["direct_kernel"] + layers["direct_bias"]) * gates
    total = second @ layers["output_kernel"] + gated @ np.ones((len(spec.gates), 1), np.float32)
    return Activations(first, second, gates, total[..., 0])


def numpy_relu(values: Floats) -> Floats:
    return np.maximum(values, 0)


def evidence_from(outputs: Any, numpy: Any = np) -> Evidence:
    """Turn the towers' outputs into evidence. `numpy` is any module with `exp` and `clip`."""
    noise, bound_only = (
        numpy.clip(outputs[tower], -OUTPUT_LIMIT, OUTPUT_LIMIT) for tower in (NOISE, BOUND_ONLY)
    )
    return Evidence(
        outputs[:MEMBERS] + TYPICAL_LOG_PM25,
        (LEAST_NOISE**2 + numpy.exp(2 * (noise + _LOG_NOISE_AT_ZERO))) ** 0.5,
        1 / (1 + numpy.exp(-bound_only - _LOGIT_AT_ZERO)),
    )


def evidence_of(
    spec: ModelSpec, weights: Floats, rows: Floats, hidden: Mask | bool = False
) -> Evidence:
    """Run the network on `rows`, and return evidence with each member's `log_pm25`."""
    return evidence_of_design(spec, weights, design(spec.inputs, rows, hidden))


def evidence_of_design(spec: ModelSpec, weights: Floats, columns: Floats) -> Evidence:
    return evidence_from(forward(spec, spec.split(weights), columns, numpy_relu).outputs)
