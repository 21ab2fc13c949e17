"""What a deployed model does to its raw detections: NMS, a limit per image, and a calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Detections, Remarks
from detmap.geometry.suppression import suppress_at_each
from detmap.support.dtypes import Array, Indices, Words


def kept_by_nms(detections: Detections, classes: Indices | None, ious: Sequence[float]) -> Words:
    """A bit for each IoU. With no classes, NMS runs across them."""
    groups = detections.image.astype(np.int64) << 32 | (0 if classes is None else classes)
    # Models that give masks or keypoints suppress by their boxes.
    rotated = detections.shapes if hasattr(detections.shapes, "corners") else None
    shapes = detections.boxes, detections.box_format, rotated
    return suppress_at_each(groups, detections.score, *shapes, ious)


class Postprocessing(NamedTuple):
    nms_iou: float | None = None
    agnostic_nms: bool = False
    max_per_image: int | None = None
    confidence: float | None = None  # sets the operating point, and cuts nothing, so AP stays whole
    calibration: list[tuple[float, float]] | None = None  # a score and its chance, rising

    @classmethod
    def read(cls, given: Any) -> Postprocessing:
        from detmap.io.saved import settings_file

        return cls(**settings_file.read(given).model_dump())

    def survivors(self, detections: Detections, classes: Indices, images: int) -> Detections:
        """`classes` are the model's own, since it knows nothing of the ground truth's."""
        if self.nms_iou is not None:
            kept = kept_by_nms(detections, None if self.agnostic_nms else classes, [self.nms_iou])
            detections = detections.take(kept > 0)
        if self.max_per_image is not None:
            detections = detections.take(~detections.beyond(self.max_per_image, images))
        return detections

    def calibrated(self, score: Any) -> Array:
        if self.calibration is None:
            return np.asarray(score)
        return np.asarray(np.interp(score, *np.transpose(self.calibration)))

    def applied(self, coded: Detections, images: int, remarks: Remarks) -> Detections:
        kept = self.survivors(coded, coded.label, images)
        if self.nms_iou or self.max_per_image:
            remarks.deviations.append(f"{self} kept {len(kept):,} of {len(coded):,} detections")
        if self.calibration:
            remarks.deviations.append("the scores are calibrated, as the settings ask")
        return replace(kept, score=self.calibrated(kept.score))

    def __str__(self) -> str:
        steps = []
        if self.nms_iou is not None:
            scope = "across classes" if self.agnostic_nms else "within each class"
            steps.append(f"NMS at IoU {self.nms_iou:g} {scope}")
        if self.max_per_image is not None:
            steps.append(f"a limit of {self.max_per_image:,} per image")
        return " and ".join(steps) or "no change"
