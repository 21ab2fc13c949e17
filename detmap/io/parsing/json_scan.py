"""The fast path for COCO JSON: blocks of the file are scanned in parallel, into columns.

Each block guesses where its first record starts. A guess is used only if the records before it
end exactly there, so a wrong one costs time and never changes the result.
"""

from __future__ import annotations

import codecs
import json
import re
import sys
from collections import Counter, deque
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from detmap.geometry.spec import spec_of
from detmap.io.parsing.json_entries import Entries
from detmap.io.parsing.json_pieces import Columns, Piece, Unrecognised, Workspace
from detmap.io.parsing.json_rows import from_rows
from detmap.io.records import Records, Role
from detmap.kernels import json_records as kernels
from detmap.kernels.decimals import PADDING, REFUSED
from detmap.kernels.grouping import Texts
from detmap.kernels.json_records import FIELDS, ID_FIELDS, NUMBER_FIELDS
from detmap.kernels.json_text import MAX_NESTING
from detmap.support import parallel
from detmap.support.dtypes import Array, Bytes

BLOCK_BYTES = 1 << 20
SLACK_BYTES = 1 << 14  # room for the record that straddles a block's end
MAX_VALUE_BYTES = 1 << 28
_MAX_SECTIONS = 64
_MOST_BLOCKS_AHEAD = 16

_SPACE = rb"[ \t\r\n]*"
_OPENING = re.compile(rb"(?:%s)?%s" % (codecs.BOM_UTF8, _SPACE))
_SECTION = re.compile(rb'[{,]%s"([\w -]*)"%s:%s' % (_SPACE, _SPACE, _SPACE))
_FIRST_KEY = re.compile(rb'\{%s("[\w -]*")' % _SPACE)
_ID = re.compile(rb'"(%s)"\s*:\s*("?)' % "|".join(ID_FIELDS).encode())
_LIST = re.compile(rb"\[%s" % _SPACE)
_GAP = re.compile(_SPACE)
_WANTED = {
    "annotation": set(FIELDS) - {"file_name"},
    "detection": {"image_id", "category_id", "category_name", "bbox", "score", "area", "file_name"},
}


def scan(file: Path | Bytes, source: str, role: Role, geometry: str = "bbox") -> Records:
    """Scan a file, or its bytes."""
    if sys.byteorder != "little":
        raise Unrecognised
    try:
        return _Scanner(file, role, geometry).document(source)
    except UnicodeDecodeError as error:
        raise Unrecognised from error


def _quoted_ids(head: bytes) -> int:
    """A bit for each id that the first records mostly give as text."""
    seen = Counter(_ID.findall(head))
    votes = {name: seen[name.encode(), b'"'] - seen[name.encode(), b""] for name in ID_FIELDS}
    votes["file_name"] += 1
    votes["category_name"] += 1
    return sum(1 << FIELDS.index(name) for name, lead in votes.items() if lead > 0)


