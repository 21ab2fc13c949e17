"""Masks, keypoints and corners as a source wrote them, before anything is known of their images."""

from __future__ import annotations

import math
from array import array
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from detmap.errors import InputError, show
from detmap.geometry.spec import spec_of
from detmap.kernels.json_shapes import (
    ABSENT,
    COLUMNS,
    END,
    HEIGHT,
    KIND,
    LENGTHS,
    LIST,
    LISTS,
    PACKED,
    START,
    UNREADABLE,
    read_shapes,
)
from detmap.support.checks import as_array
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Floats2D, Ints, Ints2D
from detmap.support.scalars import number, plain

_LONGEST_SIDE = 2**32


@dataclass(eq=False, repr=False)
class Outlines:
    """A row per record: where its shape starts and ends, an RLE's height and width, and its kind.

    A PACKED mask lies in `text`. In `numbers` lie a LIST, LISTS with a NaN between them, and the
    LENGTHS of an uncompressed RLE.
    """

    table: Ints2D
    text: Bytes
    numbers: Floats

    @property
    def kind(self) -> Ints:
        return self.table[:, KIND]

    @property
    def absent(self) -> Bools:
        return np.asarray(self.kind == ABSENT)

    @property
    def listed(self) -> Bools:
        return np.asarray((self.kind == LIST) | (self.kind == LISTS))

    @property
    def is_rle(self) -> Bools:
        return np.asarray((self.kind == PACKED) | (self.kind == LENGTHS))

    @property
    def rle_sizes(self) -> Ints2D:
        return self.table[:, HEIGHT:KIND]

    @classmethod
    def of_lists(cls, numbers: Floats, first: Array, count: Array) -> Outlines:
        table = np.zeros((len(first), COLUMNS), np.int64)
        table[:, START], table[:, END] = first, first + np.maximum(count, 0)
        table[:, KIND] = np.where(count > 0, LIST, ABSENT)
        if np.isnan(numbers).any():
            before = np.append(0, np.cumsum(np.isnan(numbers)))
            table[before[table[:, END]] > before[table[:, START]], KIND] = UNREADABLE
        return cls(table, np.empty(0, np.uint8), numbers)

    @classmethod
    def of_lengths(cls, lengths: Floats, ends: Ints, height: int, width: int) -> Outlines:
        """Uncompressed RLEs of one size, end to end."""
        rest = np.broadcast_to([height, width, LENGTHS], (len(ends), 3))
        table = np.column_stack([np.append(0, ends)[:-1], ends, rest])
        return cls(table, np.empty(0, np.uint8), lengths)

    @classmethod
    def scanned(cls, text: Bytes, places: Ints, packed: Bytes, numbers: Floats) -> Outlines | None:
        """Read JSON values into the buffers given. None if any is for the library reader."""
        table, used = np.zeros((len(places), COLUMNS), np.int64), np.zeros(2, np.int64)
        if read_shapes(text, places, table, packed, numbers, used):
            return None
        return cls(table, packed[: used[0]], numbers[: used[1]])

    @classmethod
    def parsed(cls, given: Any, geometry: str) -> Outlines:
        """From a value per record, or from one array. A mask may be dense."""
        if isinstance(given, Outlines):
            return given
        if (
            isinstance(given, str | Mapping)
            or not isinstance(given, Sized)
            or getattr(given, "shape", None) == ()
        ):
            raise InputError(
                f"the shapes are {show(given)}.\nGive a list or an array, with one per row."
            )
        if hasattr(given, "shape") and (whole := as_array(given, "a shape")).dtype.kind in "biuf":
            whole = spec_of(geometry).from_array(whole) if whole.ndim > 2 else whole
            if isinstance(whole, Outlines):
                return whole
            width = math.prod(whole.shape[1:])
            first = np.arange(len(whole)) * width
            return cls.of_lists(whole.astype(np.float64).ravel(), first, np.full(len(whole), width))
        gathered = _Gathered(geometry)
        table = np.array(list(map(gathered.add, cast("Sequence[Any]", given))), np.int64).reshape(
            -1, COLUMNS
        )
        return cls(table, np.frombuffer(gathered.text, np.uint8), np.asarray(gathered.numbers))

    @classmethod
    def joined(cls, parts: Sequence[Outlines]) -> Outlines:
        whole = Growing()
        for part in parts:
            whole.add(part, 1)
        return whole.outlines()

    def as_json(self, row: int) -> dict[str, Any] | list[list[float]] | None:
        """An RLE, or lists of numbers."""
        start, end, height, width, kind = self.table[row, : KIND + 1].tolist()
        numbers = self.numbers[start:end]
        if kind == PACKED:
            return {"size": [height, width], "counts": self.text[start:end].tobytes().decode()}
        if kind == LENGTHS:
            return {"size": [height, width], "counts": numbers.astype(np.int64).tolist()}
        parts = np.split(numbers, np.flatnonzero(np.isnan(numbers)))
        return [part[~np.isnan(part)].tolist() for part in parts] if kind in (LIST, LISTS) else None

    def flat(self) -> tuple[Ints, Ints, Floats]:
        """Where each record's numbers start and how many there are, however they were nested."""
        listed = self.listed
        start = self.table[:, START] * listed
        end = self.table[:, END] * listed
        numbers = self.numbers
        if (self.kind == LISTS).any():
            before = np.append(0, np.cumsum(kept := ~np.isnan(numbers)))
            start, end, numbers = before[start], before[end], numbers[kept]
        return start, end - start, numbers


