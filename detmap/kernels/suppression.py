"""Greedy non-maximum suppression, over listed pairs."""

from __future__ import annotations

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Floats, Indices


@kernel
def suppress_listed(
    first: int, end: int, ends: Indices, targets: Indices, overlaps: Floats, iou: float, kept: Bools
) -> None:
    """The rows come by falling score. Each is kept unless a kept one before it overlaps it by more."""
    start = 0
    for row in range(first, end):
        keeps = True
        for pair in range(start, ends[row]):
            if targets[pair] < row and overlaps[pair] > iou and kept[targets[pair]]:
                keeps = False
        kept[row], start = keeps, ends[row]
