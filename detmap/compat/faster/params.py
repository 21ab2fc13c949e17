"""faster-coco-eval's `Params`: pycocotools', with area ranges as an argument and LVIS's names."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from detmap.compat import params
from detmap.support.checks import check_choice


class Params(params.Params):
    iou_type = property(attrgetter("iouType"))
    img_ids = property(attrgetter("imgIds"))
    cat_ids = property(attrgetter("catIds"))
    iou_thrs = property(attrgetter("iouThrs"))
    rec_thrs = property(attrgetter("recThrs"))
    max_dets = property(attrgetter("maxDets"))
    area_rng = property(attrgetter("areaRng"))
    area_rng_lbl = property(attrgetter("areaRngLbl"))
    use_cats = property(attrgetter("useCats"))
    img_count_lbl = property(attrgetter("imgCountLbl"))

    def __init__(
        self, iouType: str = "segm", kpt_sigmas: Any = None, ranges: Mapping[str, Any] | None = None
    ) -> None:
        check_choice(iouType, params.IOU_TYPES, "iouType")
        params.Params.setDetParams(self)
        if iouType != "keypoints":
            self.setDetParams(self._ranges() if ranges is None else ranges)
        else:
            self.setKpParams()
            if kpt_sigmas is not None:
                self.kpt_oks_sigmas = np.array(kpt_sigmas)
        self.iouType = iouType
        self.compute_rle = iouType == "segm"
        self.compute_boundary = False
        self.imgCountLbl = ["r", "c", "f"]

    def setDetParams(self, ranges: Mapping[str, Any] | None = None) -> None:
        """Only the limits and the area ranges are set."""
        usual = params.Params("bbox")
        self._take_sizes(usual)
        if ranges is not None:
            self.areaRng[1:] = ranges.values()
            self.areaRngLbl[1:] = ranges

    def setKpParams(self) -> None:
        usual = params.Params("keypoints")
        self._take_sizes(usual)
        self.kpt_oks_sigmas = usual.kpt_oks_sigmas

    @property
    def useSegm(self) -> int | None:
        return int(self.iouType == "segm") if self.iouType in ("bbox", "segm") else None

    @useSegm.setter
    def useSegm(self, value: int) -> None:
        self.iouType = "segm" if value == 1 else "bbox"

    def _take_sizes(self, other: params.Params) -> None:
        self.maxDets = other.maxDets
        self.areaRng = other.areaRng
        self.areaRngLbl = other.areaRngLbl

    def _ranges(self) -> dict[str, Any]:
        return dict(zip(self.areaRngLbl[1:], self.areaRng[1:], strict=True))
