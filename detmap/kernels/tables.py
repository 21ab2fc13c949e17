"""Listing the pairs of one image, for callers that match image by image."""

from __future__ import annotations

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Floats2D, Indices


@kernel
def list_table(
    table: Floats2D, lowest: float, ends: Indices, targets: Indices, overlaps: Floats
) -> None:
    """From a row of overlaps per detection. The lists have room for every cell."""
    used = 0
    for detection in range(table.shape[0]):
        for target in range(table.shape[1]):
            targets[used], overlaps[used] = target, table[detection, target]
            used += int(table[detection, target] >= lowest)
        ends[detection] = used
