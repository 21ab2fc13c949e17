"""Stable orderings: by group, and by falling score."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Indices, Ints, Words

_SHORT_RUN = 12


def count_rows(groups: Indices, starts: Ints) -> None:
    """Leave each group's first place one entry later in `starts`, as a cursor."""
    for row in range(len(groups)):
        starts[np.uint64(groups[row] + 1)] += 1
    total = 0
    for group in range(len(starts)):
        total, starts[group] = total + starts[group], total


@kernel
def group_rows(groups: Indices, starts: Ints, order: Indices) -> None:
    """List the rows group by group. `starts`, zeroed and one longer than needed, gets the bounds."""
    count_rows(groups, starts)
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


@kernel
def group_sort_keys(
    groups: Indices, scores: Floats, row_bits: int, starts: Ints, keys: Words
) -> None:
    """As `group_rows`, but list a word that rises as the score falls, with the row in its low bits.

    NumPy sorts plain words with SIMD, several times faster than any stable sort of floats.
    """
    row_mask = low_bits(row_bits)
    count_rows(groups, starts)
    for row in range(len(groups)):
        word = np.float64(scores[row] + 0.0).view(np.uint64)  # -0 becomes 0
        if word >> np.uint64(63) == ZERO:
            word = ~word ^ (ONE << np.uint64(63))
        cursor = np.uint64(groups[row] + 1)
        keys[np.uint64(starts[cursor])] = word & ~row_mask | np.uint64(row)
        starts[cursor] += 1


@kernel
def unpack_sort_keys(
    keys: Words, first: int, row_bits: int, scores: Floats, rows: Indices, ranked: Floats
) -> int:
    """List the rows and scores of the keys from `first` on.

    Return how many are out of order, as scores that differ only in the bits given up may be.
    """
    rises, row_mask = 0, low_bits(row_bits)
    before = keys[max(first - 1, 0)] if len(rows) else ZERO
    for place in range(len(rows)):
        key = keys[np.uint64(first + place)]
        rows[place], ranked[place] = key & row_mask, scores[key & row_mask]
        rises += int(((key ^ before) <= row_mask) & (ranked[place] > scores[before & row_mask]))
        before = key
    return rises


@kernel
def gather(values: Words, rows: Indices, taken: Words) -> None:
    for place in range(len(rows)):
        taken[place] = values[np.uint64(rows[place])]


@kernel
def gather_indices(values: Indices, rows: Indices, taken: Indices) -> None:
    for place in range(len(rows)):
        taken[place] = values[np.uint64(rows[place])]
