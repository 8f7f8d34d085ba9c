"""What goes into Flower's messages.

A train message asks for an exact update, a private contribution or a helper's part, and is answered
with one string of bytes. An evaluate message delivers a checkpoint.
"""

from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.recipe import Recipe
from visionair_model.protocol.flower import ConfigRecord, RecordDict
from visionair_model.protocol.masking import PRIME, MaskingTerms
from visionair_model.protocol.query import Query
from visionair_model.protocol.update import MAX_PHOTOS, MAX_WEIGHT, ROUNDING, Update


class DeclineReason(StrEnum):
    """All that a device says when it sends no vector: an exception's text could hold its data."""

    NO_EXAMPLES = "no examples"
    PAUSED = "paused"
    UNMASKED = "refused to send unmasked"
    UNSAFE = "refused unsafe masking"
    TOO_MUCH_WORK = "refused too much work"
    DIVERGED = "training diverged"
    FAILED = "failed"


class HelperStage(StrEnum):
    KEY = "key"
    NOISE = "noise"
    RELEASE = "release"


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """A request to train from `checkpoint`, and to answer with an exact `Update`."""

    checkpoint: Checkpoint
    recipe: Recipe
    seed: int

    def quantisation_step(self, cohort: int) -> float:
        """Return the unit of a masked update, at which the cohort's sum cannot wrap around."""
        largest = max(MAX_PHOTOS, MAX_WEIGHT * self.recipe.clip_norm) * ROUNDING
        return largest * cohort / (PRIME // 2)

    def fault(self, vector: Floats, devices: int = 1) -> str | None:
        """Return why `vector` cannot be the sum of so many honest devices' updates, or None."""
        if vector.shape != (Update.size(self.checkpoint.spec),):
            return "wrong shape"
        if not np.isfinite(vector).all():
            return "not finite"
        return Update(self.checkpoint.spec, vector).fault(self.recipe.clip_norm, devices)


def delivery(checkpoint: Checkpoint) -> RecordDict:
    return RecordDict({"checkpoint": ConfigRecord({"safetensors": checkpoint.to_bytes()})})


def read_checkpoint(content: RecordDict) -> Checkpoint:
    stored: Any = content["checkpoint"]["safetensors"]
    return _parsed(stored)


# In a simulation every device of a round gets the same bytes, so they are parsed once.
_parsed = lru_cache(1)(Checkpoint.from_bytes)
_parsed_query = lru_cache(1)(Query.from_bytes)


def request(task: TrainingTask) -> RecordDict:
    content = delivery(task.checkpoint)
    content["recipe"] = ConfigRecord(asdict(task.recipe) | {"seed": task.seed})
    return content


def masked_request(task: TrainingTask, terms: MaskingTerms, cohort: int) -> RecordDict:
    content = request(task)
    content["masks"] = ConfigRecord(
        {"terms": terms.to_bytes(), "unit": task.quantisation_step(cohort)}
    )
    return content


def read_task(content: RecordDict) -> TrainingTask:
    asked: Any = content["recipe"]
    recipe = Recipe(**{field.name: asked[field.name] for field in fields(Recipe)})
    return TrainingTask(read_checkpoint(content), recipe, asked["seed"])


def query_request(query: Query) -> RecordDict:
    return RecordDict({"query": ConfigRecord({"safetensors": query.content})})


def read_query(content: RecordDict) -> Query:
    asked: Any = content["query"]
    return _parsed_query(asked["safetensors"])


def helper_request(
    stage: HelperStage, terms: MaskingTerms | None = None, senders: bytes = b""
) -> RecordDict:
    """Ask a helper for one stage's part. `senders` is their public keys, end to end."""
    asked = {"stage": stage.value, "terms": terms.to_bytes() if terms else b"", "senders": senders}
    return RecordDict({"helper": ConfigRecord(asked)})  # type: ignore[arg-type]


def answer(content: bytes) -> RecordDict:
    """Wrap a device's answer as plain bytes, so that the server parses no array header."""
    return RecordDict({"answer": ConfigRecord({"vector": content})})


def read_answer(content: RecordDict) -> bytes:
    if not isinstance(said := content["answer"]["vector"], bytes):
        raise TypeError("not bytes")
    return said
