"""The outcome of an evaluation."""

from __future__ import annotations

import copy
import csv
import io
import os
from dataclasses import dataclass, field
from typing import Any

from detmap import tables
from detmap.figures import ClassFigures, OperatingPoint
from detmap.files import write_text
from detmap.matches import Matches
from detmap.version import __version__

FORMAT_VERSION = 1
_CLASS_COLUMNS = ("id", "name", "objects", "AP", "AP50", "precision", "recall", "f1")


@dataclass(frozen=True, repr=False)
class Result:
    """The scores. docs/results.md describes each field."""

    protocol: str
    metrics: dict[str, float | None]
    stats: list[float]
    per_class: list[ClassFigures]
    operating_point: OperatingPoint
    settings: dict[str, Any]
    deviations: list[str]
    warnings: list[str]
    _matches: Matches = field(compare=False)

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
        matches, point, pooled = self._matches, self.operating_point, self.operating_point.pooled
        scored = [row for row in self.per_class if row.AP is not None]
        past = int((matches.rank >= matches.protocol._limit).sum())
        blocks: list[tables.Block] = [
            f"Protocol {self.protocol}: {len(matches.images):,} images, "
            f"{int(matches.objects[0].sum()):,} objects that count, {len(matches.score):,} detections"
            + (f", {past:,} of them past the limit per image and class" if past else ""),
            *(f"Differs from the standard: {deviation}" for deviation in self.deviations),
            tables.Table(
                ["Metric", "IoU", "Area", "Limit", "Value"],
                [
                    [name, *self._scope(name), tables.decimal(value, 6)]
                    for name, value in self.metrics.items()
                ],
                text_columns=3,
            ),
            tables.Table(
                ["Class", "Objects", "AP", "AP50", "Precision", "Recall", "F1"],
                [
                    [
                        row.name,
                        f"{row.objects:,}",
                        *(tables.decimal(row[c]) for c in _CLASS_COLUMNS[3:]),
                    ]
                    for row in scored
                ],
            ),
        ]
        if unscored := len(self.per_class) - len(scored):
            blocks.append(f"Classes with no objects, not listed or averaged: {unscored:,}")
        confidence = "per class" if point.confidence is None else f"{point.confidence:.6g}"
        rates = [
            [tables.decimal(row[c]) for c in ("precision", "recall")] for row in (point, pooled)
        ]
        errors = pooled.fp + pooled.fn
        pooled_f1 = 2 * pooled.tp / (2 * pooled.tp + errors) if pooled.tp + errors else None
        return [
            *blocks,
            tables.Table(
                ["", "Precision", "Recall", "F1", "TP", "FP", "FN"],
                [
                    ["Mean over classes", *rates[0], tables.decimal(point.f1), "", "", ""],
                    [
                        "Pooled counts",
                        *rates[1],
                        tables.decimal(pooled_f1),
                        *(f"{pooled[c]:,}" for c in ("tp", "fp", "fn")),
                    ],
                ],
                title=f"Operating point: confidence {confidence} ({point.chosen_by}), at IoU {point.iou:g}",
            ),
        ]

    def _scope(self, metric: str) -> list[str]:
        """The IoU, area range and limit behind a metric's name."""
        protocol = self._matches.protocol
        thresholds, suffix = protocol.iou_thresholds, metric[2:]
        iou = f"{thresholds[0]:.2f}" + (f":{thresholds[-1]:.2f}" if len(thresholds) > 1 else "")
        area = protocol.area_ranges[0][0]
        limit = str(protocol.max_detections[-1]) if protocol.max_detections else "none"
        if not suffix.isdigit():
            return [iou, protocol._area_suffixes().get(suffix, area), limit]
        return [f"0.{suffix}", area, limit] if metric.startswith("AP") else [iou, area, suffix]

    def __str__(self) -> str:
        return tables.as_text(self._blocks())

    def __repr__(self) -> str:
        return f"<Result {self.protocol}: AP {tables.decimal(self.metrics['AP'], 4)}>"

    def _repr_html_(self) -> str:
        return tables.as_html(self._blocks())


def _as_cell(value: object) -> object:
    """Keep a spreadsheet from running a user's text as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
