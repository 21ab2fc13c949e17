"""Machine instructions that Numba does not offer, as plain loops. compiler.py has the fast forms."""

from __future__ import annotations

import numpy as np

from detmap.support.dtypes import Bytes, Singles3D, Word

Single = np.float32

ZERO = np.uint64(0)
ONE = np.uint64(1)


def word_at(text: Bytes, at: int) -> Word:
    """Eight bytes, the first of them lowest."""
    word = ZERO
    for place in range(8):
        word |= np.uint64(text[at + place]) << np.uint64(8 * place)
    return word


def trailing_zeros(word: Word) -> int:
    return 64 - leading_zeros(~word & (word - ONE))


def leading_zeros(word: Word) -> int:
    count = 64
    while word:
        word, count = word >> ONE, count - 1
    return count


def multiply_high(left: Word, right: Word) -> Word:
    half, low = np.uint64(32), low_bits(32)
    middle = (left >> half) * (right & low) + ((left & low) * (right & low) >> half)
    carry = ((left & low) * (right >> half) + (middle & low)) >> half
    return (left >> half) * (right >> half) + (middle >> half) + carry


def touching_lanes(
    bounds: Singles3D, node: Word, left: Single, top: Single, right: Single, bottom: Single
) -> Word:
    """Set a bit for each of a node's sixteen boxes that touches the given one."""
    touching = ZERO
    for lane in range(16):
        across = bounds[node, 0, lane] <= right and bounds[node, 2, lane] >= left
        if across and bounds[node, 1, lane] <= bottom and bounds[node, 3, lane] >= top:
            touching |= ONE << np.uint64(lane)
    return touching


def bytes_between(text: Bytes, at: int, low: int, high: int) -> Word:
    """Set a bit for each of 64 bytes that lies within the bounds, the first of them lowest."""
    within = ZERO
    for place in range(64):
        if low <= text[at + place] <= high:
            within |= ONE << np.uint64(place)
    return within


def byte_at(text: Bytes, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return np.int64(text[np.uint64(at)])


def low_bits(count: int) -> Word:
    """A word with its lowest `count` bits set, for 1 to 64."""
    return ~ZERO >> np.uint64(64 - count)
