"""Writing frames as JPEGs with their time, and deleting them again once they are old."""

import hmac
import io
import math
import re
import secrets
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from visionair_data.home import CAPTURE_SECRET_FILE, device_home
from visionair_data.photos.exif import metadata_from_exif
from visionair_model.arrays import Pixels
from visionair_model.storage.files import write_atomically
from visionair_model.storage.private_files import write_privately

HDR_ENDING = "-hdr"
STEM_FORMAT = "%Y%m%d-%H%M%S"
_FRAME_NAME = re.compile(rf"(\d{{8}}-\d{{6}})({HDR_ENDING})?(-\d+)?\.jpg")
_SOFTWARE = "VisionAir"


def frame_jpeg(pixels: Pixels, exif: Image.Exif | bytes = b"") -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0, exif=exif)
    return file.getvalue()


def save_frame(
    pixels: Pixels,
    folder: Path,
    stem: str,
    when: datetime | None,
    place: tuple[float, float] | None,
    mark: str = "",
) -> Path:
    """Write `stem`.jpg, or a numbered name if another picture has that one.

    `when` may lack an offset, if the camera that took the picture recorded none. A file that
    holds a `place` can be read by its owner alone.
    """
    jpeg = frame_jpeg(pixels, _exif(when, place, mark))
    folder.mkdir(parents=True, exist_ok=True)
    numbers = count(2)
    path = folder / f"{stem}.jpg"
    while not _claim(path):
        if path.is_file() and path.stat().st_size == len(jpeg) and path.read_bytes() == jpeg:
            return path
        path = folder / f"{stem}-{next(numbers)}.jpg"
    try:
        write_atomically(path, jpeg, 0o600 if place else 0o666)
    except BaseException:
        path.unlink()
        raise
    return path


def delete_frames_before(
    cutoff: datetime, folder: Path, place: tuple[float, float], mark: str, foreign: set[str]
) -> None:
    """Delete this camera's old frames, and nothing else. `cutoff` is in the zone of their names.

    The names of other files are added to `foreign`, so that the next call need not open them.
    """
    last_stem = cutoff.strftime(STEM_FORMAT)
    for file in folder.iterdir():
        named = _FRAME_NAME.fullmatch(file.name)
        if not named or named[1] >= last_stem or file.name in foreign:
            continue
        when = None if file.is_symlink() else _written_at(file, place, mark)
        if when is None or when.strftime(STEM_FORMAT) != named[1]:
            foreign.add(file.name)
        elif when < cutoff:
            file.unlink(missing_ok=True)


def _written_at(file: Path, place: tuple[float, float], mark: str) -> datetime | None:
    """Return a frame's time, if `save_frame` wrote it for this camera or this place."""
    try:
        with Image.open(file, formats=["JPEG"]) as image:
            exif = image.getexif()
            known = metadata_from_exif(exif).conditions
    except (OSError, SyntaxError, ValueError):
        return None
    if exif.get(Base.Software) != _SOFTWARE:
        return None
    if known.lat is None or known.lon is None:
        return known.taken_at if exif.get(Base.Model) == mark else None
    return known.taken_at if math.dist((known.lat, known.lon), place) < 1e-5 else None


def _claim(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def camera_mark(lat: float, lon: float) -> str:
    """Return a mark for the camera at this place, from which no one else can tell the place."""
    if not (secret := device_home() / CAPTURE_SECRET_FILE).exists():
        write_privately(secret, secrets.token_bytes(16))
    return hmac.digest(secret.read_bytes(), f"{lat:.5f},{lon:.5f}".encode(), "sha256").hex()[:12]


def _exif(when: datetime | None, place: tuple[float, float] | None, mark: str) -> Image.Exif:
    exif = Image.Exif()
    if mark:
        exif[Base.Model] = mark
    exif[Base.Software] = _SOFTWARE
    capture, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    if when:
        capture[Base.DateTimeOriginal] = f"{when:%Y:%m:%d %H:%M:%S}"
    if when and (offset := f"{when:%z}"):
        capture[Base.OffsetTimeOriginal] = f"{offset[:3]}:{offset[3:5]}"
        utc = when.astimezone(UTC)
        gps[GPS.GPSDateStamp] = f"{utc:%Y:%m:%d}"
        gps[GPS.GPSTimeStamp] = (utc.hour, utc.minute, utc.second)
    if place:
        lat, lon = place
        gps[GPS.GPSLatitudeRef], gps[GPS.GPSLatitude] = "NS"[lat < 0], _sexagesimal(lat)
        gps[GPS.GPSLongitudeRef], gps[GPS.GPSLongitude] = "EW"[lon < 0], _sexagesimal(lon)
    return exif


def _sexagesimal(degrees: float) -> tuple[IFDRational, ...]:
    minutes, milliseconds = divmod(round(abs(degrees) * 3_600_000), 60_000)
    return (*map(IFDRational, divmod(minutes, 60)), IFDRational(milliseconds, 1000))
