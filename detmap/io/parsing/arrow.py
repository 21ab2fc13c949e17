"""Between NumPy's arrays and Arrow's, through their buffers.

pyarrow's own conversions import pandas if it is installed, which takes longer than scoring COCO.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from detmap.errors import import_extra
from detmap.support.dtypes import Array, Bools

pa = import_extra("pyarrow", "tables")


def as_numpy(column: Any, dtype: type) -> Array:
    """A view of a column of that type. Where it is null, the value means nothing."""
    if not len(column):
        return np.empty(0, dtype)
    return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]


def as_mask(flags: Any) -> Bools:
    """A null is false."""
    mask = np.ones(len(flags), bool)
    for bits in flags.buffers():  # which are valid, if any is not; then which are true
        if bits is not None:
            unpacked = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
            mask &= unpacked[flags.offset : flags.offset + len(flags)].view(bool)
    return mask


def as_arrow(values: Array) -> Any:
    data = (
        np.packbits(values, bitorder="little")
        if values.dtype == bool
        else np.ascontiguousarray(values)
    )
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)]
    )


def as_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
