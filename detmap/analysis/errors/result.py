"""What `find_errors` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detmap.analysis.errors.calibration import Calibration
from detmap.analysis.errors.costs import ErrorCost
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import ConfusionMatrix
from detmap.evaluation.outcomes.tables import columns_of
from detmap.evaluation.outcomes.vocabulary import MEANINGS
from detmap.scoring.answer import Answer
from detmap.scoring.rows import OperatingPoint, Row
from detmap.support import display, export
from detmap.support.checks import check_choice
from detmap.support.dtypes import Ints2D

TABLES = "images", "detections", "missed"
MOST_CLASSES_IN_JSON = 500
_QUESTIONS = {
    "class": "is the label's class wrong?",
    "localisation": "is the label's box loose?",
    "both": "is a label missing?",
    "background": "is a label missing?",
}


class Confusion(Row):
    true: str
    predicted: str
    count: int


class ImageRow(Row):
    image_id: int | str
    file_name: str
    objects: int
    tp: int
    fp: int
    fn: int
    errors: int  # fp + fn


class DetectionRow(Row):
    """Its class is `row["class"]`, since that word cannot be an attribute."""

    detection: int
    image_id: int | str
    file_name: str
    score: float
    x: float
    y: float
    w: float
    h: float
    outcome: str
    deployed: bool
    object: int
    object_class: str | None
    iou: float | None


@dataclass(frozen=True, repr=False, eq=False)
class ErrorAnalysis(Answer):
    """What costs AP, and where. docs/errors.md describes each field."""

    _INTERNAL = "matrix", "tables", "overlap", "sized"

    protocol: str
    iou: float
    AP: float  # or whatever `metric` names
    errors: list[ErrorCost]
    bounds: dict[str, float]
    operating_point: OperatingPoint
    confusions: list[Confusion]
    calibration: Calibration | None
    possible_label_errors: list[DetectionRow]
    worst_images: list[ImageRow]
    deviations: list[str]
    warnings: list[str]
    matrix: ConfusionMatrix
    tables: Outcomes | dict[str, export.Columns]  # the columns, once it has been pickled
    overlap: str  # IoU or OKS
    sized: bool  # whether the boxes are in pixels
    metric: str = "AP"

    @property
    def confusion_labels(self) -> list[str]:
        return list(self.matrix.labels)

    @property
    def confusion_matrix(self) -> Ints2D:
        """Counts at the operating point: a row per true class, a column per predicted one."""
        return self.matrix.dense()

    def to_frame(self, table: str = "images") -> Any:
        """A pandas frame with a row for each of the `images`, `detections` or `missed` objects."""
        return export.as_frame(self._columns(table))

    def to_csv(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write images.csv, detections.csv and missed.csv, and return the paths."""
        paths = [Path(folder, f"{table}.csv") for table in TABLES]
        with self._writing():
            for table, path in zip(TABLES, paths, strict=True):
                export.write_csv(self._columns(table), path)
        return paths

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap errors --json` prints."""
        small = len(self.confusion_labels) <= MOST_CLASSES_IN_JSON + 1
        matrix = {
            "labels": self.confusion_labels,
            "matrix": self.confusion_matrix.tolist() if small else None,
            "cells": self.matrix.cells.tolist(),
        }
        return super().to_dict() | {"confusion": matrix}

    def plot(self, kind: str = "error_costs", ax: Any = None) -> Any:
        """Draw `error_costs`, `confusion` or `reliability`, and return the matplotlib Axes."""
        return self._drawn(kind, ("error_costs", "confusion", "reliability"), ax)

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, TABLES, "table")
        return (
            self.tables[table] if isinstance(self.tables, dict) else columns_of(self.tables, table)
        )

    def _storable(self) -> ErrorAnalysis:
        return replace(self, tables={table: self._columns(table) for table in TABLES})

    def _blocks(self) -> list[display.Block]:
        point = self.operating_point
        pooled = point.pooled
        return [
            f"Protocol {self.protocol}: {self.metric} {self.AP:.4f} at {self.overlap} {self.iou:g}",
            *self._deviation_lines(),
            self._costs(),
            f"With no false positives {self.metric} would gain {self.bounds['false_positives']:.4f}, and "
            f"with no misses {self.bounds['false_negatives']:.4f}. The costs do not add up.",
            f"Deployed at {point.phrase()}: {pooled.tp:,} true positives, {pooled.fp:,} false "
            f"positives, {pooled.fn:,} misses.",
            *([point.unlabelled.sentence()] if "unlabelled" in point else []),
            *self._details().values(),
        ]

    def _costs(self) -> display.Table:
        ranked = sorted(
            zip(self.errors, MEANINGS.values(), strict=True), key=lambda pair: -pair[0].cost
        )
        rows = [
            [row.kind, meaning, f"{row.cost:.4f}", f"{row.count:,}", f"{row.deployed:,}"]
            for row, meaning in ranked
        ]
        return display.Table(
            ["Error", "Meaning", f"{self.metric} lost", "In all", "Deployed"], rows, text_columns=2
        )

    def _details(self) -> dict[str, display.Table]:
        swaps = [[row.true, row.predicted, f"{row.count:,}"] for row in self.confusions]
        bins = []
        for b in self.calibration.bins if self.calibration else []:
            means = f"{b.score:.3f}", f"{b.precision:.3f}"
            bins.append([f"{b.low:.1f} to {b.high:.1f}", f"{b.detections:,}", *means])
        ece = display.decimal(self.calibration.ece if self.calibration else None)
        places = 0 if self.sized else 3
        has_scores = self.metric == "AP"
        doubts = []
        for row in self.possible_label_errors:
            box = ", ".join(
                f"{round(row[side], places) + 0.0:.{places}f}" for side in "xywh"
            )  # no -0
            classes = row["class"], row.object_class or "-"
            score = [f"{row.score:.3f}"] * has_scores
            doubts.append([row.file_name, *classes, _QUESTIONS[row.outcome], box, *score])
        worst = []
        for image in self.worst_images:
            counts = image.objects, image.fp, image.fn, image.errors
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
                [
                    "Image",
                    "Detected",
                    "Labelled",
                    "Check",
                    "Box (x, y, w, h)",
                    *["Score"] * has_scores,
                ],
                doubts,
                f"Possible label errors: {'the most confident' if has_scores else 'some'} false positives",
                5,
            ),
            "worst": display.Table(
                ["Image", "Objects", "False positives", "Misses", "Errors"], worst, "Worst images"
            ),
        }
