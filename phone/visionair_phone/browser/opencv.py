"""In place of `cv2`: the functions that a device uses, by OpenCV.js, under OpenCV's own names.

Arrays are copied both ways, so what only moves values about is done in NumPy.
"""

import struct
import zlib
from types import SimpleNamespace
from typing import Any

import host
import numpy as np
from js import Object
from pyodide.ffi import to_js

from visionair_phone.browser.similarity import estimate_similarity

Array = Any
typing = SimpleNamespace(MatLike=Array)
CV_8U, CV_32S, CV_32F = 0, 4, 5
INTER_NEAREST, INTER_LINEAR, INTER_AREA, INTER_NEAREST_EXACT = 0, 1, 3, 6
BORDER_CONSTANT, BORDER_REPLICATE = 0, 1
COLOR_RGB2BGR, COLOR_RGB2GRAY, COLOR_GRAY2RGB = 4, 7, 8
TERM_CRITERIA_COUNT, TERM_CRITERIA_EPS = 1, 2
MORPH_OPEN, TM_CCORR, RANSAC, NORM_HAMMING, CC_STAT_WIDTH = 2, 2, 8, 6, 2
COLORMAP_VIRIDIS, FONT_HERSHEY_SIMPLEX, LINE_AA = 16, 0, 16
IMREAD_GRAYSCALE, IMREAD_COLOR_RGB = 0, 256
IMWRITE_JPEG_QUALITY, IMWRITE_JPEG_SAMPLING_FACTOR, IMWRITE_JPEG_SAMPLING_FACTOR_444 = (
    1,
    7,
    0x111111,
)

_DEPTHS = "BbHhifd"  # NumPy's codes for OpenCV's depths
_OUT = "out"
"""Stands for an argument that the function fills."""


def _call(name: str, *arguments: Any) -> list[Any]:
    """Return the function's result, and then each `_OUT`. A dict is a size, a point or criteria."""
    given = [_described(one) if isinstance(one, np.ndarray) else one for one in arguments]
    found = host.callOpenCv(name, to_js(given, dict_converter=Object.fromEntries))
    return [_array(one) if hasattr(one, "channels") else one for one in found]


def _described(array: Array) -> dict[str, Any]:
    rows, cols, channels = (*array.shape, 1)[:3]
    depth = _DEPTHS.index(array.dtype.char)
    return {"shape": [rows, cols, channels], "depth": depth, "bytes": array.tobytes()}


def _array(matrix: Any) -> Array:
    """Return a copy of the matrix, and free it."""
    array = np.empty((matrix.rows, matrix.cols, matrix.channels()), _DEPTHS[matrix.depth()])
    if array.size:
        matrix.data.assign_to(array.reshape(-1).view(np.uint8))
    matrix.delete()
    return array[..., 0] if array.shape[2] == 1 else array


def _size(size: tuple[int, int]) -> dict[str, int]:
    return {"width": int(size[0]), "height": int(size[1])}


def _point(point: tuple[int, int]) -> dict[str, int]:
    return {"x": int(point[0]), "y": int(point[1])}


def _filtered(name: str, source: Array, *settings: Any) -> Array:
    return _call(name, source, _OUT, *settings)[1]


def getNumThreads() -> int:
    return 1


def blur(source: Array, size: tuple[int, int]) -> Array:
    return _filtered("blur", source, _size(size))


def GaussianBlur(source: Array, size: tuple[int, int], sigmaX: float, sigmaY: float = 0) -> Array:
    return _filtered("GaussianBlur", source, _size(size), float(sigmaX), float(sigmaY))


def medianBlur(source: Array, size: int) -> Array:
    return _filtered("medianBlur", source, size)


def Sobel(source: Array, depth: int, dx: int, dy: int, scale: float = 1) -> Array:
    return _filtered("Sobel", source, depth, dx, dy, 3, float(scale))


def Laplacian(source: Array, depth: int, ksize: int, scale: float) -> Array:
    return _filtered("Laplacian", source, depth, ksize, scale)


def erode(source: Array, kernel: Array, anchor: tuple[int, int] = (-1, -1)) -> Array:
    return _filtered("erode", source, kernel, _point(anchor))


