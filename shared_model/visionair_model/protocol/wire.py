"""What a server and its devices agree on around Flower's messages: routes, limits, invitations."""

import base64
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import quote, unquote

from visionair_model.errors import InputError
from visionair_model.model.spec import CURRENT
from visionair_model.storage.files import refuse_newer

AUTHORITY = "/v1/download/authority"
CHECKPOINT = "/v1/download/checkpoint"
BULLETIN = "/v1/download/bulletin"
QUERY = "/v1/download/query"
ENROL = "/v1/enrol"
CALL_IN = "/v1/call-in"
CONTRIBUTE = "/v1/contribute"
ACTIVATE = "/v1/fleet/activate-node"
HEARTBEAT = "/v1/fleet/send-node-heartbeat"
PULL = "/v1/fleet/pull-messages"
PUSH = "/v1/fleet/push-messages"

ANSWER_AFTER_S = 4.0
"""A device holds a contribution for a multiple of this, so that its speed tells nothing."""

KEY_HEADER, TIME_HEADER, SIGNATURE_HEADER = "flwr-public-key", "flwr-timestamp", "flwr-signature"
"""A device sends these three, as Flower's node authentication asks."""
READY_HEADER = "visionair-ready"
"""From a device: 1 if it would take part in a round now."""
OPEN_HEADER = "visionair-open"
"""From a device: 1 if it is an open camera. To one: 1 if the operator allows it to be."""
QUERY_HEADER = "visionair-query"
"""To a device that calls in: the digest of the open query, if it has not answered that yet."""
SERIAL_HEADER = "visionair-serial"
"""To a device that connects or calls in: the serial number of its last contribution."""
EDITION_HEADER = "visionair-edition"
"""The digests of the published checkpoint and of the bulletin, with a comma between them."""
NO_BULLETIN = "none"
PRIVACY_HEADER = "visionair-privacy"
"""From the server: how it protects updates, in words for the device's owner."""
MASKED_HEADER = "visionair-masked"
"""From the server: 1 if its rounds are masked and noisy."""
VERSION_HEADER = "visionair-version"
"""From both: `VERSION`. The first release, which sends none, counts as 1.1."""
_MESSAGES_VERSION = 3
VERSION = f"{_MESSAGES_VERSION}.{CURRENT.feature_version}"
"""A device takes part in rounds only if its messages and its features are those of the server."""

MAX_MESSAGE_BYTES = 4_000_000
MAX_REPLY_BYTES = 1_000_000
MAX_CONTRIBUTION_BYTES = 4000
MAX_BULLETIN_BYTES = 20_000_000
MAX_HEARTBEAT_S = 60.0
MINUTES_AN_HOUR = 10.0
"""The most that a device works for its server, unless its owner says otherwise."""
LABEL_KM = 1.0
"""A station farther than this labels no photo, unless the device's owner allows it."""

HOST = r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\]"
FORMAT_VERSION = 1
"""The version of an invitation's format."""
_INVITATION = re.compile(
    rf"visionair://((?:{HOST}):(\d{{1,5}}))/v\d{{1,9}}/([\w-]{{43}})/([\w-]{{22}})", re.A
)
PUBLIC_ADDRESS = rf"(?:{HOST})(?::\d{{1,5}})?(?:/[\w.~-]+)*"
"""The address of a server behind a proxy, which may put it under a path."""
_LINK = re.compile(r"#/phone/([\w-]{22})/([\w%.~-]+)$", re.A)


def version_difference(headers: Mapping[str, str]) -> Literal["older", "newer"] | None:
    """Return whether the sender of `headers` is older or newer, or None if it is compatible."""
    found = re.fullmatch(r"\d{1,9}\.\d{1,9}", headers.get(VERSION_HEADER, ""), re.A)
    theirs, ours = (
        [*map(int, text.split("."))] for text in (found[0] if found else "1.1", VERSION)
    )
    return None if theirs == ours else "older" if theirs < ours else "newer"


def digest(content: bytes) -> str:
    """Return the SHA-256, in 43 characters that are safe in a header or an address."""
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


@dataclass(frozen=True)
class Invitation:
    address: str
    """Host and port, or a `PUBLIC_ADDRESS`."""
    authority_digest: str
    """Pins the server's own certificate authority. Empty for a phone, which cannot check that."""
    token: str

    def __str__(self) -> str:
        return f"visionair://{self.address}/v{FORMAT_VERSION}/{self.authority_digest}/{self.token}"

    def link(self, app_url: str) -> str:
        """Return a phone's invitation. A browser does not send the host what follows the #."""
        return f"{app_url}#/phone/{self.token}/{quote(self.address, safe='')}"

    @classmethod
    def from_link(cls, text: str) -> Self:
        found = _LINK.search(_unwrapped(text))
        if not found or not re.fullmatch(PUBLIC_ADDRESS, address := unquote(found[2]), re.A):
            raise InputError(
                "this is no invitation for a phone, or is cut short; copy the whole link"
            )
        return cls(address, "", found[1])

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an invitation for `visionair join`."""
        text = _unwrapped(text)
        if version := re.match(r"visionair://[^/]*/v(\d{1,9})/", text, re.A):
            refuse_newer("the invitation", "one", int(version[1]), FORMAT_VERSION)
        found = _INVITATION.fullmatch(text)
        if not found or not 0 < int(found[2]) < 2**16:
            raise InputError(
                "the invitation is cut short or changed; copy the whole line from visionair://"
            )
        return cls(found[1], found[3], found[4])


def _unwrapped(text: str) -> str:
    """Remove the line breaks and quotes that mail programs add."""
    return "".join(text.split()).strip("'\"<>.")
