"""The Flower ClientApp: the same on a simulated phone and a real device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from visionair_client.federation.contributing import Contributor
from visionair_client.federation.helping import Helper, UnsafeError
from visionair_model.arrays import Floats
from visionair_model.model.descent import Descent, with_numpy
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.trainer import train_locally
from visionair_model.protocol.flower import ClientApp, Context, Error, Message, RecordDict
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.masking import MaskingTerms, keys_in
from visionair_model.protocol.messages import (
    DeclineReason,
    HelperStage,
    TrainingTask,
    answer,
    read_query,
    read_task,
)
from visionair_model.protocol.query import Query
from visionair_model.protocol.update import Update


class DeclinedError(Exception):
    def __init__(self, decline_reason: DeclineReason) -> None:
        self.decline_reason = decline_reason


class Participant(ABC):
    @abstractmethod
    def examples(self, inputs: Inputs) -> Examples: ...

    @abstractmethod
    def contributor(self) -> Contributor: ...

    def descend(self, descent: Descent) -> Floats:
        return with_numpy(descent)

    def decline_reason(self, *, private: bool) -> DeclineReason | None:
        """Return why this device takes no part just now, or None if it does."""
        return None

    def step(self, task: TrainingTask, own: Examples) -> Floats:
        start = task.checkpoint
        return train_locally(start, own, task.recipe, task.seed, self.descend) - start.weights

    def update(self, task: TrainingTask, own: Examples) -> Update:
        photos = float(own.weight.sum())
        return Update.of(task.checkpoint.spec, self.step(task, own), photos, task.recipe.clip_norm)

    def vector(self, task: TrainingTask) -> Floats:
        """Train, and return the exact client update. Raise DeclinedError if there is none."""
        own = self.examples(task.checkpoint.spec.inputs)
        if not len(own):
            raise DeclinedError(DeclineReason.NO_EXAMPLES)
        vector = self.update(task, own).vector
        # The device checks it too, since the server cannot look inside a masked sum.
        if task.fault(vector):
            raise DeclinedError(DeclineReason.DIVERGED)
        return vector

    def contribution(self, query: Query) -> bytes:
        return self.contributor().contribution(query, self.examples(query.checkpoint.spec.inputs))


def client_app(participant_of: Callable[[Context, Message], Participant]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        try:
            said = _answer_to(message.content, participant_of(context, message))
        except DeclinedError as declined:
            return Message(Error(0, declined.decline_reason.value), reply_to=message)
        return Message(answer(said), reply_to=message)

    @app.evaluate()
    def receive(message: Message, context: Context) -> Message:
        """Acknowledge a checkpoint. A real device downloads it, and a simulated one needs none."""
        return Message(RecordDict(), reply_to=message)

    return app


def _answer_to(content: Any, participant: Participant) -> bytes:
    stage = content["helper"]["stage"] if "helper" in content else None
    # Others' contributions wait for a helper that has given its key, even if it has paused since.
    if stage not in (HelperStage.NOISE, HelperStage.RELEASE):
        is_private = stage is not None or "query" in content
        if decline_reason := participant.decline_reason(private=is_private):
            raise DeclinedError(decline_reason)
    if stage is not None:
        return _as_helper(content["helper"], participant.contributor())
    if "query" in content:
        return participant.contribution(read_query(content))
    vector = participant.vector(read_task(content))
    if "masks" not in content:
        return vector.astype("<f4").tobytes()
    # Round towards zero, so that a clipped update stays within its bound.
    numbers = np.trunc(vector.astype(float) / content["masks"]["unit"]).astype(np.int64)
    return MaskingTerms.from_bytes(content["masks"]["terms"]).masked(numbers, KeyPair())


def _as_helper(asked: Any, device: Contributor) -> bytes:
    helper = Helper(device.notes, device.rng)
    try:
        if (stage := HelperStage(asked["stage"])) is HelperStage.KEY:
            return helper.key()
        terms = MaskingTerms.from_bytes(asked["terms"])
        if stage is HelperStage.NOISE:
            return helper.noise(terms)
        return helper.release(terms, keys_in(asked["senders"]))
    except (UnsafeError, IndexError, ValueError):
        raise DeclinedError(DeclineReason.UNSAFE) from None
