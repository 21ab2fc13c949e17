"""The suggested fixes: in words, as edits, and applied to a copy of the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.analysis.audit import flagged as kinds
from detmap.analysis.audit.flagged import Flagged
from detmap.data import Truths
from detmap.geometry.boxes import as_xywh
from detmap.support.dtypes import Array, Bools, Floats2D

IN_WORDS = (
    "change the class",
    "move the box",
    "look, and remove it if nothing is there",
    "add this label",
    "remove the label",
    "remove this one of the two",
    "remove the label",
    "cut the box to the image, or remove it",
    "change the class",
    "check the class, or label more of it",
)
_REMOVED = kinds.SPURIOUS, kinds.DUPLICATE, kinds.TWO_CLASSES
_REMOVED_UNLESS_MOVED = kinds.NO_SIZE, kinds.OUTSIDE_IMAGE


class Edits(NamedTuple):
    """What some accepted issues do. The first three have a row for each object. Boxes are xywh."""

    removed: Bools
    label: Array  # or -1, if it stays
    box: Floats2D  # or NaN
    added: Flagged

    @classmethod
    def of(cls, accepted: Flagged, objects: int) -> Edits:
        """Of two issues that change one thing, the first counts."""
        own = accepted.take(accepted.kind != kinds.MISSING).take(slice(None, None, -1))
        has_box = ~np.isnan(own.new_box[:, 0])
        goes = np.isin(own.kind, _REMOVED) | (np.isin(own.kind, _REMOVED_UNLESS_MOVED) & ~has_box)
        removed = np.zeros(objects, bool)
        removed[own.member[goes]] = True
        label = np.full(objects, -1)
        label[own.member[own.new_label >= 0]] = own.new_label[own.new_label >= 0]
        label[removed] = -1
        box = np.full((objects, 4), np.nan)
        box[own.member[has_box]] = own.new_box[has_box]
        box[removed] = np.nan
        added = accepted.take(accepted.kind == kinds.MISSING)
        added = added._replace(
            label=np.where(added.new_label < 0, added.label, added.new_label),
            box=np.where(np.isnan(added.new_box), added.box, added.new_box),
        )
        return cls(removed, label, box, added)

    @property
    def moved(self) -> Bools:
        return np.asarray(~np.isnan(self.box[:, 0]))

    def applied(self, truths: Truths) -> Truths:
        """To a copy of the labels' boxes."""
        boxes = np.where(self.moved[:, None], self.box, as_xywh(truths.boxes, truths.box_format))
        old = replace(
            truths,
            label=np.where(self.label < 0, truths.label, self.label).astype(np.int32),
            boxes=boxes,
            box_format="xywh",
            area=np.where(self.moved, boxes[:, 2] * boxes[:, 3], truths.area),
            shapes=None,
        )
        kept = np.flatnonzero(~self.removed)
        new = old.take(np.append(kept, np.zeros(len(self.added.kind), np.int64)))
        added = slice(len(kept), None)
        new.image[added] = self.added.image
        new.label[added] = self.added.label
        new.boxes[added] = self.added.box
        new.area[added] = self.added.box[:, 2:].prod(axis=1)
        for marks in new.crowd, new.difficult, new.marked, new.unlabelled, new.repeated:
            if marks is not None:
                marks[added] = False
        if fields := truths.fields:
            records = new.every_record()[: len(kept)]
            blank = np.full(len(self.added.kind), None)
            new.fields = {name: np.append(own[records], blank) for name, own in fields.items()}
        return replace(new, origin=None)
