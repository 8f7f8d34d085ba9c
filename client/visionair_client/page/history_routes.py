"""Routes of the History tab: the library's photos by view, and changes to them."""

import threading
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, FailFast, Field

from visionair_client.device import Device
from visionair_client.estimating.verdict import Verdict
from visionair_client.features.refusals import night_by_the_clock
from visionair_client.health.state import Health
from visionair_client.library.details import Details
from visionair_client.library.sight import Sight
from visionair_client.monitor_files import erase_history
from visionair_client.page.description import Description, Kept, description_of, kept_of
from visionair_client.page.edits import Edits, impossible_time
from visionair_client.page.estimating import Numbers, PhotoBody, numbers_of, one_photo_at_a_time
from visionair_client.page.upload import Given, settled
from visionair_data.readings.doubts import Doubt
from visionair_model.aqi import check_scale
from visionair_model.errors import InputError

# Or a long list of wrong items would take an error's memory for each.
Ids = Annotated[list[str], FailFast()]
Views = Annotated[list[int | None], FailFast()]

_GONE = "That photo is not in the library."


@dataclass(frozen=True)
class KeptPhoto(Numbers, Kept):
    """A labelled photo's numbers are estimated without its own day's labels."""

    taken_at: datetime | None
    verdict: Verdict | None
    refused: str | None
    """Why it has no estimate and no verdict."""
    has_picture: bool


@dataclass(frozen=True)
class Doubted:
    doubt: Doubt
    count: int
    sentence: str


@dataclass(frozen=True)
class ViewHistory:
    view: int | None
    """The view's id, or None for the photos of no known view."""
    count: int
    labels: int
    labelled_days: int
    is_calibrated: bool
    doubted: list[Doubted]
    unsound_photos: int
    """How many photos neither calibrate nor train, because of the camera's health."""
    sight: Sight | None
    photos: list[KeptPhoto]
    """Its latest photos, oldest first."""


class NewPhoto(Given):
    pm25: float | None = None
    afresh: bool = Field(
        False, description="Drop the time, place and weather that this photo was kept with before."
    )


class Correction(Edits):
    pm25: float | None = Field(None, description="Null removes the label. Left out, it stays.")


class Label(BaseModel):
    pm25: float | None


class PhotoIds(BaseModel):
    ids: Ids = []
    views: Views = Field([], description="All their photos; null for no known view.")
    everything: bool = False


class Trusted(BaseModel):
    ids: Ids = []
    views: Views = Field([], description="Their labels that have this `doubt`.")
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Changed:
    photos: int


