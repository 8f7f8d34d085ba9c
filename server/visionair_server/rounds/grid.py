"""The part of Flower's Grid that is the same for simulated and real devices."""

from collections.abc import Iterable
from uuid import uuid4

from visionair_model.protocol.flower import (
    Context,
    Grid,
    Message,
    RecordDict,
    Run,
    ServerApp,
    TaskIdentity,
)

_RUN_ID = _TASK_ID = _SERVER_NODE = 1


class BaseGrid(Grid):
    """A subclass adds `get_node_ids` and `send_and_receive`."""

    def __init__(self, run: Run | None = None) -> None:
        """Start a run in this process, unless Flower's own runtime has started `run`."""
        if run is None:  # Flower writes these into every new message.
            TaskIdentity.task_id, TaskIdentity.run_id = _TASK_ID, _RUN_ID
            TaskIdentity.node_id = _SERVER_NODE
        self._run = run or Run.create_empty(_RUN_ID)
        self._pushed: dict[str, Message] = {}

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

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {uuid4().hex: message for message in messages}
        self._pushed |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return list(self.send_and_receive([self._pushed.pop(id_) for id_ in message_ids]))