def windows(numbers: Floats, first: Ints, width: int) -> Floats2D:
    """The `width` numbers from each of `first` on. Do not write to them: they may be a view."""
    if len(numbers) == len(first) * width and (first == width * np.arange(len(first))).all():
        return numbers.reshape(-1, width)
    if not len(first):
        return np.empty((0, width))
    return np.lib.stride_tricks.sliding_window_view(numbers, width)[first]


class Growing:
    """Outlines end to end, each copied once."""

    def __init__(self) -> None:
        self.tables = [np.empty((0, COLUMNS), np.int64)]
        self.pools: list[Array] = [np.empty(0, np.uint8), np.empty(0)]
        self.used = [0, 0]

    def add(self, part: Outlines, parts_to_come: float) -> None:
        table = part.table.copy()
        offsets = np.where(part.kind == PACKED, *self.used)
        table[:, START] += offsets
        table[:, END] += offsets
        self.tables.append(table)
        given: list[Array] = [part.text, part.numbers]
        for at, new in enumerate(given):
            used, self.used[at] = self.used[at], self.used[at] + len(new)
            if self.used[at] > len(self.pools[at]):
                room = self.used[at] + max(int(len(new) * parts_to_come * 1.25), used // 2)
                old, self.pools[at] = self.pools[at], np.empty(room, new.dtype)
                self.pools[at][:used] = old[:used]
            self.pools[at][used : self.used[at]] = new

    def outlines(self) -> Outlines:
        text, numbers = (pool[:used] for pool, used in zip(self.pools, self.used, strict=True))
        return Outlines(np.concatenate(self.tables), text, numbers)


class _Gathered:
    def __init__(self, geometry: str) -> None:
        self.geometry, self.text, self.numbers = geometry, bytearray(), array("d")

    def add(self, value: Any) -> tuple[int, ...]:
        if len(getattr(value, "shape", ())) > 1:
            own = Outlines.parsed(as_array(value, "a shape")[None], self.geometry)
            value = own.numbers
            if own.kind[0] == PACKED:
                value = {"size": own.table[0, HEIGHT:KIND], "counts": own.text.tobytes()}
        if isinstance(value, Mapping):
            return self.add_rle(plain(value.get("size")), plain(value.get("counts")))
        value, first = plain(value), len(self.numbers)
        if not isinstance(value, list | tuple):
            return 0, 0, 0, 0, ABSENT if value is None else UNREADABLE
        nested = bool(value) and isinstance(plain(value[0]), list | tuple)
        for place, part in enumerate(value if nested else [value]):
            self.numbers.extend([math.nan] if place else [])
            if not self.add_numbers(plain(part)):
                return 0, 0, 0, 0, UNREADABLE
        if len(self.numbers) == first:
            return 0, 0, 0, 0, ABSENT
        return first, len(self.numbers), 0, 0, LISTS if nested else LIST

    def add_rle(self, size: Any, counts: Any) -> tuple[int, ...]:
        sides = list(map(number, size)) if isinstance(size, list | tuple) else []
        if len(sides) == 2 and all(0 <= s < _LONGEST_SIDE and s.is_integer() for s in sides):
            if isinstance(counts, str | bytes):
                first = len(self.text)
                self.text += counts.encode(errors="replace") if isinstance(counts, str) else counts
                return first, len(self.text), *map(int, sides), PACKED
            first = len(self.numbers)
            if self.add_numbers(counts):
                return first, len(self.numbers), *map(int, sides), LENGTHS
        return 0, 0, 0, 0, UNREADABLE

    def add_numbers(self, part: Any) -> bool:
        if not isinstance(part, list | tuple):
            return False
        try:
            numbers = array("d", part)
        except (TypeError, ValueError, OverflowError):
            numbers = array("d", map(number, part))
        self.numbers.extend(numbers)
        return not math.isnan(sum(numbers))
