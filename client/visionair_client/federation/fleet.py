"""Flower's Fleet API, for a device that stays online. It never asks for a run or its code.

This is the package's only use of Flower's non-public API.
"""

import time

from visionair_client.federation.connection import Connection, UnreachableError
from visionair_model.protocol import wire
from visionair_model.protocol.flower import Message

# isort: split
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import PullMessagesResponse, PushMessagesRequest
from flwr.proto.node_pb2 import Node
from google.protobuf.message import DecodeError


def activate(connection: Connection) -> None:
    connection.request("POST", wire.ACTIVATE, "Said that it is online")


def offer(connection: Connection, *, is_ready: bool, is_open: bool) -> None:
    what = f"Said that it is {'ready' if is_ready else 'not ready'} to take part"
    what += " as an open camera" if is_open else ""
    headers = {wire.READY_HEADER: str(int(is_ready)), wire.OPEN_HEADER: str(int(is_open))}
    connection.request("POST", wire.HEARTBEAT, what, headers=headers)


def pull(connection: Connection) -> Message | None:
    """Wait for a message, and return None if a new edition or a due heartbeat comes first."""
    known = {wire.EDITION_HEADER: connection.announced.edition}
    answer = connection.request("POST", wire.PULL, "Asked whether there is work", headers=known)
    try:
        found = PullMessagesResponse.FromString(answer).messages_list
        message = message_from_proto(found[0]) if found else None
    except (DecodeError, TypeError, ValueError):
        raise UnreachableError("it sent a message that cannot be read") from None
    if message:  # by this device's clock, or a reply could be out of date before it is made
        message.metadata.created_at = time.time()
    return message


def push(connection: Connection, reply: Message, what: str) -> None:
    sent = message_to_proto(reply)
    sent.metadata.created_at = sent.metadata.ttl = 0  # the server needs no clock but its own
    node, group = Node(node_id=reply.metadata.src_node_id), reply.metadata.group_id
    body = PushMessagesRequest(node=node, messages_list=[sent]).SerializeToString()
    number = int(group) if group.isdecimal() and len(group) < 10 else None
    connection.request("POST", wire.PUSH, what, body, round_number=number)
