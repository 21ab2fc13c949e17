"""Precision and recall along each class's detections, which come by falling score."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.support.dtypes import (
    Bools,
    Bytes2D,
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Ints,
    Ints2D,
    Ints3D,
    Words,
    Words2D,
)

F1_UNIT = 1 << 40  # whole numbers add up alike in any order, on any number of workers


@kernel
def pack_flags(flags: Bytes2D, words: Words2D) -> None:
    """Turn a row of 0s and 1s per detection into words of 64 bits."""
    for word in range(len(words)):
        for row in range(len(flags)):
            packed = ZERO
            for bit in range(min(64, flags.shape[1] - 64 * word)):
                packed |= np.uint64(flags[row, np.uint64(64 * word + bit)]) << np.uint64(bit)
            words[word, row] = packed


@kernel
def gather_flags(
    hits: Words, ignored: Words, left_out: Bools, rows: Indices, own_hits: Words, own_ignored: Words
) -> None:
    """Copy some rows' flags. A row that is `left_out`, which may be empty, is ignored throughout."""
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        own_hits[place] = hits[row]
        own_ignored[place] = ignored[row]
    for place in range(len(rows) if len(left_out) else 0):
        every = ~ZERO * np.uint64(left_out[np.uint64(rows[place])])
        own_hits[place] &= ~every
        own_ignored[place] |= every


def precision_envelope(precision: Floats, count: int, epsilon: float) -> float:
    """From the rows scored down to each hit, write in place the best precision from there on.

    Return their sum.
    """
    best = total = 0.0
    for rank in range(count - 1, -1, -1):
        best = max(best, (rank + 1) / (precision[np.uint64(rank)] + epsilon))
        precision[np.uint64(rank)] = best
        total += best
    return total


def note_scored_before(
    notable: Words2D, kept: int, threshold: int, scored_at: Floats
) -> tuple[int, int]:
    """Write how many rows are scored down to each hit. Return the hits and the notable rows scored.

    A row of `notable` is hits, scored flags, and how many plain false positives come before it.
    """
    bit = np.uint64(threshold)
    found = scored = 0
    for item in range(kept):
        scored += np.int64(notable[item, 1] >> bit & ONE)
        scored_at[np.uint64(found)] = scored + np.int64(notable[item, 2])
        found += np.int64(notable[item, 0] >> bit & ONE)
    return found, scored


def hits_needed(recall: float, objects: int, beyond: bool) -> int:
    """To reach a recall, or with `beyond` to pass it."""
    needed = max(int(recall * objects), 1)
    while needed / objects < recall or (beyond and needed / objects == recall):
        needed += 1
    return needed


@kernel
def place_samples(
    objects: Ints, offsets: Ints, recalls: Floats, beyond: bool, places: Ints2D
) -> None:
    """Per class and recall, the column of `sample_envelopes`' steps that holds the sample."""
    for label in range(len(objects)):
        count = objects[label]
        for point in range(len(recalls)):
            step = point
            if count < len(recalls):
                step = min(hits_needed(recalls[point], count, beyond) - 1, count) if count else 0
            places[label, point] = offsets[label] + step


@kernel
def sample_envelopes(
    hits: Words,
    ignored: Words,
    starts: Ints,
    objects: Ints,
    first_label: int,
    first_bit: int,
    epsilon: float,
    recalls: Floats,
    beyond: bool,
    notable: Words2D,
    precision: Floats,
    offsets: Ints,
    steps: Floats2D,
    totals: Floats3D,
) -> None:
    """Sample the precision envelope of each class, at each threshold from `first_bit` on.

    A class's columns in `steps`, which is zeroed, start at its offset. It has one per recall; or if
    it has fewer objects than that, one per object and a last one that stays 0. `totals` gets, by
    threshold and class, the hits, the detections scored, and the envelope's sum over the hits.
    Precision peaks only at hits, so no other point is needed.
    """
    shift, every = np.uint64(first_bit), low_bits(len(steps))
    for label in range(len(starts) - 1):
        if objects[label] == 0:
            continue
        # Most detections are false, or ignored, at every threshold: count those just once.
        kept = plain = 0
        for row in range(starts[label], starts[label + 1]):
            hit = hits[np.uint64(row)] >> shift & every
            scored = ~ignored[np.uint64(row)] >> shift & every
            slot = np.uint64(kept)
            notable[slot, 0], notable[slot, 1], notable[slot, 2] = hit, scored, np.uint64(plain)
            false_throughout = (hit == ZERO) & (scored == every)
            plain += int(false_throughout)
            kept += int((scored != ZERO) & (not false_throughout))

        count, offset = objects[label], offsets[label]
        for threshold in range(len(steps)):
            found, others = note_scored_before(notable, kept, threshold, precision)
            total = precision_envelope(precision, found, epsilon)
            totals[threshold, first_label + label, 0] = found
            totals[threshold, first_label + label, 1] = others + plain
            totals[threshold, first_label + label, 2] = total
            if count < len(recalls):
                for rank in range(min(found, count)):
                    steps[threshold, offset + rank] = precision[rank]
                continue
            for point in range(len(recalls)):
                needed = hits_needed(recalls[point], count, beyond)
                if needed <= found:
                    steps[threshold, offset + point] = precision[needed - 1]