def dilate(source: Array, kernel: Array) -> Array:
    return _filtered("dilate", source, kernel)


def morphologyEx(source: Array, operation: int, kernel: Array) -> Array:
    return _filtered("morphologyEx", source, operation, kernel)


def resize(
    source: Array, size: tuple[int, int], fx: float = 0, fy: float = 0, interpolation: int = 1
) -> Array:
    return _filtered("resize", source, _size(size), float(fx), float(fy), interpolation)


def warpPerspective(
    source: Array, matrix: Array, size: tuple[int, int], flags: int = 1, borderMode: int = 0
) -> Array:
    return _filtered("warpPerspective", source, matrix, _size(size), flags, borderMode)


def cvtColor(source: Array, code: int) -> Array:
    return _filtered("cvtColor", source, code)


def transform(source: Array, matrix: Array) -> Array:
    return _filtered("transform", source, matrix)


def applyColorMap(source: Array, colours: int) -> Array:
    return _filtered("applyColorMap", source, colours)


def addWeighted(one: Array, a: float, other: Array, b: float, shift: float, dtype: int) -> Array:
    return _call("addWeighted", one, a, other, b, shift, _OUT, dtype)[1]


def matchTemplate(picture: Array, template: Array, method: int) -> Array:
    return _call("matchTemplate", picture, template, _OUT, method)[1]


def connectedComponents(source: Array, connectivity: int = 8) -> list[Any]:
    return _call("connectedComponents", source, _OUT, connectivity)


def connectedComponentsWithStats(source: Array) -> list[Any]:
    return _call("connectedComponentsWithStats", source, _OUT, _OUT, _OUT)


def floodFill(picture: Array, mask: None, seed: tuple[int, int], value: int) -> None:
    _, regions = connectedComponents((picture == picture[seed[::-1]]).view(np.uint8), 4)
    picture[regions == regions[seed[::-1]]] = value


def putText(picture: Array, text: str, start: tuple[int, int], *style: Any) -> None:
    font, scale, colour, thickness, line = style
    settings = text, _point(start), font, scale, [*colour, 0], thickness, line
    picture[:] = _call("written", picture, *settings)[0]


def goodFeaturesToTrack(
    picture: Array, most: int, quality: float, spacing: float, mask: Array = None
) -> Array:
    allowed = np.ones_like(picture) if mask is None else mask
    corners = _call("corners", picture, allowed, most, quality, spacing)[0].to_py()
    return np.array(corners, np.float32)[:, None] if corners else None


class KeyPoint(tuple[float, float]):
    """Holds only a position, since the device's key points are all upright and 31 pixels wide."""

    def __new__(cls, x: float, y: float, size: int, angle: int) -> Any:
        return x, y

    @staticmethod
    def convert(points: list[tuple[float, float]]) -> Array:
        return np.array(points, np.float32)


class ORB:
    def __init__(self, nlevels: int, edgeThreshold: int) -> None:
        self._settings = nlevels, edgeThreshold

    @classmethod
    def create(cls, **settings: int) -> "ORB":
        return cls(**settings)

    def compute(self, picture: Array, points: list[tuple[float, float]]) -> tuple[Any, Array]:
        kept, descriptors = _call("described", picture, points, _OUT, *self._settings)
        return kept.to_py(), descriptors


def batchDistance(these: Array, those: Array, depth: int, normType: int, K: int) -> list[Array]:
    """Return the Hamming distances and indices of each row's K nearest."""
    words = (np.ascontiguousarray(rows).view(np.uint64).T for rows in (these, those))
    distances = np.zeros((len(these), len(those)), np.int16)
    for one, other in zip(*words, strict=True):
        distances += np.bitwise_count(one[:, None] ^ other)
    least, nearest, rows = [], [], np.arange(len(these))
    for _ in range(K):
        nearest.append(distances.argmin(axis=1))
        least.append(distances[rows, nearest[-1]])
        distances[rows, nearest[-1]] = np.iinfo(np.int16).max
    return [np.column_stack(least), np.column_stack(nearest)]


def estimateAffinePartial2D(these: Array, those: Array, ransacReprojThreshold: float) -> Any:
    return estimate_similarity(these, those, ransacReprojThreshold)


