"""What the JSON scanner makes of one block, and how the blocks are put together."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap.data import Keys
from detmap.io.records import Records, Role
from detmap.kernels import json_records as kernels
from detmap.kernels.decimals import PADDING
from detmap.kernels.grouping import Texts
from detmap.kernels.json_records import FIELDS, ID_FIELDS, NUMBER_FIELDS
from detmap.support import parallel
from detmap.support.dtypes import Array, Bytes, Floats

if TYPE_CHECKING:
    from detmap.io.shapes.outlines import Growing, Outlines


MOST_ODD_RECORDS = 50_000  # past this, the library may as well read the whole file


class Unrecognised(Exception):  # noqa: N818
    """The file is for the library reader to judge."""


class Workspace:
    """Buffers for one block. They are reused, since fresh memory costs a fault per page."""

    def __init__(self, size: int, block_bytes: int) -> None:
        rows = min(size, block_bytes) // kernels.SHORTEST_RECORD + 1
        self.text = np.empty(size + PADDING, np.uint8)
        self.ids = np.empty((kernels.SHAPE_PLACES + 1, rows), np.int64)
        self.numbers = np.empty((len(NUMBER_FIELDS), rows))
        self.boxes = np.empty((rows, 4))
        self.odd = np.empty((rows, 3), np.int64)

    @cached_property
    def for_outlines(self) -> tuple[Bytes, Floats]:
        """A number, or a break between lists, takes at least two bytes of text."""
        return np.empty_like(self.text), np.empty(len(self.text) // 2)


class Piece(NamedTuple):
    start: int
    stop: int
    finished: bool
    columns: dict[str, Array]
    texts: dict[str, Texts]  # for quoted ids, whose column then holds codes
    workspace: Workspace
    outlines: Outlines | None = None
    odd: tuple[tuple[int, bytes], ...] = ()  # the rows before each odd record, and its text
    has_names: bool = False  # whether any record names its class


class Columns:
    """The pieces taken so far, end to end."""

    def __init__(self, outlines: Growing | None) -> None:
        self.outlines = outlines
        self.rows = self.room = 0
        self.columns: dict[str, Array] = {}
        self.texts: dict[str, list[Texts]] = {}
        self.text_counts: dict[str, int] = {}
        self.odd: list[tuple[int, bytes]] = []
        self.has_names = False

    def add(self, piece: Piece, bytes_left: int) -> None:
        first, count = self.rows, len(piece.columns["bbox"])
        self.odd += [(first + before, text) for before, text in piece.odd]
        self.has_names |= piece.has_names
        if len(self.odd) > MOST_ODD_RECORDS:
            raise Unrecognised
        if not count:
            return
        if first + count > self.room:
            expected = count * bytes_left // (piece.stop - piece.start)
            self.room = first + count + expected + expected // 8
            self.columns = {name: self._grown(old[:first]) for name, old in self.columns.items()}
        for name in FIELDS:
            new = piece.columns.get(name)
            if name in ID_FIELDS and first and (new is None or name not in self.columns):
                self.columns.pop(name, None)  # kept only if every record has it
                continue
            if new is not None and name not in self.columns:
                self.columns[name] = self._grown(
                    np.full((first, *new.shape[1:]), np.nan if first else 0, new.dtype)
                )
            if name in piece.texts and new is not None:
                new = new + self.text_counts.get(name, 0)
                self.texts.setdefault(name, []).append(piece.texts[name])
                self.text_counts[name] = self.text_counts.get(name, 0) + len(
                    piece.texts[name].spans
                )
            if name in self.columns:
                self.columns[name][first : first + count] = np.nan if new is None else new
        if self.outlines and piece.outlines:
            self.outlines.add(piece.outlines, bytes_left / (piece.stop - piece.start))
        self.rows += count

    def _grown(self, old: Array) -> Array:
        grown = np.empty((self.room, *old.shape[1:]), old.dtype)
        grown[: len(old)] = old
        return grown

    def keys(self, name: str) -> Keys:
        column = self.columns.pop(name)[: self.rows]
        if name not in self.texts:
            return Keys.of(column)
        codes, texts = Texts.joined(self.texts[name]).distinct()
        spellings = Keys.of(
            json.loads(b"[%s]" % b",".join(texts.pieces()))
        )  # escapes may merge some
        return Keys(spellings.codes[codes][column], spellings.values)

    def records(self, source: str, role: Role) -> Records:
        if not self.rows:
            return Records(source, role, Keys.of([]), Keys.of([]), np.empty((0, 4)))
        found = {name: column[: self.rows] for name, column in self.columns.items()}
        numbers = {name: found[name] for name in NUMBER_FIELDS if name in found}
        ahead = None if self.rows > parallel.ROWS_PER_TASK else 1
        image, label = parallel.stream(self.keys, ID_FIELDS[:2], "numbering", ahead=ahead)
        records = Records(source, role, image, label, found["bbox"], numbers)
        records.outlines = self.outlines.outlines() if self.outlines else None
        if "file_name" in found:
            records.file_name = self.keys("file_name")
        if "category_name" in found:
            records.label_names = self.keys("category_name")
        if role == "detection":
            records.unscored_area = numbers.pop("area", None)
        if "id" in found and "id" in self.texts:
            ids = self.keys("id")
            records.ids = np.array(ids.values, object)[ids.codes]
        else:
            records.ids = found.get("id")
        return records
