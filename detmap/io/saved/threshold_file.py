"""The file in which `detmap threshold` saves its choice."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from detmap.io.saved.checking import Checked, opened

FORMAT_VERSION = 1


class SavedClass(Checked):
    id: int | str
    name: str
    confidence: float


class SavedTargets(Checked):
    min_precision: float | None = Field(None, ge=0, le=1)
    min_recall: float | None = Field(None, ge=0, le=1)
    max_fp_per_image: float | None = Field(None, ge=0)
    min_sensitivity: float | None = Field(None, ge=0, le=1)
    min_specificity: float | None = Field(None, ge=0, le=1)
    max_false_alarms: float | None = Field(None, ge=0, le=1)


class SavedThreshold(Checked):
    """The fields that are read back. The rest of the file is a record of how it was chosen."""

    kind: Literal["threshold"]
    format_version: Literal[1]
    protocol: str
    iou: float = Field(ge=0, le=1)
    confidence: float
    met: bool
    targets: SavedTargets
    per_class: list[SavedClass] | None
    prevalence: float | None = Field(None, gt=0, lt=1)


def read(given: Any) -> SavedThreshold:
    remedy = "Give a number, or a file that detmap threshold --save wrote"
    return opened(given, "confidence", SavedThreshold, FORMAT_VERSION, remedy)
