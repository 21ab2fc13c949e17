"""pycocotools' `Params`, and the protocol that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.protocols import Protocol
from detmap.protocols.standard import COCO, COCO_SIGMAS, for_geometry
from detmap.support.checks import check_choice
from detmap.support.scalars import plain

IOU_TYPES = "bbox", "segm", "keypoints"


class Params:
    """The settings of a `COCOeval`, under pycocotools' names."""

    def __init__(self, iouType: str = "segm") -> None:
        check_choice(iouType, IOU_TYPES, "iouType")
        self.setKpParams() if iouType == "keypoints" else self.setDetParams()
        self.iouType = iouType
        self.useSegm: Any = None

    def setDetParams(self) -> None:
        self._follow(COCO)

    def setKpParams(self) -> None:
        self._follow(for_geometry(COCO, "keypoints"))
        self.kpt_oks_sigmas: Any = np.array(COCO_SIGMAS)

    def _follow(self, protocol: Protocol) -> None:
        self.imgIds: Any = []
        self.catIds: Any = []
        self.iouThrs: Any = np.array(protocol.iou_thresholds)
        self.recThrs: Any = np.linspace(0, 1, 101)
        self.maxDets: Any = list(protocol.max_detections)
        self.areaRng: Any = [bounds for _, *bounds in protocol.area_ranges]
        self.areaRngLbl: Any = [name for name, *_ in protocol.area_ranges]
        self.useCats: Any = 1


def listed(values: Any) -> list[Any]:
    values = () if values is None else plain(values)
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        return [values]
    return list(values) if set(map(type, values)) <= {int, str} else list(map(plain, values))


def protocol_of(params: Any) -> Protocol:
    """Thresholds and limits are sorted and distinct here, whatever their order in `params`."""
    check_choice(params.iouType, IOU_TYPES, "iouType")
    return COCO.replace(
        geometry=params.iouType,
        sigmas=getattr(params, "kpt_oks_sigmas", None) if params.iouType == "keypoints" else None,
        iou_thresholds=set(listed(params.iouThrs)),
        max_detections=listed(params.maxDets),
        area_ranges=[(str(at), *listed(bounds)) for at, bounds in enumerate(params.areaRng)],
        class_agnostic=not params.useCats,
        malformed_shapes="scored",
        **getattr(params, "_rules", {}),
    )
