"""Flower's SuperLink inside this process: its link state, Fleet handlers and node authentication.

Its Control API, which would run anyone's code, is never started. It holds only messages in flight,
so a restart loses nothing. This is the package's only use of Flower's non-public API.
"""

import logging
import secrets
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterable

from fastapi import HTTPException, Request

from visionair_model.protocol.flower import Context, Error, Message, RecordDict, ServerApp
from visionair_server.deployment.roster import Kind
from visionair_server.rounds.exchange import OFFLINE

# isort: split
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    ActivateNodeResponse,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.constant import (
    FLEET_HTTP_PUBLIC_KEY_HEADER,
    FLWR_IN_MEMORY_DB_NAME,
    NOOP_FEDERATION_ID,
    TaskType,
)
from flwr.supercore.error import FlowerError
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid import InMemoryGrid
from flwr.superlink.routers.fleet.node_auth import authenticate_node
from flwr.superlink.servicer.fleet import fleet_handlers
from google.protobuf.message import DecodeError

# How soon a round notices that a node's heartbeat has run out. Replies wake it at once.
_LOOK_AGAIN_S = 0.25


def signer_of(request: Request) -> bytes | None:
    """The public key that signed a request; None if it is not signed, or not lately."""
    try:
        key = b64decode(request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER])
        request.state.protobuf_request = ActivateNodeRequest(public_key=key)
        authenticate_node(request)
    except (HTTPException, KeyError, ValueError):
        return None
    return key


class SuperLink(InMemoryGrid):
    """The Grid for the rounds' thread, and the Fleet API for the endpoint's."""

    def __init__(self, heartbeat_s: float) -> None:
        # Flower logs every message that it turns away, and the rounds count those themselves.
        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        stores = ObjectStoreFactory(FLWR_IN_MEMORY_DB_NAME)
        super().__init__(LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), stores))
        self.heartbeat_s = heartbeat_s
        self.on_message: Callable[[int], object] = lambda node: None
        self._changed = threading.Condition()
        self._awaited: dict[str, Message] = {}
        self._keys: dict[int, bytes] = {}
        self._ready: set[int] = set()
        self._open: set[int] = set()
        self._start_run()

    def serve(self, app: ServerApp) -> None:
        app(self, Context(self.run.run_id, SUPERLINK_NODE_ID, {}, RecordDict(), {}))

    def supervise(self) -> None:
        """Call often. Flower ends a run that was silent for a minute, as when a laptop sleeps."""
        with self._changed:
            if not self.state.acknowledge_task_heartbeat(TaskIdentity.task_id):
                self._start_run()

    def get_node_ids(self) -> list[int]:
        """Return the nodes that are online and would take part."""
        with self._changed:
            return sorted(self._ready.intersection(super().get_node_ids()))

    def connected(self) -> list[int]:
        with self._changed:
            return sorted(super().get_node_ids())

    def presence(self) -> dict[bytes, tuple[bool, Kind]]:
        """Return each online device's readiness and kind, by its key."""
        with self._changed:
            return {
                self._keys[node]: (
                    node in self._ready,
                    Kind.OPEN if node in self._open else Kind.ALWAYS_ON,
                )
                for node in super().get_node_ids()
            }

    def is_open(self, node: int) -> bool:
        return node in self._open

    def open_nodes(self) -> list[int]:
        return list(self._open)

    def make_private(self, node: int) -> None:
        self._open.discard(node)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        """Contents travel inside the messages: as separate objects, each costs a round trip."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        run_id, replies = self.run.run_id, list[Message]()
        with self._changed:
            try:
                for message in messages:
                    message.metadata.__dict__["_message_id"] = id_ = secrets.token_hex(32)
                    self.state.object_store.preregister(run_id, ObjectTree(object_id=id_))
                    self.state.store_message_ins(message)
                    self._awaited[id_] = message
                    self.on_message(message.metadata.dst_node_id)
                while True:
                    replies += map(self._as_its_nodes, self.pull_messages(self._awaited))
                    if not self._awaited or time.monotonic() > deadline:
                        return replies
                    self._changed.wait(_LOOK_AGAIN_S)
            finally:
                self.state.delete_messages(set(self._awaited))
                self._awaited.clear()
                self.state.delete_sessions_in_run(run_id)
                self.state.object_store.delete_objects_in_run(run_id)

    def key_of(self, node: int) -> bytes:
        return self._keys[node]

    def node_of(self, key: bytes) -> int | None:
        return self.state.get_node_id_by_public_key(key)

    def activate(self, key: bytes) -> bytes:
        """A device that restarts is let in at once; Flower would wait for its old heartbeat."""
        with self._changed:
            node = self.node_of(key) or self.state.create_node(
                NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, self.heartbeat_s
            )
            self._keys[node] = key
            self.deactivate(node)
            self.state.activate_node(node, self.heartbeat_s)
        return bytes(ActivateNodeResponse(node_id=node).SerializeToString())

    def deactivate(self, node: int) -> None:
        """No round waits for this node's answers any longer."""
        with self._changed:
            self._ready.discard(node)
            self.state.deactivate_node(node)
            owed = {id_ for id_, sent in self._awaited.items() if sent.metadata.dst_node_id == node}
            self.state.delete_messages(owed)
            self._changed.notify_all()

    def heartbeat(self, node: int) -> None:
        with self._changed:
            self.state.acknowledge_node_heartbeat(node, self.heartbeat_s)

    def note_offer(self, node: int, *, is_ready: bool, is_open: bool) -> None:
        with self._changed:
            for nodes, is_in in ((self._ready, is_ready), (self._open, is_open)):
                (nodes.add if is_in else nodes.discard)(node)

    def pull(self, node: int) -> bytes:
        """Return the node's waiting message, or no bytes if there is none."""
        with self._changed:
            asked = PullMessagesRequest(node=Node(node_id=node))
            found = fleet_handlers.pull_messages(asked, self.state, self.state.object_store)
        return bytes(found.SerializeToString())

    def push(self, node: int, body: bytes) -> bool:
        """Takes only an awaited reply. Flower would let a node send in the server's name."""
        with self._changed:
            try:
                pushed = PushMessagesRequest.FromString(body)
                about = pushed.messages_list[0].metadata
                asked = self._awaited[about.reply_to_message_id].metadata
                if not node == about.src_node_id == asked.dst_node_id:
                    return False
                about.message_id = secrets.token_hex(32)
                about.created_at, about.ttl = asked.created_at, asked.ttl
                del pushed.message_object_trees[:]
                pushed.message_object_trees.add(object_id=about.message_id)
                fleet_handlers.push_messages(pushed, self.state)
            except (DecodeError, FlowerError, LookupError, TypeError, ValueError):
                return False
            self._changed.notify_all()
        return True

    def _as_its_nodes(self, reply: Message) -> Message:
        """SuperLink reports a lost node in its own name."""
        asked = self._awaited.pop(reply.metadata.reply_to_message_id)
        if reply.metadata.src_node_id == SUPERLINK_NODE_ID:
            return Message(Error(0, OFFLINE), reply_to=asked)
        return reply

    def _start_run(self) -> None:
        run_id = self.state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (run,) = self.state.get_run_info(run_ids=[run_id])
        task_id = run.primary_task_id or 0
        self.state.claim_task(task_id)
        self.state.activate_task(task_id)
        self.set_run(run)
        TaskIdentity.task_id, TaskIdentity.run_id = task_id, run_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID
