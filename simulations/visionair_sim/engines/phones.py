"""Simulated devices: what each holds, and when it fails."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from visionair_client.federation.client_app import Participant
from visionair_client.federation.contributing import Contributor
from visionair_model.arrays import Floats
from visionair_model.model.descent import Descent
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.model.tensorflow_descent import DESCENTS_A_CALL, together, with_tensorflow
from visionair_model.model.trainer import TrainingPlan, local_plan
from visionair_model.protocol.flower import ClientApp, ConfigRecord, Context, Message, RecordDict
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.query import Query
from visionair_model.protocol.update import MAX_PHOTOS, Update
from visionair_server.rounds.settings import Settings
from visionair_sim.datasets.skew import trainers_of
from visionair_sim.datasets.table import examples_of
from visionair_sim.runs.plan import Failures

_POISONED_FACTOR = 4
_SHARE_OF_DAYS_REUSED = 0.75


@dataclass(frozen=True)
class StateNotes:
    """A device's notes, in the state that Flower keeps for its node."""

    state: RecordDict = field(default_factory=RecordDict)

    def note(self, name: str) -> Any:
        notes: Any = self.state.get("notes", {})
        return json.loads(notes.get(name, "null"))

    def keep_notes(self, values: Mapping[str, Any]) -> None:
        notes = self.state.config_records.setdefault("notes", ConfigRecord())
        notes.update({name: json.dumps(value) for name, value in values.items()})


@dataclass
class Phone(Participant):
    own: Examples
    number: int = 0
    steps_under_way: Future[dict[int, Floats]] | None = None
    """`Phones.train_together` puts here the steps of its group, by device number."""
    epsilon: float | None = None
    """This is its privacy budget for life, if it has one."""
    notes: StateNotes = field(default_factory=StateNotes)
    seed: str = ""
    """This seeds its privacy noise, so that a run can be repeated."""

    def examples(self, inputs: Inputs) -> Examples:
        return self.own

    def contributor(self) -> Contributor:
        return Contributor(self.notes, self.epsilon, Random(f"{self.seed} {self.number}"))

    def descend(self, descent: Descent) -> Floats:
        return with_tensorflow(descent)

    def step(self, task: TrainingTask, own: Examples) -> Floats:
        if self.steps_under_way:
            return self.steps_under_way.result()[self.number]
        return super().step(task, own)

    def contribution(
        self, query: Query, tampered: Callable[[Floats], Floats] = np.asarray
    ) -> bytes:
        return self.contributor().contribution(query, self.own, tampered)


PhoneOf = Callable[[Context, Message], Phone]
"""This finds a node's phone, as it is in the message's round."""
AppMaker = Callable[[PhoneOf], ClientApp]


class PoisonedPhone(Phone):
    """A phone that trains on labels far too high, and sends the largest update allowed."""

    def step(self, task: TrainingTask, own: Examples) -> Floats:
        return 1e6 * super().step(task, replace(own, pm25=_POISONED_FACTOR * own.pm25))

    def update(self, task: TrainingTask, own: Examples) -> Update:
        step = self.step(task, own)
        return Update.of(task.checkpoint.spec, step, MAX_PHOTOS, task.recipe.clip_norm)

    def contribution(
        self, query: Query, tampered: Callable[[Floats], Floats] = np.asarray
    ) -> bytes:
        wrong = replace(self.own, pm25=_POISONED_FACTOR * self.own.pm25)
        return replace(self.contributor(), epsilon=None).contribution(query, wrong, tampered)


