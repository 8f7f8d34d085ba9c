"""The network as a Keras or LiteRT file, for a notebook or a phone app."""

import json
import math
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from visionair_model.arrays import Floats
from visionair_model.estimator.assumptions import ANY_AIR_SPREAD
from visionair_model.estimator.distribution import COVERAGE, HIGH, LOW, PROBABILITIES
from visionair_model.estimator.evidence import Evidence
from visionair_model.estimator.prior import Prior
from visionair_model.estimator.scale import GRID, from_log
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.inputs import LIMIT, OF_A_KNOWN_VIEW
from visionair_model.model.network import evidence_from, gate_layer
from visionair_model.model.quiet_tensorflow import silenced, tf
from visionair_model.model.seen_inputs import quantile
from visionair_model.model.spec import FLAGGED, MEMBERS
from visionair_model.storage.files import write_atomically


def export(checkpoint: Checkpoint, path: Path, *, tflite: bool) -> Path:
    """Write the model, and beside it a JSON file that describes it, whose path is returned."""
    with silenced(), tempfile.TemporaryDirectory() as folder:
        model = keras_model(checkpoint)
        if tflite:
            content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
        else:
            model.save(saved := Path(folder) / "model.keras")
            content = saved.read_bytes()
    write_atomically(path, content)
    about = {
        "model": checkpoint.id,
        "inputs": checkpoint.spec.inputs.names,
        "log_half_width": _half_widths(checkpoint),
        "provenance": asdict(checkpoint.provenance),
    }
    description = path.with_name(f"{path.name}.json")
    write_atomically(description, json.dumps(about, indent=2).encode())
    return description


def _half_widths(checkpoint: Checkpoint) -> dict[str, dict[str, float]]:
    """Return half the 90% interval's width, in logs, for the median photo of training."""
    inputs, median = checkpoint.spec.inputs, quantile(checkpoint.input_counts, 0.5)[None]

    def half_width(hidden: tuple[str, ...], level_sd: float) -> float:
        noise = checkpoint.evidence(median, inputs.in_blocks(*hidden)).noise[0]
        return round(NormalDist().inv_cdf(PROBABILITIES[HIGH]) * math.hypot(noise, level_sd), 3)

    cases = {
        "calibrated": ((), 0.0),
        "known": ((), ANY_AIR_SPREAD),
        "unknown": (OF_A_KNOWN_VIEW, ANY_AIR_SPREAD),
    }
    return {
        name: {
            "with_weather": half_width(hidden, doubt),
            "without_weather": half_width((*hidden, "weather"), doubt),
        }
        for name, (hidden, doubt) in cases.items()
    }


def keras_model(checkpoint: Checkpoint) -> Any:
    """Build a model from unscaled inputs, NaN where unknown, to `unanchored_posterior`'s PM2.5."""
    import keras
    from keras import ops

    def dense(
        name: str, kernel: Floats, bias: Floats, tensor: Any, activation: str | None = None
    ) -> Any:
        layer = keras.layers.Dense(kernel.shape[1], activation, name=name)
        result = layer(tensor)
        layer.set_weights([kernel, bias.ravel()])
        return result

    def chosen(name: str, columns: Floats, tensor: Any, bias: float = 0) -> Any:
        return dense(name, columns, np.full(columns.shape[1], bias), tensor)

    spec, inputs = checkpoint.spec, checkpoint.spec.inputs
    raw = keras.Input((len(inputs),), name="inputs")
    given = ops.equal(raw, raw)  # false for NaN
    values = dense(
        "scaled",
        np.diag(1 / inputs.scales),
        -inputs.centres / inputs.scales,
        ops.where(given, raw, 0.0),
    )
    known = chosen(
        "trained_on", np.diag(~checkpoint.seen_inputs.unlearned * 1.0), ops.cast(given, "float32")
    )
    scene_at_known_view = np.outer(inputs.named("far_haze") * 1.0, inputs.in_blocks("scene"))
    used = known * chosen("in_use", -scene_at_known_view, known, bias=1)
    flagged = np.column_stack([inputs.named(name) * 1.0 for name in FLAGGED])
    flags = chosen("missing", -flagged, used, bias=1)
    for_network = np.eye(len(inputs))[:, ~inputs.in_blocks("past")]
    shown = chosen("shown", for_network, ops.clip(values, -LIMIT, LIMIT) * used)
    design = ops.concatenate([shown, flags], axis=1)

    layers = spec.split(checkpoint.weights)
    first = dense(
        "hidden_1", np.hstack(list(layers["first_kernel"])), layers["first_bias"], design, "relu"
    )
    second = dense(
        "hidden_2", block_diag(*layers["second_kernel"]), layers["second_bias"], first, "relu"
    )
    slopes = dense(
        "direct", np.hstack(list(layers["direct_kernel"])), layers["direct_bias"], design
    )
    gate_kernel, gate_bias = (np.tile(part, spec.towers) for part in gate_layer(spec))
    by_tower = np.repeat(np.eye(spec.towers), len(spec.gates), axis=0)
    outputs = chosen("hidden_out", block_diag(*layers["output_kernel"]), second)
    outputs += chosen(
        "direct_out", by_tower, slopes * dense("gates", gate_kernel, gate_bias, design)
    )

    # Keras cannot slice a tensor's first axis, so the towers go into an array of objects.
    towers = np.fromiter((outputs[:, tower] for tower in range(spec.towers)), object)
    members, noise, bound_only = evidence_from(towers, ops)
    photo = Evidence(sum(members) / MEMBERS, noise, bound_only)
    photo = photo.at_unknown_view(flags[:, FLAGGED.index("far_haze")])
    likelihood = photo.likelihood(ops.convert_to_tensor(GRID), ops.exp)
    prior = Prior.of_any_air(1).density(GRID)
    below = chosen("below", np.triu(np.tile(prior.T, len(GRID) + 1), 1), likelihood)
    central = ops.clip(below / below[:, -1:], *PROBABILITIES[[LOW, HIGH]])
    pm25 = chosen("pm25", from_log(GRID)[:, None] / COVERAGE, central[:, 1:] - central[:, :-1])
    return keras.Model(raw, pm25, name="visionair")
