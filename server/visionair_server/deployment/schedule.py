"""When a real network's rounds run, and which of their checkpoints are published."""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import Say
from visionair_model.protocol import wire
from visionair_model.protocol.flower import Grid
from visionair_model.protocol.update import MIN_DEVICES
from visionair_server.deployment.fleet import Fleet
from visionair_server.deployment.folder import ServerFolder
from visionair_server.deployment.roster import Kind
from visionair_server.deployment.validation import Validation
from visionair_server.rounds.exchange import Exchange, RoundFailedError
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.queries import Queries
from visionair_server.rounds.public_counts import FEDERATED
from visionair_server.rounds.run_store import RoundRecord, RunStore

CLEARLY_WORSE = 0.1
"""The share by which a candidate's error on the validation table may exceed the best one's."""
_LOOK_AGAIN_S = 0.2
# A round that too few devices answered is tried again after this wait, which then grows fast.
_FIRST_RETRY_S, _RETRY_GROWTH, _MOST_RETRIES = 300.0, 8, 6
# After a restart devices come back one by one: a round short of devices waits for the rest.
_GATHER_S = 15.0


@dataclass(frozen=True)
class Timetable:
    every_s: float
    deadline_s: float
    min_devices: int | None = None
    last_round: int | None = None

    def __post_init__(self) -> None:
        if self.min_devices is not None and self.min_devices < MIN_DEVICES:
            raise InputError(f"--min-devices: this server's privacy needs {MIN_DEVICES} or more")


class Schedule(RoundPolicy):
    def __init__(
        self,
        folder: ServerFolder,
        fleet: Fleet,
        timetable: Timetable,
        validation: Validation | None,
        say: Say,
    ) -> None:
        deadline_s = max(timetable.deadline_s, 2 * wire.ANSWER_AFTER_S)  # or all would be late
        super().__init__(replace(folder.settings, deadline_s=deadline_s))
        self._fleet, self.last_round = fleet, timetable.last_round
        self._store, self._roster, self._host = folder.store, folder.roster, folder.host
        self._every_s, self._validation, self._say = timetable.every_s, validation, say
        self.least_devices = timetable.min_devices or MIN_DEVICES
        self._activity: tuple[str, float | None] | None = None
        self._seen, self._newcomer_at = set[int](), 0.0
        self._errors: dict[int, float] = {}
        self._prepared_for: object = None

    def wait_for_round(self, grid: Grid, store: RunStore) -> list[int] | None:
        state, limit = store.latest(), self.last_round or math.inf
        if self.settings.epsilon is not None and len(store.releases()) >= self.settings.rounds:
            self._note("training has ended: the privacy budget is spent", None)
            return None
        if state.round >= limit:
            self._note(f"training has ended after {state.round} rounds", None)
            return None
        due = self._due(store.last_record())
        while True:
            ready = list(grid.get_node_ids())
            if not self._seen.issuperset(ready):
                self._seen, self._newcomer_at = self._seen.union(ready), time.monotonic()
            gathering = time.monotonic() - self._newcomer_at < _GATHER_S
            available = self._available_devices(grid, ready, due)
            if time.time() < due:
                self._note("waiting for the next round", due)
            elif available < self.least_devices:
                count = f"{available} of {self.least_devices}"
                self._note(f"waiting for devices: {count} are ready", due)
            elif gathering and len(ready) < min(self.settings.per_round, self._always_on()):
                self._note(f"waiting a moment for more than {len(ready)} devices", due)
            else:
                self._note(f"running round {state.round + 1}", due, aloud=False)
                return ready
            time.sleep(_LOOK_AGAIN_S)

    def rng(self, round_number: int) -> random.Random:
        """Return the system's own generator, so that nobody can foresee who will be asked."""
        return random.SystemRandom()

    def is_open(self, node: int) -> bool:
        return not self.settings.private or self._fleet.by_id[node].is_open

    def device_of(self, node: int) -> str:
        return wire.digest(self._fleet.by_id[node].key)

    def connected(self, online: Sequence[int]) -> Sequence[int]:
        return [node.id for node in self._fleet.online()]

    def private_devices(self, online: Sequence[int]) -> int:
        kinds = self._roster.kinds()
        return kinds.total() - kinds[Kind.OPEN]

    def vetted(self, candidate: Checkpoint) -> Checkpoint:
        validation = self._validation
        if validation and (worsening := self._worsening(candidate, validation)) > CLEARLY_WORSE:
            raise RoundFailedError(f"{worsening:.0%} worse on the validation table")
        source, before = f"photos on the devices of {self._host}", candidate.provenance.real_data
        provenance = replace(
            candidate.provenance,
            method=f"{FEDERATED} {self._host}",
            real_data=list(dict.fromkeys([*before, source])),
        )
        return replace(candidate, provenance=provenance)

    def finished(self, record: RoundRecord) -> None:
        self._say(record.in_words())

    def _available_devices(self, grid: Grid, ready: list[int], due: float) -> float:
        """Count the devices that a round would have, or return infinity if it needs none.

        Meanwhile a query is kept open for those that call in.
        """
        if not self.settings.private:
            return len(ready)
        queries, number = Queries(self._store, self), self._store.rounds_run() + 1
        if self._prepared_for != (situation := (number, ready, len(self._store.rollbacks()))):
            if time.time() >= due:  # A silent helper can hold this up until the deadline.
                self._note(f"preparing round {number}", due, aloud=False)
            queries.open_if_due(Exchange(grid, number, self.settings.deadline_s), ready)
            self._prepared_for = situation
        if any(map(self.is_open, ready)) or not queries.is_due:
            return math.inf
        return queries.could_answer(ready)

    def _always_on(self) -> int:
        kinds = self._roster.kinds()
        return kinds.total() - kinds[Kind.CALLS_IN]

    def _worsening(self, candidate: Checkpoint, validation: Validation) -> float:
        """Return the share by which its error exceeds the lowest since the last rollback.

        Comparing only with the published checkpoint would let small losses add up.
        """
        since = max((rollback.after_round for rollback in self._store.rollbacks()), default=-1)
        rivals = {self._store.published_round()}
        rivals.update(number for number in self._store.kept_rounds() if number > since)
        for number in rivals - self._errors.keys():
            self._errors[number] = validation.log_error(self._store.checkpoint(number))
        best = min(
            error for number, error in self._errors.items() if number > since or number in rivals
        )
        return validation.log_error(candidate) / max(best, 1e-9) - 1

    def _due(self, last: RoundRecord | None) -> float:
        """Return when the next round is due, in Unix seconds."""
        if last is None:
            return time.time()
        if not last.broke_off:
            return last.finished_at - last.seconds + self._every_s
        # Those that did answer may have paid for it from their budgets, so the waits grow fast.
        latest = self._store.records(first=last.number - _MOST_RETRIES)[::-1]
        failures = len([*takewhile(lambda record: record.broke_off, latest)])
        wait_s = _FIRST_RETRY_S * _RETRY_GROWTH ** max(failures - 1, 0)
        return last.finished_at + min(max(self._every_s, 1), wait_s)

    def _note(self, doing: str, due: float | None, *, aloud: bool = True) -> None:
        """Store what the rounds are doing for `server status`, and log it if it is new."""
        if (doing, due) != self._activity:
            self._activity = doing, due
            self._store.keep_note("activity", {"doing": doing, "next": due})
            ahead = due is not None and due > time.time()
            when = time.strftime(", at %Y-%m-%d %H:%M:%S", time.localtime(due)) if ahead else ""
            if aloud:
                self._say(f"{doing[0].upper()}{doing[1:]}{when}.")
