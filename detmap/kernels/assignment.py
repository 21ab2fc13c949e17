"""Giving detections their objects, at every IoU threshold and area range at once.

A flag word has a bit per area range and threshold: `area * len(thresholds) + threshold`.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Floats, Floats2D, Indices, Indices2D, Ints, Word, Words


@kernel
def rank_in_image(
    rows: Indices,
    starts: Ints,
    first_image: int,
    given_labels: Indices,
    given_scores: Floats,
    group_labels: Indices,
    image_groups: Ints,
    limit: int,
    seen: Indices,
    group_of_label: Indices,
    images: Indices,
    labels: Indices,
    scores: Floats,
    ranks: Indices,
    groups: Indices,
) -> None:
    """Copy out the detections in `rows`, each with its rank in its class and its objects' group.

    `seen` is all 0 and `group_of_label` all -1, and both are left so. Clearing only what an image
    touched keeps the cost free of the number of classes.
    """
    for image in range(len(starts) - 1):
        for group in range(image_groups[image], image_groups[image + 1]):
            group_of_label[group_labels[group]] = group
        for row in range(starts[image], starts[image + 1]):
            images[row], scores[row] = first_image + image, given_scores[np.uint64(rows[row])]
            labels[row] = label = given_labels[np.uint64(rows[row])]
            ranks[row] = seen[label]
            groups[row] = group_of_label[label] if seen[label] < limit else -1
            seen[label] += 1
        for row in range(starts[image], starts[image + 1]):
            seen[np.uint64(labels[row])] = 0
        for group in range(image_groups[image], image_groups[image + 1]):
            group_of_label[group_labels[group]] = -1


@kernel
def flag_out_of_range(areas: Floats, ranges: Floats2D, width: int, flags: Words) -> None:
    """Set every threshold's bit in each area range that the area lies outside."""
    for area in range(len(ranges)):
        bits = low_bits(width) << np.uint64(area * width)
        low, high = ranges[area, 0], ranges[area, 1]
        for row in range(len(areas)):
            flags[row] |= bits if (areas[row] < low) | (areas[row] > high) else ZERO


def thresholds_reached(overlap: float, thresholds: Floats) -> Word:
    count = 0
    for threshold in range(len(thresholds)):
        count += int(overlap >= thresholds[threshold])
    return low_bits(count) if count else ZERO


def first_bits(areas: int, width: int) -> Word:
    """Times this, a set of thresholds is repeated in every area range."""
    bits = ZERO
    for area in range(areas):
        bits |= ONE << np.uint64(area * width)
    return bits


def trace(partners: Indices2D, detection: int, bits: Word, first_bit: int, record: int) -> None:
    """Note an object as the match for those of `bits` that have a column, from `first_bit` on."""
    for column in range(partners.shape[1]):
        if bits >> np.uint64(first_bit + column) & ONE:
            partners[detection, column] = record


@kernel
def assign(
    first: int,
    end: int,
    ends: Indices,
    targets: Indices,
    overlaps: Floats,
    thresholds: Floats,
    areas: int,
    second_choice: bool,
    ties_to_later: bool,
    uncounted: Words,
    absorbs: Bools,
    records: Indices,
    taken: Words,
    hits: Words,
    ignored: Words,
    first_traced: int,
    partners: Indices2D,
) -> None:
    """Match detections, which come in score order, to the objects listed for them.

    Each takes the best object still free, and one that counts before one that does not. Without
    `second_choice` it sees only its best object, free or not. `thresholds` rise. `ignored` holds what
    applies to an unmatched detection, and a match replaces that with the object's own flag.
    """
    every_area, start = first_bits(areas, len(thresholds)), 0
    for detection in range(first, end):
        stop = ends[detection]
        wanting = ~ZERO
        counted_only = second_choice
        while start < stop:
            best, best_overlap, best_bits, offers = -1, -1.0, ZERO, 0
            others = ZERO
            for pair in range(start, stop):
                target, value = targets[np.uint64(pair)], overlaps[np.uint64(pair)]
                later = (target > best) == bool(ties_to_later)
                wins = value > best_overlap or (value == best_overlap and later)
                if offers > 1 and not wins:  # a third offer would change nothing
                    continue
                bits = wanting & ~taken[target]
                if bits or not second_choice:
                    bits &= thresholds_reached(value, thresholds) * every_area
                if counted_only:
                    others |= bits & uncounted[target]
                    bits &= ~uncounted[target]
                if bits or not second_choice:
                    offers += 1
                    if wins:
                        best, best_overlap, best_bits = target, value, bits
            if offers:
                hits[detection] |= best_bits & ~uncounted[best]
                ignored[detection] = ignored[detection] & ~best_bits | best_bits & uncounted[best]
                if not absorbs[best]:
                    taken[best] |= best_bits
                trace(partners, detection, best_bits, first_traced, records[best])
                wanting &= ~best_bits
            if offers <= 1 or not second_choice:
                if not others & wanting:
                    break
                counted_only = False
        start = stop
