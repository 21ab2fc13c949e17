"""Numbering, grouping and ranking rows, with no Python object per row."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from detmap.kernels import keys, sorting
from detmap.support import parallel
from detmap.support.dtypes import Array, Bytes, Floats, Indices, Ints


def distinct(values: Array) -> tuple[Indices, Array]:
    """Return a code per row and the distinct values, so that `distinct[codes]` is `values`."""
    if values.dtype.kind in "iub":
        bits = np.ascontiguousarray(values, np.int64)
    elif values.dtype.kind == "f":
        bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    else:
        unique, inverse = np.unique(values, return_inverse=True)
        return inverse.astype(np.int32), unique
    codes, firsts = _number(partial(keys.number_integers, bits), len(bits))
    return codes, values[firsts]


class Texts(NamedTuple):
    """Pieces of one buffer, each given as `start << 32 | length`."""

    text: Bytes
    spans: Ints

    def distinct(self) -> tuple[Indices, Texts]:
        """Return a code per piece, and the distinct pieces copied to a buffer of their own."""
        codes, firsts = _number(partial(keys.number_texts, *self), len(self.spans))
        starts, lengths = np.divmod(self.spans[firsts], 1 << 32)
        places = np.cumsum(lengths) - lengths
        text = self.text[ranges(starts, lengths)]
        return codes, Texts(text, places << 32 | lengths)

    @classmethod
    def joined(cls, parts: list[Texts]) -> Texts:
        offsets = accumulate((len(part.text) for part in parts), initial=0)
        spans = [part.spans + (offset << 32) for part, offset in zip(parts, offsets, strict=False)]
        return cls(np.concatenate([part.text for part in parts]), np.concatenate(spans))

    def pieces(self) -> list[bytes]:
        text = self.text.tobytes()
        places = (divmod(span, 1 << 32) for span in self.spans.tolist())
        return [text[start : start + length] for start, length in places]


def _number(
    number: Callable[[Indices, Indices, Indices], int], rows: int
) -> tuple[Indices, Indices]:
    codes = np.empty(rows, np.int32)
    enough = 1 << rows.bit_length()
    room = min(1 << 13, enough)  # a small table stays in cache, and most columns fit it
    while True:
        firsts = np.empty(room, np.int32)
        count = number(np.zeros(2 * room, np.int32), codes, firsts)
        if count != keys.TABLE_FULL:
            return codes, firsts[:count]
        room = min(room * 16, enough)


def group(codes: Indices, count: int) -> tuple[Indices, Ints]:
    """Return the rows in stable order of code, and where each of the `count` groups starts."""
    order, starts = np.empty(len(codes), np.int32), np.zeros(count + 1, np.int64)
    sorting.group_rows(codes, starts, order)
    return order, starts


def rank(codes: Indices, count: int, scores: Floats) -> tuple[Indices, Ints, Floats]:
    """As `group`, with each group's rows by falling score, ties in order. Also return those scores."""
    size, starts = len(codes), np.zeros(count + 1, np.int64)
    words, row_bits = np.empty(size, np.uint64), max(size.bit_length(), 1)
    rows, ranked = allocate((size, np.int32), (size, np.float64))
    sorting.group_sort_keys(codes, scores, row_bits, starts, words)

    def sort(span: tuple[int, int]) -> None:
        for first, end in pairwise(starts[span[0] : span[1] + 1].tolist()):
            if end - first > 1:
                words[first:end].sort()

    def unpack(part: slice) -> int:
        return sorting.unpack_sort_keys(
            words, part.start, row_bits, scores, rows[part], ranked[part]
        )

    parallel.run(sort, parallel.spans(starts), "ranking")
    if any(parallel.by_rows(unpack, size)):
        sorting.sort_groups(rows, starts, scores, np.empty_like(rows))
        take(scores, rows, ranked)
    return rows, starts, ranked


def take(values: Array, rows: Indices, out: Array | None = None) -> Array:
    """`values[rows]` for 4- or 8-byte items and rows known to be in range, several times faster."""
    taken = np.empty(len(rows), values.dtype) if out is None else out
    gather: Any = sorting.gather if values.itemsize == 8 else sorting.gather_indices
    source, target = (
        array.view(np.uint64 if values.itemsize == 8 else np.int32) for array in (values, taken)
    )
    parallel.by_rows(lambda part: gather(source, rows[part], target[part]), len(rows))
    return taken


def ranges(starts: Array, counts: Array) -> Ints:
    """The places from each start on, so many of each, end to end."""
    offsets = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return np.asarray(offsets + np.arange(counts.sum()))


def allocate(*columns: tuple[int | tuple[int, int], type]) -> list[Array]:
    """Uninitialised arrays, by shape and type, cut from one block.

    NumPy asks for huge pages only from 4 MiB up, and a fault per small page is a large share of a run.
    """
    sizes = [
        math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(kind).itemsize
        for shape, kind in columns
    ]
    *starts, total = accumulate((size + -size % 64 for size in sizes), initial=0)
    block = np.empty(total, np.uint8)
    return [
        block[start : start + size].view(kind).reshape(shape)
        for start, size, (shape, kind) in zip(starts, sizes, columns, strict=True)
    ]


def local(starts: Ints, span: tuple[int, int]) -> tuple[slice, Ints]:
    """The rows of a span of groups, and the groups' starts counted from the first of those."""
    bounds = starts[span[0] : span[1] + 1]
    return slice(int(bounds[0]), int(bounds[-1])), bounds - bounds[0]
