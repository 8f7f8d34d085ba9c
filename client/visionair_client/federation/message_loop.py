"""Messages from the server: one thread listens for them, and one answers by the ClientApp.

It stands in for Flower's SuperNode, which starts a process for each and runs the server's code.
"""

import queue
import random
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from visionair_client.federation import fleet
from visionair_client.federation.client_app import client_app
from visionair_client.federation.connection import (
    Announcement,
    Connection,
    UnreachableError,
    printable,
)
from visionair_client.federation.enrolment import Enrolment
from visionair_client.federation.real_device import Allowance, RealDevice
from visionair_client.federation.visit import catch_up, contributor_of, described
from visionair_client.membership import Membership
from visionair_model.progress import Say
from visionair_model.protocol.flower import Context, Error, Message, RecordDict
from visionair_model.protocol.messages import DeclineReason, HelperStage, read_query
from visionair_model.storage.database import PASSING_ERRORS

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 30.0
_DISK_RETRY_S = 10.0
# Charged to the allowance, so that not even empty answers can keep a device busy.
_COST_OF_A_POLL_S = 0.01
_SENT_AS_HELPER = {
    HelperStage.KEY: "As a helper: a public key for one sum",
    HelperStage.NOISE: "As a helper: its share of a sum's noise, masked",
    HelperStage.RELEASE: "As a helper: the sum of its masks",
}


class MessageLoop:
    def __init__(self, home: Path, enrolment: Enrolment, allowance: Allowance, say: Say) -> None:
        self._home, self._enrolment, self._allowance, self._say = home, enrolment, allowance, say
        self._inbox = queue.Queue[Message](maxsize=4)
        self._stopped = threading.Event()
        self.changed = threading.Event()
        """Set whenever one of the fields below changes."""
        self.session: object | None = None
        """A new object for each connection; None while there is none."""
        self.announced: Announcement | None = None
        self.problem = ""
        self.failure: Exception | None = None

    def start(self) -> None:
        for job in (self._listen, self._answer):
            threading.Thread(target=self._connected, args=(job,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _connected(self, job: Callable[[Connection, Membership], None]) -> None:
        """Run a job with this thread's own connection and log, and again after a disk error."""
        while not self._stopped.is_set():
            try:
                with Membership(self._home) as log, self._enrolment.connect(log) as connection:
                    job(connection, log)
            except PASSING_ERRORS as error:  # what cannot be logged is not sent
                self._say(f"warning: {error}; this device will try again")
                self._stopped.wait(_DISK_RETRY_S)
            except Exception as error:
                self.failure = error
                self.changed.set()
                return

    def _listen(self, connection: Connection, membership: Membership) -> None:
        wait_s = _FIRST_RETRY_S
        while not self._stopped.is_set():
            try:
                fleet.activate(connection)
                catch_up(membership, connection.announced, self._say)
                self.session = object()
                while not self._stopped.is_set():
                    membership.note_counted()
                    if (connection.announced, "") != (self.announced, self.problem):
                        self.announced, self.problem = connection.announced, ""
                        self.changed.set()
                    if message := fleet.pull(connection):
                        self._inbox.put(message)
                    wait_s = _FIRST_RETRY_S
                    if self._allowance.spend(_COST_OF_A_POLL_S) <= 0:
                        self._stopped.wait(5)
            except UnreachableError as error:
                if error.status == HTTPStatus.FORBIDDEN:
                    raise  # The device was revoked.
                self.session, self.problem = None, str(error)
                self.changed.set()
                self._stopped.wait(wait_s * random.uniform(0.5, 1))
                wait_s = min(1.5 * wait_s, _LONGEST_RETRY_S)

    def _answer(self, connection: Connection, membership: Membership) -> None:
        while True:
            message = self._inbox.get()
            with self._allowance.working():
                reply, what = self._reply_to(message, membership)
            number = printable(message.metadata.group_id)
            try:
                fleet.push(connection, reply, what)
            except UnreachableError as error:
                self._say(f"Round {number}: the server did not take an answer: {error}.")
            else:
                if reply.has_error() or "helper" not in message.content:
                    self._say(f"Round {number}: sent {what[0].lower()}{what[1:]}.")

    def _reply_to(self, message: Message, membership: Membership) -> tuple[Message, str]:
        """Return the reply, and a description of it for the owner's log."""
        about = message.metadata
        try:
            what = _described(message, membership)
            app = client_app(lambda *_: RealDevice(membership, self._allowance))
            reply = app(message, Context(about.run_id, about.dst_node_id, {}, RecordDict(), {}))
        except Exception as error:  # its owner is told the cause, and the server is not
            self._say(f"warning: this device failed its part in a round: {printable(repr(error))}")
            reply = Message(Error(0, DeclineReason.FAILED.value), reply_to=message)
        return reply, f"Only the words '{reply.error.reason}'" if reply.has_error() else what


def _described(message: Message, membership: Membership) -> str:
    content = message.content
    if message.metadata.message_type != "train":
        return "A receipt for a checkpoint"
    if "helper" in content:
        return _SENT_AS_HELPER[HelperStage(str(content["helper"]["stage"]))]
    if "query" in content:
        return described(read_query(content), contributor_of(membership))
    return "An unmasked update"
