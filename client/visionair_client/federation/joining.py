"""`join`: enrol, keep the owner's choices, and then stay online or call in once."""

from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from visionair_client.federation.connection import UnreachableError
from visionair_client.federation.enrolment import Enrolment, enrol
from visionair_client.federation.news import Say
from visionair_client.federation.visit import visit
from visionair_client.federation.watch import Watch
from visionair_client.membership import LOCK_FILE, Membership
from visionair_model.protocol.wire import Invitation
from visionair_model.storage.private_files import held


@dataclass(frozen=True)
class Choices:
    """What the owner says this time. What is None stays as it was the last time."""

    watch: Watch | None = None
    stop_watching: bool = False
    allows_unmasked: bool | None = None
    max_km: float | None = None
    minutes_an_hour: float | None = None
    epsilon: float | None = None
    is_open_camera: bool | None = None
    adds_own_noise: bool | None = None


def join(
    invitation: Invitation | None,
    choices: Choices,
    say: Say,
    home: Path | None = None,
    *,
    once: bool = False,
) -> None:
    """Take part until Ctrl-C or until the server revokes this device. With `once`, call in once."""
    with Membership(home) as membership:
        if invitation is None:
            Enrolment.stored(membership)
        if choices.watch:
            choices.watch.check()
        membership.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        running = f"{membership.home}: `join` is already running for this device; stop that first"
        with held(membership.home / LOCK_FILE, running):
            if invitation:
                enrol(invitation, membership)
            chosen = {name: value for name, value in asdict(choices).items() if value is not None}
            if chosen.pop("stop_watching"):
                chosen["watch"] = None
            membership.keep_notes(chosen)
            enrolment = Enrolment.stored(membership)
            with closing(enrolment.connect(membership)) as connection:
                if not once:
                    from visionair_client.federation.node import Node  # which imports Flower

                    return Node(membership, enrolment, connection, say).run()
                try:
                    return visit(membership, connection, say)
                except UnreachableError as error:
                    raise enrolment.why_unreachable(error) from None
