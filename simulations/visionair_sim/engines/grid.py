"""Flower Grids of simulated devices, which drop out and run late on a clock that never waits.

This is the package's only use of Flower's non-public API.
"""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable

from visionair_model.protocol.flower import (
    ClientApp,
    Context,
    Error,
    Grid,
    Message,
    RecordDict,
    ServerApp,
)
from visionair_server.rounds.exchange import OFFLINE

# isort: split
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

Delay = Callable[[int, Message], float | None]
"""Seconds until the device of that number, from 0, answers a message; None if it drops out."""

_RUN_ID = 1
_SERVER_NODE = 1
FIRST_NODE = 2


class SimulatedGrid(Grid):
    """Lists nodes in the order of their devices, so that a seed draws the same on any engine."""

    def __init__(self, run: Run, nodes: list[int], delay_s: Delay) -> None:
        self._run, self._nodes, self._delay_s = run, nodes, delay_s
        self.device_of = {node: device for device, node in enumerate(nodes)}
        self._ids = itertools.count()
        self._pushed: dict[str, Message] = {}

    @abstractmethod
    def answers(self, messages: list[Message]) -> list[Message]:
        """Returns each message's reply. An exception in a ClientApp ends the run."""

    def serve(self, app: ServerApp) -> None:
        app(self, Context(self._run.run_id, _SERVER_NODE, {}, RecordDict(), {}))

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return self._nodes

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {str(next(self._ids)): message for message in messages}
        self._pushed |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return self.send_and_receive([self._pushed.pop(id_) for id_ in message_ids])

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        offline, in_time = [], []
        for message in messages:
            delay_s = self._delay_s(self.device_of[message.metadata.dst_node_id], message)
            if delay_s is None:
                offline.append(Message(Error(0, OFFLINE), reply_to=message))
            elif timeout is None or delay_s <= timeout:
                in_time.append(message)
        return self.answers(in_time) + offline


class InProcessGrid(SimulatedGrid):
    def __init__(
        self, app: ClientApp, devices: int, delay_s: Delay = lambda device, message: 0
    ) -> None:
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, _RUN_ID, _SERVER_NODE
        nodes = list(range(FIRST_NODE, FIRST_NODE + devices))
        super().__init__(Run.create_empty(_RUN_ID), nodes, delay_s)
        self._app = app
        self._states: dict[int, RecordDict] = {}

    def answers(self, messages: list[Message]) -> list[Message]:
        return [self._answer(message) for message in messages]

    def _answer(self, message: Message) -> Message:
        node = message.metadata.dst_node_id
        state = self._states.pop(node, None) or RecordDict()
        context = Context(_RUN_ID, node, {"partition-id": self.device_of[node]}, state, {})
        reply = self._app(message, context)
        if context.state:
            self._states[node] = context.state
        return reply
