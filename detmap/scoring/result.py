"""The outcome of an evaluation."""

from __future__ import annotations

import copy
import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from detmap.errors import InputError, counted
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.rows import ClassRow, OperatingPoint, Row
from detmap.scoring.targets import Targets
from detmap.support import display, export
from detmap.support.checks import check_choice
from detmap.version import __version__

FORMAT_VERSION = 1
FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_BOOTSTRAP_NOTE = (
    "Intervals are from {replicates:,} resamples of the images, with seed {seed}. They reach further "
    "down than up, because AP runs high on a finite sample."
)
_NO_VALUE = "(no value)"
_CLASS_COLUMNS = ("id", "name", "objects", "AP", "AP50", "precision", "recall", "f1")


@dataclass(frozen=True, repr=False)
class Result(display.Printed):
    """The scores. docs/results.md describes each field."""

    protocol: str
    metrics: dict[str, float | None]
    stats: list[float]
    per_class: list[ClassRow]
    operating_point: OperatingPoint
    settings: dict[str, Any]
    deviations: list[str]
    warnings: list[str]
    _accumulated: Accumulated = field(compare=False)
    _flags: Matches | None = field(compare=False)
    intervals: dict[str, list[float] | None] | None = None
    bootstrap: Row | None = None
    slices: list[Row] | None = None

    @property
    def _matches(self) -> Matches:
        if self._flags is None:
            raise InputError(
                "a result from a cluster holds no flags. For curves, score in one process."
            )
        return self._flags

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap eval --json` prints."""
        names = (
            "protocol",
            "metrics",
            "stats",
            "per_class",
            "operating_point",
            "settings",
            "deviations",
            *(
                name
                for name in ("intervals", "bootstrap", "slices")
                if getattr(self, name) is not None
            ),
        )
        return {
            "format_version": FORMAT_VERSION,
            **{name: copy.deepcopy(getattr(self, name)) for name in names},
            "detmap_version": __version__,
            "warnings": list(self.warnings),
        }

    def to_flat_dict(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Plain numbers by name, for a logger. Whatever is undefined is left out."""
        point = self.operating_point
        flat = self.metrics | {
            name: point[name] for name in ("confidence", "precision", "recall", "f1")
        }
        flat |= {f"pooled_{name}": value for name, value in point.pooled.items()}
        for name, interval in (self.intervals or {}).items():
            flat |= dict(zip([f"{name}_low", f"{name}_high"], interval or [], strict=False))
        for row in self.slices or []:
            flat[f"AP/{row['attribute']}/{row['value'] or _NO_VALUE}"] = row["AP"]
        names = Counter(row.name for row in self.per_class)
        for own in self.per_class if per_class else []:
            flat[f"AP/{own.name}" + (f" {own.id}" if names[own.name] > 1 else "")] = own.AP
        return {prefix + name: value for name, value in flat.items() if value is not None}

    def to_frame(self, table: str = "classes") -> Any:
        """A pandas frame with a row for each of the `classes`, or of the `slices`."""
        return export.as_frame(self._columns(table))

    def to_csv(self, path: str | os.PathLike[str], table: str = "classes") -> None:
        """Write the same rows as `to_frame` gives."""
        export.write_csv(self._columns(table), path)

    def _columns(self, table: str) -> export.Columns:
        check_choice(table, ["classes", *["slices"] * bool(self.slices)], "table")
        rows = self.per_class if table == "classes" else self.slices or []
        columns = export.of_rows(rows, list(rows[0]) if rows else _CLASS_COLUMNS)
        for end, name in enumerate(["AP_low", "AP_high"] if "interval" in columns else []):
            columns[name] = [interval and interval[end] for interval in columns["interval"]]
        columns.pop("interval", None)
        return columns

    def _blocks(self) -> list[display.Block]:
        accumulated, past = self._accumulated, self._accumulated.past_limit
        per = "image" if accumulated.protocol.max_per_image else "image and class"
        geometry = (
            "" if accumulated.protocol.geometry == "bbox" else f", {accumulated.protocol.geometry}"
        )
        sizes = [
            counted(accumulated.images, "image"),
            counted(int(accumulated.objects[0].sum()), "countable object"),
            counted(accumulated.detections, "detection"),
            *([f"{past:,} of them past the limit per {per}"] if past else []),
        ]
        extra = ["95% interval"] if self.intervals else []
        summary = [
            [name, *self._scope(name), display.decimal(value, 6)]
            + [
                display.span(self.intervals[name]) if name in self.intervals else ""
                for _ in extra
                if self.intervals
            ]
            for name, value in self.metrics.items()
        ]
        classes = [
            [row.name, f"{row.objects:,}", *(display.decimal(row[c]) for c in _CLASS_COLUMNS[3:])]
            + ["too thin to judge" if row["thin"] else display.span(row["interval"]) for _ in extra]
            for row in self.per_class
            if row.AP is not None
        ]
        overlap = accumulated.protocol._overlap
        empty = len(self.per_class) - len(classes)
        return [
            f"Protocol {self.protocol}{geometry}: {', '.join(sizes)}",
            *(f"Differs from the standard: {deviation}" for deviation in self.deviations),
            display.Table(
                ["Metric", overlap, "Area", "Limit", "Value", *extra], summary, text_columns=3
            ),
            display.Table(
                [
                    "Class",
                    "Objects",
                    "AP",
                    "AP50",
                    "Precision",
                    "Recall",
                    "F1",
                    *(f"AP's {c}" for c in extra),
                ],
                classes,
            ),
            *([f"Classes with no objects, not listed or averaged: {empty:,}"] if empty else []),
            *_point_blocks(self.operating_point),
            self._slice_table(),
            *([_BOOTSTRAP_NOTE.format(**self.bootstrap)] if self.bootstrap else []),
        ]

    def _slice_table(self) -> display.Table:
        figures = ["AP", "AP_same_classes", "AP50", "precision", "recall"]
        extra = ["AP's 95% interval"] * bool(self.bootstrap)
        rows = [
            [
                row["attribute"],
                row["value"] or _NO_VALUE,
                f"{row['images']:,}",
                f"{row['objects']:,}",
            ]
            + [display.decimal(row[name]) for name in figures]
            + [display.span(row["interval"]) for _ in extra]
            for row in self.slices or []
        ]
        header = [
            "Attribute",
            "Value",
            "Images",
            "Objects",
            "AP",
            "Overall",
            "AP50",
            "Precision",
            "Recall",
            *extra,
        ]
        title = "Slices. Overall is the AP of the same classes on all images; precision and recall are pooled."
        return display.Table(header, rows, title, text_columns=2)

    def _scope(self, metric: str) -> list[str]:
        """The IoU, area range and limit behind a metric's name."""
        protocol = self._accumulated.protocol
        thresholds, suffix = protocol.iou_thresholds, metric[2:]
        iou = f"{thresholds[0]:.2f}" + (f":{thresholds[-1]:.2f}" if len(thresholds) > 1 else "")
        area = protocol.area_ranges[0][0]
        limit = str((protocol.max_detections or [protocol.max_per_image or "none"])[-1])
        if suffix in FREQUENCIES:
            return [iou, f"{area}, {FREQUENCIES[suffix]} classes", limit]
        if not suffix.removeprefix("@").isdigit():
            return [iou, protocol._area_suffixes().get(suffix, area), limit]
        if metric.startswith("AP") or (protocol._as_for_keypoints and suffix.isdigit()):
            return [f"0.{suffix}", area, limit]
        return [iou, area, suffix.removeprefix("@")]

    def __repr__(self) -> str:
        return f"<Result {self.protocol}: AP {display.decimal(self.metrics['AP'], 4)}>"


def _point_blocks(point: OperatingPoint) -> list[display.Block]:
    pooled = point.pooled
    errors = pooled.fp + pooled.fn
    pooled_f1 = 2 * pooled.tp / (2 * pooled.tp + errors) if pooled.tp + errors else None
    counts = (f"{count:,}" for count in (pooled.tp, pooled.fp, pooled.fn))
    rows = [
        [
            "Mean over classes",
            *map(display.decimal, (point.precision, point.recall, point.f1)),
            "",
            "",
            "",
        ],
        [
            "Pooled counts",
            *map(display.decimal, (pooled.precision, pooled.recall, pooled_f1)),
            *counts,
        ],
    ]
    confidence = "per class" if point.confidence is None else f"{point.confidence:.6g}"
    title = f"Operating point: confidence {confidence} ({point.chosen_by}), at IoU {point.iou:g}"
    blocks: list[display.Block] = [
        display.Table(["", "Precision", "Recall", "F1", "TP", "FP", "FN"], rows, title)
    ]
    if "targets" in point:
        scope = "for every class" if point.confidence is None else "pooled"
        verdict = "met" if point["targets_met"] else "NOT MET"
        blocks.append(f"Target of {Targets(**point['targets'])}, {scope}: {verdict}")
    return blocks
