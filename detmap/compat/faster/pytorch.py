"""faster-coco-eval's helpers for PyTorch, as RT-DETRv2 uses them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from detmap.compat import mask
from detmap.compat.faster.coco import COCO
from detmap.compat.faster.cocoeval import COCOeval_faster
from detmap.compat.installing import init_as_pycocotools
from detmap.compat.overriding import replaced
from detmap.compat.sources import as_results
from detmap.streaming.tensors import on_host
from detmap.support.checks import as_array, check_choice
from detmap.support.dtypes import Array
from detmap.support.scalars import plain

Predictions = Mapping[Any, Mapping[str, Any]]

_PREPARING = {
    "bbox": "prepare_for_coco_detection",
    "segm": "prepare_for_coco_segmentation",
    "keypoints": "prepare_for_coco_keypoint",
}
_LARGEST_EXACT_FLOAT = 2**53


class _Batch(NamedTuple):
    images: list[Any]
    results: dict[str, Any]  # by kind: a list of dicts, or an array with a row per box


class FasterCocoEvaluator:
    """Holds each batch's results, and matches them all at once when the processes have gathered.

    Once `eval_imgs` has been read or set, it matches batch by batch into that, as the library does.
    """

    _is_synchronized = False

    def __init__(
        self,
        coco_gt: Any,
        iou_types: Sequence[str],
        lvis_style: bool = False,
        ranges: Mapping[str, Any] | None = None,
    ) -> None:
        self.coco_gt = copy.deepcopy(coco_gt)
        self.iou_types = iou_types
        self.lvis_style = lvis_style
        self.ranges = ranges
        self.world_size: int | None = None
        self.stats_as_dict: dict[str, Any] = {kind: [] for kind in iou_types}
        FasterCocoEvaluator.cleanup(self)

    def cleanup(self) -> None:
        options: dict[str, Any] = {"lvis_style": self.lvis_style, "separate_eval": True}
        self.coco_eval = {
            kind: COCOeval_faster(self.coco_gt, None, kind, self.ranges, print, **options)
            for kind in self.iou_types
        }
        self.img_ids: list[Any] = []
        self._batches: list[_Batch] = []
        self._is_synchronized = False
        vars(self).pop("eval_imgs", None)

    @cached_property
    def eval_imgs(self) -> dict[str, list[Array]]:
        """By kind, a table for each batch: by class, area range and image."""
        return {
            kind: [self._table(batch, kind) for batch in self._batches] for kind in self.iou_types
        }

    def update(self, predictions: Predictions) -> None:
        images = sorted(map(plain, predictions))
        batch = _Batch(images, {kind: self._results(predictions, kind) for kind in self.iou_types})
        if "eval_imgs" in vars(self):
            for kind in self.iou_types:
                self.eval_imgs[kind].append(self._table(batch, kind))
        else:
            self._batches.append(batch)
        self.img_ids += images
        self._is_synchronized = False

    def prepare(self, predictions: Predictions, iou_type: str) -> Any:
        check_choice(iou_type, _PREPARING, "iou_type")
        return getattr(self, _PREPARING[iou_type])(predictions)

    def prepare_for_coco_detection(self, predictions: Predictions) -> list[dict[str, Any]]:
        return [
            result
            for image, own in _with_boxes_on_host(predictions)
            for result in _as_dicts(image, own, "bbox", own["boxes"].tolist())
        ]

    def prepare_for_coco_segmentation(self, predictions: Predictions) -> list[dict[str, Any]]:
        results = []
        for image, own in _filled(predictions):
            pixels = as_array(own["masks"] > 0.5, "masks")
            masks = mask.encode(pixels.reshape(len(pixels), *pixels.shape[-2:]).transpose(1, 2, 0))
            as_text = [rle | {"counts": rle["counts"].decode()} for rle in masks]
            results += _as_dicts(image, own, "segmentation", as_text)
        return results

    def prepare_for_coco_keypoint(self, predictions: Predictions) -> list[dict[str, Any]]:
        results = []
        for image, own in _filled(predictions):
            points = [row.ravel().tolist() for row in as_array(own["keypoints"], "keypoints")]
            results += _as_dicts(image, own, "keypoints", points)
        return results

    def synchronize_between_processes(self) -> None:
        # The processes must agree, and only one of them may have read eval_imgs.
        if any(self._gathered("eval_imgs" in vars(self))):
            self._join_tables()
        else:
            self._match_all()
        self._is_synchronized = True

    def accumulate(self) -> None:
        if not (self._is_synchronized or replaced(self, ["synchronize_between_processes"])):
            self.synchronize_between_processes()
        for evaluation in self.coco_eval.values():
            evaluation.accumulate()

    def summarize(self) -> None:
        for kind, evaluation in self.coco_eval.items():
            print(f"IoU metric: {kind}")
            evaluation.summarize()
            self.stats_as_dict[kind] = evaluation.stats_as_dict

    def _results(self, predictions: Predictions, kind: str) -> Any:
        """Boxes need no dict each, unless a caller's own method is to see them."""
        if (
            kind != "bbox"
            or replaced(self, ["prepare", _PREPARING[kind]])
            or replaced(self.coco_gt, ["loadNumpyAnnotations"])
            or not all(map(_fits_a_float, predictions))
        ):
            return self.prepare(predictions, kind)
        rows = [
            np.column_stack(
                [
                    np.full(len(own["boxes"]), float(image)),
                    own["boxes"],
                    own["scores"],
                    own["labels"],
                ]
            )
            for image, own in _with_boxes_on_host(predictions)
        ]
        return _joined(rows)

    def _evaluated(self, kind: str, images: list[Any], results: Any) -> Any:
        evaluation = self.coco_eval[kind]
        # The library passes over a subclass's loadRes.
        loader = COCO if isinstance(self.coco_gt, COCO) else type(self.coco_gt)
        evaluation.cocoDt = loader.loadRes(self.coco_gt, results) if len(results) else COCO()
        evaluation.params.imgIds = list(images)
        evaluation.evaluate()
        return evaluation

    def _table(self, batch: _Batch, kind: str) -> Array:
        evaluation = self._evaluated(kind, batch.images, batch.results[kind])
        shape = -1, len(evaluation.params.areaRng), len(batch.images)
        return np.array(evaluation.evalImgs, object).reshape(shape)

    def _match_all(self) -> None:
        """Of an image that came twice, the first results count."""
        images: set[Any] = set()
        parts: dict[str, list[Any]] = {kind: [] for kind in self.iou_types}
        for batch in chain(*self._gathered(self._batches)):
            repeated = images.intersection(batch.images)
            images.update(batch.images)
            for kind in self.iou_types:
                parts[kind].append(_without(batch.results[kind], repeated))
        for kind in self.iou_types:
            self._evaluated(kind, list(images), _joined(parts[kind]))

    def _join_tables(self) -> None:
        images, firsts = np.unique([*chain(*self._gathered(self.img_ids))], return_index=True)
        for kind in self.iou_types:
            tables = np.concatenate([*chain(*self._gathered(self.eval_imgs[kind]))], axis=2)
            evaluation = self.coco_eval[kind]
            evaluation.evalImgs = tables[..., firsts].ravel().tolist()
            evaluation.params.imgIds = images.tolist()
            evaluation._paramsEval = copy.deepcopy(evaluation.params)

    def _gathered(self, value: Any) -> list[Any]:
        distributed = sys.modules.get("torch.distributed")
        if not (distributed and distributed.is_available() and distributed.is_initialized()):
            return [value]
        if self.world_size == 1:
            return [value]
        parts = [None] * distributed.get_world_size()
        distributed.all_gather_object(parts, value)
        return parts


