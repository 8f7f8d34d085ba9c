"""The devices that stay online, as a Flower Grid.

A round leaves one message for each node. Through the gateway, the node pulls it and pushes its
reply, in the protocol buffers of Flower's Fleet API. Nothing here needs to outlast a restart.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from visionair_model.protocol.flower import Error, Message
from visionair_server.rounds.exchange import OFFLINE
from visionair_server.rounds.grid import BaseGrid

# isort: split
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeResponse, PullMessagesResponse, PushMessagesRequest
from google.protobuf.message import DecodeError

_MISSED_HEARTBEATS = 2
_CHECK_HEARTBEATS_EVERY_S = 0.25


@dataclass(eq=False)
class Node:
    """A device that has connected since the server started."""

    key: bytes
    id: int = field(default_factory=lambda: secrets.randbits(64))
    online_until_s: float = -math.inf
    is_ready: bool = False
    is_open: bool = False
    version_difference: str | None = None
    wake: Callable[[], object] = lambda: None
    """Ends the wait of the node's open request for a message. Any thread may call it."""

    @property
    def is_online(self) -> bool:
        return time.monotonic() < self.online_until_s


class Fleet(BaseGrid):
    """The rounds' thread uses it as a Grid, while the gateway's passes on the devices' requests."""

    def __init__(self, heartbeat_s: float) -> None:
        super().__init__()
        self.heartbeat_s = heartbeat_s
        self.by_id: dict[int, Node] = {}
        self.by_key: dict[bytes, Node] = {}
        self._changed = threading.Condition()
        self._undelivered: dict[Node, Message] = {}
        self._unanswered: dict[Node, Message] = {}
        self._replies: list[Message] = []

    def online(self) -> list[Node]:
        with self._changed:
            return [node for node in self.by_id.values() if node.is_online]

    def get_node_ids(self) -> list[int]:
        """Return the nodes that are online and would take part."""
        return sorted(node.id for node in self.online() if node.is_ready)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        """Return the replies that come in time, and an error for each node that goes offline."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._changed:
            self._replies = []
            for message in messages:
                message.metadata.__dict__["_message_id"] = secrets.token_hex(32)
                node = self.by_id[message.metadata.dst_node_id]
                self._undelivered[node] = self._unanswered[node] = message
                node.wake()
            while self._unanswered and time.monotonic() < deadline:
                for node in [node for node in self._unanswered if not node.is_online]:
                    self._give_up_on(node)
                self._changed.wait_for(lambda: not self._unanswered, _CHECK_HEARTBEATS_EVERY_S)
            self._undelivered, self._unanswered = {}, {}
            return self._replies

    def activate(self, key: bytes) -> bytes:
        """Put a device online, in place of any earlier connection. Return the answer for it."""
        with self._changed:
            node = self.by_key.setdefault(key, Node(key))
            self.by_id[node.id] = node
            self.deactivate(node)
            self.heartbeat(node)
        return bytes(ActivateNodeResponse(node_id=node.id).SerializeToString())

    def deactivate(self, node: Node) -> None:
        """Put a node offline, and end its open request."""
        with self._changed:
            node.online_until_s, node.is_ready = -math.inf, False
            self._give_up_on(node)
            node.wake()
            node.wake = lambda: None

    def heartbeat(self, node: Node) -> None:
        node.online_until_s = time.monotonic() + _MISSED_HEARTBEATS * self.heartbeat_s

    def pull(self, node: Node) -> bytes:
        """Return the node's message, once. If it has none, return no bytes."""
        with self._changed:
            message = self._undelivered.pop(node, None)
        found = [message_to_proto(message)] if message else []
        return bytes(PullMessagesResponse(messages_list=found).SerializeToString())

    def push(self, node: Node, body: bytes) -> bool:
        """Take a node's reply, and return True. Return False unless a round is waiting for it."""
        with self._changed:
            try:
                asked = self._unanswered[node]
                said = message_from_proto(PushMessagesRequest.FromString(body).messages_list[0])
                # The metadata is made anew, so that no node can speak in another's name.
                reply = Message(said.error if said.has_error() else said.content, reply_to=asked)
            except (DecodeError, LookupError, TypeError, ValueError):
                return False
            if said.metadata.reply_to_message_id != asked.metadata.message_id:
                return False
            self._settle(node, reply)
        return True

    def _give_up_on(self, node: Node) -> None:
        if asked := self._unanswered.get(node):
            self._settle(node, Message(Error(0, OFFLINE), reply_to=asked))

    def _settle(self, node: Node, reply: Message) -> None:
        self._undelivered.pop(node, None)
        del self._unanswered[node]
        self._replies.append(reply)
        self._changed.notify_all()
