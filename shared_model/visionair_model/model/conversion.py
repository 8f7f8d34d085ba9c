"""Carrying a model's arrays over to another spec, by the names of its inputs.

A new input starts without effect, and a dropped one counts as missing from then on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.counts import Counts
from visionair_model.model.network import initial_weights
from visionair_model.model.spec import FLAGGED, ModelSpec


def successor(old: ModelSpec, current: ModelSpec) -> ModelSpec:
    """`current`, but with no fewer units than `old`: dropping one would change its answers."""
    first, second = map(max, old.widths, current.widths)
    return replace(current, widths=(first, second))


def by_input(values: Floats, old: ModelSpec, new: ModelSpec, fill: float = 0) -> Floats:
    """`values` has a row for each of `old`'s inputs, and the result one for each of `new`'s."""
    return _rearranged(values, old.inputs.items, new.inputs.items, fill)


def rearranged_weights(weights: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    """Each number in its weight's new place, and zero for the weights that are new."""
    result = np.zeros(new.shape, np.float32)
    before, after = old.split(weights), new.split(result)
    for name, layer in before.items():
        if name in ("first_kernel", "direct_kernel"):
            had, has = ((*spec.inputs, *FLAGGED) for spec in (old, new))
            layer = _rearranged(layer.swapaxes(0, 1), had, has).swapaxes(0, 1)
        after[name][:, : layer.shape[1], : layer.shape[2]] = layer
    return result


def converted_weights(weights: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    """With the same answers: new units get random inputs, so they can learn, and no output."""
    result = rearranged_weights(weights, old, new)
    layers, fresh = new.split(result), new.split(initial_weights(new, seed=0))
    for name, units in zip(("first_kernel", "second_kernel"), old.widths, strict=True):
        layers[name][..., units:] = fresh[name][..., units:]
    return result


def converted_counts(counts: Counts, old: ModelSpec, new: ModelSpec) -> Counts:
    return replace(counts, inputs=by_input(counts.inputs, old, new))


def _rearranged(
    rows: Floats, old: Sequence[object], new: Sequence[object], fill: float = 0
) -> Floats:
    padded = np.concatenate([rows, np.full_like(rows[:1], fill)])
    return padded[[old.index(key) if key in old else -1 for key in new]]
