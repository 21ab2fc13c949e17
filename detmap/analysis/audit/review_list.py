"""Reading `audit`'s list back, with a reviewer's decisions, and checking it against the labels."""

from __future__ import annotations

import csv
import io
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap.analysis.audit.flagged import KINDS, MISSING, Flagged
from detmap.data import Truths, frames_of
from detmap.errors import InputError, show
from detmap.geometry.boxes import as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.join.classes import find_classes
from detmap.io.join.images import ImageFinder
from detmap.io.join.labels import by_name
from detmap.io.sources import reading, text_of
from detmap.kernels import grouping
from detmap.support.dtypes import Floats
from detmap.support.export import from_cell
from detmap.support.scalars import number

ACCEPT = "accept"
REJECT = "reject"
_NEEDED = "kind", "object", "class", "x", "y", "w", "h", "decision"
_MOST_BYTES = 256 << 20
_SAME_BOX = 1.01  # pixels. A spreadsheet rounds, and some tools count from 1
_OTHER_LABELS = "The list was made from other labels. Run audit on these, with the same options."


class Entry(NamedTuple):
    where: str
    cells: dict[str, str]

    @property
    def decision(self) -> str:
        decision = self.cells["decision"].lower().removesuffix("ed")
        if decision not in (ACCEPT, REJECT, ""):
            raise self.refusal(
                f"decision is {show(self.cells['decision'])}", "Write accept, reject or nothing."
            )
        return decision

    def box(self, prefix: str = "") -> Floats:
        """NaN if all four cells are empty."""
        cells = [self.cells.get(prefix + side, "") for side in "xywh"]
        box = np.array([number(cell.replace(",", ".")) for cell in cells])
        if not np.isfinite(box).all() and (any(cells) or not prefix):
            raise self.refusal(f"{prefix}x to {prefix}h are {show(cells)}", "Give four numbers.")
        return box

    def refusal(self, problem: str, remedy: str = _OTHER_LABELS) -> InputError:
        return InputError(f"{self.where}: {problem}.\n{remedy}")


def read(path: str | os.PathLike[str]) -> list[Entry]:
    with reading(Path(path)):
        text = text_of(Path(path), _MOST_BYTES)
    for separator in ",;\t|":
        try:
            entries = _entries(text, separator, os.fspath(path))
        except csv.Error as error:
            raise InputError(f"{path} is no table: {error}.\nSave it as CSV.") from error
        if entries is not None:
            return entries
    raise InputError(
        f"{path} has no header with the columns {', '.join(_NEEDED)}.\n"
        "Give the file that audit --csv wrote, with accept or reject in its column decision."
    )


def _entries(text: str, separator: str, source: str) -> list[Entry] | None:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    headers = ([cell.strip().lower() for cell in row] for row in rows)
    header = next((own for own in headers if set(_NEEDED) <= set(own)), None)
    if header is None:
        return None
    entries = []
    for row in rows:
        pairs = zip(header, map(str.strip, row), strict=False)
        if filled := {name: from_cell(cell) for name, cell in pairs if cell}:
            entries.append(
                Entry(f"{source}, line {rows.line_num}", dict.fromkeys(header, "") | filled)
            )
    return entries


def accepted(entries: list[Entry], truths: Truths) -> Flagged:
    """Every entry must fit the labels, whatever was decided of it."""
    labels = _Labels(truths)
    rows = [row for entry in entries for row in [labels.issue(entry)] if entry.decision == ACCEPT]
    none = Flagged.of(truths, np.arange(0), 0, 0)
    return Flagged.joined(
        [none, Flagged._make(map(np.array, zip(*rows, strict=True)))] if rows else [none]
    )


class _Labels:
    def __init__(self, truths: Truths) -> None:
        self.truths = truths
        self.boxes = as_xywh(truths.boxes, truths.box_format)
        self.row_of = {record: row for row, record in enumerate(truths.every_record().tolist())}
        self.find = ImageFinder(truths.images)
        self.by_name = by_name(truths.classes)
        self.frames = frames_of(truths.images)
        self.order, self.starts = grouping.group(truths.image, len(truths.images))

    def issue(self, entry: Entry) -> tuple[Any, ...]:
        """A row of `Flagged`."""
        cells = entry.cells
        kind = cells["kind"].lower().replace(" ", "_")
        if kind not in KINDS:
            raise entry.refusal(
                f"kind is {show(cells['kind'])}", f"Give one of {', '.join(KINDS)}."
            )
        image = self._image(entry)
        scale = self._scale(entry, image)
        box = entry.box() * scale
        new_box = entry.box("new_") * scale
        if (new_box[2:] <= 0).any() and entry.decision == ACCEPT:
            raise entry.refusal("the new box has no size", "Give new_w and new_h above 0.")
        new_label = self._label(entry, "new_class") if cells.get("new_class") else -1
        if KINDS.index(kind) == MISSING:
            member = -1
            label = self._label(entry, "class")
            own = self.order[self.starts[image] : self.starts[image + 1]]
            if (self._fits(own, box) & (self.truths.label[own] == label)).any():
                raise entry.refusal("the label that it calls missing is there")
        else:
            member = self._member(entry, image, box)
            label = int(self.truths.label[member])
        return KINDS.index(kind), 1.0, member, image, label, box, new_label, new_box

    def _fits(self, rows: Any, box: Floats) -> Any:
        return (np.abs(self.boxes[rows] - box) <= _SAME_BOX).all(axis=-1)

    def _image(self, entry: Entry) -> int:
        key, name = (entry.cells.get(column, "") for column in ("image_id", "file_name"))
        by_id = self.find.by_id(key or None)
        by_name = self.find.files(name) if name else by_id
        if by_id >= 0 and self.find.files.names[by_id] == name:
            return by_id
        if by_name < 0:
            raise entry.refusal(f"the labels have no image {show(name or key)}")
        return by_name

    def _scale(self, entry: Entry, image: int) -> Floats:
        """An audit that knew no image's size gave fractions."""
        if not self.truths.sized:
            return np.full(4, NOMINAL_SIDE)
        row = self.row_of.get(number(entry.cells["object"]))
        box = entry.box()
        is_in_pixels = box.max() > 1.5 or (row is not None and self._fits(row, box))
        return np.ones(4) if is_in_pixels else np.nan_to_num(np.tile(self.frames[image], 2), nan=1)

    def _label(self, entry: Entry, column: str) -> int:
        name = entry.cells[column]
        label = self.by_name(name)
        label = label if label >= 0 else find_classes([name], self.truths.classes)[0]
        if label < 0:
            raise entry.refusal(
                f"the labels have no class {show(name)}", "Give one of their classes."
            )
        return label

    def _member(self, entry: Entry, image: int, box: Floats) -> int:
        record = number(entry.cells["object"])
        row = self.row_of.get(record) if math.isfinite(record) else None
        if row is None or self.truths.image[row] != image or not self._fits(row, box):
            raise entry.refusal(f"the labels' object {entry.cells['object']} is not this box")
        name = self.truths.classes.names[self.truths.label[row]]
        if entry.cells["class"] != name and self._label(entry, "class") != self.truths.label[row]:
            raise entry.refusal(f"that object is a {show(name)} in the labels")
        return row
