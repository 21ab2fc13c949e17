"""Greedy non-maximum suppression, over listed pairs."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Indices, Words


@kernel
def suppress_listed(
    first: int,
    end: int,
    ends: Indices,
    targets: Indices,
    overlaps: Floats,
    ious: Floats,
    kept: Words,
) -> None:
    """The rows come by falling score. Each is kept unless a kept one before it overlaps it by more.

    `kept` has a bit for each of `ious`.
    """
    start = 0
    for row in range(first, end):
        keeps = low_bits(len(ious))
        for pair in range(start, ends[row]):
            if targets[pair] < row and kept[targets[pair]] & keeps != ZERO:
                passed = ZERO
                for place in range(len(ious)):
                    if overlaps[pair] > ious[place]:
                        passed |= ONE << np.uint64(place)
                keeps &= ~(kept[targets[pair]] & passed)
        kept[row] = keeps
        start = ends[row]
