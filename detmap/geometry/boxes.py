"""Axis-aligned boxes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from detmap.geometry.pairs import Pairs
from detmap.kernels import boxes as kernels
from detmap.support.dtypes import Bools, Floats, Floats2D, Floats3D, Indices, Ints

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
Arithmetic = Literal["float64", "float32", "pixels", "corners", "corners-padded"]

BOX_FORMATS = {"xywh": kernels.XYWH, "xyxy": kernels.XYXY, "cxcywh": kernels.CXCYWH}
_ARITHMETICS = {
    "float64": kernels.FLOAT64,
    "float32": kernels.FLOAT32,
    "pixels": kernels.PIXELS,
    "corners": kernels.CORNERS,
    "corners-padded": kernels.PADDED,
}
_PAIRS_PER_BATCH = 1 << 15


def sizes(boxes: Floats2D, box_format: BoxFormat) -> tuple[Floats, Floats]:
    if box_format == "xyxy":
        return boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return boxes[:, 2], boxes[:, 3]


def areas(boxes: Floats2D, box_format: BoxFormat, stated: Floats | None) -> Floats:
    """The stated areas, and each box's own where none is."""
    if stated is not None and not np.isnan(stated).any():
        return stated
    with np.errstate(all="ignore"):  # only in rows that are left out
        own: Floats = np.multiply(*sizes(boxes, box_format))
    return own if stated is None else np.where(np.isnan(stated), own, stated)


def as_xywh(boxes: Floats2D, box_format: BoxFormat) -> Floats2D:
    if box_format == "xywh":
        return boxes
    corner = boxes[:, :2] - boxes[:, 2:] / 2 if box_format == "cxcywh" else boxes[:, :2]
    return np.column_stack([corner, *sizes(boxes, box_format)])


def as_xyxy(boxes: Floats2D, box_format: BoxFormat) -> Floats2D:
    if box_format == "xyxy":
        return boxes
    corner, size = np.hsplit(as_xywh(boxes, box_format), 2)
    return np.hstack([corner, corner + size])


def around(points: Floats3D) -> Floats2D:
    """The xywh box around each row's points."""
    low = points.min(axis=1)
    return np.hstack([low, points.max(axis=1) - low])


def outlines(boxes: Floats2D) -> Floats2D:
    """Each xywh box as a polygon."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])[:, [0, 1, 0, 3, 2, 3, 2, 1]]


def measure(
    boxes: Floats2D, rows: Indices, box_format: BoxFormat, arithmetic: Arithmetic
) -> Floats2D:
    """Return left, top, right, bottom and area for the given rows."""
    shapes = np.empty((len(rows), 5))
    kernels.measure_boxes(boxes, rows, BOX_FORMATS[box_format], _ARITHMETICS[arithmetic], shapes)
    return shapes


def _in_z_order(objects: Floats2D, starts: Ints) -> Indices:
    keys, row_bits = np.empty(len(objects), np.uint64), len(objects).bit_length()
    z_bits = min(64 - row_bits - len(starts).bit_length(), 32)
    kernels.z_order_keys(objects, starts, row_bits, z_bits, keys)
    keys.sort()
    return (keys & np.uint64((1 << row_bits) - 1)).astype(np.int32)


def overlapping_pairs(
    found: Floats2D,
    groups: Indices,
    objects: Floats2D,
    regions: Bools,
    starts: Ints,
    *,
    arithmetic: Arithmetic,
    lowest: float,
) -> Iterator[Pairs]:
    """Pair each measured detection with the objects of its group, or with none for group -1."""
    group_sizes = starts[1:] - starts[:-1]
    largest = int(group_sizes.max(initial=0))
    # A tree over more than SMALL_GROUP objects has under a quarter as many nodes.
    nodes = int(group_sizes[group_sizes > kernels.SMALL_GROUP].sum()) // 4
    bounds = np.empty((nodes, 4, kernels.FAN_OUT), np.float32)
    children = np.empty((nodes, kernels.FAN_OUT), np.int32)
    roots = np.empty(len(group_sizes), np.int32)
    order = (
        _in_z_order(objects, starts)
        if largest > kernels.FAN_OUT
        else np.arange(len(objects), dtype=np.int32)
    )
    kernels.build_trees(objects, order, starts, bounds, children, roots)

    capacity = min(_PAIRS_PER_BATCH + largest, largest * len(found))
    lists = np.empty(len(found), np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    trees = starts, roots, bounds, children
    stack = np.empty(kernels.STACK_SIZE, np.int32)
    first = 0
    while first < len(found):
        rules = _ARITHMETICS[arithmetic], lowest, stack
        end = kernels.find_pairs(found, groups, first, objects, regions, *trees, *rules, *lists)
        yield Pairs(first, end, *lists)
        first = end
