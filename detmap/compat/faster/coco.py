"""faster-coco-eval's `COCO`: pycocotools', which also takes a dict and has a few more names."""

from __future__ import annotations

import copy
import json
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from detmap.compat import coco
from detmap.compat.overriding import replaced
from detmap.compat.params import listed
from detmap.compat.sources import Source, results_in
from detmap.support.atomic import replacing
from detmap.support.scalars import plain

__all__ = ["COCO"]


class COCO(coco.COCO):
    annotation_file: Any = None
    use_deepcopy = False
    print_function: Any = staticmethod(logging.getLogger("faster_coco_eval.core.coco").debug)

    def __init__(
        self, annotation_file: Any = None, use_deepcopy: bool = False, print_function: Any = None
    ) -> None:
        self.annotation_file = annotation_file
        self.use_deepcopy = use_deepcopy
        if print_function is not None:
            self.print_function = print_function
        is_loaded_its_way = annotation_file is not None and replaced(COCO, ["load_json"])
        if isinstance(annotation_file, Mapping) or is_loaded_its_way:
            self.dataset = dict(COCO.load_json(annotation_file, use_deepcopy))
            self.createIndex()
        else:
            super().__init__(annotation_file)

    @staticmethod
    def load_json(json_file: Any, use_deepcopy: bool = False) -> Any:
        if isinstance(json_file, str | os.PathLike):
            return Source(json_file, "annotation").parsed()
        return copy.deepcopy(json_file) if use_deepcopy else copy.copy(json_file)

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> Any:
        if isinstance(resFile, np.ndarray):
            resFile = self.loadNumpyAnnotations(resFile) if min_score else resFile
        elif self.use_deepcopy or replaced(COCO, ["load_json"]):
            resFile = COCO.load_json(resFile, self.use_deepcopy)
        if min_score:
            source = Source(resFile, "detection")
            results = results_in(source.parsed(), source.name)
            resFile = [result for result in results if result.get("score", 1) >= min_score]
        return super().loadRes(resFile)

    def getAnns(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        images = listed(imgIds)
        labels = set(listed(catIds))
        indexed = (ann for image in dict.fromkeys(images) for ann in self.imgToAnns.get(image, ()))
        anns = indexed if images else self.dataset["annotations"]
        return [ann for ann in anns if not labels or ann["category_id"] in labels]

    def info(self) -> None:
        for key, value in self.dataset.get("info", {}).items():
            self.print_function(f"{key}: {value}")

    def to_dict(self, separate_fn: bool = False) -> dict[str, Any]:
        """With `separate_fn`, the objects marked `fn` get classes of their own."""
        categories = list(map(dict, self.cats.values()))
        anns = list(map(dict, self.anns.values()))
        if separate_fn:
            shift = max(self.cats)
            categories += [
                own | {"id": own["id"] + shift, "name": f"{own['name']}_fn"} for own in categories
            ]
            for ann in anns:
                ann["category_id"] += shift if ann.get("fn") else 0
        return {
            "info": {"description": "Created from faster-coco-eval"},
            "images": list(self.imgs.values()),
            "annotations": anns,
            "categories": categories,
        }

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.to_dict().items())

    def dump(self, output_file: str | os.PathLike[str]) -> None:
        text = json.dumps(self.to_dict(), ensure_ascii=False, indent=4, default=plain)
        with replacing(output_file) as file:
            file.write(text.encode())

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
