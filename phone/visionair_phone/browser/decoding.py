"""In place of `visionair_data.photos.decoding`: the browser turns a photo upright and to sRGB."""

import re
import struct
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import ModuleType

import host
import numpy as np
from pyodide.ffi import JsException, to_js

from visionair_data.photos import jpeg_ends
from visionair_data.photos.exif import Metadata, metadata_from_exif
from visionair_data.photos.resizing import area_averaged, fitted
from visionair_model.arrays import Pixels
from visionair_model.errors import InputError

# The browser's own shrinking blurs, so the last halving is left to `area_averaged`.
_DRAWN_SIDE_PX = 1280
# What comes before the tags in a JPEG or HEIC, a PNG, a WebP and an AVIF.
_TAGS = re.compile(rb"(?:Exif\0\0|eXIf|EXIF....|\0\0\0\0)(?=II\*\0|MM\0\*)", re.DOTALL)
_MOST_TAG_BYTES = 1 << 18
# A browser paints what a JPEG lacks in this grey, which would look like haze.
_MISSING_GREY = 128
_decoded: dict[bytes, Pixels] = {}


@asynccontextmanager
async def decoded_by_the_browser(content: bytes) -> AsyncIterator[None]:
    """Decode a photo ahead for `decode`, which cannot itself wait for the browser."""
    with suppress(JsException, ValueError):
        if content:
            if content.startswith(jpeg_ends.START):
                jpeg_ends.made_strict(content)  # for its check of a progressive file's scans
            pixels = rgb_of(await host.decodePhoto(to_js(content), _DRAWN_SIDE_PX))
            edges = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]
            if not any((edge == _MISSING_GREY).all() for edge in edges):
                _decoded[content] = pixels
    try:
        yield
    finally:
        _decoded.clear()


def rgb_of(image_data: "host.ImageData") -> Pixels:
    rgba = np.empty((image_data.height, image_data.width, 4), np.uint8)
    image_data.data.assign_to(rgba.reshape(-1))
    return np.ascontiguousarray(rgba[..., :3])


def decode(content: bytes, name: str, max_side_px: int | None) -> tuple[Pixels, Metadata]:
    if (pixels := _decoded.get(content)) is None:
        raise InputError(
            f"{name}: this browser cannot read the file, which may be damaged or a HEIC; take the "
            "photo in this app, or save it as a JPEG"
        )
    size = fitted((pixels.shape[1], pixels.shape[0]), max_side_px)
    return area_averaged(pixels, size), metadata_of(content, name)


def metadata_of(source: bytes, name: str) -> Metadata:
    if not (found := _TAGS.search(source)):
        return Metadata()
    import PIL

    # Pillow reads tags in Python, once it believes that its compiled half is there.
    compiled = sys.modules.setdefault("PIL._imaging", ModuleType("PIL._imaging"))
    setters: dict[str, object] = dict.fromkeys(
        ("set_alignment", "set_block_size", "set_blocks_max")
    )
    setters["clear_cache"] = lambda: None
    vars(compiled).update(setters, PILLOW_VERSION=PIL.__version__)
    from PIL.Image import Exif

    try:
        (exif := Exif()).load(source[found.end() :][:_MOST_TAG_BYTES])
        return metadata_from_exif(exif)
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error):
        return Metadata()  # Broken tags do not spoil the picture.


def content_of(path: Path) -> bytes:
    return path.read_bytes()
