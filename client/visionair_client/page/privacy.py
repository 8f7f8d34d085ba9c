"""Routes of the Privacy tab: what has left this device, and the pause switch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from visionair_client.membership import Membership, Sent, Standing

_EXCERPT_BYTES = 600


@dataclass(frozen=True)
class Privacy:
    standing: Standing
    requests: int
    bytes: int
    sent: list[Sent]
    """Newest first."""
    older: bool


@dataclass(frozen=True)
class Content:
    headers: dict[str, str]
    excerpt: str
    """The start of the body, with bytes that are not printable ASCII escaped."""
    complete: bool


class Pause(BaseModel):
    paused: bool


def routes(home: Path) -> APIRouter:
    router = APIRouter()

    def content_of(entry_id: int) -> tuple[dict[str, str], bytes]:
        with Membership(home) as membership:
            if content := membership.content_sent(entry_id):
                return content
        raise HTTPException(404, "The bytes of this request are no longer kept.")

    @router.get("/privacy")
    def privacy(
        before: int | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 20
    ) -> Privacy:
        with Membership(home) as membership:
            sent = membership.sent(limit + 1, before)
            requests, size = membership.sent_in_all()
            return Privacy(membership.standing(), requests, size, sent[:limit], len(sent) > limit)

    @router.put("/pause", status_code=204)
    def pause(switch: Pause) -> None:
        """A paused device takes part in no round. It still receives checkpoints."""
        with Membership(home) as membership:
            membership.set_paused(switch.paused)

    @router.get("/sent/{entry_id}")
    def content(entry_id: int) -> Content:
        headers, body = content_of(entry_id)
        return Content(headers, repr(body[:_EXCERPT_BYTES])[2:-1], len(body) <= _EXCERPT_BYTES)

    @router.get("/sent/{entry_id}/body", response_class=Response)
    def body(entry_id: int) -> Response:
        """The exact bytes."""
        saved_as = {"Content-Disposition": f'attachment; filename="sent-{entry_id}.bin"'}
        return Response(content_of(entry_id)[1], 200, saved_as, "application/octet-stream")

    return router
