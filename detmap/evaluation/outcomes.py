"""What became of each detection and each object, at the operating IoU and confidence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detmap.data import Boxes, Columns, Detections, Truths
from detmap.evaluation.pipeline import Evaluation, Pipeline
from detmap.geometry.boxes import as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches, flag, operating_threshold
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.rows import Counts
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints
from detmap.support.spelling import NOT_FOUND, Lookup


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """Detections are in the order of `matches`. `objects` are those that count."""

    matches: Matches
    iou: float
    found: Detections
    objects: Truths
    truths: Truths  # with the objects that do not count
    object_record: Indices
    hit: Bools
    ignored: Bools
    confidence: float | Floats  # for all classes, or for each
    partner: Indices  # a hit's object, or -1
    # Per class, if only some are asked about. The others explain errors.
    chosen: Bools | None = None

    @classmethod
    def of(cls, run: Evaluation, steps: Pipeline) -> Outcomes:
        loaded, iou = run.loaded, run.result.operating_point.iou
        every = loaded.every_class[0].classes
        if every is loaded.truths.classes or run.cutoff.matches.protocol.class_agnostic:
            return cls.at(run.cutoff, loaded.truths, loaded.detections, iou)
        chosen = np.array(Lookup(loaded.truths.classes.ids).each(every.ids)) != NOT_FOUND
        outcomes = cls.at(steps.with_other_classes(run), *loaded.every_class, iou)
        return replace(outcomes, chosen=chosen)

    @classmethod
    def at(cls, cutoff: Cutoff, truths: Truths, detections: Detections, iou: float) -> Outcomes:
        matches = cutoff.matches
        # Partners are noted only at the operating threshold.
        if cutoff.threshold != operating_threshold(matches.protocol):
            matches = find_matches(truths, detections, matches.protocol.replace(iou_thresholds=iou))
        threshold, counted = operating_threshold(matches.protocol), matches.counted()
        hit, ignored = (
            flag(own, matches.layout.bit(threshold)) for own in (matches.hits, matches.ignored)
        )
        records = matches.object_record[counted]
        objects = _aligned(truths, records, matches.object_label[counted])
        partner = np.full(len(hit), -1, np.int32)
        partner[hit] = rows_of(records, matches.partner[hit])
        found = _aligned(detections, matches.record, matches.label)
        objects = replace(objects, classes=matches.classes)
        return cls(
            matches, iou, found, objects, truths, records, hit, ignored, cutoff.confidence, partner
        )

    @cached_property
    def confident(self) -> Bools:
        each = isinstance(self.confidence, np.ndarray)
        return self.found.score >= (
            np.take(self.confidence, self.found.label) if each else self.confidence
        )

    @cached_property
    def kept(self) -> Bools:
        return self.confident & ~self.ignored

    @cached_property
    def asked(self) -> Bools:
        """Per class, whether its errors are reported."""
        return np.ones(len(self.matches.classes), bool) if self.chosen is None else self.chosen

    @cached_property
    def judged(self) -> Bools:
        """The detections of the classes asked about, if the ground truth labels those at all."""
        return np.asarray((self.asked & (self.matches.objects[0] > 0))[self.found.label])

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
        return _counted(self.matches, self.kept, self.hit, self.asked)

    def class_counts(self) -> list[Counts]:
        labels = (
            self.found.label[self.kept & self.hit],
            self.found.label[self.kept],
            self.objects.label,
        )
        counts = (np.bincount(label, minlength=len(self.asked))[self.asked] for label in labels)
        return list(map(Counts.of, *counts))

    def image_columns(self, image: Array) -> dict[str, Array]:
        images = self.matches.images
        ids, names = (np.array(column, object)[image] for column in (images.ids, images.names))
        return {"image_id": ids, "file_name": names}

    def class_names(self, label: Array) -> Array:
        """None for label -1."""
        return np.array([*self.matches.classes.names, None], object)[label]

    def box_columns(self, side: Boxes, rows: Array) -> dict[str, Array]:
        boxes = as_xywh(side.boxes[rows], side.box_format) / (
            1 if self.objects.sized else NOMINAL_SIDE
        )
        return dict(zip("xywh", boxes.T, strict=True))


def per_image(cutoff: Cutoff) -> dict[str, Any]:
    """Each image's counts. They need no shapes."""
    matches = cutoff.matches
    hit = flag(matches.hits, matches.layout.bit(cutoff.threshold))
    return _counted(matches, cutoff.kept(), hit, np.ones(len(matches.classes), bool))


def _counted(matches: Matches, kept: Bools, hit: Bools, asked: Bools) -> dict[str, Any]:
    def count(image: Indices) -> Ints:
        return np.bincount(image, minlength=len(matches.images))

    objects = count(matches.object_image[matches.counted() & asked[matches.object_label]])
    kept = kept & asked[matches.label]
    unlabelled = count(matches.image[kept & (matches.objects[0] == 0)[matches.label]])
    tp, fp = count(matches.image[kept & hit]), count(matches.image[kept & ~hit])
    ids, names = (np.array(column, object) for column in (matches.images.ids, matches.images.names))
    counts = {
        "objects": objects,
        "tp": tp,
        "fp": fp,
        "fn": objects - tp,
        "errors": fp - unlabelled + objects - tp,
    }
    if unlabelled.any():
        counts["unlabelled"] = unlabelled
    return {"image_id": ids, "file_name": names} | counts


def rows_of(records: Indices, wanted: Indices) -> Indices:
    """Where each wanted record is among these."""
    row_of = np.zeros(records.max(initial=-1) + 1, np.int32)
    row_of[records] = np.arange(len(records))
    return row_of[wanted]


def _aligned(side: Columns, records: Indices, label: Indices) -> Columns:
    return replace(side.take(rows_of(side.every_record(), records)), origin=None, label=label)
