"""pycocotools' `COCOeval`. Its big tables are built when first read, and changes to them are used.

All images are matched at once, unless a caller replaces one of the steps. Then each is called.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from functools import cache, cached_property
from typing import Any

import numpy as np

from detmap.compat import mask, stepwise
from detmap.compat.accumulation import Accumulation, Table, summary
from detmap.compat.coco import COCO
from detmap.compat.loading import Inputs, annotations_of, inputs_of
from detmap.compat.overriding import replaced
from detmap.compat.params import Params, listed
from detmap.compat.per_image import PerImage, matches_of
from detmap.data import in_id_order
from detmap.errors import DetmapError, announce
from detmap.io.checks import NEGATIVE_SIZE
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.support.advice import code_of

__all__ = ["COCOeval", "Params", "maskUtils"]

maskUtils = mask  # noqa: N816
_STEPS = "_prepare", "computeIoU", "computeOks", "evaluateImg"
_BUILT_WHEN_READ = "_inputs", "_matches", "_per_image", "evalImgs", "ious", "eval", "_gts", "_dts"


class COCOeval:
    """As in pycocotools: call `evaluate`, `accumulate` and `summarize`, then read `stats`."""

    _accumulation: Accumulation | None = None
    _prepared: Any = None  # the params of the last evaluation
    _is_whole = False  # whether that read all images at once
    _has_warned_of_size = False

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
        params = self.params
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
        params.imgIds = in_id_order({*listed(params.imgIds)})
        params.maxDets = sorted(params.maxDets)
        if params.useCats:
            params.catIds = in_id_order({*listed(params.catIds)})
        self._forget()
        self._prepare()
        if not self._is_whole:
            self._call_each_step()
        self._paramsEval = _copied(params)

    def accumulate(self, p: Any = None) -> None:
        params = self.params if p is None else p
        if "evalImgs" in vars(self) and len(self.evalImgs):
            matches = matches_of(self.evalImgs, self._paramsEval or params)
        elif self._is_whole:
            matches = self._matches
        elif self._prepared and not (len(params.imgIds) and len(params.catIds)):
            matches = matches_of([], params)
        else:
            raise DetmapError("there is nothing to accumulate. Call evaluate() first.")
        params.catIds = params.catIds if params.useCats else [-1]
        self._accumulation = Accumulation(matches, params)
        vars(self).pop("eval", None)

    def summarize(self) -> None:
        table, figures = self._table(), summary(self.params)
        self.stats = np.array([figure.value(table, self.params) for figure in figures])
        for figure, value in zip(figures, self.stats, strict=True):
            print(figure.line(self.params, value))

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        if self._has_only_columns:
            return self._per_image.ious(imgId, catId)
        return stepwise.ious(self, imgId, catId)

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        if self._has_only_columns:
            return self._per_image.ious(imgId, catId)
        return stepwise.similarities(self, imgId, catId)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> dict[str, Any] | None:
        given = vars(self).get("ious", {}).get((imgId, catId), ())
        if self._has_only_columns and (
            not len(given) or np.array_equal(given, self._per_image.ious(imgId, catId))
        ):
            return self._per_image.entry(imgId, catId, aRng, maxDet)
        return stepwise.entry(self, imgId, catId, aRng, maxDet)

    @property
    def _has_only_columns(self) -> bool:
        """Once `_gts` or `_dts` has been read it may have been changed, so the steps go by those."""
        return self._is_whole and not {"_gts", "_dts"} & vars(self).keys()

    @property
    def _mask_utils(self) -> Any:
        return maskUtils

    @cached_property
    def eval(self) -> dict[str, Any]:
        return self._accumulation.arrays() if self._accumulation else {}

    @cached_property
    def evalImgs(self) -> Any:
        if not (params := self._prepared) or not self._is_whole:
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
        if not self._is_whole:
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
        return self._read(self._prepared)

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
        self._forget()
        if not self._replaced_steps():
            self._inputs = self._read(self.params)
            self._is_whole = True
        self._prepared = _copied(self.params)
        if not self._is_whole:
            self._gts, self._dts = map(self._by_image_and_class, (self.cocoGt, self.cocoDt))

    def _read(self, params: Any) -> Inputs:
        asked = self._asked(self.cocoGt, params), self._asked(self.cocoDt, params)
        return inputs_of(self.cocoGt, self.cocoDt, params, asked, self._warn)

    def _asked(self, coco: Any, params: Any) -> list[Any] | None:
        """The annotations as `coco`'s own methods give them, if it has replaced any that count."""
        has_own_masks = params.iouType == "segm" and replaced(coco, ["annToRLE"])
        if not (has_own_masks or replaced(coco, ["getAnnIds", "loadAnns"])):
            return None
        classes = {"catIds": params.catIds} if params.useCats else {}
        anns = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, **classes))
        if has_own_masks:
            return [{**ann, "segmentation": coco.annToRLE(ann)} for ann in anns]
        return list(anns)

    def _table(self) -> Table:
        if vars(self).get("eval"):
            return lambda name, *at: self.eval[name][(..., *at)]
        if not self._accumulation:
            raise DetmapError("there is nothing to summarize. Please run accumulate() first.")
        return cache(self._accumulation.table)

    def _forget(self) -> None:
        for name in _BUILT_WHEN_READ:
            vars(self).pop(name, None)
        self._accumulation = self._prepared = None
        self._is_whole = False

    def _replaced_steps(self) -> list[str]:
        overlap = [] if self.params.iouType == "keypoints" else replaced(self._mask_utils, ["iou"])
        return replaced(self, _STEPS) + overlap

    def _call_each_step(self) -> None:
        params = self.params
        images, labels = params.imgIds, params.catIds if params.useCats else [-1]
        overlaps = self.computeOks if params.iouType == "keypoints" else self.computeIoU
        self.ious = {(image, label): overlaps(image, label) for image in images for label in labels}
        self.evalImgs = [
            self.evaluateImg(image, label, bounds, params.maxDets[-1])
            for label in labels
            for bounds in params.areaRng
            for image in images
        ]
        self._prepared = _copied(params)

    def _warn(self, warnings: list[str]) -> None:
        """A loop may evaluate batch by batch, and one word on negative sizes is enough."""
        of_size = [text for text in warnings if code_of(text) == NEGATIVE_SIZE]
        repeated = of_size if self._has_warned_of_size else of_size[1:]
        self._has_warned_of_size |= bool(of_size)
        announce([text for text in warnings if text not in repeated])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_is_whole": bool(state.get("_prepared"))} | state)

    def _by_image_and_class(self, coco: Any) -> dict[tuple[Any, Any], list[Any]]:
        """Copies as pycocotools prepares them. detectron2's own evaluator reads these."""
        index, params = defaultdict(list), self._prepared
        labels = {*listed(params.catIds)} if params else set()
        anns = self._asked(coco, params) if params else []
        for ann in annotations_of(coco, listed(params.imgIds)) if anns is None else anns:
            if ann["category_id"] in labels or not params.useCats:
                own = (
                    {**ann, "segmentation": COCO.annToRLE(coco, ann)}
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
