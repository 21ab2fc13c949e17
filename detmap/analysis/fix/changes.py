"""Edits in the terms of the labels' own files, and what `fix` returns."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detmap.analysis.audit.fixes import Edits
from detmap.data import Id, Truths, frames_of
from detmap.errors import counted
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.scoring.answer import Answer
from detmap.support.display import Block


@dataclass(frozen=True, repr=False)
class Fixed(Answer):
    """What `fix` wrote, and how many labels it changed in each way."""

    path: str
    added: int
    removed: int
    moved: int
    relabelled: int
    deviations: list[str]
    warnings: list[str]

    def _blocks(self) -> list[Block]:
        return [
            f"Wrote {self.path}, with {counted(self.added, 'label')} added, {self.removed:,} "
            f"removed, {self.moved:,} moved and {self.relabelled:,} given another class."
        ]


class Change(NamedTuple):
    """None is for what stays. The box is xywh, in the file's own units."""

    record: int | None  # None for a new label
    image: Id
    file_name: str
    is_removed: bool
    label: Id | None
    name: str | None
    box: list[float] | None


class Changes(NamedTuple):
    truth: Records
    options: InputOptions
    edited: list[Change]
    added: list[Change]
    warnings: list[str]

    @classmethod
    def of(cls, edits: Edits, truth: Records, truths: Truths, options: InputOptions) -> Changes:
        units = np.ones((len(truths.images), 2))
        if truth.normalized:
            units = frames_of(truths.images) if truths.sized else units * NOMINAL_SIDE
        names = truths.images.names

        def change(record: int | None, image: int, label: int, box: Any, gone: Any) -> Change:
            classes = truths.classes
            key, name = (None, None) if label < 0 else (classes.ids[label], classes.names[label])
            own = None if np.isnan(box[0]) else (box / np.tile(units[image], 2)).tolist()
            return Change(
                record, truths.images.ids[image], names[image], bool(gone), key, name, own
            )

        rows = np.flatnonzero(edits.removed | edits.moved | (edits.label >= 0))
        edited = [
            change(record, truths.image[row], edits.label[row], edits.box[row], edits.removed[row])
            for row, record in zip(rows, truths.records(rows).tolist(), strict=True)
        ]
        new = zip(edits.added.image, edits.added.label, edits.added.box, strict=True)
        return cls(truth, options, edited, [change(None, *own, False) for own in new], [])

    def by_file(self) -> dict[str, list[tuple[int | None, Change]]]:
        """For a file per image. Each change comes with its line or object there, counted from 0."""
        assert self.truth.label_file is not None
        files = defaultdict(list)
        for change in *self.edited, *self.added:
            place = None
            if change.record is not None:
                place = int(self.truth.locate(change.record).rpartition(" ")[2]) - 1
            files[self.truth.label_file(change.file_name)].append((place, change))
        return files

    def note_bare_boxes(self, shapes: str) -> None:
        self.warnings.append(
            f"the labels have {shapes}, but those that were added are only boxes. Draw the rest in "
            "your labelling tool."
        )
