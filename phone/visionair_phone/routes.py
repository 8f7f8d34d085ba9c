"""Routes of the tab that only a phone has: joining, calling in, and the backup."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel, Field

from visionair_client.membership import Membership
from visionair_model.errors import InputError
from visionair_model.protocol.wire import LABEL_KM, Invitation

_LAST_VISIT = "last_visit"
_CALLS_IN_EVERY_S, _TRIES_AGAIN_AFTER_S = 3600, 900


@dataclass(frozen=True)
class Visit:
    at: float
    """In Unix seconds."""
    was_answered: bool
    said: list[str]


@dataclass(frozen=True)
class Network:
    server: str | None
    name: str | None
    max_km: float
    adds_own_noise: bool
    last_visit: Visit | None
    is_due_to_call_in: bool


class Link(BaseModel):
    link: str = Field(max_length=2000)


class Choices(BaseModel):
    max_km: float = Field(LABEL_KM, ge=0, le=50)
    adds_own_noise: bool = False


def routes(home: Path, store: Callable[[], Awaitable[None]]) -> APIRouter:
    """Return the tab's routes. `store` writes the folder to the browser's storage."""
    router = APIRouter()

    @router.get("/network")
    def network() -> Network:
        with Membership(home) as membership:
            standing, visit = membership.standing(), membership.note(_LAST_VISIT)
            choices = membership.max_km, bool(membership.note("adds_own_noise"))
        is_due = bool(standing.server) and not (visit and _is_recent(visit))
        return Network(standing.server, standing.name, *choices, visit and Visit(**visit), is_due)

    @router.put("/network/choices", status_code=204)
    def choose(choices: Choices) -> None:
        with Membership(home) as membership:
            membership.keep_notes(choices.model_dump())

    @router.post("/network/invitation")
    def server_of(invited: Link) -> str:
        """Return the server that a link leads to. Nothing is sent."""
        return Invitation.from_link(invited.link).address

    @router.post("/network/join", status_code=204)
    def join(invited: Link) -> None:
        from visionair_client.federation.enrolment import enrol

        with Membership(home) as membership:
            enrol(Invitation.from_link(invited.link), membership)
            membership.keep_note(_LAST_VISIT, None)

    @router.post("/network/call-in", status_code=204)
    async def call_in() -> None:
        with Membership(home) as membership:
            if membership.note("enrolment"):
                membership.keep_note(_LAST_VISIT, vars(await _visit(membership, store)))

    @router.get("/backup", response_class=Response)
    def export_backup() -> Response:
        from visionair_client.backup import backup_of

        return Response(backup_of(home), media_type="application/zip")

    @router.put("/backup")
    def import_backup(content: Annotated[bytes, Body(media_type="application/zip")] = b"") -> int:
        """Replace the library by a backup's, and return its number of photos."""
        from visionair_client.backup import restore

        return restore(content, home)

    return router


def _is_recent(visit: dict[str, Any]) -> bool:
    wait_s = _CALLS_IN_EVERY_S if visit["was_answered"] else _TRIES_AGAIN_AFTER_S
    return bool(0 <= time.time() - visit["at"] < wait_s)


async def _visit(membership: Membership, store: Callable[[], Awaitable[None]]) -> Visit:
    from visionair_client.federation.enrolment import Enrolment
    from visionair_client.federation.visit import steps_of_a_visit

    enrolment, said = Enrolment.stored(membership), list[str]()
    try:
        with enrolment.connect(membership) as connection:
            for _ in steps_of_a_visit(membership, connection, said.append):
                await store()
    except InputError as error:
        return Visit(time.time(), False, [*said, f"warning: {error}"])
    return Visit(time.time(), True, said)