def findHomography(these: Array, those: Array, method: int, threshold: float) -> tuple[Any, Array]:
    matrix, agree = _call("findHomography", these[:, None], those[:, None], method, threshold, _OUT)
    return matrix if matrix.size else None, agree


def calcOpticalFlowPyrLK(
    before: Array, after: Array, points: Array, guesses: Array, **settings: Any
) -> tuple[Array, Array, Array]:
    criteria = dict(zip(("type", "maxCount", "epsilon"), settings["criteria"], strict=True))
    window = _size(settings["winSize"]), settings["maxLevel"], criteria
    given = before, after, points[:, None], _OUT, _OUT, _OUT
    _, moved, found, errors = _call("calcOpticalFlowPyrLK", *given, *window)
    return moved[:, 0], found, errors


def split(picture: Array) -> tuple[Array, ...]:
    return tuple(np.ascontiguousarray(np.moveaxis(picture, 2, 0)))


def LUT(source: Array, table: Array) -> Array:
    return table.take(source)


def absdiff(one: Array, other: Array) -> Array:
    return np.maximum(one, other) - np.minimum(one, other)


def inRange(picture: Array, lowest: Array, highest: Array) -> Array:
    is_in = (picture >= np.rint(lowest)) & (picture <= np.rint(highest))
    return (is_in[..., 0] & is_in[..., 1] & is_in[..., 2]) * np.uint8(255)


def copyTo(source: Array, mask: Array, target: Array) -> None:
    np.copyto(target, source, where=mask[..., None] > 0)


def copyMakeBorder(source: Array, *sides_and_kind: int, value: int) -> Array:
    top, bottom, left, right, _ = sides_and_kind
    return np.pad(source, ((top, bottom), (left, right)), constant_values=value)


def mean(source: Array, mask: Array = None) -> list[float]:
    return list(_call("mean", source, *([] if mask is None else [mask]))[0])


def calcHist(planes: list[Array], channels: list[int], mask: Array, *bins: list[int]) -> Array:
    """Count the 256 levels of one plane."""
    levels = planes[0].ravel() if mask is None else planes[0][mask > 0]
    return np.bincount(levels, minlength=256).astype(np.float32)


def minMaxLoc(source: Array) -> tuple[float, float, tuple[int, int], tuple[int, int]]:
    lowest, highest = (
        divmod(int(at), source.shape[1]) for at in (source.argmin(), source.argmax())
    )
    return float(source[lowest]), float(source[highest]), lowest[::-1], highest[::-1]


def imdecode(content: Array, flags: int) -> Array:
    """Decode a JPEG."""
    from visionair_phone.browser.decoding import rgb_of

    pixels = rgb_of(host.decodeJpeg(to_js(content.tobytes())))
    return pixels if flags == IMREAD_COLOR_RGB else cvtColor(pixels, COLOR_RGB2GRAY)


def imencode(suffix: str, picture: Array, options: tuple[int, ...] = ()) -> tuple[bool, Array]:
    """Encode a BGR or BGRA picture as a PNG, or as a JPEG with its colour at full resolution."""
    height, width, channels = picture.shape
    rgba = np.full((height, width, 4), 255, np.uint8)
    rgba[..., :channels] = picture[..., [2, 1, 0, 3][:channels]]
    if suffix == ".png":
        return True, np.frombuffer(_png(rgba), np.uint8)
    content = host.encodeJpeg(to_js(rgba.tobytes()), width, height, options[1]).to_bytes()
    return True, np.frombuffer(content, np.uint8)


def _png(rgba: Array) -> bytes:
    def chunk(named: bytes) -> bytes:
        return struct.pack(">I", len(named) - 4) + named + struct.pack(">I", zlib.crc32(named))

    header = struct.pack(">4sIIBBBBB", b"IHDR", rgba.shape[1], len(rgba), 8, 6, 0, 0, 0)
    # It goes no further than the page, so it is not worth compressing.
    rows = zlib.compress(np.pad(rgba.reshape(len(rgba), -1), ((0, 0), (1, 0))).tobytes(), 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + rows, b"IEND")))
