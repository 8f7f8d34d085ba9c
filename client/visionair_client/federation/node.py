"""A device that stays online: keep the model, the bulletin and the library up to date."""

import shlex
from contextlib import suppress

from visionair_client.federation import fleet
from visionair_client.federation.connection import Announcement, Connection, UnreachableError
from visionair_client.federation.enrolment import Enrolment
from visionair_client.federation.message_loop import MessageLoop
from visionair_client.federation.news import OTHER_VERSION, News
from visionair_client.federation.real_device import Allowance, RealDevice
from visionair_client.federation.watch import Watch, Watcher
from visionair_client.membership import Activity, Membership
from visionair_model.progress import Say
from visionair_model.protocol import wire
from visionair_model.protocol.messages import DeclineReason
from visionair_model.storage.database import PASSING_ERRORS

_LOOK_AGAIN_S = 0.5
_TRY_AGAIN_S = 30.0
# A device is ready only with this share of its allowance left, enough to finish a round.
_RESERVE = 0.1
_NOT_TAKING_PART = {
    DeclineReason.PAUSED: "paused",
    DeclineReason.UNMASKED: (
        "the server wants unmasked updates; `join --allow-unmasked` would send them"
    ),
    DeclineReason.TOO_MUCH_WORK: "it has done its work for this hour",
    DeclineReason.NO_EXAMPLES: "it has no labelled photos yet",
}


class Node:
    def __init__(
        self, membership: Membership, enrolment: Enrolment, connection: Connection, say: Say
    ) -> None:
        self._membership, self._connection, self._say = membership, connection, say
        allowed_s = 60 * (membership.note("minutes_an_hour") or wire.MINUTES_AN_HOUR)
        # Tuning takes a time that depends on the photos, so what is sent must not depend on it.
        self._allowance, self._tuning_allowance = Allowance(allowed_s), Allowance(allowed_s)
        self._device = RealDevice(membership, self._allowance)
        self._messages = MessageLoop(membership.home, enrolment, self._allowance, say)
        self._news = News(membership, connection, say)
        watch = membership.note("watch")
        self._watcher = Watcher(Watch(**watch), membership, say) if watch else None
        self._to_allow_open = f"visionair server allow-open {shlex.quote(enrolment.name)}"
        self._told: object = None
        self._activity = ""
        membership.keep_activity(Activity.STARTING)
        watching = f", watching {watch['folder']}" if watch else ""
        say(f"This is {enrolment.name} at {enrolment.address}{watching}. Ctrl-C stops it.")

    def run(self) -> None:
        """Do the chores for ever, or raise what stopped the message loop."""
        review = self._news.review_library
        chores = self._offer, self._fetch_news, self._take_checkpoint, self._watch, review
        self._messages.start()
        try:
            while self._messages.failure is None:
                self._messages.changed.clear()
                wait_s = _LOOK_AGAIN_S
                # Each by itself, so that a failing folder does not keep the device out of rounds.
                for chore in chores:
                    try:
                        with suppress(UnreachableError):  # the listener will find the same
                            chore()
                    except PASSING_ERRORS as error:  # a full disk, or a long `add` beside it
                        self._say(f"warning: {error}; this device will try again")
                        wait_s = _TRY_AGAIN_S
                self._messages.changed.wait(wait_s)
            raise self._messages.failure
        finally:
            self._messages.stop()

    def _watch(self) -> None:
        if self._watcher and self._watcher.take_in():
            self._messages.changed.set()  # more photos are waiting

    def _fetch_news(self) -> None:
        server = self._messages.announced
        if self._messages.session and server and self._allowance.share_left > 0:
            with self._allowance.working():
                self._news.fetch(server)

    def _take_checkpoint(self) -> None:
        if self._tuning_allowance.share_left > 0:
            with self._tuning_allowance.working():
                self._news.take_checkpoint()

    def _offer(self) -> None:
        """Tell the server whether this device is ready, at each change and new connection."""
        session, server = self._messages.session, self._messages.announced
        if not session or not server:
            if problem := self._messages.problem:
                self._note(Activity.UNREACHABLE, f" ({problem}), and keeps trying")
            return
        obstacle = self._obstacle(server)
        wants_open = bool(self._membership.note("is_open_camera"))
        is_open = wants_open and server.allows_open_camera and self._news.has_labels
        if self._told != (session, not obstacle, is_open):
            fleet.offer(self._connection, is_ready=not obstacle, is_open=is_open)
            self._told = session, not obstacle, is_open
            self._membership.keep_note("privacy", server.privacy or None)
        how = "as an open camera" if is_open else f"with {server.privacy}"
        if wants_open and server.masked and not server.allows_open_camera:
            how += f"; to make it an open camera, the operator must run `{self._to_allow_open}`"
        if obstacle:
            self._note(Activity.NOT_READY, f": {obstacle}")
        else:
            self._note(Activity.READY, f" {how}")

    def _obstacle(self, server: Announcement) -> str | None:
        """Return why this device cannot take part in rounds just now, in words, or None."""
        if server.version_difference:
            return OTHER_VERSION[server.version_difference]
        if reason := self._device.decline_reason(private=server.masked):
            return _NOT_TAKING_PART[reason]
        # In private rounds it is ready either way: the moment of a first label names a station.
        if not server.masked and not self._news.has_labels:
            return _NOT_TAKING_PART[DeclineReason.NO_EXAMPLES]
        if self._allowance.share_left < _RESERVE:
            return _NOT_TAKING_PART[DeclineReason.TOO_MUCH_WORK]
        return None

    def _note(self, kind: Activity, detail: str) -> None:
        if (activity := f"{kind}{detail}") != self._activity:
            self._membership.keep_activity(kind, activity)
            self._activity = activity
            self._say(f"{activity[0].upper()}{activity[1:]}.")
