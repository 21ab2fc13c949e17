"""pycocotools' `COCO`. Its dicts are built when first asked for, and from then on they count."""

from __future__ import annotations

import copy
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from detmap.compat import mask
from detmap.compat.overriding import replaced
from detmap.compat.params import listed
from detmap.compat.sources import Source, as_results, fields_of, results_in
from detmap.errors import InputError, show, show_some
from detmap.geometry.boxes import around, outlines
from detmap.io.parsing.json_entries import Entries
from detmap.io.records import Records, Role
from detmap.support.dtypes import Array
from detmap.support.scalars import plain
from detmap.support.spelling import NOT_FOUND, Lookup

__all__ = ["COCO", "maskUtils"]

maskUtils = mask  # noqa: N816
_INDEXES = "anns", "imgs", "cats", "imgToAnns", "catToImgs"


class UnknownImageError(InputError, AssertionError):
    """pycocotools asserts this, and callers catch that."""


class COCO:
    """A COCO data set or its results, with the methods of pycocotools' class."""

    _source: Source | None = None
    _sections: dict[str, Any] | None = None  # the images and categories, without the annotations

    def __init__(self, annotation_file: Any = None) -> None:
        if annotation_file is None:
            self.dataset = {}
        else:
            self._source = Source(annotation_file, "annotation")
            self.createIndex()  # a subclass may have its own

    @cached_property
    def dataset(self) -> dict[str, Any]:
        if self._source is None:
            return {}
        document, name = self._source.parsed(), self._source.name
        if self._source.role == "detection":
            document = {"annotations": _completed(results_in(document, name))}
        if not isinstance(document, dict):
            raise InputError(
                f"{name} holds {show(document)}.\nGive a data set; loadRes reads results."
            )
        self._source = None
        return document | (self._sections or {})

    @cached_property
    def anns(self) -> dict[Any, Any]:
        return {ann["id"]: ann for ann in self.dataset.get("annotations", [])}

    @cached_property
    def imgs(self) -> dict[Any, Any]:
        return {image["id"]: image for image in self._section("images")}

    @cached_property
    def cats(self) -> dict[Any, Any]:
        return {category["id"]: category for category in self._section("categories")}

    @cached_property
    def imgToAnns(self) -> dict[Any, list[Any]]:
        index = defaultdict(list)
        for ann in self.dataset.get("annotations", []):
            index[plain(ann["image_id"])].append(ann)
        return index

    @cached_property
    def catToImgs(self) -> dict[Any, list[Any]]:
        index = defaultdict(list)
        for ann in self.dataset.get("annotations", []) if "categories" in self.dataset else []:
            index[ann["category_id"]].append(ann["image_id"])
        return index

    def createIndex(self) -> None:
        for name in _INDEXES:
            vars(self).pop(name, None)

    def info(self) -> None:
        for key, value in self.dataset.get("info", {}).items():
            print(f"{key}: {value}")

    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        images, labels = listed(imgIds), set(listed(catIds))
        indexed = (ann for image in images for ann in self.imgToAnns.get(image, ()))
        anns = indexed if images else self.dataset["annotations"]
        return [
            ann["id"]
            for ann in anns
            if (not labels or ann["category_id"] in labels)
            and (not listed(areaRng) or areaRng[0] < ann["area"] < areaRng[1])
            and (iscrowd is None or ann.get("iscrowd", 0) == iscrowd)
        ]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        wanted = {"name": listed(catNms), "supercategory": listed(supNms), "id": listed(catIds)}
        return [
            category["id"]
            for category in self._section("categories")
            if all(not values or category.get(key) in values for key, values in wanted.items())
        ]

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The images that hold all of the categories."""
        images, labels = listed(imgIds), listed(catIds)
        if not images and not labels:
            return list(self.imgs)
        chosen = set(images or self.catToImgs[labels.pop(0)])
        for label in labels:
            chosen &= set(self.catToImgs[label])
        return list(chosen)

    def loadAnns(self, ids: Any = ()) -> list[Any]:
        return [self.anns[key] for key in listed(ids)]

    def loadCats(self, ids: Any = ()) -> list[Any]:
        return [self.cats[key] for key in listed(ids)]

    def loadImgs(self, ids: Any = ()) -> list[Any]:
        return [self.imgs[key] for key in listed(ids)]

    def loadRes(self, resFile: Any) -> COCO:
        """Load results from a path, a list, or an (n, 7) array."""
        if isinstance(resFile, np.ndarray) and replaced(self, ["loadNumpyAnnotations"]):
            resFile = self.loadNumpyAnnotations(resFile)
        source = Source(resFile, "detection")
        geometry = _likely_geometry(source.first_fields)
        images, categories = (self._section(name, geometry) for name in ("images", "categories"))
        if "caption" in source.first_fields:
            used = list(
                {result["image_id"]: None for result in results_in(source.parsed(), source.name)}
            )
        else:
            used = source.records(geometry).image.values
        places = Lookup.of_ids(list(self.imgs)).each(used)
        if unknown := [key for key, at in zip(used, places, strict=True) if at == NOT_FOUND]:
            raise UnknownImageError(
                f"Results do not correspond to current coco set: {source.name} has the image_id "
                f"{show_some(unknown)}, which the ground truth lacks.\n"
                "Check that both cover the same split."
            )
        if "caption" in source.first_fields:
            captioned = set(used)
            images = [image for image in images if image["id"] in captioned]
        results = self._blank()
        results._source = source
        results._sections = {"images": list(images), "categories": list(map(copy.copy, categories))}
        results._sections["info"] = copy.deepcopy(self._section("info") or {})
        results.createIndex()  # the class may have been given another
        return results

    def loadNumpyAnnotations(self, data: Array) -> list[dict[str, Any]]:
        return as_results(data)

    def annToRLE(self, ann: Any) -> Any:
        shape, image = ann["segmentation"], self.imgs[ann["image_id"]]
        if isinstance(shape, dict) and isinstance(shape.get("counts"), str | bytes):
            return shape
        return mask._of_segmentation(shape, image.get("height"), image.get("width"))

    def annToMask(self, ann: Any) -> Array:
        return mask.decode(self.annToRLE(ann))

    def showAnns(self, anns: Any, draw_bbox: bool = False) -> None:
        """Draw masks, keypoints and boxes on matplotlib's current axes, or print captions."""
        from detmap.compat.drawing import show_annotation

        for place, ann in enumerate(anns):
            show_annotation(self, ann, f"C{place % 10}", draw_bbox)

    def _blank(self) -> COCO:
        return COCO.__new__(COCO)

    def _unparsed(self) -> Source | None:
        return None if "dataset" in vars(self) or "imgToAnns" in vars(self) else self._source

    def _scanned(self, role: Role, geometry: str) -> Records | None:
        """For detmap's own functions, unless the dicts have been built and may have changed."""
        source = self._unparsed()
        return source.records(geometry) if source and source.role == role else None

    def _section(self, name: str, geometry: str = "bbox") -> Any:
        """The images or categories. Scanning for them also reads what `geometry` will need."""
        if (source := self._unparsed()) and self._sections is None:
            with suppress(InputError):  # captions, say: the parser may still accept it
                records = source.records(geometry)
                images = records.images
                found = {
                    "images": list(images) if isinstance(images, Entries) else images,
                    "categories": records.categories,
                    "info": records.info,
                }
                self._sections = {key: value for key, value in found.items() if value is not None}
        return (self._sections if source and self._sections else self.dataset).get(name, [])


