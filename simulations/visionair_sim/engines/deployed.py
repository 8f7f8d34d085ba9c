"""A real network's life, simulated: a round is a day, and labels arrive on their own days."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from visionair_model.progress import OnProgress
from visionair_model.protocol.accounting import epsilon_of
from visionair_model.protocol.flower import (
    ClientApp,
    Context,
    Grid,
    Message,
    MetricRecord,
    RecordDict,
)
from visionair_server.rounds.exchange import Exchange
from visionair_server.rounds.policy import RoundPolicy
from visionair_server.rounds.private.queries import Queries
from visionair_server.rounds.run_store import RunStore
from visionair_server.rounds.strategy_adapter import StrategyAdapter
from visionair_sim.engines.grid import SimulatedGrid
from visionair_sim.engines.phones import Phones, StateNotes
from visionair_sim.runs.plan import Simulation

# Each phone has its own chance of being opened on a day, from the first of these to the second.
_VISIT_CHANCES = (1 / 20, 2 / 3)


class Deployed(RoundPolicy):
    def __init__(
        self,
        plan: Simulation,
        phones: Phones,
        days: "pd.Series[int]",
        progress: OnProgress,
        adapter: StrategyAdapter,
    ) -> None:
        """Start on the first of the labels' `days`, or later so as to reach the last of them."""
        super().__init__(plan.server_settings, progress, adapter=adapter)
        self.scored_city = None if plan.data else plan.city
        phones.epsilon = self.device_epsilon = plan.settings.device_epsilon
        phones.first_day = int(max(days.min(), days.max() - plan.settings.rounds + 1))
        rng = np.random.default_rng([plan.settings.seed, 2])
        ranks = rng.permutation(len(phones)) + 0.5
        self._calls_in = ranks < plan.phones * len(phones)
        self._is_open = ~self._calls_in & (ranks > (1 - plan.open_cameras) * len(phones))
        self._visit_chance = rng.permutation(np.geomspace(*_VISIT_CHANCES, len(phones)))
        self._phones, self._round = phones, 0
        self._device_of: dict[int, int] = {}
        self.devices = pd.DataFrame({"kind": "always on"}, index=range(len(phones)))
        """This lists each device's kind and, once the run has ended, the privacy that it spent."""
        self.devices.loc[self._calls_in, "kind"] = "calls in"
        self.devices.loc[self._is_open, "kind"] = "open camera"

    def wait_for_round(self, grid: Grid, store: RunStore) -> list[int] | None:
        self._device_of = cast(SimulatedGrid, grid).device_of
        self._round = store.rounds_run() + 1
        if self._round > self.settings.rounds:
            self.devices["epsilon_spent"] = np.where(self._is_open, np.nan, self._spent(grid))
            return None
        nodes = np.array(list(grid.get_node_ids()), object)
        online = nodes[~self._calls_in].tolist()
        if self._calls_in.any():
            exchange = Exchange(grid, self._round, self.settings.deadline_s)
            queries = Queries(store, self)
            queries.open_if_due(exchange, online)
            draws = np.random.default_rng([self.settings.seed, self._round, 3]).random(len(nodes))
            queries.collect(exchange, nodes[self._calls_in & (draws < self._visit_chance)].tolist())
        return list(online)

    def is_open(self, node: int) -> bool:
        """Return whether it is an open camera with labels, since a real one waits for those."""
        device = self._device_of[node]
        return bool(self._is_open[device] and len(self._phones.in_round(device, self._round).own))

    def private_devices(self, online: Sequence[int]) -> int:
        return int(np.sum(~self._is_open))

    def _spent(self, grid: Grid) -> list[float]:
        asked = [Message(RecordDict(), node, "query") for node in grid.get_node_ids()]
        replies = sorted(
            grid.send_and_receive(asked), key=lambda one: self._device_of[one.metadata.src_node_id]
        )
        return [epsilon_of(cast(float, one.content["spent"]["rho"])) for one in replies]


def with_spend_report(app: ClientApp) -> ClientApp:
    """Make the app report its privacy spend for the run's tables. A real device never does."""

    @app.query()
    def spent(message: Message, context: Context) -> Message:
        rho = float(StateNotes(context.state).note("rho_spent") or 0)
        return Message(RecordDict({"spent": MetricRecord({"rho": rho})}), reply_to=message)

    return app
