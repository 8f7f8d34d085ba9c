"""Routes of the History tab: the library's photos by view, and changes to them."""

import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from visionair_client.device import Added, Device
from visionair_client.estimating.predictor import Anchor, Predictor
from visionair_client.estimating.relative_haze import is_view_hidden, times_usual_haze
from visionair_client.estimating.verdict import Verdict, verdict_of
from visionair_client.library.entry import Entry
from visionair_client.library.examples import kept_examples, typical_pm25_by_view
from visionair_client.page.estimating import PhotoBody, one_photo_at_a_time
from visionair_client.page.upload import Details, settled
from visionair_data.photos.photo import read_photo
from visionair_data.photos.source import Source
from visionair_model.aqi import SCALES
from visionair_model.errors import InputError
from visionair_model.model.inputs import input_values

_GONE = "That photo is not in the library."


@dataclass(frozen=True)
class KeptPhoto:
    id: str
    name: str
    day: date
    taken_at: datetime | None
    label: float | None
    pm25: float
    """For a labelled photo, estimated without its own day's labels."""
    low: float
    high: float
    anchor: Anchor | None
    times_usual_haze: float | None
    verdict: Verdict


@dataclass(frozen=True)
class ViewHistory:
    view: int | None
    """None for the photos of no known view."""
    labelled_days: int
    photos: list[KeptPhoto]
    """Oldest first."""


class NewPhoto(Details):
    pm25: float | None = None
    afresh: bool = Field(
        False, description="Drop the time, place and weather that this photo was kept with before."
    )


class Label(BaseModel):
    pm25: float | None


class PhotoIds(BaseModel):
    ids: list[str]


def routes(home: Path) -> APIRouter:
    router, one_change_at_a_time = APIRouter(), threading.Lock()

    @router.get("/views")
    def views(scale: str = "us") -> list[ViewHistory]:
        if scale not in SCALES:
            raise InputError(f"no AQI scale is called {scale}; choose from {', '.join(SCALES)}")
        with Device(home) as device:
            return _histories(device, scale)

    @router.post("/photos", status_code=204)
    def add(details: Annotated[NewPhoto, Query()], content: PhotoBody = b"") -> None:
        """Keep the photo in the body, with a sensor's reading as its label if one is given."""
        with one_photo_at_a_time:
            upload = settled(content, read_photo(content), details, home, to_keep=True)
            if upload.refused:
                raise InputError(f"{upload.refused.reason}; {upload.refused.remedy}")
            with one_change_at_a_time, Device(home) as device:
                source = replace(upload.source, pm25=details.pm25)
                added = _add_afresh(device, source) if details.afresh else device.add([source])[0]
        if added.refused:
            raise InputError(added.refused)

    @router.get("/photos/{photo_id}/picture", response_class=Response)
    def picture(photo_id: str) -> Response:
        with Device(home) as device:
            if (jpeg := device.picture(photo_id)) is None:
                raise HTTPException(404, _GONE)
        return Response(jpeg, media_type="image/jpeg")

    @router.put("/photos/{photo_id}/label", status_code=204)
    def relabel(photo_id: str, label: Label) -> None:
        with one_change_at_a_time, Device(home) as device:
            if device.picture(photo_id) is None:
                raise HTTPException(404, _GONE)
            device.label(photo_id, label.pm25)

    @router.post("/forget", status_code=204)
    def forget(photos: PhotoIds) -> None:
        """Delete photos, and all that this device derived from them."""
        with one_change_at_a_time, Device(home) as device:
            device.forget(photos.ids)

    return router


def _add_afresh(device: Device, source: Source) -> Added:
    """`Device.add` alone would fill in what the owner has taken back. The label stays."""
    old = next((entry for entry in device.entries() if entry.id == source.id()), None)
    if old is None or source.conditions.filled_from(old.own_conditions) == source.conditions:
        return device.add([source])[0]
    if source.pm25 is None and "pm25" not in old.from_bulletin:
        source = replace(source, pm25=old.pm25)
    device.forget([old.id])
    (added,) = device.add([source])
    if old.label_removed and source.pm25 is None:
        device.label(old.id, None)
    return added


def _histories(device: Device, aqi_scale: str) -> list[ViewHistory]:
    """The view photographed last comes first, and photos of no known view last."""
    by_view: dict[int | None, list[KeptPhoto]] = defaultdict(list)
    for entry, (pm25, low, high), anchor in _estimated(device):
        values = input_values(entry.features, entry.conditions)
        found = pm25, low, high, anchor, times_usual_haze(values)
        about = entry.id, entry.name, entry.day, entry.conditions.taken_at, entry.pm25
        photo = KeptPhoto(
            *about, *found, verdict_of(*found, aqi_scale, view_hidden=is_view_hidden(values))
        )
        by_view[entry.view].append(photo)
    histories = [
        ViewHistory(
            view,
            len({photo.day for photo in photos if photo.label is not None}),
            sorted(photos, key=_moment),
        )
        for view, photos in by_view.items()
    ]
    return sorted(histories, key=lambda one: (one.view is None, -_moment(one.photos[-1])))


def _estimated(device: Device) -> list[tuple[Entry, list[float], Anchor | None]]:
    if not (entries := device.entries()):
        return []
    shared = device.shared_model()
    kept, remembered = kept_examples(entries, shared.spec.inputs), typical_pm25_by_view(entries)
    predictor = Predictor(device.personal_model(shared) or shared, kept.labelled(), kept)
    typical = [entry.conditions.typical_pm25 or remembered.get(entry.view) for entry in entries]
    found = predictor.predict(kept.inputs, kept.view, np.array(typical, float))
    rows, anchors = np.column_stack([found.pm25, found.low, found.high]), list(found.anchor)
    # Calibrated on its own label, an estimate would flatter the model.
    fair = predictor.held_out_prediction()
    for index, row in enumerate(np.flatnonzero(~np.isnan(kept.pm25))):
        if anchors[row] != "typical":
            rows[row] = fair.pm25[index], fair.low[index], fair.high[index]
            anchors[row] = fair.anchor[index]
    return list(zip(entries, rows.astype(float).round(1).tolist(), anchors, strict=True))


def _moment(photo: KeptPhoto) -> float:
    return (photo.taken_at or datetime.combine(photo.day, datetime.min.time())).timestamp()
