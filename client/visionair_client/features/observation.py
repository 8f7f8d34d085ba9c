"""What a photo says before any view or model is involved."""

from dataclasses import dataclass
from datetime import date
from typing import cast

import cv2
import numpy as np

from visionair_client.features.frame import Frame, frame_of
from visionair_client.features.photo_features import photo_features
from visionair_client.features.refusals import Refusal, refusal
from visionair_client.features.sky import find_sky
from visionair_data.photos.exif import located
from visionair_data.photos.photo import Photo
from visionair_data.sun import sun_elevation_deg
from visionair_model.arrays import Mask, Pixels
from visionair_model.conditions import Conditions


@dataclass(frozen=True, eq=False)
class Observation:
    picture: bytes
    """The working-size pixels as a JPEG without metadata: what a library keeps."""
    conditions: Conditions
    day: date | None
    """The photo's date, which may be known where its zone, and so `taken_at`, is not."""
    features: dict[str, float]
    refusal: Refusal | None
    refusal_at_known_view: Refusal | None
    """The refusal that stands even if the view is recognised: smog can hide a known horizon."""

    @property
    def pixels(self) -> Pixels:
        return decoded(self.picture)


def observe(photo: Photo, given: Conditions) -> Observation:
    conditions = located(photo.metadata, given)
    frame = frame_of(photo.pixels)
    sky = find_sky(frame)
    features = _features(frame, sky, conditions)
    ev100 = photo.metadata.exposure_ev100
    doubt = refusal(frame, sky, conditions, ev100)
    certain = doubt and refusal(frame, sky, conditions, ev100, known_view=True)
    clock = conditions.taken_at or photo.metadata.clock
    day = clock.date() if clock else None
    return Observation(encoded(photo.pixels), conditions, day, features, doubt, certain)


def features_of(pixels: Pixels, conditions: Conditions) -> dict[str, float]:
    frame = frame_of(pixels)
    return _features(frame, find_sky(frame), conditions)


def _features(frame: Frame, sky: Mask, conditions: Conditions) -> dict[str, float]:
    return with_sun(photo_features(frame, sky), conditions)


def with_sun(measured: dict[str, float], conditions: Conditions) -> dict[str, float]:
    """Return the features with the sun's elevation at this time and place, if those are known."""
    features = {name: value for name, value in measured.items() if name != "sun_elevation_deg"}
    when, lat, lon = conditions.taken_at, conditions.lat, conditions.lon
    if when is not None and lat is not None and lon is not None:
        features["sun_elevation_deg"] = sun_elevation_deg(when, lat, lon)
    return features


def encoded(pixels: Pixels) -> bytes:
    full_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    options = (cv2.IMWRITE_JPEG_QUALITY, 95, *full_colour)
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def decoded(picture: bytes) -> Pixels:
    return cast(Pixels, cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR_RGB))
