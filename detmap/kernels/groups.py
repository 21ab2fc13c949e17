"""Open Images' second round of matching, against boxes that hold a group of objects."""

from __future__ import annotations

from detmap.kernels.assignment import first_bits, thresholds_reached, trace
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Floats, Indices, Indices2D, Words


@kernel
def assign_to_groups(
    first: int,
    end: int,
    ends: Indices,
    targets: Indices,
    overlaps: Floats,
    thresholds: Floats,
    areas: int,
    groups: Bools,
    uncounted: Words,
    records: Indices,
    taken: Words,
    hits: Words,
    ignored: Words,
    first_traced: int,
    partners: Indices2D,
) -> None:
    """Give a detection that is no hit to the group it lies most in. A group's first one is a hit."""
    every_area, start = first_bits(areas, len(thresholds)), 0
    for detection in range(first, end):
        best, most = -1, -1.0
        for pair in range(start, ends[detection]):
            target, value = targets[pair], overlaps[pair]
            if groups[target] and (value > most or (value == most and target < best)):
                best, most = target, value
        start = ends[detection]
        if best >= 0:
            bits = thresholds_reached(most, thresholds) * every_area & ~hits[detection]
            spare = taken[best] | uncounted[best]
            hits[detection] |= bits & ~spare
            ignored[detection] = ignored[detection] & ~bits | bits & spare
            taken[best] |= bits
            trace(partners, detection, bits, first_traced, records[best])
