"""Targets whose boxes are fractions of their image, as Hugging Face's image processors make them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.geometry.boxes import BoxFormat, as_xywh, as_xyxy
from detmap.io.formats.columns import as_boxes
from detmap.io.options import InputOptions
from detmap.support.checks import as_array, as_floats
from detmap.support.dtypes import Floats, Floats2D
from detmap.support.scalars import plain

SURELY_PIXELS = 2.0


def box_format_of(options: InputOptions) -> BoxFormat:
    return options.gt_box_format or options.box_format or "xyxy"


def written_as(target: Mapping[str, Any], options: InputOptions) -> tuple[BoxFormat, bool]:
    """The format of a target's boxes, and whether they are fractions."""
    if (
        "class_labels" in target
        and "orig_size" in target
        and options.gt_box_format in (None, "cxcywh")
    ):
        return "cxcywh", True
    return box_format_of(options), options.gt_normalized


def is_in_resized_pixels(target: Mapping[str, Any], options: InputOptions) -> bool:
    """As an image processor leaves its labels when it does not convert them."""
    is_a_label = "class_labels" in target and "orig_size" in target and "size" in target
    return is_a_label and options.gt_box_format == "xyxy" and not options.gt_normalized


def in_pixels(target: Mapping[str, Any], name: str, options: InputOptions) -> Mapping[str, Any]:
    """Give a target `labels`, and `boxes` in its image's pixels, in the format that all share."""
    box_format, normalized = written_as(target, options)
    if "class_labels" in target and "labels" not in target:
        target = {**target, "labels": target["class_labels"]}
    if not (normalized or is_in_resized_pixels(target, options)) or target.get("boxes") is None:
        return target
    stated = [target[side] for side in ("height", "width") if side in target]
    size = _size(target.get("orig_size", stated), f"{name}: orig_size")
    boxes = as_boxes(target["boxes"], f"{name}: boxes")
    if normalized:
        _check_fractions(boxes, name)
        scale = size
    else:
        _check_within(boxes, size_of(target, "size", name), name)
        scale = size / size_of(target, "size", name)
    boxes = _converted(boxes * np.tile(scale[::-1], 2), box_format, box_format_of(options))
    scaled = {"boxes": boxes, "height": size[0], "width": size[1]}
    if target.get("area") is not None and "size" in target:  # it is in the resized image's pixels
        area = as_floats(as_array(target["area"], f"{name}: area"), f"{name}: area")
        scaled["area"] = area * (size.prod() / size_of(target, "size", name).prod())
    return {**target, **scaled}


def _check_fractions(boxes: Floats2D, name: str) -> None:
    if (boxes > SURELY_PIXELS).any():
        raise InputError(
            f"{name}: the boxes reach {boxes.max():g}, so they are not fractions of the image.\n"
            "For pixels, give their format as gt_box_format, and leave out gt_normalized."
        )


def _check_within(boxes: Floats2D, size: Floats, name: str) -> None:
    if (boxes[:, 2:] > size[::-1] + 1).any():
        raise InputError(
            f"{name}: the boxes reach past its size, {size[0]:g} by {size[1]:g}, so they are not "
            "in the resized image's pixels.\nDrop size from targets that are in the original's."
        )


def size_of(target: Mapping[str, Any], key: str, name: str) -> Floats:
    """A height and a width."""
    return _size(target.get(key, []), f"{name}: {key}")


def _size(given: Any, name: str) -> Floats:
    size = as_floats(as_array(given, name), name).ravel()
    if size.shape != (2,) or not ((size > 0) & (size < np.inf)).all():
        raise InputError(
            f"{name} is {show(plain(given) or None)}, but the boxes are fractions of the image.\n"
            "Give it as (height, width)."
        )
    return size


def _converted(boxes: Floats2D, given: BoxFormat, wanted: BoxFormat) -> Floats2D:
    if given == wanted:
        return boxes
    return (as_xyxy if wanted == "xyxy" else as_xywh)(boxes, given)  # only cxcywh is converted
