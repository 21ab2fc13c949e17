"""What sets one geometry apart from another, and the list of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

# Each module has a SPEC. It is imported when first used, since its kernels must then be compiled.
GEOMETRIES = {
    "bbox": "detmap.io.shapes.boxes",
    "segm": "detmap.io.shapes.masks",
    "keypoints": "detmap.io.shapes.keypoints",
    "obb": "detmap.io.shapes.rotated",
    "point": "detmap.io.shapes.points",
}


class GeometrySpec(NamedTuple):
    read: Callable[..., Any]  # from Records, Outlines and a Setting to Measured
    fields: tuple[str, ...] = ()  # of a COCO record, that may hold the shape. The last one counts
    batch_keys: tuple[str, ...] = ()  # the same, in a batch's entry. The first one counts
    numbers: tuple[str, ...] = ()  # further fields of an object
    sources: str = ""  # the formats that hold it, for a message
    overlap: str = "IoU"
    reads_bbox: bool = True  # whether a box beside the shape means anything
    boxes_stand_in: bool = False  # for detections with no shape
    is_point: bool = False  # then readers keep points, and a box stands in for an object too
    needs_boxes: bool = False  # an object's box is part of its overlap
    needs_image_sizes: bool = False
    from_array: Callable[[Any], Any] = lambda array: array  # to rows of numbers, or to Outlines

    # Each of these takes the protocol.
    defaults: Callable[[Any], dict[str, Any]] = lambda _: {}  # the rules that go with it
    deviations: Callable[[Any], list[str]] = lambda _: []
    needs_pixels: Callable[[Any], bool] = lambda _: False  # fractions would change the overlap
    compared_as: Callable[[Any, Any, Any], Any] = lambda _, *sides: sides  # Truths and Detections
    settled: Callable[[Any, Any], Any] = lambda protocol, _: (
        protocol
    )  # by the ground truth's Header


@cache
def spec_of(geometry: str) -> GeometrySpec:
    spec: GeometrySpec = import_module(GEOMETRIES[geometry]).SPEC
    return spec