def _fits_a_float(image: Any) -> bool:
    return type(plain(image)) is int and abs(plain(image)) <= _LARGEST_EXACT_FLOAT


def _filled(predictions: Predictions) -> list[tuple[Any, Mapping[str, Any]]]:
    return [(plain(image), own) for image, own in predictions.items() if len(own)]


def _with_boxes_on_host(predictions: Predictions) -> Iterator[tuple[Any, dict[str, Array]]]:
    """The boxes become xywh in their own precision, as in the library."""
    filled = _filled(predictions)
    entries: list[Mapping[str, Any]] = []
    for _, own in filled:
        boxes = own["boxes"].reshape(-1, 4)
        sides = {"corners": boxes[:, :2], "sizes": boxes[:, 2:] - boxes[:, :2]}
        entries.append(sides | {"scores": own["scores"], "labels": own["labels"]})
    copies = on_host(entries, ("corners", "sizes", "scores", "labels"))
    for (image, _), entry in zip(filled, copies, strict=True):
        arrays = {key: as_array(value, key) for key, value in entry.items()}
        yield image, arrays | {"boxes": np.hstack([arrays["corners"], arrays["sizes"]])}


def _as_dicts(
    image: Any, prediction: Mapping[str, Any], field: str, shapes: list[Any]
) -> list[dict[str, Any]]:
    rows = zip(plain(prediction["labels"]), shapes, plain(prediction["scores"]), strict=True)
    return [
        {"image_id": image, "category_id": int(label), field: shape, "score": score}
        for label, shape, score in rows
    ]


def _without(results: Any, images: set[Any]) -> Any:
    if not images:
        return results
    if isinstance(results, np.ndarray):
        return results[~np.isin(results[:, 0], list(images))]
    return [result for result in results if plain(result["image_id"]) not in images]


def _joined(parts: list[Any]) -> Any:
    parts = [part for part in parts if len(part)]
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    lists = (as_results(part) if isinstance(part, np.ndarray) else part for part in parts)
    return list(chain(*lists))


@cache
def _data_set_class() -> type:
    base: Any = import_module("torchvision.datasets").CocoDetection

    class FasterCocoDetection(base):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            init_as_pycocotools()  # torchvision imports it now
            super().__init__(*args, **kwargs)

    FasterCocoDetection.__qualname__ = FasterCocoDetection.__name__  # so that it can be pickled
    return FasterCocoDetection


def __getattr__(name: str) -> type:
    if name != "FasterCocoDetection":  # it needs torchvision, so it is made on demand
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _data_set_class()
