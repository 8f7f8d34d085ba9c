"""Calling in: one short visit that fetches the news, and answers the open query.

It needs neither Flower nor threads.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from random import SystemRandom

from visionair_client.device import Device
from visionair_client.federation.connection import Announcement, Connection, UnreachableError
from visionair_client.federation.contributing import UNCONFIRMED, Contributor
from visionair_client.federation.news import OTHER_VERSION, News
from visionair_client.membership import Membership
from visionair_model.model.examples import Examples
from visionair_model.model.inputs import Inputs
from visionair_model.progress import Say
from visionair_model.protocol import wire
from visionair_model.protocol.query import Query

_ABOUT_UNCONFIRMED = "about_unconfirmed_contribution"
_FINAL_REFUSALS: dict[int | None, str] = {
    HTTPStatus.BAD_REQUEST: "The server could not read the contribution.",
    HTTPStatus.CONFLICT: "The server already has the contribution.",
    HTTPStatus.GONE: "The contribution came too late for its query.",
}


def steps_of_a_visit(membership: Membership, connection: Connection, say: Say) -> Iterator[None]:
    """Call in, or raise UnreachableError. A contribution that is cut off goes at the next visit.

    It yields once a contribution's cost is noted, so that a browser can store that before sending.
    """
    news = News(membership, connection, say)
    try:
        content = _call_in(membership, connection, news, say)
    except UnreachableError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        # A round or a new bulletin has replaced a file since the server named it.
        content = _call_in(membership, connection, news, say)
    contributor = contributor_of(membership)
    if content is not None:
        with padded_duration(wire.ANSWER_AFTER_S):
            query = Query.from_bytes(content)
            news.review_library()
            own = labelled_so_far(membership.home, query.checkpoint.spec.inputs)
            contributor.contribution(query, own)
            membership.keep_note(_ABOUT_UNCONFIRMED, [described(query, contributor), query.round])
            yield
    # It is sent even if the server has it, since the log may have been cut off before its entry.
    if contributor.unconfirmed() and membership.note(_ABOUT_UNCONFIRMED) and not membership.paused:
        _hand_in(contributor.unconfirmed(), membership, connection, say)
    connection.close()  # How long the rest takes would tell of the labels.
    news.review_library()
    news.take_checkpoint()


def _call_in(membership: Membership, connection: Connection, news: News, say: Say) -> bytes | None:
    """Fetch the news, and return the query that the device is to answer, if there is one."""
    connection.request("POST", wire.CALL_IN, "Called in")
    server = connection.announced
    membership.keep_note("privacy", server.privacy or None)
    catch_up(membership, server, say)
    news.fetch(server)
    if server.version_difference:
        say(f"warning: {OTHER_VERSION[server.version_difference]}")
    elif membership.paused or not server.query:
        say("Paused, so it does not contribute." if membership.paused else "No query is waiting.")
    else:
        return connection.download(wire.QUERY, server.query, "the query", wire.MAX_MESSAGE_BYTES)
    return None


def _hand_in(contribution: bytes, membership: Membership, connection: Connection, say: Say) -> None:
    what, round_number = membership.note(_ABOUT_UNCONFIRMED)
    try:
        connection.request("POST", wire.CONTRIBUTE, what, contribution, round_number=round_number)
        say(f"Sent {what[0].lower()}{what[1:]}.")
    except UnreachableError as error:
        if error.status not in _FINAL_REFUSALS:
            raise
        say(_FINAL_REFUSALS[error.status])
    membership.keep_notes({UNCONFIRMED: None, _ABOUT_UNCONFIRMED: None})


def contributor_of(membership: Membership) -> Contributor:
    """Return the device's contributor, with noise from the system's cryptographic generator."""
    adds_own_noise = bool(membership.note("adds_own_noise"))
    return Contributor(membership, membership.epsilon, SystemRandom(), adds_own_noise)


def catch_up(membership: Membership, server: Announcement, say: Say) -> None:
    """Charge the budget for contributions that the server has, and a restored copy forgot."""
    if forgotten := contributor_of(membership).catch_up(server.serial):
        say(
            f"warning: the server has {forgotten} contributions that this copy of the device does "
            "not remember, so the most that they could have cost is taken from its privacy budget"
        )
    membership.note_counted()


def labelled_so_far(home: Path, inputs: Inputs) -> Examples:
    """Return the labelled photos, except any dated in the future: later labels would seem old."""
    with Device(home) as device:
        own = device.examples(inputs)
    return own.where(own.day <= datetime.now(UTC).toordinal() + 1)


def described(query: Query, contributor: Contributor) -> str:
    how = "masked" if query.terms and not contributor.adds_own_noise else "under its own noise"
    return f"A contribution of {query.size} numbers, {how}"


@contextmanager
def padded_duration(seconds: float) -> Iterator[None]:
    """Make the block last a whole multiple of `seconds`, so its time says little of the library."""
    started = time.monotonic()
    try:
        yield
    finally:
        time.sleep((started - time.monotonic()) % seconds)
