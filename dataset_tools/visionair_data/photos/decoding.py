"""From a photo's file to its pixels and tags, by Pillow. The phone app replaces this module.

`name` is what a refusal calls the file.
"""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from visionair_data.photos import jpeg_ends
from visionair_data.photos.colour_profile import as_srgb, code_points, is_hdr_encoded
from visionair_data.photos.exif import Metadata, metadata_from_exif
from visionair_data.photos.resizing import area_averaged, fitted
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 250_000_000

# Told apart by content. Pillow's JPEG reader also opens MPO, Ultra HDR and motion photos.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")
# What Pillow's readers raise for a damaged file.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)

pillow_heif.register_heif_opener()
# Pillow's own limit, which can only be set for the whole process, refuses a 200-megapixel photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Once glibc has freed a block this large, it reuses the memory of smaller ones (mallopt(3),
# M_MMAP_THRESHOLD). Otherwise an eighth of an estimate goes to paging in each photo's arrays anew.
np.empty(16_000_000, np.uint8)


def decode(content: bytes, name: str, max_side_px: int | None) -> tuple[Pixels, Metadata]:
    with _opened(content, name, strict=True) as image:
        if is_hdr_encoded(codes := code_points(image, content)):
            raise InputError(f"{name}: an HDR (PQ or HLG) picture; export it as a standard JPEG")
        size = fitted(image.size, max_side_px)
        image.draft(None, size)
        samples, mode = _decoded(image, size)
        metadata, orientation = _tags(image)
        return _upright(as_srgb(samples, mode, image, codes), orientation), metadata


def metadata_of(source: Path | bytes, name: str) -> Metadata:
    """Read a photo's tags. Only a PNG is decoded for that, if its EXIF may follow its pixels."""
    with _opened(source, name) as image:
        return _tags(image)[0]


def content_of(path: Path) -> bytes:
    """Read the whole file, if it is a photo within the limits."""
    with _opened(path, str(path)):
        return path.read_bytes()


@contextmanager
def _opened(source: Path | bytes, name: str, strict: bool = False) -> Iterator[Image.Image]:
    """Open the image undecoded, within the limits. Failures in the block become `InputError`."""
    too_large = f"{name}: more than {MAX_PIXELS // 10**6} megapixels; export a smaller copy"
    try:
        _check_length(source, name)
        if strict and isinstance(source, bytes) and source.startswith(jpeg_ends.START):
            source = jpeg_ends.made_strict(source)
        with warnings.catch_warnings():
            # Odd tags are common and harmless, and the size is checked here.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            file = io.BytesIO(source) if isinstance(source, bytes) else source
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise InputError(too_large)
                yield image
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{name}: not a readable JPEG, HEIC, PNG, WebP or AVIF photo; "
            "copy it again, or export it as a JPEG"
        ) from None
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{name}: no such file; check the path") from None
    except PermissionError:
        raise InputError(f"{name}: no permission to read it; check its owner and mode") from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{name}: damaged or cut short ({cause}); copy it again") from error


def _check_length(source: Path | bytes, name: str) -> None:
    length = len(source) if isinstance(source, bytes) else source.stat().st_size
    if not isinstance(source, bytes) and not source.is_file():
        raise InputError(f"{name}: not a file; name a photo")
    if length == 0:
        raise InputError(f"{name}: the file is empty; copy it again")
    if length > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than {MAX_FILE_BYTES // 10**6} MB; export a smaller copy")


def _tags(image: Image.Image) -> tuple[Metadata, object]:
    """Return the metadata and the orientation. libheif turns a HEIC itself, and then reports 1."""
    orientation = None
    try:
        exif = image.getexif()
        orientation = exif.get(Base.Orientation)
        return metadata_from_exif(exif), orientation
    except _DAMAGE:
        return Metadata(), orientation  # Broken tags do not spoil the picture.


def _decoded(image: Image.Image, size: tuple[int, int]) -> tuple[Pixels, str]:
    """Return eight-bit samples at `size` in the file's own colour space, and their mode."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.has_transparency_data:
        cutout = image.convert("RGBA")
        image = Image.new("RGB", image.size)
        image.paste(cutout, mask=cutout)
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    # Whole-number reduction first, so that a huge frame is not copied into an array.
    if (factor := image.width // (2 * size[0])) > 1:
        image = image.reduce(factor)
    if image.size == size:
        return np.array(image), image.mode
    return area_averaged(np.asarray(image), size), image.mode


def _upright(pixels: Pixels, orientation: object) -> Pixels:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
