"""The checkpoint that a simulation starts from, which must not have seen its test photos."""

import re
from dataclasses import replace
from pathlib import Path

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint, Provenance
from visionair_sim.datasets.samples import describe
from visionair_sim.runs.plan import STARTER, Simulation

_SIMULATED = "simulated federation"


def first_model(plan: Simulation) -> Checkpoint:
    real, rendered = describe(plan.data), [] if plan.data else [f"city {plan.city}"]
    method = f"{_SIMULATED}, {plan.strategy}"
    if not plan.model:
        return Checkpoint.untrained(Provenance(method, real, rendered, plan.seed), plan.spec)
    model = Checkpoint.load(None if plan.model == STARTER else Path(plan.model))
    if seen := _test_data_seen(before := model.provenance, plan, real):
        raise InputError(
            f"{plan.model}: was trained on {seen[0]}, so its scores there would flatter it; choose "
            "another model, or other photos"
        )
    real = list(dict.fromkeys(before.real_data + real))
    rendered = list(dict.fromkeys(before.rendered_data + rendered))
    return replace(model, provenance=Provenance(method, real, rendered, plan.seed))


def _test_data_seen(model: Provenance, plan: Simulation, manifests: list[str]) -> list[str]:
    """Name the plan's test data that the model was trained on."""
    if not plan.data:
        spans = (re.fullmatch(r"cities 1 to (\d+)", text) for text in model.rendered_data)
        return [span[0] for span in spans if span and 1 <= plan.city <= int(span[1])]
    # A simulation with the same manifests and seed held out the same days.
    is_same_split = (model.real_data, model.seed) == (manifests, plan.seed)
    if is_same_split and model.method.startswith(_SIMULATED):
        return []
    seen = {text.rpartition(" ")[2] for text in model.real_data}
    named = (text.rpartition(" ") for text in manifests)
    return [name for name, _, digest in named if digest in seen]
