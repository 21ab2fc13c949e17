"""`find_errors`: what costs the most AP, and where to look."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from detmap.analysis.errors import kinds as error_kinds
from detmap.analysis.errors import tables as error_tables
from detmap.analysis.errors.kinds import DUPLICATE, MEANINGS, ErrorCost, Kinds
from detmap.analysis.errors.tables import DetectionRow, ImageRow, as_rows
from detmap.errors import InputError, counted, show
from detmap.evaluation.confusion import (
    Calibration,
    Confusion,
    between_classes,
    calibration,
    confusion,
    mix_ups,
)
from detmap.evaluation.inputs import BY_DEFAULT, Inputs
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.pipeline import Evaluation, Pipeline, pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.protocols import Protocol
from detmap.protocols.standard import deviations
from detmap.scoring.accumulate import envelopes
from detmap.scoring.answer import Answer
from detmap.scoring.measures import Scope, mean_ap
from detmap.scoring.rows import OperatingPoint
from detmap.support import display, export
from detmap.support.checks import check_choice, check_count
from detmap.support.dtypes import Ints2D

TABLES = "images", "detections", "missed"
MOST_CLASSES_IN_JSON = 500
CLASSES_DRAWN = 12
_QUESTIONS = {
    "class": "is the label's class wrong?",
    "localisation": "is the label's box loose?",
    "both": "is a label missing?",
    "background": "is a label missing?",
}


@dataclass(frozen=True, repr=False, eq=False)
class ErrorAnalysis(Answer):
    """What costs AP, and where. docs/errors.md describes each field."""

    protocol: str
    iou: float
    AP: float
    errors: list[ErrorCost]
    bounds: dict[str, float]
    operating_point: OperatingPoint
    confusions: list[Confusion]
    calibration: Calibration | None
    possible_label_errors: list[DetectionRow]
    worst_images: list[ImageRow]
    deviations: list[str]
    warnings: list[str]
    _outcomes: Outcomes = field(repr=False)
    _kinds: Kinds = field(repr=False)
    _cells: Ints2D = field(repr=False)

    @classmethod
    def of(cls, run: Evaluation, steps: Pipeline, top: int, rules: Protocol) -> ErrorAnalysis:
        outcomes = Outcomes.of(run, steps)
        return cls._of_kinds(run, outcomes, Kinds.of(outcomes), top, rules)

    @classmethod
    def _of_kinds(
        cls, run: Evaluation, outcomes: Outcomes, kinds: Kinds, top: int, rules: Protocol
    ) -> ErrorAnalysis:
        result = run.result
        if not run.cutoff.matches.counted().any():
            raise InputError(
                "no object in the ground truth counts, so there are no errors to weigh.\n"
                "Check that it is the annotated split."
            )
        cells = confusion(outcomes, mix_ups(outcomes))
        swaps = between_classes(cells, outcomes)[:top]
        doubtful = np.flatnonzero(outcomes.false & outcomes.judged & (kinds.kind != DUPLICATE))
        doubtful = doubtful[np.argsort(-outcomes.found.score[doubtful], kind="stable")[:top]]
        errors = outcomes.per_image["errors"]
        worst = np.argsort(-errors, kind="stable")[: min(top, np.count_nonzero(errors))]
        names = outcomes.class_names
        confused = {
            "true": names(swaps[:, 0]),
            "predicted": names(swaps[:, 1]),
            "count": swaps[:, 2],
        }
        matches = run.cutoff.matches
        at_iou = Scope.at(run.cutoff.threshold)
        return cls(
            rules.name,
            outcomes.iou,
            mean_ap(matches, envelopes(matches, areas=1)[0], at_iou) or 0.0,
            *error_kinds.costs(outcomes, kinds),
            result.operating_point,
            as_rows(Confusion, confused),
            calibration(outcomes),
            as_rows(DetectionRow, error_tables.detections(outcomes, kinds, doubtful)),
            as_rows(ImageRow, {name: column[worst] for name, column in outcomes.per_image.items()}),
            deviations(rules) + run.loaded.remarks.deviations,
            [*result.warnings, *_of_limit(outcomes, kinds)],
            outcomes,
            kinds,
            cells,
        )

    @property
    def confusion_labels(self) -> list[str]:
        return [*self._outcomes.matches.classes.names, "background"]

    @property
    def confusion_matrix(self) -> Ints2D:
        """Counts at the operating point: a row per true class, a column per predicted one."""
        matrix = np.zeros([len(self.confusion_labels)] * 2, np.int64)
        matrix[self._cells[:, 0], self._cells[:, 1]] = self._cells[:, 2]
        return matrix

    def to_frame(self, table: str = "images") -> Any:
        """A pandas frame with a row for each of the `images`, `detections` or `missed` objects."""
        return export.as_frame(self._columns(table))

    def to_csv(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write images.csv, detections.csv and missed.csv, and return the paths."""
        paths = [Path(folder, f"{table}.csv") for table in TABLES]
        for table, path in zip(TABLES, paths, strict=True):
            export.write_csv(self._columns(table), path)
        return paths

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap errors --json` prints."""
        small = len(self.confusion_labels) <= MOST_CLASSES_IN_JSON + 1
        matrix = {
            "labels": self.confusion_labels,
            "matrix": self.confusion_matrix.tolist() if small else None,
            "cells": self._cells.tolist(),
        }
        return super().to_dict() | {"confusion": matrix}

    def _busiest_confusion(self) -> tuple[list[str], Ints2D]:
        """A matrix small enough to draw: the classes with most errors, the rest as one, background."""
        (true, predicted, counts), labels = self._cells.T, self.confusion_labels
        weight = counts * np.where(true != predicted, 1, 1e-9)
        errors = (
            np.bincount(true, weight, len(labels)) + np.bincount(predicted, weight, len(labels))
        )[:-1]
        shown = np.sort(
            np.argsort(-errors, kind="stable")[: min(CLASSES_DRAWN, np.count_nonzero(errors))]
        )
        names = [labels[label] for label in shown]
        if np.count_nonzero(errors) > len(shown):
            names.append("other classes")
        place = np.full(len(labels), len(names) - 1)
        place[shown], place[-1] = np.arange(len(shown)), len(names)
        matrix = np.zeros([len(names) + 1] * 2, np.int64)
        # Where hidden classes meet, hits and mix-ups would add up. So only the mix-ups are counted.
        drawn = (true != predicted) | np.isin(true, shown)
        np.add.at(matrix, (place[true], place[predicted]), counts * drawn)
        return [*names, labels[-1]], matrix

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, TABLES, "table")
        if table == "detections":
            outcomes, rows = self._outcomes, np.argsort(self._outcomes.matches.record)
            rows = rows[outcomes.asked[outcomes.found.label[rows]]]
            return error_tables.detections(outcomes, self._kinds, rows)
        if table == "missed":
            return error_tables.missed(self._outcomes, self._kinds)
        return self._outcomes.per_image

    def _blocks(self) -> list[display.Block]:
        pooled, point = self.operating_point.pooled, self.operating_point
        confidence = "per class" if point.confidence is None else f"{point.confidence:.6g}"
        return [
            f"Protocol {self.protocol}: AP {self.AP:.4f} at "
            f"{self._outcomes.matches.protocol._spec.overlap} {self.iou:g}",
            *self._deviation_lines(),
            self._costs(),
            f"With no false positives AP would gain {self.bounds['false_positives']:.4f}, and "
            f"with no misses {self.bounds['false_negatives']:.4f}. The costs do not add up.",
            f"Deployed at confidence {confidence} ({point.chosen_by}): {pooled.tp:,} true positives, "
            f"{pooled.fp:,} false positives, {pooled.fn:,} misses.",
            *self._unlabelled_lines(),
            *self._details().values(),
        ]

    def _unlabelled_lines(self) -> list[str]:
        if "unlabelled" not in self.operating_point:
            return []
        left_out = "The calibration, the label errors and the worst images leave them out."
        return [f"{self.operating_point.unlabelled.sentence()} {left_out}"]

    def _costs(self) -> display.Table:
        ranked = sorted(zip(self.errors, MEANINGS, strict=True), key=lambda pair: -pair[0].cost)
        rows = [
            [row.kind, meaning, f"{row.cost:.4f}", f"{row.count:,}", f"{row.deployed:,}"]
            for row, meaning in ranked
        ]
        header = ["Error", "Meaning", "AP lost", "In all", "Deployed"]
        table = display.Table(header, rows, text_columns=2)
        if "unlabelled" not in self.errors[0]:
            return table
        labelled = [f"{row.deployed - row.unlabelled:,}" for row, _ in ranked]
        return table.with_column("Deployed, labelled classes", labelled)

    def _details(self) -> dict[str, display.Table]:
        swaps = [[row.true, row.predicted, f"{row.count:,}"] for row in self.confusions]
        bins = []
        for b in self.calibration.bins if self.calibration else []:
            means = f"{b.score:.3f}", f"{b.precision:.3f}"
            bins.append([f"{b.low:.1f} to {b.high:.1f}", f"{b.detections:,}", *means])
        ece = display.decimal(self.calibration.ece if self.calibration else None)
        places = 0 if self._outcomes.objects.sized else 3
        doubts = []
        for row in self.possible_label_errors:
            box = ", ".join(
                f"{round(row[side], places) + 0.0:.{places}f}" for side in "xywh"
            )  # no -0
            classes = row["class"], row.object_class or "-"
            doubts.append(
                [row.file_name, *classes, _QUESTIONS[row.outcome], box, f"{row.score:.3f}"]
            )
        worst = []
        for image in map(ImageRow, self.worst_images):
            counts = image.objects, image.errors - image.fn, image.fn, image.errors
            worst.append([image.file_name, *(f"{count:,}" for count in counts)])
        return {
            "confusions": display.Table(
                ["True class", "Taken for", "Count"], swaps, "Most confused", 2
            ),
            "calibration": display.Table(
                ["Scores", "Detections", "Mean score", "Precision"],
                bins,
                f"Calibration: scores are off by {ece} on average",
            ),
            "doubts": display.Table(
                ["Image", "Detected", "Labelled", "Check", "Box (x, y, w, h)", "Score"],
                doubts,
                "Possible label errors: the most confident false positives",
                5,
            ),
            "worst": display.Table(
                ["Image", "Objects", "False positives", "Misses", "Errors"], worst, "Worst images"
            ),
        }


def _of_limit(outcomes: Outcomes, kinds: Kinds) -> Iterator[str]:
    if count := int((kinds.past_limit >= 0)[outcomes.asked[outcomes.objects.label]].sum()):
        per_image = outcomes.matches.protocol.max_per_image
        yield (
            f"{counted(count, 'missed object')} had a detection, but past the protocol's limit. To "
            "score more of them, pass "
            f"{'--rule max_per_image=N' if per_image else '--max-detections'}."
        )


def find_errors(
    gt: Any,
    dt: Any = None,
    *,
    iou: float | None = None,
    confidence: Any = None,
    top: int = 10,
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> ErrorAnalysis:
    """Sort a model's errors into kinds, weigh each in AP, and list where to look.

    Parameters
    ----------
    gt, dt
        The ground truth and the detections. Each is a path, parsed JSON, a data frame or a dict
        of columns. An `Evaluator` that keeps its shapes stands for both.
    iou
        The overlap that makes a true positive: 0.5, or that of a saved `confidence`.
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where F1 is best.
    top
        The length of each list.
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
        By default they are COCO's, or an `Evaluator`'s own.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    max_detections, class_agnostic
        Each replaces the protocol's own rule.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **input_options
        How to read or narrow the input, such as `box_format`, `names` or `classes`.
        docs/formats.md lists them.

    Returns
    -------
    ErrorAnalysis
        docs/errors.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> [(row.kind, row.count) for row in find_errors(gt, dt + dt).errors if row.count]
    [('duplicate', 1)]
    """
    check_count(top, "top", least=1)
    if np.ndim(iou):  # type: ignore[arg-type]
        raise InputError(f"iou is {show(iou)}. Errors are found at one IoU.")
    inputs = Inputs.of(gt, [dt], 1)
    rules = inputs.rules(protocol, None, max_detections, class_agnostic, geometry, sigmas)
    with pipeline(rules, threads, input_options, confidence) as steps:
        saved = steps.confidence.iou if steps.confidence else None
        if None not in (iou, saved) and iou != saved:
            raise InputError(
                f"the threshold was chosen at IoU {saved:g}. Leave out --iou, or give a number."
            )
        iou = next(choice for choice in (iou, saved, 0.5) if choice is not None)
        at_iou = rules.replace(iou_thresholds=iou, area_ranges=rules.area_ranges[:1])
        [run] = steps.evaluate_each(inputs, at_iou)
        return steps.deliver(ErrorAnalysis.of(run, steps, top, rules))
