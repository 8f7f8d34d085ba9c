"""`join`: enrol, keep the owner's choices, and then stay online or call in once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from visionair_client.federation.enrolment import Enrolment, enrol
from visionair_client.federation.visit import steps_of_a_visit
from visionair_client.membership import LOCK_FILE, Membership
from visionair_model.progress import Say
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.private_files import held


def join(
    invitation: Invitation | None,
    choices: Mapping[str, Any],
    say: Say,
    home: Path | None = None,
    *,
    once: bool = False,
) -> None:
    """Take part until Ctrl-C or until the server revokes this device. With `once`, call in once.

    `choices` are the notes of `Membership` that the owner changes this time.
    """
    with Membership(home) as membership:
        if invitation is None:
            Enrolment.stored(membership)  # which refuses before anything is written
        membership.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        running = f"{membership.home}: `join` is already running for this device; stop that first"
        with held(membership.home / LOCK_FILE, running):
            if invitation:
                enrol(invitation, membership)
            membership.keep_notes(choices)
            enrolment = Enrolment.stored(membership)
            with enrolment.connect(membership) as connection:
                if once:
                    list(steps_of_a_visit(membership, connection, say))
                else:
                    from visionair_client.federation.node import Node  # which imports Flower

                    Node(membership, enrolment, connection, say).run()
