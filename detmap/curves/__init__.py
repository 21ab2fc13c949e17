"""Curves as data, for plain binary scores and for a detection `Result`. `detmap.plots` draws them."""

from detmap.curves.binary import PrecisionRecall, Roc, average_precision, precision_recall, roc
from detmap.curves.detection import (
    ApByIou,
    ByConfidence,
    ClassCurves,
    Froc,
    ap_by_iou,
    by_confidence,
    class_curves,
    froc,
)
from detmap.curves.per_image import PresenceCurves, presence

__all__ = [
    "ApByIou",
    "ByConfidence",
    "ClassCurves",
    "Froc",
    "PrecisionRecall",
    "PresenceCurves",
    "Roc",
    "ap_by_iou",
    "average_precision",
    "by_confidence",
    "class_curves",
    "froc",
    "precision_recall",
    "presence",
    "roc",
]
