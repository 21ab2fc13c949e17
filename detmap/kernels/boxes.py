"""Finding the pairs of boxes that overlap, without trying every pair."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import Single, touching_lanes, trailing_zeros
from detmap.kernels.jit import kernel
from detmap.support.dtypes import (
    Bools,
    Floats,
    Floats2D,
    Indices,
    Indices2D,
    Ints,
    Singles3D,
    Words,
)

XYWH, XYXY, CXCYWH = range(3)
FLOAT64, FLOAT32, PIXELS, CORNERS, PADDED = range(5)
LEFT, TOP, RIGHT, BOTTOM, AREA = range(5)

FAN_OUT = 16  # one node's boxes are tested in a few SIMD instructions
SMALL_GROUP = 8  # up to this size, trying every object beats a tree
STACK_SIZE = 8 * FAN_OUT  # 16**8 objects is more than an index can count


@kernel
def measure_boxes(
    boxes: Floats2D, rows: Indices, box_format: int, arithmetic: int, shapes: Floats2D
) -> None:
    """Write each box's edges and area, rounded at the steps where the reference rounds."""
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        left, top, width, height = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        if box_format == XYXY:
            right, bottom = width, height
            width, height = right - left, bottom - top
        elif box_format == CXCYWH:
            right, bottom = left + width / 2, top + height / 2
            left, top = left - width / 2, top - height / 2
        else:
            right, bottom = left + width, top + height

        if arithmetic == FLOAT64:
            right, bottom, area = left + width, top + height, width * height
        elif arithmetic == CORNERS or arithmetic == PADDED:
            area = (right - left) * (bottom - top)
        elif arithmetic == PIXELS:
            area = (right - left + 1) * (bottom - top + 1)
        else:
            area = (np.float32(right) - np.float32(left)) * (np.float32(bottom) - np.float32(top))
        shapes[place, LEFT], shapes[place, TOP] = left, top
        shapes[place, RIGHT], shapes[place, BOTTOM] = right, bottom
        shapes[place, AREA] = area


def overlap(
    found: Floats2D, detection: int, objects: Floats2D, target: int, region: bool, arithmetic: int
) -> float:
    """IoU. Against a region, the share of the detection that lies inside."""
    one, other = np.uint64(detection), np.uint64(target)
    left = max(found[one, LEFT], objects[other, LEFT])
    top = max(found[one, TOP], objects[other, TOP])
    right = min(found[one, RIGHT], objects[other, RIGHT])
    bottom = min(found[one, BOTTOM], objects[other, BOTTOM])
    if arithmetic == FLOAT32:
        zero, area = np.float32(0), np.float32(found[one, AREA])
        common = max(np.float32(right) - np.float32(left), zero) * max(
            np.float32(bottom) - np.float32(top), zero
        )
        whole = area if region else area + np.float32(objects[other, AREA]) - common
        return np.float64(common / (whole + np.float32(1e-7)))
    edge = 1.0 if arithmetic == PIXELS else 0.0
    inside = max(right - left + edge, 0.0) * max(bottom - top + edge, 0.0)
    union = found[one, AREA] if region else found[one, AREA] + objects[other, AREA] - inside
    return inside / (union + 1e-6 if arithmetic == PADDED else union) if inside > 0 else 0.0


def spread_bits(value: int) -> int:
    """Put a zero between each two of sixteen bits."""
    value = (value | value << 8) & 0x00FF00FF
    value = (value | value << 4) & 0x0F0F0F0F
    value = (value | value << 2) & 0x33333333
    return (value | value << 1) & 0x55555555


@kernel
def z_order_keys(objects: Floats2D, starts: Ints, row_bits: int, z_bits: int, keys: Words) -> None:
    """Key each object by its group, its centre's place on a Z curve, and its row.

    Sorting the keys then gathers neighbours.
    """
    for group in range(len(starts) - 1):
        first, end = starts[group], starts[group + 1]
        left = top = np.inf
        right = bottom = -np.inf
        for row in range(first, end):
            left, right = min(left, objects[row, LEFT]), max(right, objects[row, RIGHT])
            top, bottom = min(top, objects[row, TOP]), max(bottom, objects[row, BOTTOM])
        scale = 65535 / max(right - left, bottom - top, 1e-30) if end - first > FAN_OUT else 0.0
        for row in range(first, end):
            x = int(((objects[row, LEFT] + objects[row, RIGHT]) / 2 - left) * scale)
            y = int(((objects[row, TOP] + objects[row, BOTTOM]) / 2 - top) * scale)
            place = (spread_bits(x) | spread_bits(y) << 1) >> (32 - z_bits)
            keys[row] = np.uint64(group << z_bits | place) << np.uint64(row_bits) | np.uint64(row)


