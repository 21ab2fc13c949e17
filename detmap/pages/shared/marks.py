"""One model's detections and every object as one table, with the outcome of each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detmap.analysis.errors.kinds import BACKGROUND, HIT, IGNORED, KINDS, MISSED, Kinds
from detmap.evaluation.confusion import mix_ups
from detmap.evaluation.outcomes import Outcomes, rows_of
from detmap.geometry.boxes import as_xywh
from detmap.kernels import grouping
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Floats2D, Indices, Ints, Ints2D

# These follow the kinds of error. Among those, MISSED is an object that no detection explains.
NEARLY_FOUND, FOUND, SPARED, BELOW_CONFIDENCE = range(8, 12)
OUTCOMES = *KINDS[:MISSED], "missed", "hit", "ignored", "missed", "found", "ignored", "below"
FALSE, MISSES = list(range(BACKGROUND + 1)), [MISSED, NEARLY_FOUND]
COUNTS = "tp", "fp", "fn", "unlabelled"  # the last is a part of fp
NONE = -1


def among(outcome: Bytes, wanted: list[int]) -> Bools:
    return np.asarray(np.isin(np.arange(len(OUTCOMES)), wanted).take(outcome))


@dataclass(frozen=True, eq=False, repr=False)
class Marks:
    """The rows are the detections, by image and falling score, and then the objects."""

    outcomes: Outcomes
    kinds: Kinds
    image: Indices
    label: Indices
    size: Array  # the square root of the area
    counted: Array  # the row of each object that counts
    closest: Indices  # per such object

    @classmethod
    def of(cls, outcomes: Outcomes, kinds: Kinds) -> Marks:
        found, truths = outcomes.found, outcomes.truths
        label = 0 * truths.label if outcomes.matches.protocol.class_agnostic else truths.label
        area = found.area
        if area is None:
            boxes = as_xywh(found.boxes, found.box_format)
            area = found.shapes.area if found.shapes else boxes[:, 2] * boxes[:, 3]
        return cls(
            outcomes,
            kinds,
            np.append(found.image, truths.image),
            np.append(found.label, label),
            np.sqrt(np.maximum(np.append(area, truths.area), 0)),
            len(found) + rows_of(truths.every_record(), outcomes.object_record),
            kinds.closest(outcomes),
        )

    def at(self, confidence: float) -> Marks:
        return replace(self, outcomes=replace(self.outcomes, confidence=confidence))

    @property
    def detections(self) -> int:
        return len(self.outcomes.found)

    @cached_property
    def outcome(self) -> Bytes:
        outcomes, outcome = self.outcomes, np.full(len(self.image), SPARED, np.uint8)
        own = outcome[: self.detections]
        own[:] = self.kinds.kind
        own[outcomes.ignored] = IGNORED
        own[~outcomes.confident] = BELOW_CONFIDENCE
        missed = np.where(self.kinds.unexplained, MISSED, NEARLY_FOUND)
        outcome[self.counted] = np.where(outcomes.missed, missed, FOUND)
        return outcome

    @cached_property
    def listed(self) -> Array:
        """The rows that a gallery can show. A true positive stands for its object too."""
        rows = np.flatnonzero(~among(self.outcome, [FOUND, BELOW_CONFIDENCE]))
        asked = self.outcomes.chosen
        return rows if asked is None else rows[asked[self.label[rows]]]

    def is_labelled(self, rows: Array) -> Bools:
        """Whether the ground truth has any object of that class. A label always is."""
        has_objects = self.outcomes.matches.objects[0] > 0
        return np.asarray(has_objects[self.label[rows]] | (rows >= self.detections))

    def is_error(self, rows: Array) -> Bools:
        return among(self.outcome[rows], FALSE + MISSES) & self.is_labelled(rows)

    def tally(self, group: Array, groups: int) -> Ints2D:
        """Each group's COUNTS. `group` has an entry for each listed row."""
        columns = np.full(len(OUTCOMES), len(COUNTS), np.int8)
        columns[HIT], columns[FALSE], columns[MISSES] = 0, 1, 2
        column = columns.take(self.outcome[self.listed])
        column[(column == 1) & ~self.is_labelled(self.listed)] = 3
        width = len(COUNTS) + 1
        cells = np.bincount(group.astype(np.int64) * width + column, minlength=groups * width)
        counts = cells.reshape(groups, width)[:, :-1]
        counts[:, 1] += counts[:, 3]
        return counts

    @cached_property
    def per_image(self) -> Ints2D:
        return self.tally(self.image[self.listed], len(self.outcomes.matches.images))

    @cached_property
    def mixed_up(self) -> tuple[Array, Array]:
        return mix_ups(self.outcomes)

    def in_cell(self, true: int | None, predicted: int | None) -> Array:
        """The rows behind a cell of the confusion matrix. NONE is background, and None any other class."""
        rows, members = self.mixed_up
        if NONE not in (true, predicted) and (true != predicted or true is None):
            fits = np.ones(len(rows), bool)
            for wanted, side in (true, self.counted[members]), (predicted, rows):
                fits &= wanted is None or self.label[side] == wanted
            return np.sort(rows[fits])
        wanted = predicted if true == NONE else true
        kinds = FALSE if true == NONE else MISSES if predicted == NONE else [HIT]
        fits = among(self.outcome[self.listed], kinds)
        fits &= wanted is None or self.label[self.listed] == wanted
        explained = np.zeros(len(self.image), bool)
        explained[rows] = explained[self.counted[members]] = True
        return np.asarray(self.listed[fits & ~explained[self.listed]])

    def scores(self, rows: Array) -> Floats:
        """NaN for an object."""
        scores, detected = np.full(len(rows), np.nan), rows < self.detections
        scores[detected] = self.outcomes.found.score[rows[detected]]
        return scores

    def boxes(self, rows: Array) -> Floats2D:
        """As xywh."""
        found, truths = self.outcomes.found, self.outcomes.truths
        boxes, detected = np.empty((len(rows), 4)), rows < len(found)
        boxes[detected] = as_xywh(found.boxes[rows[detected]], found.box_format)
        boxes[~detected] = as_xywh(truths.boxes[rows[~detected] - len(found)], truths.box_format)
        return boxes

    def partners(self, rows: Array) -> tuple[Ints, Floats]:
        """The row that decided each one's outcome, or NONE, and their overlap, or NaN."""
        detected = rows < self.detections
        detection = rows.astype(np.int64)
        detection[~detected] = self._closest_to_any[rows[~detected] - self.detections]
        known = detection != NONE
        known[known] = ~(self.outcomes.ignored[detection[known]] & detected[known])
        partner, overlap = np.full(len(rows), NONE), np.full(len(rows), np.nan)
        near = self.kinds.near[detection[known]].astype(np.int64)
        near[near != NONE] = self.counted[near[near != NONE]]
        partner[known] = np.where(detected[known], near, detection[known])
        # A detection past the limit may be nearest to another object than the one that it would find.
        mutual = detected[known] | (near == rows[known])
        overlap[known] = np.where(mutual, self.kinds.overlap[detection[known]], np.nan)
        return partner, overlap

    @cached_property
    def _closest_to_any(self) -> Indices:
        """As `closest`, but with the objects that do not count."""
        closest = np.full(len(self.outcomes.truths), NONE, np.int32)
        closest[self.counted - self.detections] = self.closest
        return closest

    @cached_property
    def _objects_by_image(self) -> tuple[Indices, Ints]:
        return grouping.group(self.outcomes.truths.image, len(self.outcomes.matches.images))

    def on_image(self, image: int) -> Array:
        """Its rows that reach the confidence, in the classes asked about."""
        if image == NONE:
            return np.empty(0, np.intp)
        order, starts = self._objects_by_image
        ends = np.searchsorted(self.outcomes.found.image, np.array([image, image + 1], np.int32))
        rows: Array = np.append(
            np.arange(*ends), self.detections + order[starts[image] : starts[image + 1]]
        )
        shown = (self.outcome[rows] != BELOW_CONFIDENCE) & self.outcomes.asked[self.label[rows]]
        return np.asarray(rows[shown])
