"""The round loop, and the Flower ServerApp that runs it on any Grid."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import OnProgress, no_progress
from visionair_model.protocol.flower import Context, Grid, Message, ServerApp
from visionair_model.protocol.messages import Task, Training, Trial, delivery
from visionair_model.protocol.update import Update
from visionair_server.rounds.aggregation import State, apply_private_update, apply_update, combined
from visionair_server.rounds.exchange import Exchange, RoundFailedError
from visionair_server.rounds.privacy import Budget, noised
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.secure_sum import secure_sum
from visionair_server.rounds.settings import Settings, Strategy

Scorer = Callable[[Checkpoint], float]
"""RMSE in µg/m³ on photos that no device trains on."""

CLEARLY_WORSE = 0.1
"""The share by which a candidate's error may exceed the published checkpoint's."""
_DELIVERIES_AT_ONCE = 500


class RoundPolicy:
    """What differs between a simulation, which is this class, and a real network."""

    def __init__(
        self,
        settings: Settings,
        progress: OnProgress = no_progress,
        *,
        tries_on_devices: bool = False,
        pause_after: int | None = None,
    ) -> None:
        self.settings = settings
        self.tries_on_devices = tries_on_devices
        """Whether a round's devices judge its checkpoint before it is published."""
        self._pause_after = pause_after
        self._progress = progress

    def wait_for_round(self, grid: Grid, store: RunStore) -> list[int] | None:
        """The nodes that the next round may ask, once it is due; None when there is no next."""
        if self._pause_after is not None and store.rounds_run() >= self._pause_after:
            return None
        nodes = list(grid.get_node_ids())
        if store.rounds_run() < self.settings.rounds:
            return nodes
        content, most = delivery(store.latest().checkpoint), _DELIVERIES_AT_ONCE
        for some in (nodes[first : first + most] for first in range(0, len(nodes), most)):
            grid.send_and_receive([Message(content, node, "evaluate") for node in some])
        return None

    def rng(self, round_number: int) -> random.Random:
        """Seeded by round, so that a resumed run draws what an unbroken one would."""
        return random.Random(f"{self.settings.seed} {round_number}")

    def vetted(self, candidate: Checkpoint) -> Checkpoint:
        """What to publish. Raises RoundFailedError to hold the candidate back."""
        return candidate

    def finished(self, record: RoundRecord) -> None:
        self._progress("Federated rounds", record.number, self.settings.rounds)


