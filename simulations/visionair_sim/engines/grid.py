"""Flower Grids of simulated devices, which drop out and run late on a clock that never waits."""

from abc import abstractmethod
from collections.abc import Callable, Iterable

from visionair_model.protocol.flower import ClientApp, Context, Error, Message, RecordDict, Run
from visionair_server.rounds.exchange import OFFLINE
from visionair_server.rounds.grid import BaseGrid

Delay = Callable[[int, Message], float | None]
"""Seconds until the device of that number, from 0, answers a message; None if it drops out."""

FIRST_NODE = 2


class SimulatedGrid(BaseGrid):
    """Lists nodes in the order of their devices, so that a seed draws the same on any engine."""

    def __init__(self, run: Run | None, nodes: list[int], delay_s: Delay) -> None:
        super().__init__(run)
        self._nodes, self._delay_s = nodes, delay_s
        self.device_of = {node: device for device, node in enumerate(nodes)}

    @abstractmethod
    def answers(self, messages: list[Message]) -> list[Message]:
        """Return each message's reply. An exception in a ClientApp ends the run."""

    def get_node_ids(self) -> list[int]:
        return self._nodes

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
        super().__init__(None, list(range(FIRST_NODE, FIRST_NODE + devices)), delay_s)
        self._app = app
        self._states: dict[int, RecordDict] = {}

    def answers(self, messages: list[Message]) -> list[Message]:
        return [self._answer(message) for message in messages]

    def _answer(self, message: Message) -> Message:
        node = message.metadata.dst_node_id
        state = self._states.pop(node, None) or RecordDict()
        context = Context(self.run.run_id, node, {"partition-id": self.device_of[node]}, state, {})
        reply = self._app(message, context)
        if context.state:
            self._states[node] = context.state
        return reply
