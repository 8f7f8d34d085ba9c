"""Sending a round's messages, and counting the replies, failures and bytes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from visionair_model.arrays import Floats
from visionair_model.protocol.flower import Grid, Message, RecordDict, recorddict_to_proto
from visionair_model.protocol.messages import DeclineReason, TrainingTask, read_answer, request

OFFLINE = "offline"
"""A Grid gives this as the error of a node that went away."""
Said = TypeVar("Said")
_MALFORMED = (KeyError, TypeError, ValueError, EOFError, MemoryError, SyntaxError, OverflowError)


class RoundFailedError(Exception):
    """The round cannot give a checkpoint. The text says why."""


@dataclass
class Exchange:
    """The messages of one round."""

    grid: Grid
    round: int
    deadline_s: float
    dropped: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    answered: int = 0
    """This many nodes gave a usable reply to the last `ask`."""
    bytes_sent: int = 0
    bytes_received: int = 0

    def replies(
        self, contents: Mapping[int, RecordDict], missing: Counter[str]
    ) -> dict[int, Message]:
        """Send each node its content, and return the replies that came in time, errors too.

        `missing` counts the reasons of those that gave no answer.
        """
        messages = [
            Message(content, node, "train", group_id=str(self.round))
            for node, content in contents.items()
        ]
        # Measure each distinct content once, since that is as slow as sending it.
        distinct = {id(content): content for content in contents.values()}
        sizes = {key: _size(content) for key, content in distinct.items()}
        self.bytes_sent += sum(sizes[id(content)] for content in contents.values())
        replies = self.grid.send_and_receive(messages, timeout=self.deadline_s) if messages else []
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        for node in contents:
            if (reply := by_node.get(node)) is None:
                missing["late"] += 1
            elif reply.has_error():
                # A device's own words never reach the store.
                known = reply.error.reason in (*DeclineReason, OFFLINE)
                missing[str(reply.error.reason if known else DeclineReason.FAILED)] += 1
            else:
                with suppress(*_MALFORMED):  # a reply that cannot be measured counts as empty
                    self.bytes_received += _size(reply.content)
        return {node: by_node[node] for node in contents if node in by_node}

    def ask(
        self,
        contents: Mapping[int, RecordDict],
        read: Callable[[int, RecordDict], Said],
        missing: Counter[str] | None = None,
    ) -> dict[int, Said]:
        """Return what `read` makes of each node's reply. If it raises, the reply is rejected."""
        said = {}
        for node, reply in self.replies(
            contents, Counter() if missing is None else missing
        ).items():
            if not reply.has_error():
                try:
                    said[node] = read(node, reply.content)
                except _MALFORMED:
                    self.rejected["unreadable"] += 1
        self.answered = len(said)
        return said

    def unmasked_updates(self, task: TrainingTask, nodes: Sequence[int]) -> dict[int, Floats]:
        """Return each node's update, if an honest device could have sent it."""
        asked = dict.fromkeys(nodes, request(task))
        vectors = self.ask(
            asked, lambda _, said: np.frombuffer(read_answer(said), "<f4"), self.dropped
        )
        faults = {node: task.fault(vector) for node, vector in vectors.items()}
        self.rejected.update(filter(None, faults.values()))
        return {node: vector for node, vector in vectors.items() if not faults[node]}


def _size(content: RecordDict) -> int:
    return int(recorddict_to_proto(content).ByteSize())