def server_app(store: RunStore, policy: RoundPolicy, score: Scorer | None = None) -> ServerApp:
    """Carries on from the store's last round, for as long as the policy calls for rounds."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        while (nodes := policy.wait_for_round(grid, store)) is not None:
            state, record = Round(grid, store, policy, nodes).run()
            record.test_rmse = score(state.checkpoint) if score else None
            policy.finished(store.append(state, record))

    return app


class Round:
    def __init__(
        self, grid: Grid, store: RunStore, policy: RoundPolicy, online: Sequence[int]
    ) -> None:
        self._store, state = store, store.latest()
        self.state = replace(state, round=state.round + 1)
        self._policy, self._settings, self._online = policy, policy.settings, online
        self._budget = Budget.of(self._settings)
        self._rng = policy.rng(self.state.round)
        self._exchange = Exchange(grid, self.state.round, self._settings.deadline_s)
        self._heard: list[int] = []
        self._untried = False

    def run(self) -> tuple[State, RoundRecord]:
        started = time.perf_counter()
        asked = min(self._settings.per_round, len(self._online))
        held_back = None
        try:
            places = sorted(self._rng.sample(range(len(self._online)), asked))
            new = self._trained([self._online[place] for place in places])
            new = replace(new, checkpoint=self._policy.vetted(new.checkpoint))
            if self._policy.tries_on_devices:
                self._try_on_devices(new.checkpoint)
        except RoundFailedError as why:
            new, held_back = self.state, str(why)
        return new, RoundRecord(
            number=new.round,
            asked=asked,
            answered=len(self._heard),
            dropped=dict(self._exchange.dropped),
            rejected=dict(self._exchange.rejected),
            seconds=time.perf_counter() - started,
            bytes_sent=self._exchange.bytes_sent,
            bytes_received=self._exchange.bytes_received,
            step_norm=float(np.linalg.norm(new.checkpoint.weights - self.state.checkpoint.weights)),
            device_rmse=new.checkpoint.counts.rmse(),
            device_coverage=new.checkpoint.counts.coverage(),
            held_back=held_back,
            epsilon=self._store.epsilon_spent() if self._budget else None,
            finished_at=time.time(),
            untried=self._untried,
        )

    def _try_on_devices(self, candidate: Checkpoint) -> None:
        """Raises RoundFailedError unless the round's devices find `candidate` about as good."""
        task = Trial(self.state.checkpoint, candidate)
        try:
            vectors, nodes = self._answers(task, sorted(set(self._heard) - self._exchange.lost))
        except RoundFailedError as why:
            self._untried = True
            raise RoundFailedError(f"it could not be tried on the devices: {why}") from None
        total, doubt = np.sum(vectors, axis=0), 0.0
        if self._budget:
            total = noised(total, self._budget.trial_sd, self._rng)
            doubt = 2 * self._budget.trial_sd / len(nodes)
        elif fault := task.fault(total, len(nodes)):
            raise RoundFailedError(f"the devices' summed scores are impossible ({fault})")
        robust = self._settings.strategy == Strategy.MEDIAN
        worsening = float(np.median(vectors) if robust else total[0] / len(nodes))
        if worsening > CLEARLY_WORSE + doubt:
            raise RoundFailedError(f"{worsening:.0%} worse on the devices' held-out days")

    def _trained(self, asked: list[int]) -> State:
        settings, budget = self._settings, self._budget
        recipe = settings.recipe_for(self.state.round)
        seed = self._rng.randrange(2**31)
        # A resumed simulation repeats its round with the same noise, which releases nothing new.
        draw = f"{self.state.round} {seed}"
        if budget and len(self._store.releases() - {draw}) >= budget.rounds:
            raise RoundFailedError("the privacy budget is spent")
        task = Training(self.state.checkpoint, recipe, seed, private=budget is not None)
        vectors, self._heard = self._answers(task, asked)
        if budget:
            # First, since the trial sends the candidate out and the round may never be stored.
            self._store.charge(draw, budget.spent)
            return self._with_noise(np.sum(vectors, axis=0, dtype=float), budget)
        total = combined([Update(task.checkpoint.spec, vector) for vector in vectors], settings)
        if settings.secure and (fault := task.fault(total.vector, len(self._heard))):
            raise RoundFailedError(f"the masked sum is impossible ({fault})")
        return apply_update(self.state, total, settings, len(self._heard), len(self._online))

    def _with_noise(self, total: Floats, budget: Budget) -> State:
        total, sd = noised(total, budget.training_sd, self._rng), budget.training_sd
        # Judged after the noise, since whether a round is published is a release too.
        if np.linalg.norm(total) > len(self._heard) + 1.1 * sd * math.sqrt(len(total)):
            raise RoundFailedError("the masked sum is impossible (step too long)")
        heard = len(self._heard)
        return apply_private_update(
            self.state, total / heard, sd / heard, self._settings, len(self._online)
        )

    def _answers(self, task: Task, nodes: list[int]) -> tuple[list[Floats], list[int]]:
        """Each node's vector or, if they are masked, only the sum; and whose they are."""
        if self._settings.secure:
            total, heard = secure_sum(self._exchange, task, nodes, self._rng)
            return [total], heard
        if not (vectors := self._exchange.unmasked(task, nodes)):
            raise RoundFailedError("no usable reply")
        if self._settings.strategy == Strategy.MEDIAN and len(vectors) < min(3, len(nodes)):
            raise RoundFailedError("too few replies for a median to outvote a bad one")
        return list(vectors.values()), list(vectors)
