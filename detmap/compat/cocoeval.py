"""pycocotools' `COCOeval`. Its big tables are built when first read, and from then on they count."""

from __future__ import annotations

import copy
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from detmap.compat import mask
from detmap.compat.accumulation import Accumulation, summary
from detmap.compat.coco import COCO
from detmap.compat.loading import Inputs, annotations_of, inputs_of
from detmap.compat.params import Params, listed
from detmap.compat.per_image import PerImage, matches_of
from detmap.data import in_id_order
from detmap.errors import DetmapError
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches

__all__ = ["COCOeval", "Params", "maskUtils"]

maskUtils = mask  # noqa: N816
_STEPS = "_prepare", "computeIoU", "computeOks", "evaluateImg"
_BUILT_WHEN_READ = "_inputs", "_matches", "_per_image", "evalImgs", "ious", "eval", "_gts", "_dts"


class COCOeval:
    _accumulation: Accumulation | None = None
    _prepared: Any = None  # the params of the last evaluation

    def __init__(self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm") -> None:
        self.cocoGt, self.cocoDt, self.params = cocoGt, cocoDt, Params(iouType)
        self._paramsEval: Any = {}
        self.stats: Any = []
        if cocoGt is not None:
            if isinstance(cocoGt, COCO):
                cocoGt._section("images", iouType)
            self.params.imgIds = in_id_order(listed(cocoGt.getImgIds()))
            self.params.catIds = in_id_order(listed(cocoGt.getCatIds()))

    def evaluate(self) -> None:
        own = vars(COCOeval)
        if changed := [
            s for s in _STEPS if getattr(getattr(self, s), "__func__", None) is not own[s]
        ]:
            raise DetmapError(
                f"{type(self).__name__} replaces {changed[0]}, but detmap matches all images at "
                "once and would not call it.\n"
                "Use pycocotools for this class, or change params."
            )
        params = self.params
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
        params.imgIds = in_id_order({*listed(params.imgIds)})
        params.maxDets = sorted(params.maxDets)
        if params.useCats:
            params.catIds = in_id_order({*listed(params.catIds)})
        self._prepare()
        self._paramsEval = _copied(params)

    def accumulate(self, p: Any = None) -> None:
        params = self.params if p is None else p
        if "evalImgs" in vars(self) and len(self.evalImgs):
            matches = matches_of(self.evalImgs, self._paramsEval or params)
        elif self._prepared:
            matches = self._matches
        else:
            raise DetmapError("there is nothing to accumulate. Call evaluate() first.")
        params.catIds = params.catIds if params.useCats else [-1]
        self._accumulation = Accumulation(matches, params)
        vars(self).pop("eval", None)

    def summarize(self) -> None:
        if vars(self).get("eval"):
            lines = summary(lambda name, *at: self.eval[name][(..., *at)], self.params)
        elif self._accumulation:
            lines = summary(self._accumulation.table, self.params)
        else:
            raise DetmapError("there is nothing to summarize. Please run accumulate() first.")
        texts, figures = zip(*lines, strict=True)
        print(*texts, sep="\n")
        self.stats = np.array(figures)

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        return self._per_image.ious(imgId, catId)

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        return self._per_image.ious(imgId, catId)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        given = vars(self).get("ious", {}).get((imgId, catId), ())
        if len(given) and not np.array_equal(given, self._per_image.ious(imgId, catId)):
            raise DetmapError(
                "ious was changed, but detmap matches by its own overlaps.\n"
                "Use pycocotools for this."
            )
        return self._per_image.entry(imgId, catId, aRng, maxDet)

    @cached_property
    def eval(self) -> dict[str, Any]:
        return self._accumulation.arrays() if self._accumulation else {}

    @cached_property
    def evalImgs(self) -> Any:
        if not (params := self._prepared):
            return []
        images, limit, entry = listed(params.imgIds), max(params.maxDets), self._per_image.entry
        return [
            entry(image, label, bounds, limit)
            for label in self._per_image.matches.classes.ids
            for bounds in params.areaRng
            for image in images
        ]

    @cached_property
    def ious(self) -> dict[tuple[Any, Any], Any]:
        if not self._prepared:
            return {}
        tables = self._per_image
        images, labels = tables.matches.images.ids, tables.matches.classes.ids
        return {(image, label): tables.ious(image, label) for image in images for label in labels}

    @cached_property
    def _gts(self) -> dict[tuple[Any, Any], list[Any]]:
        return self._by_image_and_class(self.cocoGt)

    @cached_property
    def _dts(self) -> dict[tuple[Any, Any], list[Any]]:
        return self._by_image_and_class(self.cocoDt)

    @cached_property
    def _inputs(self) -> Inputs:
        if not self._prepared:
            raise DetmapError("nothing has been evaluated. Call evaluate() first.")
        return inputs_of(self.cocoGt, self.cocoDt, self._prepared)

    @cached_property
    def _matches(self) -> Matches:
        return find_matches(*self._inputs[:3])

    @cached_property
    def _per_image(self) -> PerImage:
        return PerImage(self._inputs, self._prepared)

    def _prepare(self) -> None:
        """Read and check both sides. DETR's copy of `evaluate` calls this itself."""
        if self.cocoGt is None or self.cocoDt is None:
            raise DetmapError("COCOeval needs cocoGt and cocoDt. Set both before evaluate().")
        for name in _BUILT_WHEN_READ:
            vars(self).pop(name, None)
        self._accumulation = self._prepared = None
        self._inputs = inputs_of(self.cocoGt, self.cocoDt, self.params)
        self._prepared = _copied(self.params)

    def _by_image_and_class(self, coco: Any) -> dict[tuple[Any, Any], list[Any]]:
        """Copies as pycocotools prepares them. detectron2's own evaluator reads these."""
        index, params = defaultdict(list), self._prepared
        labels = {*listed(params.catIds)} if params else set()
        for ann in annotations_of(coco, listed(params.imgIds)) if params else []:
            if ann["category_id"] in labels or not params.useCats:
                own = (
                    {**ann, "segmentation": coco.annToRLE(ann)}
                    if params.iouType == "segm"
                    else {**ann}
                )
                if coco is self.cocoGt:
                    unlabelled = params.iouType == "keypoints" and ann.get("num_keypoints") == 0
                    own["ignore"] = unlabelled or ann.get("iscrowd", 0)
                index[ann["image_id"], ann["category_id"]].append(own)
        return index

    def __str__(self) -> str:
        self.summarize()
        return ""


def _copied(params: Any) -> Any:
    """As deep as `params` goes, without deepcopy's walk over every id."""
    twin = copy.copy(params)
    vars(twin).update({name: copy.copy(value) for name, value in vars(params).items()})
    twin.areaRng = copy.deepcopy(params.areaRng)
    return twin