def routes(home: Path) -> APIRouter:
    router, one_change_at_a_time = APIRouter(), threading.Lock()

    @router.get("/views")
    def views(scale: str = "us") -> list[ViewHistory]:
        check_scale(scale)
        with Device(home) as device:
            summary = device.summary()
            return [
                ViewHistory(
                    view=one.view,
                    count=one.photos,
                    labels=one.labels,
                    labelled_days=one.labelled_days,
                    is_calibrated=one.is_calibrated,
                    doubted=[
                        Doubted(labels.doubt, labels.count, str(labels))
                        for labels in summary.doubted
                        if labels.view == one.view
                    ],
                    unsound_photos=one.unsound_photos,
                    sight=one.sight,
                    photos=_photos(device, one.view, scale, None),
                )
                for one in summary.views
            ]

    @router.get("/camera")
    def camera() -> Health | None:
        """A fixed camera's health at its last frame, or null if there has never been one."""
        with Device(home) as device:
            return device.camera_health()

    @router.get("/photos")
    def earlier(before: str, view: int | None = None, scale: str = "us") -> list[KeptPhoto]:
        """The next page of a view's photos, oldest first."""
        with Device(home) as device:
            return _photos(device, view, scale, before)

    @router.post("/photos")
    def keep(given: Annotated[NewPhoto, Query()], content: PhotoBody = b"") -> Description:
        """Keep the photo in the body, with a sensor's reading as its label if one is given.

        Of a photo that is kept already, only what is given changes.
        """
        upload = settled(content, given, home, afresh=given.afresh)
        if upload.refused:
            raise InputError(f"{upload.refused.reason}; {upload.refused.remedy}")
        # Or a kept photo that is added afresh with this time would be taken out of the library.
        if night := night_by_the_clock(upload.details.conditions):
            raise InputError(str(night))
        photo_id = upload.source.id() or ""
        with one_photo_at_a_time, one_change_at_a_time, Device(home) as device:
            if not given.afresh and (held := device.details(photo_id)):
                changes = given.changes() | given.model_dump(include={"pm25"}, exclude_none=True)
                device.correct(photo_id, changes, given.outdated(held), upload.details.derived)
            else:
                source = replace(upload.source, pm25=given.pm25)
                (added,) = device.add([source], afresh=given.afresh)
                if added.refused:
                    raise InputError(added.refused)
            return _described(device, photo_id)

    @router.get("/photos/{photo_id}")
    def photo(photo_id: str) -> Description:
        with Device(home) as device:
            return _described(device, photo_id)

    @router.patch("/photos/{photo_id}")
    def correct(photo_id: str, correction: Correction) -> Description:
        """Change what is given of a kept photo, and nothing else."""
        with one_change_at_a_time, Device(home) as device:
            held, changes = _details(device, photo_id), correction.changes()
            if "taken_at" in changes and (reason := impossible_time(correction.applied_to(held))):
                raise InputError(f"{reason}; type in when it was taken")
            label = correction.model_dump(include={"pm25"}, exclude_unset=True)
            device.correct(photo_id, changes | label, correction.outdated(held))
            return _described(device, photo_id)

    @router.get("/photos/{photo_id}/picture", response_class=Response)
    def picture(photo_id: str) -> Response:
        with Device(home) as device:
            if (jpeg := device.picture(photo_id)) is None:
                raise HTTPException(404, _GONE)
        return Response(jpeg, media_type="image/jpeg")

    @router.put("/photos/{photo_id}/label", status_code=204)
    def relabel(photo_id: str, label: Label) -> None:
        with one_change_at_a_time, Device(home) as device:
            _details(device, photo_id)
            device.label(photo_id, label.pm25)

    @router.post("/trust")
    def trust(labels: Trusted) -> Changed:
        """Use labels that this device doubts."""
        with one_change_at_a_time, Device(home) as device:
            alike = [
                entry.id
                for entry in device.doubted_entries()
                if entry.view in labels.views and entry.doubt == labels.doubt
            ]
            return Changed(device.trust([*labels.ids, *alike]))

    @router.post("/forget")
    def forget(photos: PhotoIds) -> Changed:
        """Delete photos, all that this device derived from them, and the look-ups' traces."""
        with one_change_at_a_time, Device(home) as device:
            kept, known = set(device.ids()), {None, *device.view_ids()}
            named = {*photos.ids, *chain(*map(device.ids_at, {*photos.views} & known))}
            deleted = kept if photos.everything else kept & named
            device.forget(sorted(deleted))
            if photos.everything:
                erase_history(home)
        return Changed(len(deleted))

    return router


def _details(device: Device, photo_id: str) -> Details:
    if (details := device.details(photo_id)) is None:
        raise HTTPException(404, _GONE)
    return details


def _described(device: Device, photo_id: str) -> Description:
    return description_of(_details(device, photo_id), device.entry(photo_id))


def _photos(device: Device, view: int | None, scale: str, before: str | None) -> list[KeptPhoto]:
    return [
        KeptPhoto(
            **vars(kept_of(entry)),
            **numbers_of(found),
            taken_at=entry.conditions.taken_at,
            verdict=None if found.refused else found.verdict(scale),
            refused=found.refused,
            has_picture=device.has_picture(entry.id),
        )
        for entry, found in reversed(device.history(view, scale, before))
    ]