class Phones:
    """The devices that a table's training rows were dealt to, and `extra` more.

    An extra one holds a random share of a dealt one's days. It is made when it is asked for, so
    memory does not grow with their number.
    """

    def __init__(
        self, table: pd.DataFrame, inputs: Inputs, failures: Failures, seed: int, extra: int = 0
    ) -> None:
        training = table[~table["test"]]
        examples = examples_of(training, inputs)
        self._partitioned, self._owned = (
            [examples.where(np.asarray(rows)) for rows in training.groupby(by).indices.values()]
            for by in (trainers_of(training), training["device"])
        )
        self._seed = seed
        self.epsilon: float | None = None
        """Each device has this privacy budget for life, if any."""
        self.first_day: int | None = None
        """If this is set, round 1 is on this day, and a round knows no labels of later days."""
        self._in_training: dict[int, Phone] = {}
        shuffled = np.random.default_rng(seed).permutation(len(self._partitioned) + extra)
        self._poisoned = shuffled < round(failures.poisoned * len(shuffled))

    def __len__(self) -> int:
        return len(self._poisoned)

    def __getitem__(self, device: int) -> Phone:
        """Return a device with all of its labels, whatever the round."""
        own = self._partitioned[device % len(self._partitioned)]
        if device >= len(self._partitioned):
            days = np.random.default_rng([self._seed, device]).permutation(np.unique(own.day))
            kept = days[: round(_SHARE_OF_DAYS_REUSED * len(days))]
            own = own.where((own.day[:, None] == kept).any(axis=1))
        return (PoisonedPhone if self._poisoned[device] else Phone)(
            own, device, epsilon=self.epsilon
        )

    def in_round(self, device: int, round_number: int) -> Phone:
        phone = self[device]
        if self.first_day is not None:
            phone.own = phone.own.where(phone.own.day < self.first_day + round_number)
        return phone

    def asked(self, device: int, context: Context, message: Message) -> Phone:
        round_number = int(message.metadata.group_id or 0)
        phone = self._in_training.pop(device, None) or self.in_round(device, round_number)
        phone.notes, phone.seed = StateNotes(context.state), f"{self._seed} {round_number}"
        return phone

    def train_together(
        self, task: TrainingTask, devices: Sequence[int], round_number: int, thread: Executor
    ) -> None:
        """Start to train `devices` in `thread`. Each of them must be asked for `task` next.

        TensorFlow takes ten devices' steps in one call, outside the interpreter's lock. Meanwhile
        the next ten are planned.
        """
        phones = [self.in_round(one, round_number) for one in devices if not self._poisoned[one]]
        start = task.checkpoint

        def steps_of(plans: dict[int, TrainingPlan]) -> dict[int, Floats]:
            descended = together([plan.descent for plan in plans.values()])
            pairs = zip(plans.items(), descended, strict=True)
            return {one: plan.final_weights(end) - start.weights for (one, plan), end in pairs}

        for first in range(0, len(phones), DESCENTS_A_CALL):
            some = phones[first : first + DESCENTS_A_CALL]
            plans = {one.number: local_plan(start, one.own, task.recipe, task.seed) for one in some}
            steps = thread.submit(steps_of, plans)
            self._in_training |= {one.number: replace(one, steps_under_way=steps) for one in some}

    @cached_property
    def input_counts(self) -> Floats:
        counts = np.sum([own.input_counts for own in self._owned], axis=0)
        reused = _SHARE_OF_DAYS_REUSED * (len(self) / len(self._partitioned) - 1)
        return np.asarray(counts * (1 + reused), np.float32)


def delay_s(failures: Failures, settings: Settings, device: int, message: Message) -> float | None:
    """Return the seconds until a device answers, or None if it drops out of the round."""
    failing = failures.dropout + failures.late
    if message.metadata.message_type != "train" or not failing:
        return 0
    # Some devices fail more often in every round. The final 1 keeps these seeds apart from others.
    flakiness = np.random.default_rng([settings.seed, 0, device, 1]).uniform(-1, 1)
    rng = np.random.default_rng([settings.seed, int(message.metadata.group_id), device, 1])
    if rng.random() >= failing + flakiness * min(failing, 1 - failing):
        return 0
    return None if rng.random() < failures.dropout / failing else 2 * settings.deadline_s
