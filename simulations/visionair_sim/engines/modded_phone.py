"""A researcher's mods inside a simulated device that speaks the real protocol.

They come after the device's own clipping and before its masks and noise, as changed code would.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionair_client.federation.client_app import DeclinedError, Participant
from visionair_client.federation.contributing import Contributor
from visionair_model.arrays import Floats
from visionair_model.errors import InputError
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.protocol.flower import Context, Message, Mod, RecordDict
from visionair_model.protocol.masking import PRIME
from visionair_model.protocol.messages import DeclineReason, TrainingTask
from visionair_model.protocol.named_arrays import arrays_of, config_of, reply_of, weights_of
from visionair_model.protocol.noise import NOISE_SD
from visionair_model.protocol.query import Query
from visionair_model.protocol.update import Update
from visionair_server.rounds.settings import Settings
from visionair_sim.engines.layer_app import inside_mods
from visionair_sim.engines.phones import Phone


@dataclass
class ModdedPhone(Participant):
    phone: Phone
    mods: Sequence[Mod]
    settings: Settings
    context: Context
    message: Message

    def examples(self, inputs: Inputs) -> Examples:
        return self.phone.own

    def contributor(self) -> Contributor:
        return self.phone.contributor()

    def vector(self, task: TrainingTask) -> Floats:
        update = Update(task.checkpoint.spec, self.phone.vector(task))
        return np.append(update.weight * self._changed(task, update), update.vector[-2:])

    def contribution(self, query: Query) -> bytes:
        """Show the mods the contribution as a step. What they add off its directions is lost."""
        task = TrainingTask(query.checkpoint, self.settings.recipe, self.settings.seed)

        def tampered(numbers: Floats) -> Floats:
            step = np.append(query.weights_step(numbers / NOISE_SD), [1, 1])
            changed = self._changed(task, Update(task.checkpoint.spec, step)).ravel()
            along = NOISE_SD * np.nan_to_num(changed) @ query.projection
            return np.asarray(np.clip(along, -PRIME // 4, PRIME // 4).round())

        return self.phone.contribution(query, tampered)

    def _changed(self, task: TrainingTask, update: Update) -> Floats:
        spec, start = task.checkpoint.spec, task.checkpoint.weights.astype(float)
        asked, config = copy.copy(self.message), config_of(task)
        config["server-round"] = int(asked.metadata.group_id)
        asked.content = RecordDict({"arrays": arrays_of(spec, start), "config": config})

        def train(message: Message, context: Context) -> Message:
            return Message(reply_of(start, update), reply_to=message)

        app = inside_mods(train, self.mods, self.settings, lambda *_: self.phone)
        if (reply := app(asked, self.context)).has_error():
            raise DeclinedError(DeclineReason.FAILED)
        arrays = reply.content.array_records["arrays"]
        for decode in (mod.decode for mod in self.mods if hasattr(mod, "decode")):
            arrays = decode(arrays, arrays_of(spec, start))
        try:
            return np.asarray(weights_of(spec, arrays) - start)
        except ValueError as error:
            raise InputError(f"a mod's {error}; give one that packs them a `decode`") from None
