"""From the colour space that a file declares to sRGB.

Phones save Display P3. Read as if it were sRGB it looks paler, as a scene does in haze.
"""

import io
import re
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from visionair_data.photos.srgb import remixed, to_srgb
from visionair_model.arrays import Floats, Pixels

# Linear light to linear sRGB, by the code for colour primaries in ITU-T H.273: BT.2020, and P3.
_TO_SRGB_PRIMARIES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
_HDR_TRANSFERS = (16, 18)  # PQ and HLG, in H.273
_SRGB_GAMMA = 1 / 2.2
# By format: the tag that opens the pixels, and the box or chunk before it that holds the codes.
_CODE_POINTS = {
    "AVIF": (b"mdat", re.compile(rb"colrnclx\x00(.)\x00(.)", re.DOTALL)),
    "PNG": (b"IDAT", re.compile(rb"\x00\x00\x00\x04cICP(.)(.)", re.DOTALL)),
}
_ICC_CODE_POINTS = re.compile(rb"cicp\x00\x00\x00\x00(.)(.)", re.DOTALL)


def code_points(image: Image.Image, content: bytes) -> tuple[int, int] | None:
    """Return the H.273 codes of the file's primaries and transfer curve, if it states them.

    Pillow reports them only for HEIC. In an AVIF, those of a gain map come after the picture's.
    """
    if nclx := image.info.get("nclx_profile"):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    pixels_tag, pattern = _CODE_POINTS.get(image.format or "", (b"", None))
    found = pattern and pattern.search(content, 0, content.find(pixels_tag))
    found = found or _ICC_CODE_POINTS.search(image.info.get("icc_profile") or b"")
    return (found[1][0], found[2][0]) if found else None


def is_hdr_encoded(codes: tuple[int, int] | None) -> bool:
    """Return whether the pixels need tone mapping. Those of a photo with a gain map do not."""
    return codes is not None and codes[1] in _HDR_TRANSFERS


def as_srgb(
    samples: Pixels, mode: str, declared: Image.Image, codes: tuple[int, int] | None
) -> Pixels:
    """Convert `samples` (mode L, RGB or CMYK) from the colour space of the file `declared`.

    A file that declares none, or an unreadable one, is taken to be sRGB, as browsers take it.
    """
    info = declared.info
    if (profile := info.get("icc_profile")) and (transform := _transform(profile, mode)):
        if mode == "RGB" and (mixing := _as_matrix(profile)) is not None:
            return remixed(samples, mixing)
        return np.array(transform.apply(_image(samples, mode)))
    pixels = samples if mode == "RGB" else np.array(_image(samples, mode).convert("RGB"))
    if codes and (matrix := _TO_SRGB_PRIMARIES.get(codes[0])):
        return remixed(pixels, np.array(matrix))
    gamma = info.get("gamma")  # PNG's gAMA chunk
    if gamma and "srgb" not in info and abs(gamma - _SRGB_GAMMA) > 0.01:
        return to_srgb(np.linspace(0, 1, 256) ** (1 / gamma))[pixels]
    return pixels


def _image(samples: Pixels, mode: str) -> Image.Image:
    return Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes())


@lru_cache(maxsize=8)
def _as_matrix(profile: bytes) -> Floats | None:
    """Return a matrix to sRGB if, as on phones, the profile differs only in its primaries."""
    if not (transform := _transform(profile, "RGB")):
        return None
    spaces = (ImageCms.createProfile("sRGB"), ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile)
    colorants = [c for s in spaces for c in (s.red_colorant, s.green_colorant, s.blue_colorant)]
    if len(in_xyz := np.array([colorant[0] for colorant in colorants if colorant])) < 6:
        return None
    matrix = np.linalg.solve(in_xyz[:3].T, in_xyz[3:].T)
    # The profile itself says whether that is all there is to it.
    colours = 15 * np.indices((18, 18, 18), np.uint8).T.reshape(1, -1, 3)
    exact = np.asarray(transform.apply(_image(colours, "RGB")), int)
    return matrix if np.abs(remixed(colours, matrix) - exact).max() <= 1 else None


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
        )
    except (OSError, ImageCms.PyCMSError):
        return None
