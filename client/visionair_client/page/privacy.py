"""Routes of the Privacy tab: what has left this device, what it holds, and the pause switch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from visionair_client.device import Device
from visionair_client.membership import Membership, Sent, Standing, erase_traces
from visionair_client.monitor_files import MONITOR_FILES
from visionair_client.page.place import Place, saved_place
from visionair_data.live.cache import cached_answers
from visionair_data.research_cache import research_cache

_EXCERPT_BYTES = 600


@dataclass(frozen=True)
class Privacy:
    standing: Standing
    state: str
    """`ready`, `not_ready`, `unreachable`, `starting` or `not_running`."""
    requests: int
    bytes: int
    sent: list[Sent]
    """The newest comes first."""
    older: bool


@dataclass(frozen=True)
class Holdings:
    photos: int
    labels: int
    place: Place | None
    lookups: int
    """How many entries of the log name a place."""
    cached_answers: int
    watched_folder: str | None
    """The folder that `join` remembers, along with any place that was given for it."""
    research_cache: str | None
    """The folder in which research commands hold copies of photos, if they do."""
    monitor_files: list[str]
    """The monitor's history, and its options and secrets, which may hold a place."""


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
            standing, state = membership.standing(), membership.activity().name.lower()
        return Privacy(standing, state, requests, size, sent[:limit], len(sent) > limit)

    @router.get("/holdings")
    def holdings() -> Holdings:
        with Device(home) as device, Membership(home) as membership:
            views, features = device.summary().views, research_cache(home)
            monitor = (home / name for name in MONITOR_FILES)
            return Holdings(
                photos=sum(view.photos for view in views),
                labels=sum(view.labels for view in views),
                place=saved_place(home),
                lookups=membership.lookups(),
                cached_answers=cached_answers(),
                watched_folder=(membership.note("watch") or {}).get("folder"),
                research_cache=str(features) if any(features.glob("*")) else None,
                monitor_files=[str(path) for path in monitor if path.exists()],
            )

    @router.delete("/lookups", status_code=204)
    def erase_lookups() -> None:
        """Erase the places and dates of look-ups from the log, and the answers from the cache."""
        erase_traces(home)

    @router.put("/pause", status_code=204)
    def pause(switch: Pause) -> None:
        """Pause or resume. A paused device takes part in no round, but still gets checkpoints."""
        with Membership(home) as membership:
            membership.set_paused(switch.paused)

    @router.get("/sent/{entry_id}")
    def content(entry_id: int) -> Content:
        headers, body = content_of(entry_id)
        return Content(headers, repr(body[:_EXCERPT_BYTES])[2:-1], len(body) <= _EXCERPT_BYTES)

    @router.get("/sent/{entry_id}/body", response_class=Response)
    def body(entry_id: int) -> Response:
        """The exact bytes of a request that was sent."""
        saved_as = {"Content-Disposition": f'attachment; filename="sent-{entry_id}.bin"'}
        return Response(content_of(entry_id)[1], 200, saved_as, "application/octet-stream")

    return router
