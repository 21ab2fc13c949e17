"""Turning polygons and dense masks into packed ones, by way of their crossings.

A crossing is a pixel, counted down each column, at which a part of a mask turns on or off. It is
held as `mask << MASK_SHIFT | pixel << PART_BITS | part`, so that one sort orders a whole batch.
A kernel that lists crossings counts them all, but stores only those that fit.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import byte_at, word_at
from detmap.kernels.jit import kernel
from detmap.kernels.rle import END, HEIGHT, MAX_PIXELS, START, WIDTH, write_length
from detmap.support.dtypes import Bools, Bytes, Floats, Ints, Ints2D

PART_BITS, MASK_SHIFT = 20, 52
MAX_PARTS, MAX_BATCH = 1 << PART_BITS, 1 << (63 - MASK_SHIFT)
# COCO traces an outline on a grid five times finer than the pixels. A pixel's centre lies
# between its third and fourth fine column.
FINE, BEFORE_CENTRE = 5, 2


def rounded(value: float) -> int:
    """As C's cast does it, towards zero."""
    return int(value + 0.5)


def steep_crossing(x: int, slope: float, steps: int, fine_column: int) -> int:
    """The last step of a steep edge before it passes the far side of `fine_column`."""
    step = min(max(int((fine_column + 0.5 - x) / slope), 0), steps - 1)
    starts_left = x <= fine_column
    while step > 0 and (rounded(x + slope * step) <= fine_column) != starts_left:
        step -= 1
    while step < steps - 1 and (rounded(x + slope * (step + 1)) <= fine_column) == starts_left:
        step += 1
    return step


def edge_crossings(
    x: int, y: int, x2: int, y2: int, height: int, width: int, tag: int, keys: Ints, used: int
) -> int:
    """List where an edge passes each column's centre, without visiting the points between."""
    first = max((min(x, x2) + BEFORE_CENTRE) // FINE, 0)
    end = min((max(x, x2) + BEFORE_CENTRE) // FINE, width)
    if end <= first or used + end - first > len(keys):
        return used + max(end - first, 0)
    steep = abs(x2 - x) < abs(y2 - y)
    if y > y2 if steep else x > x2:
        x, y, x2, y2 = x2, y2, x, y
    slope = (x2 - x) / (y2 - y) if steep else (y2 - y) / (x2 - x)
    for column in range(first, end):
        fine_column = column * FINE + BEFORE_CENTRE
        if steep:
            fine_row = y + steep_crossing(x, slope, y2 - y, fine_column)
        else:
            step = fine_column - x
            fine_row = min(rounded(y + slope * step), rounded(y + slope * (step + 1)))
        row = min(max(fine_row + BEFORE_CENTRE, 0) // FINE, height)
        keys[np.uint64(used)] = tag | (column * height + row) << PART_BITS
        used += 1
    return used


@kernel
def polygon_crossings(numbers: Floats, places: Ints2D, keys: Ints) -> int:
    """A mask's numbers are x and y by turns, with a NaN after each of its polygons but the last."""
    used = 0
    for mask in range(len(places)):
        first, end, part = places[mask, START], places[mask, END], 0
        at = first
        while at + 1 < end:
            closes = at + 3 >= end or numbers[at + 2] != numbers[at + 2]
            following = first if closes else at + 2
            if numbers[at] != numbers[at]:
                first, at, part = at + 1, at + 1, (part + 1) % MAX_PARTS
                continue
            used = edge_crossings(
                rounded(FINE * numbers[at]),
                rounded(FINE * numbers[at + 1]),
                rounded(FINE * numbers[following]),
                rounded(FINE * numbers[following + 1]),
                places[mask, HEIGHT],
                places[mask, WIDTH],
                mask << MASK_SHIFT | part,
                keys,
                used,
            )
            at += 2
    return used


@kernel
def dense_crossings(pixels: Bytes, masks: int, height: int, width: int, keys: Ints) -> int:
    """Compare each pixel with the one above, eight at a time. The masks lie row after row."""
    used, size = 0, height * width
    for mask in range(masks):
        start, at = mask * size, 0
        while at < size:
            here = start + at
            if width <= at <= size - 8 and word_at(pixels, here) == word_at(pixels, here - width):
                at += 8
                continue
            # Before the top of a column comes the foot of the one to its left.
            before = here - width if at >= width else here + size - width - 1
            if (byte_at(pixels, here) != 0) != (at > 0 and byte_at(pixels, before) != 0):
                if used < len(keys):
                    pixel = at % width * height + at // width
                    keys[used] = mask << MASK_SHIFT | pixel << PART_BITS
                used += 1
            at += 1
    return used


@kernel
def pack_crossings(
    keys: Ints, pixels: Ints, parts_needed: int, inside: Bools, text: Bytes, ends: Ints
) -> None:
    """Write each mask from sorted crossings. A pixel is on where `parts_needed` parts cover it.

    `inside` is all false, and is left so.
    """
    at = key = 0
    for mask in range(len(pixels)):
        first, depth = key, 0
        index = last = previous = two_before = 0
        while key < len(keys) and keys[key] >> MASK_SHIFT == mask:
            place, part = keys[key] >> PART_BITS, keys[key] & (MAX_PARTS - 1)
            inside[part] = not inside[part]
            depth += 1 if inside[part] else -1
            key += 1
            if key < len(keys) and keys[key] >> PART_BITS == place:
                continue
            pixel = place & MAX_PIXELS
            if int(depth >= parts_needed) != index & 1 and pixel < pixels[mask]:
                at = write_length(text, at, index, pixel - last, two_before)
                index, two_before, previous, last = index + 1, previous, pixel - last, pixel
        at = ends[mask] = write_length(text, at, index, pixels[mask] - last, two_before)
        for spent in range(first, key if depth else first):
            inside[keys[spent] & (MAX_PARTS - 1)] = False
