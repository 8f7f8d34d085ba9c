"""When rounds run, and whom they ask. This class suits a simulation; a real server extends it."""

import random
from collections.abc import Sequence

from visionair_model.model.checkpoint import Checkpoint
from visionair_model.progress import OnProgress, no_progress
from visionair_model.protocol.accounting import DEVICE_EPSILON
from visionair_model.protocol.flower import Grid, Message
from visionair_model.protocol.messages import delivery
from visionair_model.protocol.update import MIN_DEVICES
from visionair_server.rounds.run_store import RoundRecord, RunStore
from visionair_server.rounds.settings import Settings
from visionair_server.rounds.strategy_adapter import StrategyAdapter

_DELIVERIES_AT_ONCE = 500


class RoundPolicy:
    least_devices = MIN_DEVICES
    """A private sum needs this many contributions."""
    device_epsilon = DEVICE_EPSILON
    """Queries are sized for devices with this budget for life."""
    scored_city: int | None = None
    """A simulation is scored on this rendered city, so its photos must not shape a step."""

    def __init__(
        self,
        settings: Settings,
        progress: OnProgress = no_progress,
        *,
        pause_after: int | None = None,
        adapter: StrategyAdapter | None = None,
    ) -> None:
        self.settings = settings
        self.adapter = adapter or StrategyAdapter(settings)
        self.last_round: int | None = settings.rounds
        self._pause_after = pause_after
        self._progress = progress

    def wait_for_round(self, grid: Grid, store: RunStore) -> list[int] | None:
        """Return the next round's nodes or, at the end, deliver the model and return None."""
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
        """Return a round's own generator, so that a resumed run draws as an unbroken one does."""
        return random.Random(f"{self.settings.seed} {round_number}")

    def cohort(self, online: Sequence[int], rng: random.Random) -> list[int]:
        """Draw the nodes to ask in a round."""
        places = rng.sample(range(len(online)), min(self.settings.per_round, len(online)))
        return [online[place] for place in sorted(places)]

    def is_open(self, node: int) -> bool:
        """Return whether a node sends exact updates. The others answer private queries."""
        return not self.settings.noisy

    def device_of(self, node: int) -> str:
        """Return a name for the node's device that outlasts its connection."""
        return str(node)

    def connected(self, online: Sequence[int]) -> Sequence[int]:
        """Return `online` and the paused nodes, which still finish their part as helpers."""
        return online

    def private_devices(self, online: Sequence[int]) -> int:
        """Return how many devices may answer a query, whether online or calling in."""
        return min(self.settings.per_round, len(online))

    def vetted(self, candidate: Checkpoint) -> Checkpoint:
        """Return the checkpoint to publish, or raise RoundFailedError to hold it back."""
        return candidate

    def finished(self, record: RoundRecord) -> None:
        self._progress("Federated rounds", record.number, self.settings.rounds)
