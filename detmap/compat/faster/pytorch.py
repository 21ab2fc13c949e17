"""faster-coco-eval's helpers for PyTorch, as RT-DETRv2 uses them."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from detmap.compat import mask
from detmap.compat.faster.cocoeval import COCOeval_faster
from detmap.compat.installing import init_as_pycocotools
from detmap.streaming.tensors import on_host
from detmap.support.checks import as_array
from detmap.support.scalars import plain


class FasterCocoEvaluator:
    """Holds each image's results, and matches them all at once when the processes have gathered."""

    def __init__(
        self,
        coco_gt: Any,
        iou_types: Sequence[str],
        lvis_style: bool = False,
        ranges: Mapping[str, Any] | None = None,
    ) -> None:
        self.coco_gt, self.iou_types = coco_gt, iou_types
        self.lvis_style, self.ranges = lvis_style, ranges
        self.world_size: int | None = None
        self.stats_as_dict: dict[str, Any] = {kind: [] for kind in iou_types}
        FasterCocoEvaluator.cleanup(self)

    def cleanup(self) -> None:
        self.coco_eval = {
            kind: COCOeval_faster(
                self.coco_gt, None, kind, self.ranges, print, lvis_style=self.lvis_style
            )
            for kind in self.iou_types
        }
        self.img_ids: list[Any] = []
        self._results: dict[Any, dict[str, Any]] = {}  # by image. The first to come counts

    def update(self, predictions: Mapping[Any, Mapping[str, Any]]) -> None:
        images = list(map(plain, predictions))
        self.img_ids += images
        entries = on_host(
            list(map(_with_sizes, predictions.values())), ("boxes", "sizes", "scores", "labels")
        )
        for image, entry in zip(images, entries, strict=True):
            own = {kind: self.prepare({image: entry}, kind) for kind in self.iou_types}
            self._results.setdefault(image, own)

    def prepare(self, predictions: Mapping[Any, Mapping[str, Any]], iou_type: str) -> Any:
        """Results as `loadRes` takes them: boxes as the rows of an array, and other shapes as dicts."""
        return _joined(
            [_results_of(key, own, iou_type) for key, own in predictions.items() if len(own)]
        )

    def synchronize_between_processes(self) -> None:
        distributed, parts = sys.modules.get("torch.distributed"), [self._results]
        if (
            distributed
            and distributed.is_available()
            and distributed.is_initialized()
            and self.world_size != 1
        ):
            parts *= distributed.get_world_size()
            distributed.all_gather_object(parts, self._results)
        results = {image: own for part in reversed(parts) for image, own in part.items()}
        for kind, evaluation in self.coco_eval.items():
            evaluation.cocoDt = self.coco_gt.loadRes(
                _joined([own[kind] for own in results.values()])
            )
            evaluation.params.imgIds = list(results)
            evaluation.evaluate()

    def accumulate(self) -> None:
        for evaluation in self.coco_eval.values():
            if evaluation.cocoDt is None:
                self.synchronize_between_processes()
            evaluation.accumulate()

    def summarize(self) -> None:
        for kind, evaluation in self.coco_eval.items():
            print(f"IoU metric: {kind}")
            evaluation.summarize()
            self.stats_as_dict[kind] = evaluation.stats_as_dict


def _with_sizes(prediction: Mapping[str, Any]) -> Mapping[str, Any]:
    """The subtraction is done in the boxes' own precision, as the library does it."""
    if "sizes" in prediction or "boxes" not in prediction:
        return prediction
    boxes = prediction["boxes"].reshape(-1, 4)
    return {**prediction, "sizes": boxes[:, 2:] - boxes[:, :2]}


def _results_of(image: Any, prediction: Mapping[str, Any], kind: str) -> Any:
    scores, labels = (as_array(prediction[key], key) for key in ("scores", "labels"))
    if kind == "bbox":
        boxes, sizes = (as_array(_with_sizes(prediction)[key], key) for key in ("boxes", "sizes"))
        owner = np.full(len(scores), float(image))
        return np.column_stack([owner, boxes.reshape(-1, 4)[:, :2], sizes, scores, labels])
    if kind == "segm":
        pixels = as_array(prediction["masks"] > 0.5, "masks")
        shapes = mask.encode(pixels.reshape(len(pixels), *pixels.shape[-2:]).transpose(1, 2, 0))
    else:
        points = as_array(prediction["keypoints"], "keypoints")
        shapes = [row.ravel().tolist() for row in points]
    field = "segmentation" if kind == "segm" else "keypoints"
    rows = zip(labels.tolist(), shapes, scores.tolist(), strict=True)
    return [
        {"image_id": image, "category_id": int(c), field: shape, "score": s} for c, shape, s in rows
    ]


def _joined(parts: list[Any]) -> Any:
    parts = [part for part in parts if len(part)]
    return (
        np.concatenate(parts) if parts and isinstance(parts[0], np.ndarray) else list(chain(*parts))
    )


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
