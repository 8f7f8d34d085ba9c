"""A simulated phone's side of a strategy's own messages, with a researcher's mods around it.

A real device never has this: it answers with one vector, and runs no code but its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from visionair_client.federation.client_app import DeclinedError, Participant
from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.flower import (
    ArrayRecord,
    ClientApp,
    Context,
    Error,
    Message,
    Mod,
    RecordDict,
)
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.named_arrays import checkpoint_of, recipe_of, reply_of
from visionair_model.protocol.update import Update
from visionair_server.rounds.seeding import global_seed
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.phones import PhoneOf

# isort: split
from flwr.common.constant import ErrorCode


def trained(
    phone: Participant, arrays: ArrayRecord, config: Any, usual: Checkpoint, settings: Settings
) -> RecordDict:
    """Train a phone and return its reply. `usual` and `settings` give what `config` lacks."""
    number = config.get("server-round", 1)
    start = checkpoint_of(arrays, config, usual)
    seed = config.get("seed", settings.seed << 32 | number)
    task = TrainingTask(start, recipe_of(config, settings.recipe_for(number)), seed)
    update = Update(start.spec, phone.vector(task))
    own = phone.examples(start.spec.inputs)
    loss = np.mean((start.evidence(own.inputs).averaged().log_pm25 - own.log_pm25) ** 2)
    return reply_of(start.weights, update, train_loss=float(loss))


def layer_app(
    phone_of: PhoneOf, usual: Checkpoint, settings: Settings, mods: Sequence[Mod]
) -> ClientApp:
    """Return the app of phones that answer a strategy's messages with their new layers."""

    def train(message: Message, context: Context) -> Message:
        content = message.content
        arrays = next(iter(content.array_records.values()))
        config: Any = next(iter(content.config_records.values()), {})
        config = {"server-round": int(message.metadata.group_id), **config}
        try:
            reply = trained(phone_of(context, message), arrays, config, usual, settings)
        except DeclinedError as declined:
            return Message(Error(0, declined.decline_reason.value), reply_to=message)
        return Message(reply, reply_to=message)

    app = inside_mods(train, mods, settings, phone_of)

    @app.evaluate()
    def receive(message: Message, context: Context) -> Message:
        return Message(RecordDict(), reply_to=message)

    return app


def inside_mods(
    train: Callable[[Message, Context], Message],
    mods: Sequence[Mod],
    settings: Settings,
    phone_of: PhoneOf,
) -> ClientApp:
    """Return an app that calls `train` through the mods, with their random draws seeded."""

    def around_mods(message: Message, context: Context, call_next: Any) -> Message:
        """Run the mods on a copy of the message, since all devices are sent the same records."""
        message.content = RecordDict({name: one.copy() for name, one in message.content.items()})
        number = phone_of(context, message).number
        with global_seed(settings.seed, int(message.metadata.group_id), number):
            reply: Message = call_next(message, context)
        if not isinstance(reply, Message):
            raise InputError("a mod must return a Message, such as the one that call_next gave it")
        if reply.has_error() and reply.error.code == ErrorCode.MOD_FAILED_PRECONDITION:
            raise InputError(str(reply.error.reason))
        return reply

    app = ClientApp()
    app.train(mods=[around_mods, *mods] if mods else None)(train)
    return app
