"""The round loop, and the Flower ServerApp that runs it on any Grid.

A round has up to two steps. In the exact step, which has no noise, devices that are not private
("open") train all weights, and the strategy combines their updates. In the private step, the other
devices' answers to a query are summed.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.protocol.flower import Context, Grid, ServerApp
from visionair_model.protocol.messages import TrainingTask
from visionair_model.protocol.update import Update, clipped, length
from visionair_server.rounds.aggregation import State, apply_step, summed
from visionair_server.rounds.exchange import Exchange, RoundFailedError
from visionair_server.rounds.helpers import masked_sum
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.queries import Queries, QueryLostError
from visionair_server.rounds.public_counts import bell_counts
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.warm_start import keeping_haze_at_unknown_views, shrunk_towards_prior

Scorer = Callable[[Checkpoint], float]
"""A scorer returns the RMSE in µg/m³ on photos that no device trains on."""


def server_app(store: RunStore, policy: RoundPolicy, score: Scorer | None = None) -> ServerApp:
    """Return an app that runs rounds after the store's last, until the policy ends them."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        errors: dict[str, float] = {}
        while (nodes := policy.wait_for_round(grid, store)) is not None:
            state, record = Round(grid, store, policy, nodes).run()
            if score and state.checkpoint.id not in errors:
                errors = {state.checkpoint.id: score(state.checkpoint)}
            record.test_rmse = errors.get(state.checkpoint.id)
            policy.finished(store.append(state, record))

    return app