class _Scanner:
    def __init__(self, file: Path | Bytes, role: Role, geometry: str) -> None:
        self.file, self.role, self.geometry = file, role, geometry
        self.size = file.stat().st_size if isinstance(file, Path) else len(file)
        spec = spec_of(geometry)
        numbers = spec.numbers if role == "annotation" else ()
        if not {*spec.fields, *numbers} <= {*FIELDS}:
            raise Unrecognised
        self.shapes = sum(1 << FIELDS.index(name) for name in spec.fields)
        self.found = Columns(None)
        if self.shapes:
            from detmap.io.shapes.outlines import Growing

            self.found = Columns(Growing())
        self.has_attributes = False
        self.quoted = 0
        self.spare: deque[Workspace] = deque()

    def document(self, source: str) -> Records:
        at = self.match(_OPENING, 0)[0]
        first = self.peek(at)
        sections: dict[str, Any] = {}
        if first == b"[":
            at = self.record_list(at, depth=1)
        elif first == b"{":
            at = self.dataset(at, sections)
        else:
            raise Unrecognised
        if self.match(_GAP, at)[0] != self.size:
            raise Unrecognised
        records = self.found.records(source, self.role)
        has_names = self.found.has_names
        if self.found.odd:
            from detmap.io.parsing.json_odd import interleaved

            before, texts = zip(*self.found.odd, strict=True)
            rows = json.loads(b"[%s]" % b",".join(texts))
            odd = from_rows(rows, source, self.role, self.geometry, whole=not len(records))
            records = interleaved(records, odd, np.array(before))
            has_names |= odd.label_names is not None
        if has_names and records.label_names is None:  # only some records have one
            raise Unrecognised
        records.images, records.categories = sections.get("images"), sections.get("categories")
        records.info, records.labels_are = sections.get("info"), "ids"
        records.has_attributes = self.has_attributes
        return records

    def dataset(self, start: int, sections: dict[str, Any]) -> int:
        at = start
        while True:
            at, (key,) = self.match(_SECTION, at)
            name = key.decode()
            if name == "image_id" and "annotations" not in sections:  # a record: this is JSON Lines
                sections.clear()
                return self.record_run(start, depth=0)
            if name in sections or name == "image_id" or len(sections) == _MAX_SECTIONS:
                raise Unrecognised
            if name == "annotations":
                at, sections[name] = self.record_list(at, depth=2), None
            else:
                at, sections[name] = self.value(at, lazily=name == "images")
            at = self.match(_GAP, at)[0]
            following = self.peek(at)
            if following == b"}" and "annotations" in sections:
                return at + 1
            if following != b",":
                raise Unrecognised

    def value(self, at: int, *, lazily: bool) -> tuple[int, Any]:
        """Find where a section ends, and give it to the library to parse."""
        size = BLOCK_BYTES
        while True:
            text = np.empty(min(size, self.size - at) + PADDING, np.uint8)
            length = self.read(at, text)
            end = kernels.end_of_value(text, MAX_NESTING - 1)
            if end != REFUSED and end < length:
                entries = Entries.scanned(text, end) if lazily else None
                return at + end, entries or json.loads(str(text[:end].data, "utf-8"))
            if at + length == self.size or size >= MAX_VALUE_BYTES:
                raise Unrecognised
            size *= 4

    def record_list(self, at: int, depth: int) -> int:
        at = self.match(_LIST, at)[0]
        return at + 1 if self.peek(at) == b"]" else self.record_run(at, depth)

    def record_run(self, at: int, depth: int) -> int:
        """Take the records from `at` on, which lie `depth` brackets deep. Return where they end."""
        opening = re.compile(rb"\{" + _SPACE + re.escape(self.match(_FIRST_KEY, at)[1][0]))
        head = self.peek(at, 8 * SLACK_BYTES)
        self.has_attributes, self.quoted = (
            b'"attributes"' in head,
            _quoted_ids(head[: SLACK_BYTES // 2]),
        )
        guesses = parallel.stream(
            lambda start: self.piece(start, start + BLOCK_BYTES, depth, opening=opening),
            range(at, self.size, BLOCK_BYTES),
            "reading",
            ahead=min(parallel.thread_count() * 3 // 2, _MOST_BLOCKS_AHEAD),
        )
        with closing(guesses):
            for guess in guesses:
                at, finished = self.catch_up(at, guess.start, depth)
                if not finished and at == guess.start < guess.stop:
                    at, finished = self.take(guess)
                self.spare.append(guess.workspace)
                if finished:
                    return at
        at, finished = self.catch_up(at, self.size, depth)
        if not finished:
            raise Unrecognised
        return at

    def catch_up(self, at: int, until: int, depth: int) -> tuple[int, bool]:
        """Take the records that no guess covered, with more room for one that needs it."""
        size, finished = BLOCK_BYTES + SLACK_BYTES, False
        while at < until and not finished:
            piece = self.piece(at, min(until, at + BLOCK_BYTES), depth, size=size)
            if piece.stop > at:
                at, finished = self.take(piece)
                self.spare.append(piece.workspace)
                size = BLOCK_BYTES + SLACK_BYTES
            elif at + size >= self.size or size >= MAX_VALUE_BYTES:
                raise Unrecognised
            else:
                size *= 4
        return at, finished

    def take(self, piece: Piece) -> tuple[int, bool]:
        self.found.add(piece, 0 if piece.finished else self.size - piece.stop)
        return piece.stop, piece.finished

    def piece(
        self,
        start: int,
        until: int,
        depth: int,
        *,
        size: int = 0,
        opening: re.Pattern[bytes] | None = None,
    ) -> Piece:
        """Scan from `start`, or from the first `opening` after it."""
        size = min(size or BLOCK_BYTES + SLACK_BYTES, self.size - start)
        space = self.workspace(size)
        text = space.text[: size + PADDING]
        length = self.read(start, text)
        guess = opening.search(text.data, 0, length) if opening else None
        at = guess.start() if guess else 0
        report = np.zeros(kernels.REPORT_SLOTS, np.int64)
        leads = np.zeros((kernels.REMEMBERED_LEADS, 8), np.uint64)
        outputs: tuple[Any, ...] = leads, space.ids, space.numbers, space.boxes, space.odd, report
        rules = at, until - start, depth == 0, MAX_NESTING - depth - 1, self.shapes, self.quoted
        kernels.scan_records(text, self.size - start, *rules, *outputs)
        refused = Piece(start + at, start + at, False, {}, {}, space)
        rows, odd_rows, stop, finished, in_any, in_all = report.tolist()
        if text[at:stop].max(initial=0) > 127:
            str(text[at:stop].data, "utf-8")  # raises unless it is UTF-8

        columns: dict[str, Array] = {"bbox": space.boxes[:rows]}
        texts = {}
        for bit, name in enumerate(FIELDS):
            if name not in _WANTED[self.role] or not rows:
                continue
            if name in NUMBER_FIELDS and in_any >> bit & 1:
                columns[name] = space.numbers[bit - len(ID_FIELDS), :rows]
            elif name in ID_FIELDS and in_all >> bit & 1:
                columns[name] = space.ids[bit, :rows]
                if self.quoted >> bit & 1:
                    columns[name], texts[name] = Texts(text, columns[name]).distinct()
        outlines = None
        if self.shapes:
            from detmap.io.shapes.outlines import Outlines

            places = space.ids[kernels.SHAPE_PLACES, :rows]
            if (outlines := Outlines.scanned(text, places, *space.for_outlines)) is None:
                if opening is None:  # no guess, so more room would not help
                    raise Unrecognised
                return refused
        odd = tuple(
            (n, text[first:end].tobytes()) for n, first, end in space.odd[:odd_rows].tolist()
        )
        span = start + at, start + stop, bool(finished)
        return Piece(*span, columns, texts, space, outlines, odd, bool(in_any >> kernels.NAME & 1))

    def workspace(self, size: int) -> Workspace:
        with suppress(IndexError):
            if len((space := self.spare.pop()).text) >= size + PADDING:
                return space
        return Workspace(size, BLOCK_BYTES)

    def read(self, start: int, text: Bytes) -> int:
        if isinstance(self.file, Path):
            with open(self.file, "rb") as file:
                file.seek(start)
                length = file.readinto(text[:-PADDING].data)
        else:
            length = len(part := self.file[start : start + len(text) - PADDING])
            text[:length] = part
        text[length:] = 0
        return length

    def peek(self, at: int, count: int = 1) -> bytes:
        text = np.empty(count + PADDING, np.uint8)
        return text[: self.read(at, text)].tobytes()

    def match(self, pattern: re.Pattern[bytes], at: int) -> tuple[int, tuple[bytes, ...]]:
        found = pattern.match(self.peek(at, SLACK_BYTES))
        if not found:
            raise Unrecognised
        return at + found.end(), found.groups()
