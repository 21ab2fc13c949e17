"""A photo's orientation, from just the places where OpenCV finds it. Pillow also heeds XMP."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

_ORIENTATION = 274
_PREFIX = b"Exif\0\0"
_ENTRY_BYTES = 12
_TAIL_BYTES = 1 << 16


def is_sideways(image: Any, file: BufferedReader) -> bool:
    """Whether width and height swap as it is shown."""
    return orientation(image, file) in (5, 6, 7, 8)


def orientation(image: Any, file: BufferedReader) -> int:
    """`image` is Pillow's, with only its header read."""
    stated = (_orientation_in(block.removeprefix(_PREFIX)) for block in _blocks(image, file))
    return next(filter(None, stated), 1)


def _blocks(image: Any, file: BufferedReader) -> Iterator[bytes]:
    """None for a TIFF, whose size Pillow has turned already."""
    if hasattr(image, "applist"):
        yield from (data for marker, data in image.applist if marker == "APP1")
    elif isinstance(image.info.get("exif"), bytes):
        yield image.info["exif"]
    elif image.format == "PNG":
        yield _after_the_pixels(file)


def _after_the_pixels(file: BufferedReader) -> bytes:
    """A PNG's chunk is its length, its type, its data and a checksum of those two."""
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    tail = file.read()
    start = tail.rfind(b"eXIf")
    end = start + 4 + int.from_bytes(tail[start - 4 : start], "big")
    checksum = zlib.crc32(tail[start:end]).to_bytes(4, "big")
    return tail[start + 4 : end] if start >= 4 and tail[end : end + 4] == checksum else b""


def _orientation_in(tiff: bytes) -> int | None:
    """From the first directory. Whatever type the entry states, OpenCV reads two bytes of it."""
    order = {b"II*\0": "<", b"MM\0*": ">"}.get(tiff[:4])
    if order is None:
        return None
    try:
        [start] = struct.unpack_from(f"{order}I", tiff, 4)
        [entries] = struct.unpack_from(f"{order}H", tiff, start)
        for entry in range(entries):
            tag, value = struct.unpack_from(f"{order}H6xH", tiff, start + 2 + entry * _ENTRY_BYTES)
            if tag == _ORIENTATION:
                return int(value)
    except struct.error:
        pass  # a damaged block turns nothing
    return None
