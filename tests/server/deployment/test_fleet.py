"""The Grid of the devices that stay online."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from visionair_model.protocol.flower import Error, Message, RecordDict
from visionair_server.deployment.fleet import Fleet

# isort: split
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeResponse, PullMessagesResponse, PushMessagesRequest


def activated(fleet, key):
    return fleet.by_id[ActivateNodeResponse.FromString(fleet.activate(key)).node_id]


def body_of(reply):
    return PushMessagesRequest(messages_list=[reply]).SerializeToString()


@pytest.fixture
def asked():
    """A fleet that waits for the first of two nodes to answer the message that it has pulled."""
    fleet, woken = Fleet(heartbeat_s=600), threading.Event()
    node, other = activated(fleet, b"one"), activated(fleet, b"other")
    node.wake = woken.set
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(fleet.send_and_receive, [Message(RecordDict(), node.id, "train")])
        assert woken.wait(120)
        (pulled,) = PullMessagesResponse.FromString(fleet.pull(node)).messages_list
        message = message_from_proto(pulled)
        yield SimpleNamespace(
            fleet=fleet,
            node=node,
            other=other,
            message=message,
            reply=message_to_proto(Message(RecordDict(), reply_to=message)),
            replies=replies.result,
        )
        fleet.deactivate(node)


def test_only_the_node_that_was_asked_can_answer_and_only_once(asked):
    fleet, body = asked.fleet, body_of(asked.reply)
    assert fleet.pull(asked.node) == fleet.pull(asked.other) == b""
    assert not fleet.push(asked.other, body)
    assert fleet.push(asked.node, body)
    assert not fleet.push(asked.node, body)
    (reply,) = asked.replies()
    assert reply.has_content()


def test_a_reply_that_is_damaged_empty_or_to_an_earlier_message_is_refused(asked):
    empty = type(asked.reply)(metadata=asked.reply.metadata)
    asked.reply.metadata.reply_to_message_id = "an earlier one"
    for body in (b"", b"junk", body_of(empty), body_of(asked.reply)):
        assert not asked.fleet.push(asked.node, body)


def test_a_reply_counts_as_its_senders_whatever_name_it_bears(asked):
    declined = message_to_proto(Message(Error(0, "paused"), reply_to=asked.message))
    declined.metadata.src_node_id = asked.other.id
    assert asked.fleet.push(asked.node, body_of(declined))
    (reply,) = asked.replies()
    assert (reply.metadata.src_node_id, reply.error.reason) == (asked.node.id, "paused")


def test_a_restarted_node_keeps_its_id_and_is_not_waited_for(asked):
    assert activated(asked.fleet, b"one") is asked.node
    assert asked.replies()[0].error.reason == "offline"
    assert not asked.fleet.push(asked.node, body_of(asked.reply))


def test_a_silent_node_is_given_up_at_the_deadline_or_its_heartbeat():
    fleet = Fleet(heartbeat_s=600)
    node = activated(fleet, b"key")
    node.is_ready = True
    assert fleet.send_and_receive([Message(RecordDict(), node.id, "train")], timeout=0.01) == []
    assert (fleet.pull(node), fleet.get_node_ids()) == (b"", [node.id])
    fleet.heartbeat_s = 0.01
    fleet.heartbeat(node)
    (reply,) = fleet.send_and_receive([Message(RecordDict(), node.id, "train")])
    assert (reply.error.reason, fleet.get_node_ids()) == ("offline", [])