@kernel
def count_objects(labels: Indices, uncounted: Words, width: int, counts: Ints2D) -> None:
    """Count, by area range and class, the objects that count."""
    for row in range(len(labels)):
        label, counted = np.uint64(labels[row]), ~uncounted[row]
        for area in range(len(counts)):
            counts[area, label] += np.int64(counted >> np.uint64(area * width) & ONE)


@kernel
def count_hits(
    hits: Words, ranks: Indices, labels: Indices, first_bit: int, limits: Ints, counts: Ints3D
) -> None:
    """Count hits by class, limit and threshold, among the detections ranked within each limit."""
    thresholds = counts.shape[2]
    for row in range(len(hits)):
        bits = hits[row] >> np.uint64(first_bit) & low_bits(thresholds)
        if (bits != ZERO) & (ranks[row] < limits[len(limits) - 1]):
            for limit in range(len(limits)):
                if ranks[row] < limits[limit]:
                    for threshold in range(thresholds):
                        counts[labels[row], limit, threshold] += np.int64(
                            bits >> np.uint64(threshold) & ONE
                        )


@kernel
def confidence_curves(
    hits: Words,
    ignored: Words,
    scores: Floats,
    starts: Ints,
    objects: Ints,
    labels: Ints,
    bit: int,
    grid: Floats,
    precision: Floats2D,
    recall: Floats2D,
) -> None:
    """Interpolate precision and recall in confidence, step for step as `np.interp` would.

    Each of `labels` gets a row, with a column for each confidence in `grid`, which rises.
    """
    shift = np.uint64(bit)
    for place in range(len(labels)):
        label = labels[place]
        row, end = starts[label], starts[label + 1]
        total = max(objects[label], 1)
        found = scored = 0
        last_score, stop = 0.0, len(grid)
        while stop:
            while row < end and (scores[row] >= grid[stop - 1] or ignored[row] >> shift & ONE):
                counts_here = np.int64(~ignored[row] >> shift & ONE)
                last_score = scores[row] if counts_here else last_score
                found += np.int64(hits[row] >> shift & ONE)
                scored += counts_here
                row += 1
            at_precision = found / scored if scored else 1.0 if row < end else 0.0
            at_recall = found / total
            precision_slope = recall_slope = 0.0
            if scored and row < end:
                then, step = found + np.int64(hits[row] >> shift & ONE), last_score - scores[row]
                precision_slope = (then / (scored + 1) - at_precision) / step
                recall_slope = (then / total - at_recall) / step

            # Up to the next detection, the points lie on one line.
            first = stop - 1 if row < end else 0
            while first and scores[row] < grid[first - 1]:
                first -= 1
            for point in range(np.uint64(first), np.uint64(stop)):
                way = last_score - grid[point]
                sloped = (scored > 0) & (row < end) & (way > 0)
                precision[place, point] = at_precision + (precision_slope * way if sloped else 0.0)
                recall[place, point] = at_recall + (recall_slope * way if sloped else 0.0)
            stop = first


def first_level_reached(levels: Floats, score: float, first: int) -> int:
    """The levels fall, and the last is at or under `score`. The answer is seldom far from `first`."""
    last = len(levels) - 1
    reach = 1
    while first + reach < last and levels[np.uint64(first + reach - 1)] > score:
        first += reach
        reach *= 4
    while reach > 1:
        reach //= 2
        first += reach * np.int64(levels[np.uint64(min(first + reach - 1, last))] > score)
    while levels[np.uint64(first)] > score:
        first += 1
    return first


@kernel
def add_f1_changes(
    hit: Bools,
    scored: Bools,
    scores: Floats,
    starts: Ints,
    objects: Ints,
    levels: Floats,
    changes: Ints,
) -> None:
    """Add how far each class's F1 moves as the confidence comes down to each of the `levels`."""
    lowest = levels[len(levels) - 1]
    for label in range(len(objects)):
        row = starts[label]
        end = starts[label + 1] if objects[label] else row
        found = kept = level = f1 = 0
        while row < end and scores[np.uint64(row)] >= lowest:
            level = first_level_reached(levels, scores[np.uint64(row)], level)
            confidence = levels[np.uint64(level)]
            while row < end and scores[np.uint64(row)] >= confidence:
                found += np.int64(hit[np.uint64(row)])
                kept += np.int64(scored[np.uint64(row)])
                row += 1
            now = np.int64(2 * found / (kept + objects[label]) * F1_UNIT)
            changes[np.uint64(level)] += now - f1
            f1 = now
