"""The Flower ClientApp: the same on a simulated phone and a real device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from visionair_client.federation.masking import DeclinedError, is_masked, masked_reply
from visionair_client.training.counting import count
from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.descent import Descent, with_numpy
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.trainer import train_locally
from visionair_model.protocol.flower import ClientApp, Context, Error, Message, RecordDict
from visionair_model.protocol.messages import (
    DeclineReason,
    Task,
    Training,
    Trial,
    answer,
    read_checkpoint,
    read_task,
)
from visionair_model.protocol.private_update import private_vector
from visionair_model.protocol.update import Update

# In log PM2.5. Keeps a device that is nearly exact from calling every change a large one.
_NEGLIGIBLE_ERROR = 0.05


class Participant(ABC):
    @abstractmethod
    def examples(self, inputs: Inputs) -> Examples: ...

    def descend(self, descent: Descent) -> Floats:
        return with_numpy(descent)

    def receive(self, checkpoint: Checkpoint) -> None:  # noqa: B027
        """A simulated phone keeps none, as it is scored with the server's copy."""

    def decline_reason(self, *, masked: bool) -> DeclineReason | None:
        """Why this device takes no part just now, if so."""
        return None

    def update(self, task: Training, own: Examples) -> Update:
        start, recipe = task.checkpoint, task.recipe
        step = train_locally(start, own, recipe, task.seed, self.descend) - start.weights
        # An input that is hidden from training is still counted, which is how it comes to be seen.
        counts = count(start, own)
        return Update.of(start.spec, step, float(own.weight.sum()), counts, recipe.clip_norm)


def client_app(participant_of: Callable[[Context], Participant]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        participant, masked = participant_of(context), is_masked(message)
        try:
            if decline_reason := participant.decline_reason(masked=masked):
                raise DeclinedError(decline_reason)
            if masked:
                content = masked_reply(message, context, partial(vector_for, participant))
            else:
                content = answer(vector_for(participant, read_task(message.content)))
        except DeclinedError as declined:
            return Message(Error(0, declined.decline_reason.value), reply_to=message)
        return Message(content, reply_to=message)

    @app.evaluate()
    def receive(message: Message, context: Context) -> Message:
        participant_of(context).receive(read_checkpoint(message.content))
        return Message(RecordDict(), reply_to=message)

    return app


def vector_for(participant: Participant, task: Task) -> Floats:
    own = participant.examples(task.checkpoint.spec.inputs)
    if not len(own):
        raise DeclinedError(DeclineReason.NO_EXAMPLES)
    if isinstance(task, Trial):
        before, after = (_held_out_error(one, own) for one in (task.checkpoint, task.candidate))
        worsening = (after - before) / (before + _NEGLIGIBLE_ERROR)
        vector: Floats = np.clip([np.nan_to_num(worsening, nan=1)], -1, 1).astype(np.float32)
    elif task.private:
        # A refusal would say something that the noise does not cover, so a failure sends zeros.
        vector = private_vector(participant.update(task, own), task.recipe.clip_norm)
        vector = np.zeros_like(vector) if task.fault(vector) else vector
    else:
        vector = participant.update(task, own).vector
    # Checked here as well as on the server, which cannot look inside a masked sum.
    if task.fault(vector):
        raise DeclinedError(DeclineReason.DIVERGED)
    return vector


def _held_out_error(checkpoint: Checkpoint, own: Examples) -> float:
    """Before each view's own calibration, which would hide a bias that other devices must bear."""
    outputs = checkpoint.outputs(own.inputs)[own.fold, np.arange(len(own))]
    return float(np.average(np.abs(outputs - own.log_pm25), weights=own.weight))
