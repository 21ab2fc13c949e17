"""What became of each detection and each object. Every count, table, matrix and picture reads this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import detmap
from detmap.ap.envelope import flag
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome
from detmap.evaluation.sources import NoShapes, Source
from detmap.geometry.boxes import as_xywh
from detmap.matching.matches import Matches
from detmap.scoring.operating_point import Choice, ClassRates, Tally, operating_point
from detmap.scoring.rows import CountsRow, OperatingPoint
from detmap.support import display, export
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Floats2D, Indices, Ints2D

if TYPE_CHECKING:
    from detmap.evaluation.outcomes.confusion import ConfusionMatrix
    from detmap.evaluation.outcomes.overlaps import Overlaps


class Table(NamedTuple):
    """The rows are the detections, and then the objects."""

    outcome: Bytes  # a detection has one even if it scores under the confidence
    reason: Bytes  # the same, but for a miss
    partner: Indices  # the row that decided it
    overlap: Floats  # with that row


@dataclass(eq=False, repr=False)
class Outcomes:
    """What became of each detection and each object, at one confidence and IoU.

    `Evaluation.outcomes` gives it. docs/outcomes.md describes its tables.
    """

    _PUBLIC = "confidence", "iou", "class_names", "counts", "confusion", "to_frame", "plot"

    matches: Matches
    threshold: int  # the position of the IoU
    choice: Choice
    # Counts by class and image need no more than the above.
    shapes: Overlaps | None = None
    source: Source | None = None
    attributes: Any = None  # the evaluation's table of them
    # Per class, if only some are asked about. The others are there to explain errors.
    chosen: Bools | None = None

    @property
    def confidence(self) -> float | None:
        """None if each class has its own."""
        return None if self.choice.per_class else self.choice.confidence

    @property
    def iou(self) -> float:
        """The overlap that makes a true positive."""
        return round(self.matches.protocol.iou_thresholds[self.threshold], 12)

    @property
    def class_names(self) -> list[str]:
        """In the order of the confusion matrix."""
        return self.matches.classes.names

    def counts(self, by: str = "class", attributes: Any = None) -> list[CountsRow]:
        """Rows of `value`, `objects`, `tp`, `fp`, `fn`, `precision` and `recall`.

        Parameters
        ----------
        by
            "class", "size", "image", "subset", "folder", or an attribute of the images or the objects.
        attributes
            A table of the images' attributes, if the evaluation was given none.
        """
        from detmap.evaluation.outcomes.groupings import counts_by

        return counts_by(self, by, attributes)

    def confusion(self) -> Ints2D:
        """The confusion matrix: a row per true class, a column per predicted one, and background last."""
        return self.confusion_matrix.dense()

    def to_frame(self, table: str = "detections") -> Any:
        """A pandas frame with a row for each of the `detections`, `objects`, `missed` objects or `images`."""
        from detmap.evaluation.outcomes.tables import columns_of

        return export.as_frame(columns_of(self, table))

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return the matplotlib Axes."""
        return detmap.plots.confusion(self, ax)

    def __repr__(self) -> str:
        return display.as_text(self._blocks())

    def _repr_html_(self) -> str:
        return display.as_html(self._blocks())

    def _blocks(self) -> list[display.Block]:
        from detmap.scoring.tables import counts_table

        point = self.operating_point()
        rows = [row for row in self.counts() if row.objects or row.fp]
        rows.append(CountsRow.named("Pooled", point.pooled))
        return [counts_table("Class", rows, f"Outcomes at {point.phrase()} and IoU {self.iou:g}")]

    # Counts. These need no shapes.

    @cached_property
    def confident(self) -> Bools:
        """Per detection, whether it reaches the confidence."""
        return self.choice.reached_by(self.matches)

    @cached_property
    def kept(self) -> tuple[Array, Array]:
        """The rows of the true positives, and those of the false positives."""
        at = self.matches.layout.bit(self.threshold)
        hit = flag(self.matches.hits, at)
        false = ~(hit | flag(self.matches.ignored, at))
        return np.flatnonzero(hit & self.confident), np.flatnonzero(false & self.confident)

    @cached_property
    def asked(self) -> Bools:
        """Per class."""
        return np.ones(len(self.matches.classes), bool) if self.chosen is None else self.chosen

    def tally(
        self, of_detections: Array, of_objects: Array, groups: int, weights: Array | None = None
    ) -> Tally:
        """Count by each row's group. With `weights`, an image counts that many times."""
        matches = self.matches

        def count(rows: Array, group: Array, image: Indices, label: Indices) -> Array:
            if self.chosen is not None:
                rows = rows[self.chosen[label[rows]]]
            return np.bincount(
                group.take(rows), weights if weights is None else weights[image[rows]], groups
            )

        objects = np.flatnonzero(matches.counted())
        return Tally(
            count(objects, of_objects, matches.object_image, matches.object_label),
            *(count(rows, of_detections, matches.image, matches.label) for rows in self.kept),
        )

    @cached_property
    def by_class(self) -> Tally:
        label = self.matches.label
        tp, fp = (np.bincount(label.take(rows), minlength=len(self.asked)) for rows in self.kept)
        return Tally(self.matches.objects[0] * self.asked, tp * self.asked, fp * self.asked)

    @cached_property
    def by_image(self) -> Tally:
        return self.tally(self.matches.image, self.matches.object_image, len(self.matches.images))

    @cached_property
    def class_rates(self) -> ClassRates:
        if self.matches.protocol.summary != "ultralytics" or self.matches.protocol.no_scores:
            return self.by_class.rates()
        from detmap.scoring import ultralytics_point

        at = self.matches.layout.bit(self.threshold)
        if self.choice.chosen_by == ultralytics_point.CHOSEN_BY:
            return ultralytics_point.interpolated_rates(self.matches, at, self.choice.confidence)
        return ultralytics_point.counted_rates(self.matches, at, self.by_class)

    def operating_point(self) -> OperatingPoint:
        matches = self.matches
        choice = self.choice
        point = operating_point(self.by_class, self.class_rates, choice, self.iou, matches.classes)
        if targets := choice.targets.given():
            from detmap.scoring.rates import meets_targets

            point.update(
                targets=targets, targets_met=meets_targets(matches, self.threshold, choice)
            )
        return point

    # Rows. These need the shapes.

    @property
    def overlaps(self) -> Overlaps:
        if self.shapes is None:
            assert isinstance(self.source, NoShapes)
            raise self.source.refusal("it gives only counts by class and by image")
        return self.shapes

    @property
    def detections(self) -> int:
        """How many there are, which is the row of the first object."""
        return len(self.matches.score)

    @cached_property
    def image(self) -> Indices:
        return np.append(self.matches.image, self.matches.object_image)

    @cached_property
    def label(self) -> Indices:
        return np.append(self.matches.label, self.matches.object_label)

    @cached_property
    def table(self) -> Table:
        overlaps = self.overlaps
        nearest = overlaps.nearest
        hits, false = self.kept
        first = self.detections
        counted = self.matches.counted()
        found = np.zeros(len(counted), bool)
        found[overlaps.matched[hits]] = True
        missed = np.flatnonzero(counted & ~found)

        # An object shares the fate of the detection that came closest to finding it.
        claimant = overlaps.claimant
        of_objects = np.append(nearest.kind, np.uint8(Outcome.UNSEEN))[claimant]
        of_objects[(of_objects == Outcome.HIT) & ~found] = Outcome.LOW_SCORE
        of_objects[~counted] = Outcome.IGNORED
        reason = np.append(nearest.kind, of_objects)
        partner = np.append(
            np.where(nearest.member == NONE, NONE, first + nearest.member), claimant
        )
        overlap = np.append(nearest.overlap, np.append(nearest.overlap, np.nan)[claimant])

        ignored = np.flatnonzero(overlaps.ignored)
        reason[ignored] = Outcome.IGNORED
        partner[ignored] = NONE
        overlap[ignored] = np.nan

        # A false positive on a missed object of another class is a mix-up, whatever else is near.
        rows, members, shared = overlaps.mix_ups(false, missed)
        for one, other in (rows, first + members), (first + members, rows):
            reason[one] = Outcome.CLASS
            partner[one] = other
            overlap[one] = shared

        outcome = reason.copy()
        outcome[first + missed] = Outcome.MISSED
        return Table(outcome, reason, partner, overlap)

    @cached_property
    def confusion_matrix(self) -> ConfusionMatrix:
        from detmap.evaluation.outcomes.confusion import matrix_of

        return matrix_of(self)

    def shown(self, rows: Array) -> Bools:
        """An object always is, and a detection if it reaches the confidence."""
        return np.asarray(self._shown[rows])

    @cached_property
    def _shown(self) -> Bools:
        return np.append(self.confident, np.ones(len(self.matches.object_label), bool))

    @cached_property
    def listed(self) -> Array:
        """The rows that a gallery can show. A true positive stands for its object too."""
        objects = self.table.outcome[self.detections :] != Outcome.HIT
        rows = np.flatnonzero(np.append(self.confident, objects))
        return rows if self.chosen is None else rows[self.chosen[self.label[rows]]]

    def is_error(self, rows: Array) -> Bools:
        return self.shown(rows) & (self.table.outcome[rows] <= Outcome.MISSED)

    def on_image(self, image: int) -> Array:
        """Its rows that are shown, in the classes asked about."""
        order, starts = self.overlaps.by_image
        rows = order[:0] if image == NONE else order[starts[image] : starts[image + 1]]
        return np.asarray(rows[self.shown(rows) & self.asked[self.label[rows]]])

    def scores(self, rows: Array) -> Floats:
        """NaN for an object, and for NONE."""
        scores = np.full(len(rows), np.nan)
        detected = (rows < self.detections) & (rows != NONE)
        scores[detected] = self.matches.score[rows[detected]]
        return scores

    def boxes(self, rows: Array) -> Floats2D:
        """As xywh."""
        found = self.overlaps.detections
        objects = self.overlaps.objects
        detected = rows < len(found)
        boxes = np.empty((len(rows), 4))
        boxes[detected] = as_xywh(found.boxes[rows[detected]], found.box_format)
        boxes[~detected] = as_xywh(objects.boxes[rows[~detected] - len(found)], objects.box_format)
        return boxes
