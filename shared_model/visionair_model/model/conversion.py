"""Carrying a model's arrays over to another spec, by the names of its inputs.

A new input starts without effect, and a dropped one counts as missing from then on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.inputs import Input
from visionair_model.model.network import initial_weights
from visionair_model.model.spec import FLAGGED, GATES, MEMBERS, ModelSpec

HEIRS = {"dry_haze": "distant_haze", "episode_haze": "far_fading"}
"""Each of these retired inputs hands its direct slopes to the input that replaced it."""


@dataclass(frozen=True)
class EarlierSpec(ModelSpec):
    """The network of formats 1 and 2, which had only members and was shown the past reading."""

    __hash__ = ModelSpec.__hash__

    @property
    def towers(self) -> int:
        return MEMBERS

    @cached_property
    def network_inputs(self) -> tuple[Input, ...]:
        return self.inputs.items

    @cached_property
    def design_columns(self) -> tuple[str, ...]:
        return *self.inputs.names, *(f"{name} is missing" for name in (*FLAGGED, "log_past_pm25"))

    @cached_property
    def gates(self) -> tuple[str, ...]:
        looks = (item.name for item in self.inputs if item.name.startswith("usual_"))
        return *GATES, "past reading", *(looks if self.slopes_by_look else ())


def successor(old: ModelSpec, current: ModelSpec) -> ModelSpec:
    """Return `current` with no fewer units than `old`: dropping one would change the answers."""
    first, second = map(max, old.widths, current.widths)
    return replace(current, widths=(first, second), slopes_by_look=old.slopes_by_look)


def rearranged_weights(weights: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    """Move each weight to its place in the new spec. The weights that are new are zero."""
    result = np.zeros(new.shape, np.float32)
    before, after = old.split(weights), new.split(result)
    for name, layer in before.items():
        if name in ("first_kernel", "direct_kernel"):
            layer = _rearranged(layer.swapaxes(0, 1), _columns(old), _columns(new)).swapaxes(0, 1)
        if name.startswith("direct"):
            layer = _rearranged(layer.T, old.gates, new.gates).T
        after[name][: len(layer), : layer.shape[1], : layer.shape[2]] = layer
    return result


def converted_weights(weights: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    """Return weights that give the same answers. New units get random inputs, and no output."""
    result = rearranged_weights(weights, old, new)
    before, layers = old.split(weights), new.split(result)
    fresh = new.split(initial_weights(new, seed=0))
    for name, units in zip(("first_kernel", "second_kernel"), old.widths, strict=True):
        layers[name][..., units:] = fresh[name][..., units:]
    slopes = _rearranged(before["direct_kernel"].T, old.gates, new.gates).T
    for row, column in enumerate(_columns(old)):
        if column in _columns(new):
            continue
        if isinstance(column, str):  # The flag of a dropped input is always set.
            layers["first_bias"][: old.towers, 0, : old.widths[0]] += before["first_kernel"][:, row]
            layers["direct_bias"][: old.towers, 0] += slopes[:, row]
        elif (heir := HEIRS.get(column.name)) in new.design_columns:
            at = new.design_columns.index(heir)
            times = new.network_inputs[at].scale / column.scale
            layers["direct_kernel"][: old.towers, at] += times * slopes[:, row]
    return result


def converted_counts(input_counts: Floats, old: ModelSpec, new: ModelSpec) -> Floats:
    return _rearranged(input_counts, old.inputs.items, new.inputs.items)


def _columns(spec: ModelSpec) -> tuple[Input | str, ...]:
    """Return a key for each design column. An input whose scale has changed gets another key."""
    return *spec.network_inputs, *spec.design_columns[len(spec.network_inputs) :]


def _rearranged(rows: Floats, old: Sequence[object], new: Sequence[object]) -> Floats:
    padded = np.concatenate([rows, np.zeros_like(rows[:1])])
    return padded[[old.index(key) if key in old else -1 for key in new]]