@kernel
def build_trees(
    objects: Floats2D,
    order: Indices,
    starts: Ints,
    bounds: Singles3D,
    children: Indices2D,
    roots: Indices,
) -> None:
    """Pack each large group into a tree of bounding boxes, a level at a time from the leaves.

    A child is a node's number, or the complement of an object's. Rounding to float32 keeps
    order, so boxes that touch still do.
    """
    nodes = 0
    for group in range(len(starts) - 1):
        first, count, leaves = starts[group], starts[group + 1] - starts[group], True
        while count > (SMALL_GROUP if leaves else 1):
            parents = (count + FAN_OUT - 1) // FAN_OUT
            for item in range(parents * FAN_OUT):
                left = top = np.inf
                right = bottom = -np.inf
                child = first + item
                if item < count and leaves:
                    row = order[child]
                    left, top = objects[row, LEFT], objects[row, TOP]
                    right, bottom = objects[row, RIGHT], objects[row, BOTTOM]
                    child = ~row
                elif item < count:
                    for lane in range(FAN_OUT):
                        left = min(left, bounds[child, LEFT, lane])
                        top = min(top, bounds[child, TOP, lane])
                        right = max(right, bounds[child, RIGHT, lane])
                        bottom = max(bottom, bounds[child, BOTTOM, lane])
                node, lane = nodes + item // FAN_OUT, item % FAN_OUT
                bounds[node, LEFT, lane], bounds[node, TOP, lane] = left, top
                bounds[node, RIGHT, lane], bounds[node, BOTTOM, lane] = right, bottom
                children[node, lane] = child
            first, count, leaves = nodes, parents, False
            nodes += parents
        roots[group] = -1 if leaves else first


def core(low: float, high: float, margin: float, share: float) -> tuple[Single, Single]:
    """An object that covers a share of a span ends past the first of these, and starts before the second.

    The slack is several times what single precision can round away.
    """
    slack = 1e-6 * max(abs(low), abs(high)) + 1e-15
    inset = max(0.999 * share * (high - low) - slack, 0.0) - margin
    return np.float32(low + inset), np.float32(high - inset)


def objects_near(
    found: Floats2D,
    detection: int,
    margin: float,
    lowest: float,
    root: int,
    bounds: Singles3D,
    children: Indices2D,
    stack: Indices,
    near: Indices,
    used: int,
) -> int:
    """Append to `near` the objects in a tree that could overlap a detection by `lowest`."""
    left, right = core(found[detection, LEFT], found[detection, RIGHT], margin, lowest)
    top, bottom = core(found[detection, TOP], found[detection, BOTTOM], margin, lowest)
    stack[0], depth = root, 1
    while depth:
        depth -= 1
        node = np.uint64(stack[np.uint64(depth)])
        lanes = touching_lanes(bounds, node, left, top, right, bottom)
        leaf = children[node, 0] < 0
        while lanes:
            child = children[node, np.uint64(trailing_zeros(lanes))]
            lanes &= lanes - np.uint64(1)
            if leaf:
                near[np.uint64(used)] = ~child
                used += 1
            else:
                stack[np.uint64(depth)] = child
                depth += 1
    return used


@kernel
def find_pairs(
    found: Floats2D,
    groups: Indices,
    first: int,
    objects: Floats2D,
    regions: Bools,
    starts: Ints,
    roots: Indices,
    bounds: Singles3D,
    children: Indices2D,
    arithmetic: int,
    lowest: float,
    stack: Indices,
    ends: Indices,
    targets: Indices,
    overlaps: Floats,
) -> int:
    """List, per detection from `first` on, its group's objects that overlap by `lowest` or more.

    Stop before the lists might overflow, and return the detection to resume from.
    """
    margin = 1.0 if arithmetic == PIXELS else 0.0
    used = 0
    for detection in range(first, len(groups)):
        group = groups[detection]
        if group >= 0:
            size = starts[group + 1] - starts[group]
            if used + size > len(targets):
                return detection
            if roots[group] < 0 or lowest <= 0:
                for offset in range(size):
                    targets[used + offset] = starts[group] + offset
                end = used + size
            else:
                end = objects_near(
                    found,
                    detection,
                    margin,
                    lowest,
                    roots[group],
                    bounds,
                    children,
                    stack,
                    targets,
                    used,
                )
            for candidate in range(used, end):
                target = targets[np.uint64(candidate)]
                region = regions[np.uint64(target)]
                value = overlap(found, detection, objects, target, region, arithmetic)
                targets[np.uint64(used)], overlaps[np.uint64(used)] = target, value
                used += int(value >= lowest)
        ends[detection] = used
    return len(groups)


@kernel
def count_unsound(boxes: Floats2D, corners: bool, largest: float) -> int:
    """Count the boxes with a negative size, a NaN, or a number past `largest`."""
    count = 0
    for row in range(len(boxes)):
        x, y, third, fourth = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        sound = (abs(x) <= largest) & (abs(y) <= largest) & (third <= largest) & (fourth <= largest)
        sound &= (third >= (x if corners else 0.0)) & (fourth >= (y if corners else 0.0))
        count += int(not sound)
    return count
