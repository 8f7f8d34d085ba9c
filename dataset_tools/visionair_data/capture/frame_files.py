"""Writing frames as JPEGs that say when they were taken, and where only if that is asked for."""

import hmac
import io
import math
import secrets
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from visionair_data.home import device_home
from visionair_data.photos.exif import metadata_from_exif
from visionair_model.arrays import Pixels
from visionair_model.storage.files import write_atomically
from visionair_model.storage.private_files import write_privately

HDR_ENDING = "-hdr"
STEM_FORMAT = "%Y%m%d-%H%M%S"
_SOFTWARE = "VisionAir"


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
    file, exif = io.BytesIO(), _exif(when, place, mark)
    Image.fromarray(pixels).save(file, "JPEG", quality=95, subsampling=0, exif=exif)
    jpeg = file.getvalue()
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


def written_at(file: Path, place: tuple[float, float], mark: str) -> datetime | None:
    """When the frame was taken, if `save_frame` wrote the file for this camera or this place."""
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
    """Tells the cameras of one folder apart. Without this device's secret it tells no place."""
    if not (secret := device_home() / "capture.secret").exists():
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