class Round:
    def __init__(
        self, grid: Grid, store: RunStore, policy: RoundPolicy, online: Sequence[int]
    ) -> None:
        self._store, state = store, store.latest()
        self.state = replace(state, round=state.round + 1)
        self._policy, self._settings, self._online = policy, policy.settings, online
        self._adapter, self._rng = policy.adapter, policy.rng(self.state.round)
        self._exchange = Exchange(grid, self.state.round, self._settings.deadline_s)
        self._open = [node for node in online if policy.is_open(node)]
        self._asked: list[int] = []
        self._answered: list[int] = []
        self._record = RoundRecord(self.state.round)

    def run(self) -> tuple[State, RoundRecord]:
        started, exchange = time.perf_counter(), self._exchange
        new, held_back = self._outcome()
        record = self._record
        return new, replace(
            record,
            asked=record.asked + len(self._asked),
            answered=record.answered + len(self._answered),
            dropped=dict(exchange.dropped),
            rejected=dict(exchange.rejected),
            seconds=time.perf_counter() - started,
            bytes_sent=record.bytes_sent + exchange.bytes_sent,
            bytes_received=record.bytes_received + exchange.bytes_received,
            step_norm=length(new.checkpoint.weights - self.state.checkpoint.weights),
            held_back=held_back,
            epsilon=None if self._settings.epsilon is None else self._store.epsilon_spent(),
            finished_at=time.time(),
            broke_off=bool(held_back) and not (self._answered or record.closed_query),
        )

    def _outcome(self) -> tuple[State, str | None]:
        """Return the new state and, if the round is held back, the reason.

        Each step is vetted by itself, so that a faulty open camera cannot waste a private sum.
        """
        state, failure = self.state, None
        parts = [self._with_exact_step] if self._open or not self._settings.noisy else []
        for part in parts + [self._with_private_step] * self._settings.noisy:
            state, why = self._after_vetted_step(part, state)
            failure = why or failure
        if state.checkpoint is self.state.checkpoint:
            self._record.is_idle = not failure
            return state, failure
        self._record.failed_part = failure
        return state, None

    def _after_vetted_step(
        self, part: Callable[[State], State], state: State
    ) -> tuple[State, str | None]:
        """Take one step, and say why if it failed. The strategy forgets one that is rejected."""
        self._adapter.load_state(state.strategy_state)
        try:
            stepped, failure = part(state), None
        except RoundFailedError as why:
            stepped, failure = state, str(why)
        stepped = replace(stepped, strategy_state=self._adapter.saved_state())
        if stepped.checkpoint is state.checkpoint:
            return stepped, failure
        try:
            return replace(stepped, checkpoint=self._policy.vetted(stepped.checkpoint)), None
        except RoundFailedError as why:
            return state, str(why)

    def _task(self, state: State) -> TrainingTask:
        recipe = self._settings.recipe_for(state.round)
        return TrainingTask(state.checkpoint, recipe, self._rng.randrange(2**31))

    def _with_exact_step(self, state: State) -> State:
        self._asked = self._policy.cohort(self._open, self._rng)
        task = self._task(state)
        if self._adapter.by_layer:
            return self._stepped(state, self._step_by_layer(task))
        task = self._adapter.adjusted(state.round, task, self._asked)
        vectors, self._answered = self._updates(task)
        updates = [Update(task.checkpoint.spec, one) for one in vectors]
        total = summed(updates)
        by_node = zip(
            self._answered, [total] if self._adapter.needs_only_mean else updates, strict=False
        )
        step = self._adapter.step_from_updates(state.round, task, dict(by_node))
        photos = total.photos * len(self._open) / len(self._answered)
        step = shrunk_towards_prior(step, state, task.recipe, total.photos, photos)
        step = keeping_haze_at_unknown_views(step, state, self._policy.scored_city)
        state = self._stepped(state, step)
        if self._settings.private and not state.start.seen_inputs.photos:
            # No device sends input counts, and without any the L2 penalty would never fade.
            counts = bell_counts(state.checkpoint.spec.inputs, photos)
            return replace(state, checkpoint=replace(state.checkpoint, input_counts=counts))
        return state

    def _with_private_step(self, state: State) -> State:
        queries, inbox, record = Queries(self._store, self._policy), self._store.inbox, self._record
        private = [node for node in self._online if not self._policy.is_open(node)]
        if self._settings.epsilon is not None:
            private = self._policy.cohort(private, self._rng)
        if self._answered and queries.could_answer(private) < self._policy.least_devices:
            return state
        may_help = self._online if self._settings.private else private
        queries.open_if_due(self._exchange, may_help)
        if not queries.is_due:
            return state
        # Contributions that came in earlier rounds are counted in the round that sums them.
        query, received = inbox.query(), len(inbox)
        record.asked = queries.could_answer(private)
        record.bytes_sent = received * len(query.content) if query else 0
        record.bytes_received = sum(len(numbers) for _, numbers in inbox.uploads())
        try:
            step, devices = queries.summed_step(self._exchange, may_help, private)
        except QueryLostError:
            record.closed_query = record.lost_query = True
            raise
        finally:
            record.answered = len(inbox)
        record.closed_query = True
        # A noisy sum says nothing of the photos behind it, so the strategy gets it as one update.
        node, task = self._online[0] if self._online else 0, self._task(state)
        task = self._adapter.adjusted(state.round, task, [node])
        mean = Update(task.checkpoint.spec, np.append(step, [1, 1]))
        chosen = self._adapter.step_from_updates(state.round, task, {node: mean})
        # A strategy that rescales its steps would undo the shrinking that the noise calls for.
        step = clipped(chosen, length(step) + 1e-12)
        return replace(
            apply_step(state, step),
            private_step=state.private_step + step,
            private_contributions=state.private_contributions + devices,
        )

    def _step_by_layer(self, task: TrainingTask) -> Floats:
        nodes = self._online if self._adapter.draws_its_own_devices else self._asked
        contents = self._adapter.contents(self.state.round, task, nodes)
        replies = self._exchange.replies(contents, self._exchange.dropped)
        self._asked = list(contents)
        self._answered = [node for node, reply in replies.items() if reply.has_content()]
        return self._adapter.step_from_replies(self.state.round, task, replies)

    def _stepped(self, state: State, step: Floats) -> State:
        if self._adapter.clips_its_step:
            step = clipped(step, self._settings.recipe.clip_norm)
        return apply_step(state, step)

    def _updates(self, task: TrainingTask) -> tuple[list[Floats], list[int]]:
        """Return the nodes' updates, or their one sum if masked, and the nodes that answered."""
        if self._settings.secure and not self._settings.private:
            total, heard = masked_sum(self._exchange, task, self._asked, self._rng)
            return [total], heard
        if not (vectors := self._exchange.unmasked_updates(task, self._asked)):
            raise RoundFailedError("no usable reply")
        return list(vectors.values()), list(vectors)
