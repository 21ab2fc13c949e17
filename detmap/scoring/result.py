"""The outcome of an evaluation."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, ClassVar

from detmap.errors import InputError, counted
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols.metrics import FREQUENCIES, summary_of
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.answer import Answer
from detmap.scoring.reading import Reading
from detmap.scoring.rows import Bootstrap, ClassRow, OnRequest, OperatingPoint, SliceRow
from detmap.scoring.targets import Targets
from detmap.support import display, export
from detmap.support.checks import check_choice

_BOOTSTRAP_NOTE = (
    "Intervals are from {replicates:,} resamples of the {units}, with seed {seed}. They reach further "
    "down than up, because AP runs high on a finite sample."
)
_SLICE_TITLE = (
    "Slices. Overall is the AP of the same classes on all images; precision and recall are pooled."
)
_SLICE_HEADER = "Attribute", "Value", "Images", "Objects", "AP", "Overall", "AP50"
_PLOTS = "precision_recall", "by_confidence", "froc", "miss_rate", "ap_by_iou"
NO_VALUE = "(no value)"
_CLASS_COLUMNS = ("id", "name", "objects", "AP", "AP50", "precision", "recall", "f1")


@dataclass(frozen=True, repr=False)
class Result(Answer):
    """The scores. `metrics["AP"]` is the mAP. docs/results.md describes each field."""

    _INTERNAL: ClassVar[tuple[str, ...]] = "accumulated", "flags", "matches"

    protocol: str
    metrics: dict[str, float | None]
    stats: list[float]
    per_class: list[ClassRow]
    operating_point: OperatingPoint
    settings: dict[str, Any]
    deviations: list[str]
    warnings: list[str]
    accumulated: Accumulated = field(compare=False)
    flags: Matches | None = field(compare=False)
    intervals: OnRequest[dict[str, list[float] | None] | None] = None
    bootstrap: OnRequest[Bootstrap | None] = None
    slices: OnRequest[list[SliceRow] | None] = None
    # Two results are equal if they score alike, from whatever kind of file.
    reading: OnRequest[Reading | None] = field(default=None, compare=False)
    headline: str = "AP"

    @property
    def matches(self) -> Matches:
        if self.flags is None:
            raise InputError(
                "this result was stored without its matches. For curves and analyses, score again."
            )
        return self.flags

    def to_flat_dict(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Plain numbers by name, for a logger. Whatever is undefined is left out.

        As MLflow needs, every key can be the path of a file of its own.
        """
        point = self.operating_point
        flat = self.metrics | {
            name: point[name] for name in ("confidence", "precision", "recall", "f1")
        }
        flat |= {f"pooled_{name}": value for name, value in point.pooled.items()}
        for name, interval in (self.intervals or {}).items():
            flat |= dict(zip([f"{name}_low", f"{name}_high"], interval or [], strict=False))
        paths: dict[tuple[str, ...], float | None] = {
            (name,): value for name, value in flat.items()
        }
        for row in self.slices or []:
            paths["AP_by_slice", row.attribute, row.value or NO_VALUE] = row.AP
        names = Counter(row.name for row in self.per_class)
        for own in self.per_class if per_class else []:
            name = own.name + (f" {own.id}" if names[own.name] > 1 else "")
            paths["AP_by_class", name] = own.AP
        keys = export.safe_paths(list(paths))
        pairs = zip(keys, paths.values(), strict=True)
        return {prefix + key: value for key, value in pairs if value is not None}

    def to_frame(self, table: str = "classes") -> Any:
        """A pandas frame with a row for each of the `classes`, or of the `slices`."""
        return export.as_frame(self._columns(table))

    def to_csv(self, path: str | os.PathLike[str], table: str = "classes") -> None:
        """Write the same rows as `to_frame` gives."""
        with self._writing():
            export.write_csv(self._columns(table), path)

    def plot(self, kind: str = "precision_recall", ax: Any = None, **options: Any) -> Any:
        """Draw `precision_recall`, `by_confidence`, `froc`, `miss_rate` or `ap_by_iou` of `detmap.plots`."""
        return self._drawn(kind, _PLOTS, ax, **options)

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, ["classes", "slices"] if self.slices else ["classes"], "table")
        rows = self.per_class if table == "classes" else self.slices or []
        columns = export.of_rows(rows, list(rows[0]) if rows else _CLASS_COLUMNS)
        for end, name in enumerate(["AP_low", "AP_high"] if "interval" in columns else []):
            columns[name] = [interval and interval[end] for interval in columns["interval"]]
        columns.pop("interval", None)
        return columns

    def _blocks(self) -> list[display.Block]:
        accumulated, protocol = self.accumulated, self.accumulated.protocol
        sizes = [
            counted(accumulated.images, "image"),
            counted(int(accumulated.objects[0].sum()), "countable object"),
            counted(accumulated.detections, "detection"),
        ]
        if accumulated.past_limit:
            per = "class" if protocol.max_per_class else "image and class"
            per = "image" if protocol.max_per_image else per
            sizes.append(f"{accumulated.past_limit:,} of them past the limit per {per}")
        geometry = f", {protocol.geometry}" if protocol._spec.fields else ""
        resampled = Bootstrap(self.bootstrap or {})
        empty = sum(row.AP is None for row in self.per_class)
        return [
            f"Protocol {self.protocol}{geometry}: {', '.join(sizes)}",
            *([self.reading.line()] if self.reading else []),
            *self._deviation_lines(),
            self._metric_table(),
            *([f"The benchmark's own figure is {self.headline}."] if self.headline != "AP" else []),
            self._class_table(),
            *([f"Classes with no objects, not listed or averaged: {empty:,}"] if empty else []),
            *_point_blocks(self.operating_point),
            self._slice_table(),
            *([_BOOTSTRAP_NOTE.format(**resampled, units=resampled.units)] if resampled else []),
        ]

    def _metric_table(self) -> display.Table:
        header = ["Metric", self.accumulated.protocol._spec.overlap, "Area", "Limit", "Value"]
        scopes = self._scopes()
        rows = [[name, *scopes[name], display.decimal(v, 6)] for name, v in self.metrics.items()]
        table = display.Table(header, rows, text_columns=3)
        if not self.intervals:
            return table
        spans = {name: display.span(interval) for name, interval in self.intervals.items()}
        return table.with_column("95% interval", [spans.get(name, "") for name in self.metrics])

    def _class_table(self) -> display.Table:
        listed = [row for row in self.per_class if row.AP is not None]
        rows = [
            [row.name, f"{row.objects:,}", *(display.decimal(row[c]) for c in _CLASS_COLUMNS[3:])]
            for row in listed
        ]
        table = display.Table(["Class", "Objects", "AP", "AP50", "Precision", "Recall", "F1"], rows)
        if not self.intervals:
            return table
        spans = ["too few objects" if row.thin else display.span(row.interval) for row in listed]
        return table.with_column("AP's 95% interval", spans)

    def _slice_table(self) -> display.Table:
        slices = self.slices or []
        figures = "AP", "AP_same_classes", "AP50", "precision", "recall"
        rows = [
            [row.attribute, row.value or NO_VALUE, f"{row.images:,}", f"{row.objects:,}"]
            + [display.decimal(row[name]) for name in figures]
            for row in slices
        ]
        table = display.Table(
            [*_SLICE_HEADER, "Precision", "Recall"], rows, _SLICE_TITLE, text_columns=2
        )
        if not self.bootstrap:
            return table
        return table.with_column("AP's 95% interval", [display.span(r.interval) for r in slices])

    def _scopes(self) -> dict[str, tuple[str, str, str]]:
        """The IoU, the objects and the limit behind each metric."""
        protocol, scopes = self.accumulated.protocol, {}
        lowest, *higher = protocol.iou_thresholds
        every_iou = f"{lowest:.2f}:{higher[-1]:.2f}" if higher else f"{lowest:.2f}"
        for metric in summary_of(protocol).metrics:
            iou = every_iou if metric.iou is None else f"{metric.iou:.2f}"
            if metric.kind in protocol.metrics:
                iou = f"{protocol.iou_thresholds[operating_threshold(protocol)]:.2f}"
            objects = str([*protocol.area_ranges, *protocol.subsets][metric.area][0])
            objects = objects if metric.area else protocol.main_subset or objects
            if metric.frequency:
                objects += f", {FREQUENCIES[metric.frequency]} classes"
            limit = metric.limit or protocol._headline_limit or "none"
            scopes[metric.name] = iou, objects, str(limit)
        return scopes

    def __repr__(self) -> str:
        return f"<Result {self.protocol}: {self.headline} {display.decimal(self.metrics[self.headline], 4)}>"


def _point_blocks(point: OperatingPoint) -> list[display.Block]:
    pooled = point.pooled
    errors = pooled.fp + pooled.fn
    pooled_f1 = 2 * pooled.tp / (2 * pooled.tp + errors) if pooled.tp + errors else None
    counts = [f"{count:,}" for count in (pooled.tp, pooled.fp, pooled.fn)]
    means = map(display.decimal, (point.precision, point.recall, point.f1))
    rates = map(display.decimal, (pooled.precision, pooled.recall, pooled_f1))
    rows = [["Mean over classes", *means], ["Pooled counts", *rates, *counts]]
    title = f"Operating point: {point.phrase()}, at IoU {point.iou:g}"
    blocks: list[display.Block] = [
        display.Table(["", "Precision", "Recall", "F1", "TP", "FP", "FN"], rows, title)
    ]
    if "unlabelled" in point:
        blocks.append(point.unlabelled.sentence())
    if "targets" in point:
        scope = "for every class" if point.confidence is None else "pooled"
        verdict = "met" if point["targets_met"] else "NOT MET"
        blocks.append(f"Target of {Targets(**point['targets'])}, {scope}: {verdict}")
    return blocks
