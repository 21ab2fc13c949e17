"""faster-coco-eval's `COCO`: pycocotools', which also takes a dict and has a few more names."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from detmap.compat import coco
from detmap.compat.sources import Source, results_in

__all__ = ["COCO"]


class COCO(coco.COCO):
    annotation_file: Any = None
    print_function: Any = None  # nothing is printed while loading

    def __init__(
        self, annotation_file: Any = None, use_deepcopy: bool = False, print_function: Any = None
    ) -> None:
        self.annotation_file = annotation_file
        if isinstance(annotation_file, Mapping):
            self.dataset = dict(copy.deepcopy(annotation_file) if use_deepcopy else annotation_file)
            self.createIndex()
        else:
            super().__init__(annotation_file)

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> Any:
        if min_score:
            source = Source(resFile, "detection")
            results = results_in(source.parsed(), source.name)
            resFile = [result for result in results if result.get("score", 1) >= min_score]
        return super().loadRes(resFile)

    def getAnns(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        return self.loadAnns(self.getAnnIds(imgIds, catIds, areaRng, iscrowd))

    def get_ann_ids(
        self, img_ids: Any = (), cat_ids: Any = (), area_rng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = (), sup_names: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Any) -> list[Any]:
        return self.loadAnns(ids)

    def load_cats(self, ids: Any) -> list[Any]:
        return self.loadCats(ids)

    def load_imgs(self, ids: Any) -> list[Any]:
        return self.loadImgs(ids)

    @property
    def img_ann_map(self) -> dict[Any, list[Any]]:
        return self.imgToAnns

    @img_ann_map.setter
    def img_ann_map(self, index: dict[Any, list[Any]]) -> None:
        self.imgToAnns = index

    @property
    def cat_img_map(self) -> dict[Any, list[Any]]:
        return self.catToImgs

    @cat_img_map.setter
    def cat_img_map(self, index: dict[Any, list[Any]]) -> None:
        self.catToImgs = index

    def _blank(self) -> COCO:
        return COCO.__new__(COCO)
