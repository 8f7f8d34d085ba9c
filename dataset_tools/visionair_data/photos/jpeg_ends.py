"""Noticing a JPEG that was cut short and then given an end marker, as cameras and uploads do.

libjpeg paints the rest of such a picture grey without an error, and grey looks like haze.
The file's structure is that of ITU-T T.81, annex B.
"""

import re
from collections.abc import Iterator

START = b"\xff\xd8\xff"
_SEQUENTIAL, _PROGRESSIVE, _HUFFMAN_TABLES, _SCAN, _END = (0xC0, 0xC1), 0xC2, 0xC4, 0xDA, 0xD9
# Not a stuffed byte, a fill byte or a restart marker.
_MARKER = re.compile(rb"\xff([^\x00\xff\xd0-\xd8])")
# The decoder reads ahead, and some cameras leave off the last few bytes.
_PADDING = bytes(64)


def made_strict(jpeg: bytes) -> bytes:
    """Return the file in a form that fails to decode unless all its pixels are there.

    Without the end marker, the decoder waits for what is missing instead of inventing it. A
    progressive file cannot be decoded so; `ValueError` says that it lacks a scan.
    """
    segments = list(_segments(jpeg))
    frames = [
        (marker, body) for marker, body, _ in segments if marker in (*_SEQUENTIAL, _PROGRESSIVE)
    ]
    scans = [body for marker, body, _ in segments if marker == _SCAN]
    if not frames or not scans or len(frames[0][1]) < 9 or min(map(len, scans)) < 6:
        return jpeg
    kind, frame = frames[0]
    if kind == _PROGRESSIVE:
        finished = {
            (component, coefficient)
            for scan in scans
            if scan[-1] & 15 == 0
            for component in scan[1:-3:2]
            for coefficient in range(scan[-3], scan[-2] + 1)
        }
        if len(finished) < 64 * len(set(frame[6::3])):
            raise ValueError("its last scans are missing")
    elif scans[0][0] == frame[5] and segments[-1][0] == _END:
        data = jpeg[: segments[-1][2]]
        # A buffer's unfilled rest is zeros, which only a flat picture can end in by right.
        tables = b"".join(body for marker, body, _ in segments if marker == _HUFFMAN_TABLES)
        return (data if _zeros_are_flat(tables) else data.rstrip(b"\0")) + _PADDING
    return jpeg


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yield each marker of the first picture, with its parameters and its position."""
    position = 2
    while found := _MARKER.search(jpeg, position):
        marker, position = found[1][0], found.end()
        if marker == _END:
            yield marker, b"", found.start()
            return
        length = int.from_bytes(jpeg[position : position + 2])
        yield marker, jpeg[position + 2 : position + length], found.start()
        position += length


def _zeros_are_flat(tables: bytes) -> bool:
    """Return whether the first AC table's shortest code means "the rest of the block is empty"."""
    while len(tables) > 17 and tables[0] != 0x10:
        tables = tables[17 + sum(tables[1:17]) :]
    return tables[17:18] == b"\0"
