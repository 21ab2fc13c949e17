"""What `tune` returns."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

import detmap
from detmap.analysis.tuning.calibration import FittedCalibration
from detmap.analysis.tuning.search import FOLDS
from detmap.io.postprocessing import Postprocessing
from detmap.io.saved.settings_file import FORMAT_VERSION
from detmap.scoring.answer import Answer
from detmap.scoring.rows import Bootstrap, OperatingPoint, Row
from detmap.support import display, export
from detmap.support.advice import for_caller
from detmap.support.atomic import write_text

GAIN, NOTHING = "gain", "nothing to gain"


class Settings(Row):
    nms_iou: float | None
    agnostic_nms: bool
    max_per_image: int | None
    confidence: float
    calibration: list[list[float]] | None


class SurfacePoint(Row):
    """Some settings' figure on all the images. It is None where they miss the targets."""

    nms_iou: float | None
    agnostic_nms: bool
    max_per_image: int | None
    value: float | None


@dataclass(frozen=True, repr=False)
class Tuning(Answer):
    """Settings to deploy with, and what they gain. docs/tuning.md describes each field."""

    protocol: str
    metric: str
    baseline: float
    tuned: float
    gain: float
    interval: list[float] | None
    verdict: str
    settings: Settings
    targets: dict[str, float]
    met: bool
    operating_point: OperatingPoint
    calibration: FittedCalibration | None
    surface: list[SurfacePoint]
    bootstrap: Bootstrap
    deviations: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap tune --json` prints, and that `save` writes."""
        return {"kind": "settings"} | super().to_dict() | {"format_version": FORMAT_VERSION}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings, for any function's `settings=path`."""
        with self._writing():
            write_text(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")

    def to_frame(self) -> Any:
        """A pandas frame with a row for each of the settings that were tried."""
        return export.as_frame(export.of_rows(self.surface, list(SurfacePoint.__annotations__)))

    def plot(self, ax: Any = None) -> Any:
        """Draw the figure at each of the settings that were tried, and return the Axes."""
        return detmap.plots.tuning_surface(self, ax)

    def _blocks(self) -> list[display.Block]:
        point, pooled = self.operating_point, self.operating_point.pooled
        advice = "Nothing to gain: keep the NMS and the limit that you have."
        if self.verdict == GAIN:
            advice = f"Use {Postprocessing(**self.settings)}."
        return [
            advice,
            f"On images left out of the search, {self.metric} goes from {self.baseline:.4f} to "
            f"{self.tuned:.4f}: {self.gain:+.4f}, 95% interval {display.span(self.interval, '+.4f')}.",
            f"Protocol {self.protocol}: {len(self.surface):,} settings, tried on {FOLDS} folds of "
            f"the {self.bootstrap.units}.",
            *self._deviation_lines(),
            "",
            f"Confidence {self.settings.confidence!r}: {point.chosen_by}"
            + ("" if self.met else " (NOT MET)"),
            f"On all images, that gives precision {display.decimal(pooled.precision)} and recall "
            f"{display.decimal(pooled.recall)}, pooled at IoU {point.iou:g}.",
            *([point.unlabelled.sentence()] if "unlabelled" in point else []),
            *self._calibration_blocks(),
        ]

    def _calibration_blocks(self) -> list[display.Block]:
        if self.calibration is None:
            return []
        errors = {"As they are": self.calibration.before, "Calibrated": self.calibration.after}
        rows = [[name, *map(display.decimal, own.values())] for name, own in errors.items() if own]
        title = "How far scores are from precision (ECE), on images left out of the fit"
        use = "The settings include the calibration."
        if self.settings.calibration is None:
            use = for_caller("To put the calibration in the settings, pass --calibrate.")
        return [display.Table(["Scores", "All detections", "Deployed"], rows, title), use]
