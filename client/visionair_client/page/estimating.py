"""Routes of the Estimate tab. They store a saved place and what is fetched, but never a photo."""

import base64
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query, Response

from visionair_client.device import BULLETIN_FILE, Device
from visionair_client.estimating.estimate import Estimate
from visionair_client.estimating.predictor import Anchor
from visionair_client.estimating.verdict import Verdict
from visionair_client.estimating.view_calibration import DAYS_TO_CALIBRATE
from visionair_client.features.observation import encoded
from visionair_client.features.refusals import NO_DISTANCE
from visionair_client.library.bulletin_lookup import informed
from visionair_client.library.sight import Sight
from visionair_client.membership import erase_traces
from visionair_client.page.description import Description, description_of
from visionair_client.page.guidance import ShownScale, shown_scale
from visionair_client.page.place import Place, forget_place, is_same_place, save_place, saved_place
from visionair_client.page.upload import MAX_UPLOAD_BYTES, Given, Refused, settled
from visionair_client.views.outline import outline_png
from visionair_client.views.store import PHOTOS_FOR_A_VIEW
from visionair_data.photos.photo import read_photo
from visionair_model.aqi import SCALES
from visionair_model.errors import InputError
from visionair_model.estimator.scale import MAX_PM25

PhotoBody = Annotated[bytes, Body(media_type="application/octet-stream")]

# A large photo takes hundreds of megabytes to decode.
one_photo_at_a_time = threading.Lock()

_WHY_DISTANCE = (
    "Haze shows as far, dark things fade into the sky. Near or pale walls, roofs and trees look "
    "the same in smoke as in clean air, so this photo is no sign that the air is clean."
)


@dataclass(frozen=True)
class Setup:
    scales: dict[str, ShownScale]
    scale: str
    """The scale to show, until another is picked on the page."""
    place: Place | None
    over_network: bool
    """Whether the page is served to other devices, as with `--lan`."""
    on_phone: bool
    """Whether all of VisionAir runs in this browser."""
    max_upload_bytes: int = MAX_UPLOAD_BYTES
    photos_for_a_view: int = PHOTOS_FOR_A_VIEW
    days_to_calibrate: int = DAYS_TO_CALIBRATE


@dataclass(frozen=True)
class Numbers:
    """An estimate in µg/m³ with its 90% interval. All are None for a photo that is refused."""

    pm25: float | None
    low: float | None
    high: float | None
    """It is also None where haze hid the scenery, and `low` is all that can be said."""
    anchor: Anchor | None
    times_usual_haze: float | None


@dataclass(frozen=True)
class Measurement(Numbers):
    verdicts: dict[str, Verdict]
    view: str | None
    has_doubted_labels: bool
    """Whether a warning is about labels that are left out."""
    baseline: float
    contributions: dict[str, float]
    explanation: str
    """A picture, as a data URL."""


@dataclass(frozen=True)
class Answer(Description):
    """A photo's description, with either a measurement or a refusal."""

    measurement: Measurement | None
    refused: Refused | None
    preview: str | None = None
    """The photo as a data URL, since most browsers cannot show HEIC."""
    warnings: list[str] = field(default_factory=list)
    sight: Sight | None = None
    """How well the photo's view shows the air, if the view is known."""


def routes(home: Path, over_network: bool, on_phone: bool, scale: str) -> APIRouter:
    router = APIRouter()

    @router.get("/setup")
    def setup() -> Setup:
        scales = {name: shown_scale(name) for name in SCALES}
        return Setup(scales, scale, saved_place(home), over_network, on_phone)

    @router.put("/place", status_code=204)
    def put_place(place: Place) -> None:
        """Save the place. A usual level that is left out stays, unless the place has moved."""
        before = saved_place(home)
        if before and "typical_pm25" not in place.model_fields_set and is_same_place(before, place):
            place.typical_pm25 = before.typical_pm25
        save_place(home, place)

    @router.get("/outlines")
    def outlines() -> list[int]:
        """The known views, with the one that was photographed last first."""
        with Device(home) as device:
            return device.view_ids()

    @router.get("/outlines/{view_id}", response_class=Response)
    def outline(view_id: int) -> Response:
        """A see-through picture of a view's skyline and main edges, to lay over the camera's."""
        with Device(home) as device:
            if view_id not in device.view_ids():
                raise HTTPException(404, "No such view is known.")
            return Response(outline_png(device.view(view_id)), media_type="image/png")

    @router.delete("/place", status_code=204)
    def delete_place() -> None:
        """Erase the saved place, and the logged and cached look-ups. Kept photos keep theirs."""
        forget_place(home)
        erase_traces(home)

    @router.post("/estimate")
    def estimate(given: Annotated[Given, Query()], content: PhotoBody = b"") -> Answer:
        """PM2.5 from the photo in the body, which is not stored. Fetching is logged and cached."""
        try:
            with one_photo_at_a_time:
                preview = _data_url("image/jpeg", encoded(read_photo(content).pixels))
        except InputError as error:
            reason, _, remedy = str(error).removeprefix("the photo: ").rpartition("; ")
            return Answer(None, Refused(reason, remedy))
        upload = settled(content, given, home)
        # Only for showing: `join` stores what the bulletin says of a photo, by stricter rules.
        (known,) = informed([upload.source], home / BULLETIN_FILE)
        shown = description_of(upload.details, upload.entry, known.conditions)
        answer = Answer(None, upload.refused, preview, upload.problems, **vars(shown))
        if answer.refused:
            return answer
        source = replace(upload.source, conditions=shown.conditions)
        with one_photo_at_a_time, Device(home) as device:
            (found,) = device.estimate([source], explained=True)
            doubted = any(str(labels) in found.warnings for labels in device.doubted())
        answer = replace(answer, sight=found.sight)
        if found.refused:
            reason, _, remedy = found.refused.partition(". ")
            why = _WHY_DISTANCE if found.refusal_kind == NO_DISTANCE.kind else None
            return replace(answer, refused=Refused(reason, remedy, why))
        # The rest of the advice names commands; the page has its own words for that.
        about_commands = ("To sharpen it", "To anchor it")
        ignored = [line for line in found.advice if not line.startswith(about_commands)]
        warnings = [*found.warnings, *ignored, *upload.problems]
        return replace(answer, measurement=_measurement(found, doubted), warnings=warnings)

    return router


def numbers_of(found: Estimate) -> dict[str, Any]:
    high = None if found.high == MAX_PM25 else found.high
    return vars(Numbers(found.pm25, found.low, high, found.anchor, found.times_usual_haze))


def _measurement(found: Estimate, has_doubted_labels: bool) -> Measurement:
    why = found.explanation
    assert why
    return Measurement(
        **numbers_of(found),
        verdicts={name: found.verdict(name) for name in SCALES},
        view=found.view,
        has_doubted_labels=has_doubted_labels,
        baseline=why.baseline,
        contributions=why.contributions,
        explanation=_data_url("image/png", why.picture_png),
    )


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