def _likely_geometry(fields: set[str]) -> str:
    return "keypoints" if "keypoints" in fields else "segm" if "segmentation" in fields else "bbox"


def _completed(results: list[Any]) -> list[dict[str, Any]]:
    """Copies of the results, with the fields that pycocotools adds."""
    fields = fields_of(results[0]) if results else set()
    anns = [{**result, "id": number} for number, result in enumerate(results, start=1)]
    if "caption" in fields:
        return anns
    if "bbox" in fields:
        boxes = np.array(
            [plain(ann["bbox"])[:4] for ann in anns], np.float64
        )  # a fifth is an angle
        for ann, outline, (_, _, width, height) in zip(
            anns, outlines(boxes).tolist(), boxes.tolist(), strict=True
        ):
            ann.setdefault("segmentation", [outline])
            ann.update(area=width * height, iscrowd=0)
    elif "segmentation" in fields:
        masks = mask._masks([ann["segmentation"] for ann in anns])
        for ann, box, area in zip(anns, masks.boxes, masks.area.astype(np.uint32), strict=True):
            ann.update(bbox=ann["bbox"] if "bbox" in fields_of(ann) else box, area=area, iscrowd=0)
    elif "keypoints" in fields:
        points = np.array([plain(ann["keypoints"]) for ann in anns], np.float64)
        for ann, box in zip(
            anns, around(points.reshape(len(anns), -1, 3)[..., :2]).tolist(), strict=True
        ):
            ann.update(bbox=box, area=box[2] * box[3])
    return anns
