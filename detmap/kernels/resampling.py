"""AP of a data set in which each image stands any number of times."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO
from detmap.kernels.curves import envelope_at
from detmap.kernels.jit import kernel
from detmap.support.dtypes import (
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Indices2D,
    Ints,
    Ints2D,
    Words,
    Words2D,
)

# The rows of a table with a column per point of the recall grid, and one more.
RECALL, WEIGHT_BEFORE, TAIL_FROM = range(3)


@kernel
def count_drawn_objects(weights: Indices2D, image: Indices, starts: Ints, objects: Ints2D) -> None:
    """Count by replicate and class. The objects come class by class."""
    for replicate in range(len(weights)):
        for label in range(len(starts) - 1):
            count = 0
            for row in range(starts[label], starts[label + 1]):
                count += weights[replicate, np.uint64(image[np.uint64(row)])]
            objects[replicate, label] = count


def points_reached(grid: Floats2D, recall: float, beyond: bool) -> int:
    """How many of the evenly spaced recalls are at most this one, or with `beyond` under it."""
    points = grid.shape[1] - 1
    reached = max(int(recall * (points - 1)), 0)
    while reached < points and (
        grid[RECALL, reached] < recall or (not beyond and grid[RECALL, reached] == recall)
    ):
        reached += 1
    return reached


@kernel
def score_replicates(
    weights: Indices2D,
    objects: Ints2D,
    plain_image: Indices,
    plain_starts: Ints,
    blocks: Ints2D,
    block_starts: Ints,
    hits: Words,
    scored: Words,
    epsilon: float,
    grid: Floats2D,
    beyond: bool,
    mixes: Floats2D,
    before: Ints,
    notable: Words2D,
    precision: Floats,
    shares: Floats,
    sampled: Floats3D,
    exact: Floats3D,
) -> None:
    """Add up AP on the grid and the exact area, by mix of thresholds, replicate and class.

    A plain detection is false at every threshold, so only its weight matters. The others come in
    blocks of one image and score, and a block repeats whole, as it would if the image were there
    again. A block is its image, the plain detections before it, and its first and end rows.
    """
    for replicate in range(len(weights)):
        for label in range(objects.shape[1]):
            count = objects[replicate, label]
            if count == 0 or block_starts[label] == block_starts[label + 1]:
                continue
            first, plain, before[0] = plain_starts[label], 0, 0
            for row in range(plain_starts[label + 1] - first):
                plain += weights[replicate, np.uint64(plain_image[np.uint64(first + row)])]
                before[np.uint64(row + 1)] = plain
            kept, with_hits = 0, ZERO
            for block in range(block_starts[label], block_starts[label + 1]):
                passed = np.uint64(before[np.uint64(blocks[block, 1] - first)])
                for _ in range(weights[replicate, np.uint64(blocks[block, 0])]):
                    for row in range(blocks[block, 2], blocks[block, 3]):
                        slot, own = np.uint64(kept), np.uint64(row)
                        notable[slot, 0], notable[slot, 1] = hits[own], scored[own]
                        notable[slot, 2] = passed
                        with_hits |= hits[own]
                        kept += 1

            # A hit's share of AP is the weight of the grid's points that it is the first to reach.
            reached = 0
            for rank in range(min(kept, count)):
                last, reached = reached, points_reached(grid, (rank + 1) / count, beyond)
                shares[rank] = grid[WEIGHT_BEFORE, reached] - grid[WEIGHT_BEFORE, last]
            for threshold in range(len(mixes)):
                if not with_hits >> np.uint64(threshold) & ONE:
                    continue
                found, others, total = envelope_at(notable, kept, threshold, epsilon, precision)
                ap = 0.0
                for rank in range(min(found, count)):
                    ap += shares[rank] * precision[rank]
                if grid[TAIL_FROM, 0] and found < count:
                    tail = grid[TAIL_FROM, points_reached(grid, found / count, beyond)]
                    ap += found / (others + plain) * tail / (1 - found / count)
                for mix in range(mixes.shape[1]):
                    sampled[mix, replicate, label] += mixes[threshold, mix] * ap
                    exact[mix, replicate, label] += mixes[threshold, mix] * total / count
