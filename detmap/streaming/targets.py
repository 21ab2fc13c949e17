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

_SURELY_PIXELS = 2.0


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


def in_pixels(target: Mapping[str, Any], name: str, options: InputOptions) -> Mapping[str, Any]:
    """Give a target `labels`, and `boxes` in pixels, in the format that all targets share."""
    box_format, normalized = written_as(target, options)
    if "class_labels" in target and "labels" not in target:
        target = {**target, "labels": target["class_labels"]}
    if not normalized or target.get("boxes") is None:
        return target
    stated = [target[side] for side in ("height", "width") if side in target]
    height, width = size = _size(target.get("orig_size", stated), f"{name}: orig_size")
    boxes = as_boxes(target["boxes"], f"{name}: boxes")
    if (boxes > _SURELY_PIXELS).any():
        raise InputError(
            f"{name}: the boxes reach {boxes.max():g}, so they are not fractions of the image.\n"
            "For pixels, give their format as gt_box_format, and leave out gt_normalized."
        )
    boxes = _converted(boxes * [width, height, width, height], box_format, box_format_of(options))
    scaled = {"boxes": boxes, "height": height, "width": width}
    if target.get("area") is not None and "size" in target:  # it is in the resized image's pixels
        area = as_floats(as_array(target["area"], f"{name}: area"), f"{name}: area")
        scaled["area"] = area * (size.prod() / _size(target["size"], f"{name}: size").prod())
    return {**target, **scaled}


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
