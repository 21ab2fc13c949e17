"""Stable orderings: by group, and by falling score."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, leading_zeros
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Indices, Ints, Word, Words

_SHORT_RUN = 12


@kernel
def group_rows(groups: Indices, starts: Ints, order: Indices) -> None:
    """List the rows group by group. `starts`, zeroed and one longer than needed, gets the bounds."""
    for row in range(len(groups)):
        starts[np.uint64(groups[row] + 1)] += 1
    total = 0
    for group in range(len(starts)):
        total, starts[group] = total + starts[group], total
    for row in range(len(groups)):
        cursor = np.uint64(groups[row] + 1)
        order[np.uint64(starts[cursor])] = row
        starts[cursor] += 1


def sort_falling(rows: Indices, first: int, end: int, keys: Floats, spare: Indices) -> None:
    """Merge-sort rows[first:end] by falling key. Rows already in order cost one pass."""
    for run in range(first, end, _SHORT_RUN):
        for place in range(run + 1, min(run + _SHORT_RUN, end)):
            row = rows[place]
            while place > run and keys[rows[place - 1]] < keys[row]:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
    width = _SHORT_RUN
    while width < end - first:
        start = first
        while start + width < end:
            right, stop = start + width, min(start + 2 * width, end)
            if keys[rows[right - 1]] < keys[rows[right]]:
                for offset in range(width):
                    spare[offset] = rows[start + offset]
                left, place = 0, start
                while left < width:
                    overtakes = right < stop and keys[rows[right]] > keys[spare[left]]
                    rows[place] = rows[right] if overtakes else spare[left]
                    right += overtakes
                    left += 1 - overtakes
                    place += 1
            start = stop
        width *= 2


@kernel
def sort_groups(rows: Indices, starts: Ints, keys: Floats, spare: Indices) -> None:
    """Sort each group's rows by falling key. `spare` is as long as the largest group."""
    for group in range(len(starts) - 1):
        sort_falling(rows, starts[group], starts[group + 1], keys, spare)


def place_bits(count: int) -> Word:
    return np.uint64(64 - leading_zeros(np.uint64(count)))


@kernel
def pack_sort_keys(rows: Indices, starts: Ints, scores: Floats, packed: Words) -> None:
    """Give each row a word that rises as its score falls, with its place in the lowest bits.

    NumPy sorts plain words with SIMD, several times faster than any stable sort of floats.
    """
    for group in range(len(starts) - 1):
        first, count = starts[group], starts[group + 1] - starts[group]
        shift = place_bits(count)
        for place in range(count):
            score = scores[np.uint64(rows[first + place])] + 0.0  # -0 becomes 0
            word = np.float64(score).view(np.uint64)
            if word >> np.uint64(63) == ZERO:
                word = ~word ^ (ONE << np.uint64(63))
            packed[first + place] = word >> shift << shift | np.uint64(place)


@kernel
def unpack_sort_keys(packed: Words, rows: Indices, starts: Ints, ranked: Indices) -> None:
    """List the rows in the order of the sorted words."""
    for group in range(len(starts) - 1):
        first, end = starts[group], starts[group + 1]
        mask = (ONE << place_bits(end - first)) - ONE
        for place in range(first, end):
            ranked[place] = rows[np.uint64(first) + (packed[place] & mask)]


@kernel
def gather(values: Words, rows: Indices, taken: Words) -> None:
    for place in range(len(rows)):
        taken[place] = values[np.uint64(rows[place])]


@kernel
def gather_indices(values: Indices, rows: Indices, taken: Indices) -> None:
    for place in range(len(rows)):
        taken[place] = values[np.uint64(rows[place])]
