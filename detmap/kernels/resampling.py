"""Precision envelopes of a data set in which each image stands any number of times."""

from __future__ import annotations

import numpy as np

from detmap.kernels.curves import sample_class
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Floats3D, Indices, Indices2D, Ints, Ints2D, Words, Words2D


@kernel
def count_objects(weights: Indices2D, image: Indices, starts: Ints, objects: Ints2D) -> None:
    """Count by replicate and class. The objects come class by class."""
    for replicate in range(len(weights)):
        for label in range(len(starts) - 1):
            count = 0
            for row in range(starts[label], starts[label + 1]):
                count += weights[replicate, np.uint64(image[np.uint64(row)])]
            objects[replicate, label] = count


@kernel
def sample_replicates(
    weights: Indices2D,
    objects: Ints2D,
    plain_image: Indices,
    plain_starts: Ints,
    blocks: Ints2D,
    block_starts: Ints,
    hits: Words,
    scored: Words,
    epsilon: float,
    recalls: Floats,
    beyond: bool,
    before: Ints,
    notable: Words2D,
    precision: Floats,
    samples: Floats3D,
    totals: Floats3D,
) -> None:
    """As `sample_envelopes`, with a row of output per replicate and class.

    A plain detection is false at every threshold, so only its weight matters. The others come in
    blocks of one image and score, and a block repeats whole, as it would if the image were there
    again. A block is its image, the plain detections before it, and its first and end rows.
    """
    classes = objects.shape[1]
    for replicate in range(len(weights)):
        for label in range(classes):
            if objects[replicate, label] == 0:
                continue
            first, plain, before[0] = plain_starts[label], 0, 0
            for row in range(plain_starts[label + 1] - first):
                plain += weights[replicate, np.uint64(plain_image[np.uint64(first + row)])]
                before[np.uint64(row + 1)] = plain
            kept = 0
            for block in range(block_starts[label], block_starts[label + 1]):
                passed = np.uint64(before[np.uint64(blocks[block, 1] - first)])
                for _ in range(weights[replicate, np.uint64(blocks[block, 0])]):
                    for row in range(blocks[block, 2], blocks[block, 3]):
                        slot, own = np.uint64(kept), np.uint64(row)
                        notable[slot, 0], notable[slot, 1] = hits[own], scored[own]
                        notable[slot, 2] = passed
                        kept += 1
            count, place = objects[replicate, label], replicate * classes + label
            sample_class(
                notable,
                kept,
                plain,
                count,
                place,
                epsilon,
                recalls,
                beyond,
                precision,
                samples,
                totals,
            )
