"""HDR pictures from brackets that a camera has already saved. The originals are only read."""

import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base

from visionair_data.capture.frame_files import HDR_ENDING, save_frame
from visionair_data.capture.hdr import MAX_EXPOSURES, MAX_SIDE_PX, merge_bracket
from visionair_data.photos.exif import located
from visionair_data.photos.photo import find_photos, read_metadata, read_photo
from visionair_model.conditions import Conditions
from visionair_model.errors import InputError

MAX_GAP = timedelta(seconds=5)


def find_brackets(folder: Path, say: Callable[[str], None]) -> list[list[Path]]:
    """Return the runs of photos in one folder, each taken within `MAX_GAP` of the one before."""
    dated = []
    for path in find_photos(folder):
        if HDR_ENDING in path.stem:
            continue
        try:
            clock = read_metadata(path).clock
        except InputError as error:
            say(str(error))
            continue
        if clock is None:
            say(f"{path}: has no capture time to group it by; name its bracket's files instead")
        else:
            dated.append((path.parent, clock, path))
    dated.sort()
    runs: list[list[Path]] = []
    for index, (parent, clock, path) in enumerate(dated):
        earlier_parent, earlier_clock, _ = dated[index - 1]
        if not runs or parent != earlier_parent or clock - earlier_clock > MAX_GAP:
            runs.append([])
        runs[-1].append(path)
    return runs


def merge_files(paths: Sequence[Path], folder: Path, given: Conditions) -> Path:
    """Save one bracket's HDR picture in `folder`, with the first photo's time and place."""
    if not 2 <= len(paths) <= MAX_EXPOSURES:
        raise InputError(f"{paths[0]}: a bracket has 2 to {MAX_EXPOSURES} photos, not {len(paths)}")
    photos = [read_photo(path, max_side_px=MAX_SIDE_PX) for path in paths]
    stops = [stop for path in paths if (stop := _exposure_stops(path)) is not None]
    unknown = len(stops) < len(paths)
    try:
        merged = merge_bracket([photo.pixels for photo in photos], None if unknown else stops)
    except InputError as error:
        raise InputError(f"{paths[0]} to {paths[-1].name}: {error}") from None
    known = located(photos[0].metadata, given)
    place = None if known.lat is None or known.lon is None else (known.lat, known.lon)
    when = known.taken_at or photos[0].metadata.clock
    return save_frame(merged, folder, paths[0].stem + HDR_ENDING, when, place)


def _exposure_stops(path: Path) -> float | None:
    """Return log2 of exposure time × ISO / f-number²."""
    with Image.open(path) as image:
        try:
            tags = image.getexif().get_ifd(IFD.Exif)
            seconds = float(tags[Base.ExposureTime])
            iso, f_number = tags.get(Base.ISOSpeedRatings, 1), tags.get(Base.FNumber, 1)
            stops = math.log2(seconds * float(iso) / float(f_number) ** 2)
        except (KeyError, OSError, SyntaxError, TypeError, ValueError, ZeroDivisionError):
            return None
    return stops if math.isfinite(stops) else None
