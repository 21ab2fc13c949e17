"""What the metric has been fed, in torchmetrics' own states: lists with an item per image.

Boxes are xywh, a mask is its size and its packed runs, and an area of 0 is unknown.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from detmap.data import Id, in_id_order
from detmap.errors import InputError
from detmap.geometry.boxes import as_xywh
from detmap.streaming.batches import Side, entries_of
from detmap.streaming.chunks import read_batch
from detmap.support.checks import as_array, as_column, as_floats
from detmap.support.dtypes import Array
from detmap.support.scalars import as_id, plain
from detmap.torch.settings import READING, Settings, input_options

States = dict[str, list[Any]]

IMAGE_IDS = "image_ids"  # the one state that torchmetrics lacks
NAMES = (
    "detection_box",
    "detection_mask",
    "detection_scores",
    "detection_labels",
    "groundtruth_box",
    "groundtruth_mask",
    "groundtruth_labels",
    "groundtruth_crowds",
    "groundtruth_area",
    IMAGE_IDS,
)
# torchmetrics passes over every other key, whatever it would mean to an Evaluator.
_KEYS = "boxes", "masks", "labels", "scores", "iscrowd"
_SIDES = "detection", "groundtruth"
_SHAPES = {"bbox": "box", "segm": "mask"}
_IMAGES_AT_ONCE = 256


def of_batch(preds: Any, targets: Any, settings: Settings) -> States:
    """Check a batch, and give what it adds to each state, as arrays of their own."""
    options = {
        kind: input_options(READING[kind], settings.box_format) for kind in settings.iou_type
    }
    preds, targets = entries_of(preds, targets, options.get("segm") or options["bbox"])
    if not (preds or targets):
        return {}
    found = [{key: entry[key] for key in _KEYS if key in entry} for entry in preds]
    truth = [{key: entry[key] for key in _KEYS if key in entry} for entry in targets]
    states: States = {}
    for kind, own_options in options.items():
        batch, _ = read_batch(found, truth, own_options, None)
        assert batch.truth
        states |= _of_side("detection", batch.found, kind)
        states |= _of_side("groundtruth", batch.truth, kind)
    states["groundtruth_area"] = [
        _stated_area(target, len(labels), f"targets[{place}]: area")
        for place, (target, labels) in enumerate(
            zip(targets, states["groundtruth_labels"], strict=True)
        )
    ]
    states[IMAGE_IDS] = [key for key in map(_image_id, targets) if key is not None]
    return states


def _of_side(name: str, side: Side, kind: str) -> States:
    if side.labels.dtype == object:
        raise InputError(f"the {name}_labels hold text.\nGive whole numbers.")
    measured = side.measured
    columns: dict[str, Any] = {"labels": side.labels}
    if name == "detection":
        columns["scores"] = side.numbers["score"]
    else:
        columns["crowds"] = (side.numbers["iscrowd"] == 1).astype(np.int64)
    if kind == "bbox":
        columns["box"] = as_xywh(measured.boxes, measured.box_format)
    else:
        masks: Any = measured.shapes
        sizes = masks.sizes.tolist()
        columns["mask"] = tuple((tuple(size), masks.packed(row)) for row, size in enumerate(sizes))
    spans = list(pairwise([0, *np.cumsum(side.counts).tolist()]))
    return {
        f"{name}_{field}": [column[first:end] for first, end in spans]
        for field, column in columns.items()
    }


def _stated_area(target: Mapping[str, Any], count: int, name: str) -> Array:
    if target.get("area") is None:
        return np.zeros(count)
    return as_floats(as_column(target["area"], name, count), name).copy()


def _image_id(target: Mapping[str, Any]) -> Id | None:
    given = plain(target.get("image_id"))
    return as_id(given[0] if isinstance(given, list) and len(given) == 1 else given)


def as_arrays(states: States) -> States:
    return {
        name: [as_array(item, name) if hasattr(item, "detach") else item for item in items]
        for name, items in states.items()
    }


def image_count(states: States) -> int:
    return len(states["groundtruth_labels"])


def gathered(parts: list[States]) -> States:
    """In the order of the ids, which settles tied scores. With none, a process's turn at a time."""
    whole = {name: [item for part in parts for item in part[name]] for name in NAMES}
    turns = [turn for part in parts for turn in range(image_count(part))]
    if _is_identified(whole):
        place = {key: at for at, key in enumerate(in_id_order({*whole[IMAGE_IDS]}))}
        turns = [place[key] for key in whole[IMAGE_IDS]]
    return _taken(whole, np.argsort(turns, kind="stable").tolist())


def without_repeats(states: States) -> States:
    """A sampler pads with images that it has given already. Those have the same id and content."""
    if not _is_identified(states):
        return states
    complete = [items for items in states.values() if len(items) == image_count(states)]
    firsts: dict[Id, int] = {}
    kept = []
    for image, key in enumerate(states[IMAGE_IDS]):
        first = firsts.setdefault(key, image)
        if first == image or not all(_equal(items[image], items[first]) for items in complete):
            kept.append(image)
    return _taken(states, kept)


def _equal(one: Any, other: Any) -> bool:
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else bool(one == other)


def _is_identified(states: States) -> bool:
    return len(states[IMAGE_IDS]) == image_count(states)


def _taken(states: States, images: list[int]) -> States:
    return {
        name: [items[image] for image in images] if len(items) == image_count(states) else items
        for name, items in states.items()
    }


def as_batches(states: States, kind: str, settings: Settings) -> Iterator[tuple[Any, Any]]:
    """The predictions and targets of some images at a time, as an Evaluator takes them."""
    images = image_count(states)
    needed = [f"{side}_{_SHAPES[own]}" for side in _SIDES for own in settings.iou_type]
    for name in NAMES:
        is_needed = name in needed or not name.endswith(("_box", "_mask", IMAGE_IDS))
        if is_needed and len(states[name]) != images:
            raise InputError(
                f"{name} holds {len(states[name]):,} of the {images:,} images.\n"
                "Set iou_type before the first update(), or call reset() after changing it."
            )
    for first in range(0, images, _IMAGES_AT_ONCE):
        chosen = range(first, min(first + _IMAGES_AT_ONCE, images))
        preds = [_prediction(states, image, kind) for image in chosen]
        yield preds, [_target(states, image, kind, settings) for image in chosen]


def _prediction(states: States, image: int, kind: str) -> dict[str, Any]:
    return {
        "labels": states["detection_labels"][image],
        "scores": states["detection_scores"][image],
        **_shapes(states, "detection", image, kind),
    }


def _target(states: States, image: int, kind: str, settings: Settings) -> dict[str, Any]:
    stated = states["groundtruth_area"][image]
    measured: Any = np.nan
    if kind == "bbox" and "segm" in settings.iou_type:  # then a box has the size of its mask
        from detmap.io.shapes.masks import pixel_counts

        measured = pixel_counts(_shapes(states, "groundtruth", image, "segm")["masks"])
    return {
        "labels": states["groundtruth_labels"][image],
        "iscrowd": states["groundtruth_crowds"][image],
        "area": np.where(stated > 0, stated, measured),
        **_shapes(states, "groundtruth", image, kind),
    }


def _shapes(states: States, side: str, image: int, kind: str) -> dict[str, Any]:
    if kind == "bbox":
        return {"boxes": states[f"{side}_box"][image].reshape(-1, 4)}
    masks = states[f"{side}_mask"][image]
    return {"masks": [{"size": list(size), "counts": counts} for size, counts in masks]}
