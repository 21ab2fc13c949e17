"""The file in which `detmap tune` saves its settings."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from detmap.io.saved.checking import Checked, opened

FORMAT_VERSION = 1


class SavedSettings(Checked):
    model_config = ConfigDict(extra="forbid")

    nms_iou: float | None = Field(None, gt=0, le=1)
    agnostic_nms: bool = False
    max_per_image: int | None = Field(None, ge=1, lt=2**31)
    confidence: float | None = None  # on the model's own scale, before any calibration
    calibration: list[tuple[float, float]] | None = Field(None, min_length=2, max_length=10_000)

    @field_validator("calibration")
    @classmethod
    def _rises(cls, points: list[tuple[float, float]] | None) -> list[tuple[float, float]] | None:
        if any(a[0] >= b[0] or a[1] > b[1] for a, b in pairwise(points or [])):
            raise ValueError("the points must rise")
        return points


class SavedTuning(Checked):
    """The fields that are read back. The rest of the file is a record of the search."""

    kind: Literal["settings"]
    format_version: Literal[1]
    settings: SavedSettings


def read(given: Any) -> SavedSettings:
    remedy = "Give a file that detmap tune --save wrote"
    return opened(given, "settings", SavedTuning, FORMAT_VERSION, remedy).settings
