"""What `threshold` returns."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import detmap
from detmap.io.saved.threshold_file import FORMAT_VERSION
from detmap.scoring.answer import Answer
from detmap.scoring.rows import Counts, OnRequest, Row, Unlabelled
from detmap.scoring.targets import Targets
from detmap.support import display, export
from detmap.support.advice import for_caller
from detmap.support.atomic import write_text

RATES = "precision", "recall", "fp_per_image"
_HEADER = "Confidence", "Precision", "Recall", "FP per image", "TP", "FP", "FN"
_FURTHER = {
    "expected_precision": "Expected precision",
    "expected_fp_per_image": "Expected FP per image",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "false_alarms": "False alarms",
    "cost": "Cost per image",
    "MAE": "MAE",
    "RMSE": "RMSE",
    "bias": "Bias",
}


class Point(Counts):
    """What deploying at one confidence gives."""

    confidence: float | None  # None when each class has its own
    fp_per_image: float
    interval: dict[str, list[float]] | None
    assured: dict[str, float] | None
    expected_precision: OnRequest[float | None]
    expected_fp_per_image: OnRequest[float | None]
    sensitivity: OnRequest[float | None]
    specificity: OnRequest[float | None]
    false_alarms: OnRequest[float | None]
    cost: OnRequest[float | None]
    MAE: OnRequest[float | None]
    RMSE: OnRequest[float | None]
    bias: OnRequest[float | None]


class ClassPoint(Point):
    id: int | str
    name: str
    met: bool


class ClassMean(Row):
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True, repr=False)
class ThresholdChoice(Answer):
    """Keep the detections that score `confidence` or more. docs/thresholds.md has the fields."""

    _INTERNAL = ("shortfall",)

    protocol: str
    iou: float
    chosen_by: str
    targets: dict[str, float]
    assurance: float | None
    met: bool
    confidence: float
    pooled: Point
    class_mean: ClassMean
    neighbours: list[Point]
    per_class: list[ClassPoint] | None
    deviations: list[str]
    warnings: list[str]
    unlabelled: OnRequest[Unlabelled | None] = None
    prevalence: OnRequest[float | None] = None
    resampled: OnRequest[str | None] = None  # the groups that the intervals take as independent

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap threshold --json` prints, and that `save` writes."""
        return {"kind": "threshold"} | super().to_dict() | {"format_version": FORMAT_VERSION}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the choice, for `evaluate(confidence=path)` to check other data at."""
        with self._writing():
            write_text(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")

    def to_frame(self) -> Any:
        """A pandas frame with a row for each class's choice, or else for each confidence nearby."""
        named = ["id", "name", "met"] if self.per_class else []
        names = [*named, "confidence", *RATES, "tp", "fp", "fn"]
        rows = self.per_class or self.neighbours or [self.pooled]
        further = {name: [row.get(name) for row in rows] for name in _further_in(rows)}
        return export.as_frame(export.of_rows(rows, names) | further)

    def plot(self, ax: Any = None) -> Any:
        """Draw the precision and recall of the choice and of those nearby, and return the Axes."""
        return detmap.plots.trade_offs(self, ax)

    @property
    def shortfall(self) -> str:
        """Say how close the best point comes."""
        wanted = f"{Targets(**self.targets)}" + (
            f" with assurance {self.assurance:g}" if self.assurance else ""
        )
        if self.per_class is not None:
            missed = sum(not row["met"] for row in self.per_class)
            return (
                f"for {missed} of {len(self.per_class)} classes, no confidence gives {wanted}. "
                "Their closest is shown."
            )
        reached = self.pooled["assured"] or self.pooled
        names = [*RATES, *_further_in([reached])]
        figures = ", ".join(
            f"{name.replace('_', ' ')} {display.decimal(reached.get(name))}" for name in names
        )
        verb = "assures" if self.assurance else "gives"
        return f"no confidence gives {wanted}. The closest, {self.confidence!r}, {verb} {figures}."

    def _blocks(self) -> list[display.Block]:
        pooled, mean = self.pooled, self.class_mean
        headline = f"Confidence {self.confidence!r}"
        if self.per_class is not None:
            headline = "A confidence per class"
        blocks: list[display.Block] = [
            f"{headline}: {self.chosen_by}" + ("" if self.met else " (NOT MET)"),
            f"Keep detections that score at least that. Protocol {self.protocol}, IoU "
            f"{self.iou:g}.",
            *self._deviation_lines(),
        ]
        if self.per_class is not None:
            rows = [[row.name, *_cells(row), *_intervals(row)[:2]] for row in self.per_class]
            table = display.Table(["Class", *_HEADER, "Precision 95%", "Recall 95%"], rows)
            table = _with_further(table, self.per_class)
            met = [("yes" if row.met else "NO") if self.targets else "-" for row in self.per_class]
            blocks.append(table.with_column("Met", met))
            blocks.append(f"Any other class uses the overall choice, {self.confidence!r}.")
        summary = [["Pooled counts", *_cells(pooled)[1:]]]
        if pooled.interval:
            summary.append(["  95% interval", *_intervals(pooled)])
        if pooled.assured:
            summary.append(
                ["  assured on new data", *(display.decimal(pooled.assured.get(n)) for n in RATES)]
            )
        summary.append(["Mean over classes", *map(display.decimal, (mean.precision, mean.recall))])
        nearby = display.Table(
            _HEADER, list(map(_cells, self.neighbours)), "Trade-offs nearby, pooled"
        )
        blocks += [display.Table(["", *_HEADER[1:]], summary), _further_table(pooled)]
        if self.resampled:
            blocks.append(f"The intervals take {self.resampled} as the sample.")
        if self.unlabelled:
            remedy = " To set the targets for the others alone, name those with --classes."
            blocks.append(self.unlabelled.sentence() + (for_caller(remedy) if self.targets else ""))
        return [*blocks, _with_further(nearby, self.neighbours)]


def _cells(point: Point) -> list[str]:
    rates = (display.decimal(point[name]) for name in RATES)
    return [repr(point.get("confidence")), *rates, *(f"{point[n]:,}" for n in ("tp", "fp", "fn"))]


def _intervals(point: Point) -> list[str]:
    return [_span(point, name) for name in RATES]


def _span(point: Point, name: str) -> str:
    ends = (point.interval or {}).get(name)
    return "{:.3f}-{:.3f}".format(*ends) if ends else "-"


def _further_in(points: Sequence[Mapping[str, Any]]) -> list[str]:
    return [name for name in _FURTHER if any(name in point for point in points)]


def _with_further(table: display.Table, points: Sequence[Point]) -> display.Table:
    for name in _further_in(points):
        table = table.with_column(
            _FURTHER[name], [display.decimal(own.get(name)) for own in points]
        )
    return table


def _further_table(point: Point) -> display.Table:
    names = _further_in([point])
    rows = [[_FURTHER[name], display.decimal(point[name]), _span(point, name)] for name in names]
    table = display.Table(["", "Value", "95% interval"], rows)
    if not point.assured:
        return table
    return table.with_column("Assured", [display.decimal(point.assured.get(n)) for n in names])
