"""What became of each detection and each object, at the operating IoU and confidence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detmap.data import Boxes, Columns, Detections, Truths
from detmap.evaluation import Run
from detmap.geometry.boxes import as_xywh
from detmap.io.frames import NOMINAL_SIDE
from detmap.kernels.arrays import Array, Bools, Indices, Ints
from detmap.matches import Matches, flag, operating_threshold


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """Detections are in the order of `matches`. Only the objects that count are here."""

    matches: Matches
    iou: float
    found: Detections
    objects: Truths
    object_record: Indices
    hit: Bools
    ignored: Bools
    kept: Bools  # scored, and at or above the confidence
    partner: Indices  # a hit's object, or -1

    @classmethod
    def of(cls, run: Run) -> Ledger:
        matches, loaded = run.result._matches, run.loaded
        threshold, counted = operating_threshold(matches.protocol), matches.counted()
        hit, ignored = (
            flag(own, matches.layout.bit(threshold)) for own in (matches.hits, matches.ignored)
        )
        records = matches.object_record[counted]
        objects = _aligned(loaded.truths, records, matches.object_label[counted])
        lowest = np.take(run.lowest, matches.label) if np.ndim(run.lowest) else run.lowest
        partner = np.full(len(hit), -1, np.int32)
        partner[hit] = _rows(records, matches.partner[hit])
        return cls(
            matches,
            matches.protocol.iou_thresholds[threshold],
            _aligned(loaded.detections, matches.record, matches.label),
            replace(objects, classes=matches.classes),
            records,
            hit,
            ignored,
            ~ignored & (matches.score >= lowest),
            partner,
        )

    @cached_property
    def false(self) -> Bools:
        return self.kept & ~self.hit

    @cached_property
    def missed(self) -> Bools:
        return ~self.taken_by(self.kept & self.hit)

    def taken_by(self, hits: Bools) -> Bools:
        return np.asarray(np.bincount(self.partner[hits], minlength=len(self.objects)) > 0)

    @cached_property
    def per_image(self) -> dict[str, Any]:
        def count(image: Indices) -> Ints:
            return np.bincount(image, minlength=len(self.matches.images))

        objects, fp = count(self.objects.image), count(self.found.image[self.false])
        fn = count(self.objects.image[self.missed])
        counts = {"objects": objects, "tp": objects - fn, "fp": fp, "fn": fn, "errors": fp + fn}
        return self.image_columns(np.arange(len(objects))) | counts

    def image_columns(self, image: Array) -> dict[str, Array]:
        images = self.matches.images
        names = [name or str(key) for name, key in zip(images.file_names, images.ids, strict=True)]
        return {
            "image_id": np.array(images.ids, object)[image],
            "file_name": np.array(names, object)[image],
        }

    def class_names(self, label: Array) -> Array:
        """None for label -1."""
        return np.array([*self.matches.classes.names, None], object)[label]

    def box_columns(self, side: Boxes, rows: Array) -> dict[str, Array]:
        boxes = as_xywh(side.boxes[rows], side.box_format) / (
            1 if self.objects.sized else NOMINAL_SIDE
        )
        return dict(zip("xywh", boxes.T, strict=True))


def _rows(records: Indices, wanted: Indices) -> Indices:
    row_of = np.zeros(records.max(initial=-1) + 1, np.int32)
    row_of[records] = np.arange(len(records))
    return row_of[wanted]


def _aligned(side: Columns, records: Indices, label: Indices) -> Columns:
    return replace(side.take(_rows(side.every_record(), records)), origin=None, label=label)
