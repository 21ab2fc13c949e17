"""The outcome of an evaluation."""

from __future__ import annotations

import copy
import csv
import io
import os
from dataclasses import dataclass, field
from typing import Any

from detmap import tables
from detmap.errors import InputError, counted
from detmap.figures import ClassFigures, OperatingPoint
from detmap.files import write_text
from detmap.matches import Matches
from detmap.tallies import Tallies
from detmap.targets import Targets
from detmap.version import __version__

FORMAT_VERSION = 1
FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_CLASS_COLUMNS = ("id", "name", "objects", "AP", "AP50", "precision", "recall", "f1")


@dataclass(frozen=True, repr=False)
class Result(tables.Printed):
    """The scores. docs/results.md describes each field."""

    protocol: str
    metrics: dict[str, float | None]
    stats: list[float]
    per_class: list[ClassFigures]
    operating_point: OperatingPoint
    settings: dict[str, Any]
    deviations: list[str]
    warnings: list[str]
    _tallies: Tallies = field(compare=False)
    _flags: Matches | None = field(compare=False)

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
        )
        return {
            "format_version": FORMAT_VERSION,
            **{name: copy.deepcopy(getattr(self, name)) for name in names},
            "detmap_version": __version__,
            "warnings": list(self.warnings),
        }

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write one row per class."""
        text = io.StringIO()
        rows = ([_as_cell(row[column]) for column in _CLASS_COLUMNS] for row in self.per_class)
        csv.writer(text).writerows([_CLASS_COLUMNS, *rows])
        write_text(path, text.getvalue())

    def _blocks(self) -> list[tables.Block]:
        tallies, past = self._tallies, self._tallies.past_limit
        per = "image" if tallies.protocol.max_per_image else "image and class"
        geometry = "" if tallies.protocol.geometry == "bbox" else f", {tallies.protocol.geometry}"
        sizes = [
            counted(tallies.images, "image"),
            counted(int(tallies.objects[0].sum()), "countable object"),
            counted(tallies.detections, "detection"),
            *([f"{past:,} of them past the limit per {per}"] if past else []),
        ]
        summary = [
            [name, *self._scope(name), tables.decimal(value, 6)]
            for name, value in self.metrics.items()
        ]
        classes = [
            [row.name, f"{row.objects:,}", *(tables.decimal(row[c]) for c in _CLASS_COLUMNS[3:])]
            for row in self.per_class
            if row.AP is not None
        ]
        overlap = "OKS" if tallies.protocol.geometry == "keypoints" else "IoU"
        empty = len(self.per_class) - len(classes)
        return [
            f"Protocol {self.protocol}{geometry}: {', '.join(sizes)}",
            *(f"Differs from the standard: {deviation}" for deviation in self.deviations),
            tables.Table(["Metric", overlap, "Area", "Limit", "Value"], summary, text_columns=3),
            tables.Table(["Class", "Objects", "AP", "AP50", "Precision", "Recall", "F1"], classes),
            *([f"Classes with no objects, not listed or averaged: {empty:,}"] if empty else []),
            *_point_blocks(self.operating_point),
        ]

    def _scope(self, metric: str) -> list[str]:
        """The IoU, area range and limit behind a metric's name."""
        protocol = self._tallies.protocol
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
        return f"<Result {self.protocol}: AP {tables.decimal(self.metrics['AP'], 4)}>"


def _point_blocks(point: OperatingPoint) -> list[tables.Block]:
    pooled = point.pooled
    errors = pooled.fp + pooled.fn
    pooled_f1 = 2 * pooled.tp / (2 * pooled.tp + errors) if pooled.tp + errors else None
    counts = (f"{count:,}" for count in (pooled.tp, pooled.fp, pooled.fn))
    rows = [
        [
            "Mean over classes",
            *map(tables.decimal, (point.precision, point.recall, point.f1)),
            "",
            "",
            "",
        ],
        [
            "Pooled counts",
            *map(tables.decimal, (pooled.precision, pooled.recall, pooled_f1)),
            *counts,
        ],
    ]
    confidence = "per class" if point.confidence is None else f"{point.confidence:.6g}"
    title = f"Operating point: confidence {confidence} ({point.chosen_by}), at IoU {point.iou:g}"
    blocks: list[tables.Block] = [
        tables.Table(["", "Precision", "Recall", "F1", "TP", "FP", "FN"], rows, title)
    ]
    if "targets" in point:
        scope = "for every class" if point.confidence is None else "pooled"
        verdict = "met" if point["targets_met"] else "NOT MET"
        blocks.append(f"Target of {Targets(**point['targets'])}, {scope}: {verdict}")
    return blocks


def _as_cell(value: object) -> object:
    """Keep a spreadsheet from running a user's text as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
