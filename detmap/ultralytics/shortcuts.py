"""Preparing and matching a whole batch's boxes at once, where ultralytics goes image by image.

Its own loop still runs, and is handed each image's part.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Classes, Detections, Images, Truths
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol
from detmap.support.dtypes import Array
from detmap.ultralytics.originals import changed_steps, is_released
from detmap.ultralytics.scoring import on_host

_STEPS = "_prepare_batch", "_prepare_pred", "_process_batch", "match_predictions"
_PER_IMAGE = "ori_shape", "ratio_pad", "im_file"


class _Ready(NamedTuple):
    objects: list[dict[str, Any]]  # per image
    flags: dict[int, Array]  # by the id of an image's predictions


def update_metrics(
    own: Callable[..., Any], prepare: Callable[..., Any], protocol: Protocol
) -> Callable[..., Any]:
    """`prepare` is its own `_prepare_batch` for boxes."""
    if not is_released(own, "update_metrics"):
        return own

    def update(self: Any, preds: list[dict[str, Any]], batch: dict[str, Any]) -> Any:
        if not changed_steps(self, _STEPS) and batch["bboxes"].shape[-1] == 4 and len(preds):
            self._detmap_ready = _ready(self, preds, batch, prepare, protocol)
        try:
            return own(self, preds, batch)
        finally:
            self._detmap_ready = None

    return update


def prepare_batch(own: Callable[..., Any]) -> Callable[..., Any]:
    def prepare(self: Any, si: int, batch: dict[str, Any]) -> Any:
        ready = vars(self).get("_detmap_ready")
        return ready.objects[si] if ready else own(self, si, batch)

    return prepare


def process_batch(own: Callable[..., Any]) -> Callable[..., Any]:
    def process(self: Any, preds: dict[str, Any], batch: dict[str, Any]) -> Any:
        ready = vars(self).get("_detmap_ready")
        if ready and id(preds) in ready.flags:
            return {"tp": ready.flags[id(preds)]}
        return own(self, preds, batch)

    return process


def _ready(
    validator: Any,
    preds: list[dict[str, Any]],
    batch: dict[str, Any],
    prepare: Any,
    protocol: Protocol,
) -> _Ready | None:
    owners = on_host(batch["batch_idx"]).astype(np.int32)
    thresholds = validator.iouv.tolist()
    is_rising = thresholds == sorted({*thresholds}) and thresholds[0] > 0 and thresholds[-1] < 1
    if (owners[1:] < owners[:-1]).any() or not is_rising or validator.iouv.element_size() != 4:
        return None
    # A batch's images share one frame, so its objects can be prepared as those of one image.
    whole = prepare(validator, 0, batch | {"batch_idx": batch["batch_idx"] * 0})
    counts = np.bincount(owners, minlength=len(preds)).tolist()
    parts = zip(whole["cls"].split(counts), whole["bboxes"].split(counts), strict=True)
    objects = [
        whole | {"cls": labels, "bboxes": boxes} | {key: batch[key][image] for key in _PER_IMAGE}
        for image, (labels, boxes) in enumerate(parts)
    ]

    cat, preds = import_module("torch").cat, list(map(validator._prepare_pred, preds))
    found = {key: cat([pred[key] for pred in preds]) for key in ("cls", "bboxes")}
    sizes = [pred["cls"].shape[0] for pred in preds]
    image = np.arange(len(preds), dtype=np.int32).repeat(sizes)
    flags = _flags(
        whole, owners, found, image, len(preds), protocol.replace(iou_thresholds=thresholds)
    )
    ends = np.cumsum(sizes).tolist()
    spans = zip(preds, sizes, ends, strict=True)
    return _Ready(objects, {id(pred): flags[end - size : end] for pred, size, end in spans})


def _flags(
    objects: dict[str, Any],
    owners: Array,
    found: dict[str, Any],
    image: Array,
    images: int,
    protocol: Protocol,
) -> Array:
    true_label, label = (on_host(side["cls"]).astype(np.int32) for side in (objects, found))
    count = max(true_label.max(initial=0), label.max(initial=0)) + 1
    none = np.zeros(len(owners), bool)
    truths = Truths(
        owners,
        true_label,
        on_host(objects["bboxes"]),
        "xyxy",
        np.ones(len(owners)),
        none,
        none,
        Images([0] * images, [{}] * images),
        Classes([0] * count, []),
    )
    in_order = -np.arange(len(image), dtype=np.float64)  # it matches in the order of the rows
    detections = Detections(image, label, on_host(found["bboxes"]), "xyxy", in_order)
    return find_matches(truths, detections, protocol).hits_by_record()
