"""Masks as COCO packs them: lengths of gaps and runs by turns, down each column, as text.

A length is written five bits per character from "0" up, lowest first. A sixth bit says that more
follow, and the top bit of the last five is a sign. From the fourth length on, what is written is
the change from the length two before.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import byte_at
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Bytes, Floats, Floats2D, Indices, Ints, Ints2D

FIRST_CHARACTER, MORE, SIGN = ord("0"), 32, 16
LONGEST_LENGTH = 7  # characters
MAX_PIXELS = 2**32 - 1
MALFORMED = -1
START, END, HEIGHT, WIDTH = range(4)


def read_change(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Read one number from `at`, which is before `end`. Return the place after it, or MALFORMED."""
    code = byte_at(text, at) - FIRST_CHARACTER
    if 0 <= code < MORE:
        return at + 1, (code ^ SIGN) - SIGN
    value = shift = 0
    while at < end and shift < 5 * LONGEST_LENGTH:
        code = byte_at(text, at) - FIRST_CHARACTER
        if not 0 <= code < 2 * MORE:
            break
        at += 1
        if code < MORE:
            return at, value + ((code ^ SIGN) - SIGN) * (1 << shift)
        value |= (code - MORE) << shift
        shift += 5
    return MALFORMED, 0


def read_pair(
    text: Bytes, at: int, end: int, pairs_read: int, gap: int, run: int
) -> tuple[int, int, int]:
    """From the last gap and run, read the next two. The run is 0 if the text ends first."""
    at, change = read_change(text, at, end)
    gap = change + (gap if pairs_read > 1 else 0)
    if at == MALFORMED or at == end:
        return at, gap, 0
    at, change = read_change(text, at, end)
    return at, gap, run + change


def write_length(text: Bytes, at: int, index: int, length: int, two_before: int) -> int:
    value = length - two_before if index > 2 else length
    while not -SIGN <= value < SIGN:
        text[np.uint64(at)] = FIRST_CHARACTER + MORE + (value & 31)
        value >>= 5
        at += 1
    text[np.uint64(at)] = FIRST_CHARACTER + (value & 31)
    return at + 1


@kernel
def pack_lengths(lengths: Floats, places: Ints2D, text: Bytes, ends: Ints) -> None:
    """Write each list of lengths as text. What is no length becomes a character that is refused."""
    at = 0
    for mask in range(len(places)):
        previous = two_before = 0
        for index in range(places[mask, END] - places[mask, START]):
            length = lengths[places[mask, START] + index]
            if 0 <= length <= MAX_PIXELS and length == int(length):
                at = write_length(text, at, index, int(length), two_before)
                two_before, previous = previous, int(length)
            else:
                text[at] = 0
                at += 1
        ends[mask] = at


@kernel
def unpack_lengths(text: Bytes, at: int, end: int, lengths: Ints) -> int:
    """List a sound mask's gaps and runs, an even number of them, and return how many."""
    pairs = gap = run = 0
    while 0 <= at < end:
        at, gap, run = read_pair(text, at, end, pairs, gap, run)
        lengths[2 * pairs], lengths[2 * pairs + 1] = gap, run
        pairs += 1
    return 2 * pairs


@kernel
def measure_masks(text: Bytes, places: Ints2D, boxes: Floats2D, areas: Floats) -> None:
    """Find each mask's xywh box and its area, which is MALFORMED unless it fills its frame exactly."""
    for mask in range(len(places)):
        at, end, height = places[mask, START], places[mask, END], max(places[mask, HEIGHT], 1)
        unfilled = places[mask, HEIGHT] * places[mask, WIDTH]
        pairs = gap = run = area = x = y = right = bottom = 0
        left, top = places[mask, WIDTH], height
        while at < end:
            at, gap, run = read_pair(text, at, end, pairs, gap, run)
            pairs += 1
            unfilled -= gap + run
            if (at | gap | run | unfilled) < 0:
                unfilled = MALFORMED
                break
            y += gap
            if y >= height:  # most gaps lead to the next column, which needs no division
                x, y = x + 1, y - height
                if y >= height:
                    x, y = x + y // height, y % height
            if run:
                area, left, top, y = area + run, min(left, x), min(top, y), y + run
                if y > height:
                    x, y = x + (y - 1) // height, (y - 1) % height + 1
                    top, bottom = 0, height
                right, bottom = x + 1, max(bottom, y)
        if unfilled or not area:
            left = top = right = bottom = 0
        boxes[mask, 0], boxes[mask, 1] = left, top
        boxes[mask, 2], boxes[mask, 3] = right - left, bottom - top
        areas[mask] = MALFORMED if unfilled else area


def common_pixels(
    text: Bytes, at: int, end: int, other_text: Bytes, other_at: int, other_end: int
) -> int:
    """Walk two masks' runs together, always moving on the one that stops first."""
    common = pairs = gap = run = stop = 0
    other_pairs = other_gap = other_run = other_stop = 0
    while True:
        if stop <= other_stop:
            if not 0 <= at < end:
                return common
            at, gap, run = read_pair(text, at, end, pairs, gap, run)
            pairs, stop = pairs + 1, stop + gap + run
        else:
            if not 0 <= other_at < other_end:
                return common
            other_at, other_gap, other_run = read_pair(
                other_text, other_at, other_end, other_pairs, other_gap, other_run
            )
            other_pairs, other_stop = other_pairs + 1, other_stop + other_gap + other_run
        common += max(min(stop, other_stop) - max(stop - run, other_stop - other_run), 0)


@kernel
def mask_overlaps(
    rows: Indices,
    members: Indices,
    regions: Bools,
    text: Bytes,
    places: Ints2D,
    boxes: Floats2D,
    areas: Floats,
    object_text: Bytes,
    object_places: Ints2D,
    object_boxes: Floats2D,
    object_areas: Floats,
    lowest: float,
    overlaps: Floats,
) -> None:
    """The IoU of each pair, or 0 where areas and boxes show that it cannot reach `lowest`."""
    for pair in range(len(rows)):
        one, other = rows[pair], members[pair]
        box = 1.0
        for axis in range(2):
            low, other_low = boxes[one, axis], object_boxes[other, axis]
            high = min(low + boxes[one, axis + 2], other_low + object_boxes[other, axis + 2])
            box *= max(high - max(low, other_low), 0.0)
        area, both = areas[one], areas[one] + object_areas[other]
        most, overlaps[pair] = min(box, area, object_areas[other]), 0.0
        if most > 0 and most / (area if regions[pair] else both - most) >= lowest:
            common = common_pixels(
                text,
                places[one, START],
                places[one, END],
                object_text,
                object_places[other, START],
                object_places[other, END],
            )
            overlaps[pair] = common / (area if regions[pair] else both - common)
