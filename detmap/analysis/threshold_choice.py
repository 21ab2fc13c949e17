"""What `threshold` returns."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

from detmap.io.threshold_file import FORMAT_VERSION
from detmap.scoring.rows import Row
from detmap.scoring.targets import Targets
from detmap.support import display
from detmap.support.atomic import write_text
from detmap.version import __version__

RATES = "precision", "recall", "fp_per_image"
_HEADER = "Confidence", "Precision", "Recall", "FP per image", "TP", "FP", "FN"


@dataclass(frozen=True, repr=False)
class ThresholdChoice(display.Printed):
    """Keep the detections that score `confidence` or more. docs/thresholds.md has the fields."""

    protocol: str
    iou: float
    chosen_by: str
    targets: dict[str, float]
    assurance: float | None
    met: bool
    confidence: float
    pooled: Row
    class_mean: Row
    neighbours: list[Row]
    per_class: list[Row] | None
    deviations: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap threshold --json` prints, and that `save` writes."""
        return {
            "kind": "threshold",
            "format_version": FORMAT_VERSION,
            **vars(self),
            "detmap_version": __version__,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the choice, for `evaluate(confidence=path)` to check other data at."""
        write_text(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")

    @property
    def _miss(self) -> str:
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
        figures = ", ".join(
            f"{name.replace('_', ' ')} {display.decimal(reached[name])}" for name in RATES
        )
        verb = "assures" if self.assurance else "gives"
        return f"no confidence gives {wanted}. The closest, {self.confidence!r}, {verb} {figures}."

    def _blocks(self) -> list[display.Block]:
        pooled, mean = self.pooled, self.class_mean
        headline = (
            "A confidence per class"
            if self.per_class is not None
            else f"Confidence {self.confidence!r}"
        )
        blocks: list[display.Block] = [
            f"{headline}: {self.chosen_by}" + ("" if self.met else " (NOT MET)"),
            f"Keep detections that score at least that. Protocol {self.protocol}, IoU "
            f"{self.iou:g}.",
            *(f"Differs from the standard: {deviation}" for deviation in self.deviations),
        ]
        if self.per_class is not None:
            rows = [
                [
                    row["name"],
                    *_cells(row),
                    *_intervals(row)[:2],
                    ("yes" if row["met"] else "NO") if self.targets else "-",
                ]
                for row in self.per_class
            ]
            blocks.append(
                display.Table(["Class", *_HEADER, "Precision 95%", "Recall 95%", "Met"], rows)
            )
            blocks.append(f"Any other class uses the overall choice, {self.confidence!r}.")
        summary = [["Pooled counts", *_cells(pooled)[1:]]]
        if pooled["interval"]:
            summary.append(["  95% interval", *_intervals(pooled), "", "", ""])
        if pooled["assured"]:
            summary.append(
                [
                    "  assured on new data",
                    *(display.decimal(pooled["assured"][n]) for n in RATES),
                    "",
                    "",
                    "",
                ]
            )
        summary.append(
            ["Mean over classes", *(display.decimal(mean[n]) for n in RATES[:2]), "", "", "", ""]
        )
        nearby = display.Table(
            _HEADER, list(map(_cells, self.neighbours)), "Trade-offs nearby, pooled"
        )
        return [*blocks, display.Table(["", *_HEADER[1:]], summary), nearby]


def _cells(point: Row) -> list[str]:
    rates = (display.decimal(point[name]) for name in RATES)
    return [
        repr(point.get("confidence")),
        *rates,
        *(f"{point[name]:,}" for name in ("tp", "fp", "fn")),
    ]


def _intervals(point: Row) -> list[str]:
    interval = point["interval"]
    return ["{:.3f}-{:.3f}".format(*interval[name]) if interval else "-" for name in RATES]
