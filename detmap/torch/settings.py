"""The settings of torchmetrics' class, checked each time they are used, since they can be set later."""

from __future__ import annotations

from typing import Any, NamedTuple

from detmap.errors import InputError
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io.options import InputOptions
from detmap.protocols import Protocol
from detmap.protocols.standard import COCO, for_geometry
from detmap.support.checks import check_choice, finite_column
from detmap.support.dtypes import Floats

# A box of negative size is scored, as by pycocotools.
_PROTOCOL = COCO.replace(malformed_shapes="scored")


class Settings(NamedTuple):
    """Under the names of the class's attributes."""

    box_format: BoxFormat
    iou_type: tuple[str, ...]
    iou_thresholds: list[float]
    rec_thresholds: Floats
    max_detection_thresholds: list[int]
    class_metrics: bool
    extended_summary: bool
    average: str

    @classmethod
    def of(cls, metric: Any) -> Settings:
        check_choice(metric.box_format, BOX_FORMATS, "box_format")
        check_choice(metric.average, ("macro", "micro"), "average")
        kinds = [metric.iou_type] if isinstance(metric.iou_type, str) else list(metric.iou_type)
        for kind in kinds or [""]:
            check_choice(kind, ("bbox", "segm"), "iou_type")
        limits = sorted(set(metric.max_detection_thresholds))
        if len(limits) != 3:
            raise InputError("max_detection_thresholds must hold three different limits.")
        recalls = finite_column(metric.rec_thresholds, "rec_thresholds")
        if not len(recalls) or recalls.min() < 0 or recalls.max() > 1:
            raise InputError("rec_thresholds must hold recalls from 0 to 1.")
        return cls(
            metric.box_format,
            tuple(dict.fromkeys(kinds)),
            finite_column(metric.iou_thresholds, "iou_thresholds").tolist(),
            recalls,
            limits,
            metric.class_metrics,
            metric.extended_summary,
            metric.average,
        )

    def protocol(self, kind: str, *, class_agnostic: bool = False) -> Protocol:
        return for_geometry(_PROTOCOL, kind).replace(
            iou_thresholds=set(self.iou_thresholds),
            max_detections=self.max_detection_thresholds,
            class_agnostic=class_agnostic,
        )


def input_options(protocol: Protocol, box_format: BoxFormat) -> InputOptions:
    """The class has none of the options that detmap's advice names."""
    return InputOptions.of(protocol, {"box_format": box_format}, frozenset())


# For reading a batch, which no threshold or limit affects.
READING = {kind: for_geometry(_PROTOCOL, kind) for kind in ("bbox", "segm")}
