"""Precision and recall along each class's detections, which come by falling score."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.support.dtypes import (
    Bytes2D,
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Ints,
    Ints3D,
    Words,
    Words2D,
)


@kernel
def pack_flags(flags: Bytes2D, words: Words2D) -> None:
    """Turn a row of 0s and 1s per detection into words of 64 bits."""
    for word in range(len(words)):
        for row in range(len(flags)):
            packed = ZERO
            for bit in range(min(64, flags.shape[1] - 64 * word)):
                packed |= np.uint64(flags[row, np.uint64(64 * word + bit)]) << np.uint64(bit)
            words[word, row] = packed


def precision_envelope(precision: Floats, count: int) -> float:
    """Raise each precision, in place, to the best one at any higher recall. Return their sum."""
    best = total = 0.0
    for rank in range(count - 1, -1, -1):
        best = max(best, precision[rank])
        precision[rank] = best
        total += best
    return total


def sample_class(
    notable: Words2D,
    kept: int,
    plain: int,
    objects: int,
    label: int,
    epsilon: float,
    recalls: Floats,
    beyond: bool,
    precision: Floats,
    samples: Floats3D,
    totals: Floats3D,
) -> None:
    """Sample one class. A row of `notable` is hits, scored flags, and the `plain` ones before it."""
    for threshold in range(samples.shape[1]):
        bit = np.uint64(threshold)
        found = others = 0
        for item in range(kept):
            others += np.int64(notable[item, 1] >> bit & ONE)
            precision[np.uint64(found)] = others + np.int64(notable[item, 2])
            found += np.int64(notable[item, 0] >> bit & ONE)
        for rank in range(found):
            precision[rank] = (rank + 1) / (precision[rank] + epsilon)
        totals[label, threshold, 0] = found
        totals[label, threshold, 1] = others + plain
        totals[label, threshold, 2] = precision_envelope(precision, found)

        for point in range(len(recalls)):
            needed = max(int(recalls[point] * objects), 1)
            recall = needed / objects
            while recall < recalls[point] or (beyond and recall == recalls[point]):
                needed += 1
                recall = needed / objects
            samples[label, threshold, point] = precision[needed - 1] if needed <= found else 0.0


@kernel
def sample_envelopes(
    hits: Words,
    ignored: Words,
    starts: Ints,
    objects: Ints,
    first_bit: int,
    epsilon: float,
    recalls: Floats,
    beyond: bool,
    notable: Words2D,
    precision: Floats,
    samples: Floats3D,
    totals: Floats3D,
) -> None:
    """Sample the precision envelope of each class, at each threshold from `first_bit` on.

    A sample is taken at the first hit that reaches the recall, or with `beyond` that passes it,
    and is 0 if none does. `totals` gets the hits, the detections scored, and the envelope's sum
    over the hits. Precision peaks only at hits, so no other point is needed.
    """
    shift, every = np.uint64(first_bit), low_bits(samples.shape[1])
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

        sample_class(
            notable,
            kept,
            plain,
            objects[label],
            label,
            epsilon,
            recalls,
            beyond,
            precision,
            samples,
            totals,
        )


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
    bit: int,
    grid: Floats,
    precision: Floats2D,
    recall: Floats2D,
    counts: Ints3D,
) -> None:
    """Interpolate precision and recall in confidence, step for step as `np.interp` would.

    `counts` gets the true hits and detections at or above each confidence in `grid`, which rises.
    """
    shift = np.uint64(bit)
    for label in range(len(starts) - 1):
        row, end = starts[label], starts[label + 1]
        total = max(objects[label], 1)
        found = scored = 0
        last_score = 0.0
        for point in range(len(grid) - 1, -1, -1):
            while row < end and (scores[row] >= grid[point] or ignored[row] >> shift & ONE):
                counts_here = np.int64(~ignored[row] >> shift & ONE)
                last_score = scores[row] if counts_here else last_score
                found += np.int64(hits[row] >> shift & ONE)
                scored += counts_here
                row += 1
            counts[label, 0, point], counts[label, 1, point] = found, scored
            if scored == 0:
                precision[label, point], recall[label, point] = 1.0 if row < end else 0.0, 0.0
                continue
            at_precision, at_recall = found / scored, found / total
            if row < end:
                then = found + np.int64(hits[row] >> shift & ONE)
                step, way = last_score - scores[row], last_score - grid[point]
                if way > 0:
                    at_precision += (then / (scored + 1) - at_precision) / step * way
                    at_recall += (then / total - at_recall) / step * way
            precision[label, point], recall[label, point] = at_precision, at_recall
