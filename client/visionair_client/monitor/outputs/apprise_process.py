"""Calling Apprise in a short-lived process. Its services hold 30 MB, and are seldom needed."""

import hashlib
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_LONGEST_S = 120


class Message(NamedTuple):
    title: str
    body: str
    is_warning: bool
    delivered_to: list[str]
    """Digests of the addresses that have it, and of single targets within an address."""


def send(urls: str, messages: Sequence[Message]) -> dict[str, str | None]:
    """Send the messages, and add each delivery to its message's `delivered_to`.

    Return each address's digest and service, which is None if Apprise does not know the address.
    """
    # Addresses hold tokens, so they are no arguments, and Apprise's warnings are not passed on.
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps([urls, messages]).encode(),
            capture_output=True,
            timeout=_LONGEST_S,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired as late:
        answer = late.stdout or b""
    except OSError:
        return {}
    addresses, *deliveries = map(json.loads, answer.splitlines() or [b"{}"])
    for number, digest in deliveries:
        messages[number].delivered_to.append(digest)
    return dict(addresses)


def _serve() -> None:
    """Do the child process's work, and print a line of JSON as soon as anything is delivered."""
    answers, sys.stdout = sys.stdout, sys.stderr
    from apprise import Apprise
    from apprise.utils.parse import parse_urls

    def tell(answer: object) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    urls, rows = json.load(sys.stdin)
    each = parse_urls(urls)  # type: ignore[no-untyped-call]
    services = {_digest(url): Apprise.instantiate(url) for url in each}
    tell({to: None if one is None else str(one.service_name) for to, one in services.items()})
    for address, service in services.items():
        if service is not None:
            _deliver(service, address, [Message(*row) for row in rows], tell)


def _deliver(
    service: Any, address: str, messages: list[Message], tell: Callable[[object], None]
) -> None:
    """Give each target of one address the messages that it lacks, once each and in order."""
    from apprise import Apprise, NotifyType

    behind, pieces = set[str](), Counter[str]()

    def mark_of(target: object) -> str:
        """Name the delivery to this target of the current piece, as long messages are split."""
        return f"{address}/{_digest(repr(target))}/{pieces[repr(target)]}"

    def is_delivered(target: object, **_: object) -> bool:
        if type(target) is object:  # Apprise's own stand-in for all the targets
            return False
        pieces[repr(target)] += 1
        if repr(target) in behind or mark_of(target) in message.delivered_to:
            return True
        behind.add(repr(target))  # until it is marked
        return False

    def mark_delivered(target: object, **_: object) -> None:
        if type(target) is not object:
            behind.discard(repr(target))
            tell((number, mark_of(target)))

    # Apprise's services call these for each of several targets, so that a retry can skip some.
    service.is_delivered, service.mark_delivered = is_delivered, mark_delivered
    has_failed = False
    for number, message in enumerate(messages):
        if address in message.delivered_to:
            continue
        kind = NotifyType.WARNING if message.is_warning else NotifyType.SUCCESS
        pieces.clear()
        has_failed |= not Apprise(service).notify(message.body, message.title, kind)
        if not has_failed:
            behind.clear()
            tell((number, address))
        elif not behind:  # Its one target has failed, and must get the messages in order.
            return


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


if __name__ == "__main__":
    _serve()
