"""What goes into Flower's messages.

A train message sets a task, which a device answers with one vector. An evaluate message delivers a
checkpoint.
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
from visionair_model.protocol.private_update import summary_size
from visionair_model.protocol.update import MAX_WEIGHT, ROUNDING, Update


class DeclineReason(StrEnum):
    """All that a device says when it sends no vector: an exception's text could hold its data."""

    NO_EXAMPLES = "no examples"
    PAUSED = "paused"
    UNMASKED = "refused to send unmasked"
    UNSAFE = "refused unsafe masking"
    TOO_MUCH_WORK = "refused too much work"
    DIVERGED = "training diverged"
    FAILED = "failed"


@dataclass(frozen=True, eq=False)
class Training:
    """Train from `checkpoint`. The answer is an `Update` or, if `private`, a `private_vector`."""

    checkpoint: Checkpoint
    recipe: Recipe
    seed: int
    private: bool = False

    @property
    def size(self) -> int:
        spec = self.checkpoint.spec
        return spec.weight_count + summary_size(spec) if self.private else Update.size(spec)

    @property
    def largest_entry(self) -> float:
        return 1 if self.private else MAX_WEIGHT * max(1, self.recipe.clip_norm) * ROUNDING

    def fault(self, vector: Floats, devices: int = 1) -> str | None:
        if self.private:
            return _fault_in_ball(vector, self.size, devices)
        return Update(self.checkpoint.spec, vector).fault(self.recipe.clip_norm, devices)


@dataclass(frozen=True, eq=False)
class Trial:
    """By what share, from -1 to 1, is `candidate` worse than `checkpoint` on held-out days?"""

    checkpoint: Checkpoint
    candidate: Checkpoint
    size = 1
    largest_entry = 1.0

    def fault(self, vector: Floats, devices: int = 1) -> str | None:
        return _fault_in_ball(vector, self.size, devices)


Task = Training | Trial


def _fault_in_ball(vector: Floats, size: int, radius: float) -> str | None:
    if vector.shape != (size,):
        return "wrong shape"
    if not np.isfinite(vector).all():
        return "not finite"
    return "step too long" if np.linalg.norm(vector.astype(float)) > radius else None


def delivery(checkpoint: Checkpoint) -> RecordDict:
    return RecordDict({"checkpoint": _record(checkpoint)})


def read_checkpoint(content: RecordDict, name: str = "checkpoint") -> Checkpoint:
    stored: Any = content[name]["safetensors"]
    return _parsed(stored)


# In a simulation, all of a round's devices are sent the same one or two.
_parsed = lru_cache(2)(Checkpoint.from_bytes)


def request(task: Task) -> RecordDict:
    content = delivery(task.checkpoint)
    if isinstance(task, Trial):
        content["candidate"] = _record(task.candidate)
    else:
        how = {"seed": task.seed, "private": task.private}
        content["recipe"] = ConfigRecord(asdict(task.recipe) | how)
    return content


def read_task(content: RecordDict) -> Task:
    if "candidate" in content:
        return Trial(read_checkpoint(content), read_checkpoint(content, "candidate"))
    asked: Any = content["recipe"]
    recipe = Recipe(**{field.name: asked[field.name] for field in fields(Recipe)})
    return Training(read_checkpoint(content), recipe, asked["seed"], asked["private"])


def answer(vector: Floats) -> RecordDict:
    """As plain bytes, like a masked one: a server then parses no array header from a device."""
    return RecordDict({"answer": ConfigRecord({"vector": vector.astype("<f4").tobytes()})})


def read_answer(content: RecordDict) -> Floats:
    said: Any = content["answer"]["vector"]
    return np.frombuffer(said, "<f4")


def _record(checkpoint: Checkpoint) -> ConfigRecord:
    return ConfigRecord({"safetensors": checkpoint.without_scores().to_bytes()})
