"""Using an invitation: check the server against its pin, make a key, and have the key enrolled."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Self

from visionair_client.federation.connection import Connection, UnreachableError, printable
from visionair_client.membership import Membership
from visionair_model.errors import InputError
from visionair_model.protocol import wire
from visionair_model.protocol.keys import KeyPair
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.private_files import write_privately

_MAX_AUTHORITY_BYTES = 10_000
_REFUSALS: dict[int | None, str] = {
    HTTPStatus.FORBIDDEN: "this invitation has been used, has expired or was withdrawn; ask the "
    "operator for a new one",
    HTTPStatus.TOO_MANY_REQUESTS: "too many failed enrolments from here; try again in a minute",
}


@dataclass(frozen=True)
class Enrolment:
    """The server that this device has joined, and its own name and key there."""

    address: str
    name: str
    authority: str
    """The server's pinned certificate. It is empty on a phone, whose browser checks the server."""
    key_file: str

    @classmethod
    def stored(cls, membership: Membership) -> Self:
        if not (stored := membership.note("enrolment")):
            raise InputError(
                "this device has joined no server; ask its operator for an invitation, then run "
                "`visionair join INVITATION`"
            )
        return cls(**stored)

    @contextmanager
    def connect(self, log: Membership) -> Iterator[Connection]:
        """Open a connection. An UnreachableError that the block lets out becomes an InputError."""
        key = _key(log.home / self.key_file)
        try:
            with closing(Connection(self.address, log, self.authority, key)) as connection:
                yield connection
        except UnreachableError as error:
            cause = f"cannot be reached ({error}); call in again later"
            if error.status == HTTPStatus.FORBIDDEN:
                cause = "this device's key has been revoked; ask the operator for a new invitation"
            raise InputError(f"{self.address}: {cause}") from None


def enrol(invitation: Invitation, membership: Membership) -> None:
    """Enrol with a server, unless this invitation already has. A failure keeps the earlier one."""
    # Named after the invitation, so that an attempt whose answer was lost can be repeated.
    key_file = f"device-{hashlib.sha256(str(invitation).encode()).hexdigest()[:12]}.key"
    if (membership.note("enrolment") or {}).get("key_file") == key_file:
        return
    try:
        authority = invitation.authority_digest and _pinned_authority(invitation, membership)
        if not (membership.home / key_file).exists():
            write_privately(membership.home / key_file, KeyPair().to_pem())
        key = _key(membership.home / key_file)
        what = "The invitation's token and this device's public key"
        with closing(Connection(invitation.address, membership, authority, key)) as connection:
            answer = connection.request("POST", wire.ENROL, what, invitation.token.encode())
    except UnreachableError as error:
        unreachable = f"cannot be reached ({error}); check the connection, or ask the operator"
        raise InputError(
            f"{invitation.address}: {_REFUSALS.get(error.status, unreachable)}"
        ) from None
    name = printable(answer.decode("utf-8", "replace"))
    membership.keep_enrolment(asdict(Enrolment(invitation.address, name, authority, key_file)))
    for path in membership.home.glob("device-*.key"):
        if path.name != key_file:
            path.unlink()


def _pinned_authority(invitation: Invitation, log: Membership) -> str:
    """Fetch the server's certificate and check it against the pin. The request holds nothing."""
    with closing(Connection(invitation.address, log)) as untrusted:
        what = "Asked for the server's certificate"
        pem = untrusted.request("GET", wire.AUTHORITY, what, most_bytes=_MAX_AUTHORITY_BYTES)
    if wire.digest(pem) != invitation.authority_digest:
        raise InputError(
            f"{invitation.address}: its certificate is not the invitation's, so this is another "
            "server; ask the operator"
        )
    return pem.decode()


def _key(path: Path) -> KeyPair:
    try:
        return KeyPair.from_pem(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{path}: this device's key is lost; join with a new invitation") from None
