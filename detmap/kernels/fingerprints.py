"""A hash of each image's content, by which a repeated image is told from a clash of ids."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import multiply_high
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Floats2D, Indices, Ints, Word, Words

_SCATTER = np.uint64(0x9E3779B97F4A7C15)


def stirred(state: Word, value: float) -> Word:
    word = state ^ np.float64(value + 0.0).view(np.uint64)
    return (word * _SCATTER ^ multiply_high(word, _SCATTER)) + _SCATTER


@kernel
def add_fingerprints(
    image: Indices, labels: Ints, boxes: Floats2D, values: Floats, prints: Words
) -> None:
    """Add each row's hash to its image's. Saved files hold these, so the hash must never change."""
    for row in range(len(image)):
        state = stirred(np.uint64(labels[row]) * _SCATTER + _SCATTER, values[row])
        for side in range(4):
            state = stirred(state, boxes[row, side])
        prints[image[row]] += state
