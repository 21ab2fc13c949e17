"""The size of an image as it is shown, from its header alone."""

from __future__ import annotations

from io import BufferedReader
from typing import Any

from detmap.errors import InputError
from detmap.io.parsing.exif import is_sideways
from detmap.io.sources import start_of

_HEAD_BYTES = 1 << 14
# JPEG's markers, from ITU-T T.81, table B.1. EXIF is in APP1.
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_PASSED_OVER = {0xC4, 0xDB, 0xDD, 0xFE, 0xE0, *range(0xE2, 0xF0)}


def size_of(path: str) -> dict[str, int]:
    try:
        width, height = _of_plain_jpeg(start_of(path, _HEAD_BYTES)) or _by_pillow(path)
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(
            f"cannot read the size of {path}: {error}.\nReplace or remove the image."
        ) from error
    return {"width": width, "height": height}


def _of_plain_jpeg(head: bytes) -> tuple[int, int] | None:
    """Only a fast path, for a JPEG with no EXIF. Pillow took a third of a run on YOLO folders."""
    at, size = 2 if head.startswith(b"\xff\xd8") else len(head), None
    while at + 9 < len(head) and head[at] == 0xFF:
        marker = head[at + 1]
        if marker in _FRAMES:
            size = head[at + 7] << 8 | head[at + 8], head[at + 5] << 8 | head[at + 6]
        elif marker not in _PASSED_OVER:
            return size if marker == _SCAN and size and all(size) else None
        at += 2 + (head[at + 2] << 8 | head[at + 3])
    return None


def _by_pillow(path: str) -> tuple[int, int]:
    with open(path, "rb") as file:
        image = _header(file)
        width, height = image.size
        return (height, width) if is_sideways(image, file) else (width, height)


def _header(file: BufferedReader) -> Any:
    """As Image.open, without its limit on pixels: that guards decoding, and is process-wide."""
    from PIL import Image

    start = file.peek(16)[:16]
    for load_plugins in Image.preinit, Image.init:
        load_plugins()
        for factory, accepts in Image.OPEN.values():
            if accepts and accepts(start) is True:
                return factory(file, "")
    try:
        return Image.open(file)
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from error
