"""How much a MATLAB file would take once loaded, found without loading it."""

from __future__ import annotations

import math
import re
import struct
import zlib

from detmap.errors import InputError

MAX_UNPACKED_BYTES = 64 << 20
MAX_ARRAYS = 500_000
# From MATLAB's "MAT-File Format": after the header, each element has a type and a length.
_HEADER_BYTES = 128
_TAG_BYTES = 8
_INT32 = 5
_UINT32 = 6
_MATRIX = 14
_COMPRESSED = 15
_MOST_DIMENSIONS = 32


def check_unpacked_size(data: bytes, path: str) -> None:
    order = "<" if data[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    unpacked = _unpacked(data, order)
    empty_arrays = unpacked.count(struct.pack(f"{order}II", _MATRIX, 0))
    if len(unpacked) > MAX_UNPACKED_BYTES or not _arrays_fit(unpacked, order, empty_arrays):
        raise InputError(
            f"{path} unpacks to more than the limit for a MATLAB file: {MAX_UNPACKED_BYTES >> 20} "
            f"MiB, or {MAX_ARRAYS:,} arrays.\nCheck that it is the benchmark's own file."
        )


def _unpacked(data: bytes, order: str) -> bytearray:
    """It stops just past the limit."""
    unpacked = bytearray()
    at = _HEADER_BYTES
    while at + _TAG_BYTES <= len(data) and len(unpacked) <= MAX_UNPACKED_BYTES:
        kind, length = struct.unpack_from(f"{order}II", data, at)
        body = data[at + _TAG_BYTES : at + _TAG_BYTES + length]
        room = MAX_UNPACKED_BYTES + 1 - len(unpacked)
        unpacked += zlib.decompressobj().decompress(body, room) if kind == _COMPRESSED else body
        at += _TAG_BYTES + length
    return unpacked


def _arrays_fit(unpacked: bytearray, order: str, arrays: int) -> bool:
    """SciPy makes room for the dimensions that an array states, before it reads any value."""
    flags = re.escape(struct.pack(f"{order}II", _UINT32, 8))
    dimensions = re.escape(struct.pack(f"{order}I", _INT32))
    values = 0
    for header in re.finditer(flags + b".{8}" + dimensions + b"(.{4})", unpacked, re.DOTALL):
        [length] = struct.unpack(f"{order}I", header[1])
        count = min(length // 4, _MOST_DIMENSIONS, (len(unpacked) - header.end()) // 4)
        values += math.prod(struct.unpack_from(f"{order}{count}I", unpacked, header.end()))
        arrays += 1
        if values > MAX_UNPACKED_BYTES or arrays > MAX_ARRAYS:
            return False
    return True
