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
    provenance = Provenance(
        f"{_SIMULATED}, {plan.settings.strategy}", real, rendered, plan.settings.seed
    )
    if not plan.model:
        return Checkpoint.untrained(provenance, plan.architecture.spec())
    model = Checkpoint.load(None if plan.model == STARTER else Path(plan.model))
    if seen := _test_photos_seen(model.provenance, plan):
        raise InputError(
            f"{plan.model}: was trained on {seen}, so its scores there would flatter it; choose "
            "another model, or other photos"
        )
    provenance = replace(
        provenance,
        real_data=list(dict.fromkeys([*model.provenance.real_data, *real])),
        rendered_data=list(dict.fromkeys([*model.provenance.rendered_data, *rendered])),
    )
    return replace(model, provenance=provenance)


def _test_photos_seen(model: Provenance, plan: Simulation) -> str | None:
    """Names the plan's test data that the model was trained on, if any."""
    if not plan.data:
        spans = (re.fullmatch(r"cities 1 to (\d+)", text) for text in model.rendered_data)
        return next((span[0] for span in spans if span and 1 <= plan.city <= int(span[1])), None)
    own = describe(plan.data)
    if model.method.startswith(_SIMULATED) and (model.real_data, model.seed) == (
        own,
        plan.settings.seed,
    ):
        return None
    digests = {text.rpartition(" ")[2] for text in model.real_data}
    return next(
        (text.rpartition(" ")[0] for text in own if text.rpartition(" ")[2] in digests), None
    )
