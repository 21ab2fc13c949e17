"""AP of a data set in which each image stands any number of times."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO
from detmap.kernels.curves import hits_needed, note_scored_before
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
SPARE_ROWS = 4  # that `notable` needs past its last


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


def share_out(grid: Floats2D, objects: int, beyond: bool, hits: int, shares: Floats) -> None:
    """A hit's share of AP is the weight of the grid's points that it is the first to reach."""
    for rank in range(hits):
        shares[rank] = 0.0
    for point in range(grid.shape[1] - 1):
        needed = hits_needed(grid[RECALL, point], objects, beyond)
        if needed > min(hits, objects):
            break
        shares[needed - 1] += grid[WEIGHT_BEFORE, point + 1] - grid[WEIGHT_BEFORE, point]


def areas_under(scored: Floats, found: int, epsilon: float, shares: Floats) -> tuple[float, float]:
    """AP on the grid and the envelope's sum, from the detections scored down to each hit."""
    best = ap = total = 0.0
    for step in range(found):
        rank = np.uint64(found - 1 - step)
        best = max(best, (found - step) / (scored[rank] + epsilon))
        ap += shares[rank] * best
        total += best
    return ap, total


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
                repeats = weights[replicate, np.uint64(blocks[block, 0])]
                start, end = blocks[block, 2], blocks[block, 3]
                if end - start == 1 and repeats <= SPARE_ROWS:
                    # A loop of random length would be mispredicted, so write too many and step on.
                    hit, counts = hits[np.uint64(start)], scored[np.uint64(start)]
                    for copy in range(SPARE_ROWS):
                        slot = np.uint64(kept + copy)
                        notable[slot, 0], notable[slot, 1], notable[slot, 2] = hit, counts, passed
                    with_hits |= hit
                    kept += repeats
                    continue
                for _ in range(repeats):
                    for row in range(start, end):
                        slot, own = np.uint64(kept), np.uint64(row)
                        notable[slot, 0], notable[slot, 1] = hits[own], scored[own]
                        notable[slot, 2] = passed
                        with_hits |= hits[own]
                        kept += 1

            share_out(grid, count, beyond, kept, shares)
            for threshold in range(len(mixes)):
                if not with_hits >> np.uint64(threshold) & ONE:
                    continue
                found, others = note_scored_before(notable, kept, threshold, precision)
                ap, total = areas_under(precision, found, epsilon, shares)
                if grid[TAIL_FROM, 0] and 0 < found < count:
                    tail = grid[TAIL_FROM, points_reached(grid, found / count, beyond)]
                    ap += found / (others + plain) * tail / (1 - found / count)
                for mix in range(mixes.shape[1]):
                    sampled[mix, replicate, label] += mixes[threshold, mix] * ap
                    exact[mix, replicate, label] += mixes[threshold, mix] * total / count
