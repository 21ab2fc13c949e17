"""Machine instructions that Numba does not offer, in Python. compiler.py has their LLVM forms."""

from __future__ import annotations

import numpy as np

from detmap.support.dtypes import Bytes, Singles3D, Word

Single = np.float32

ZERO = np.uint64(0)
ONE = np.uint64(1)


def unaligned_word(text: Bytes, at: int) -> Word:
    return np.uint64(int.from_bytes(text[at : at + 8].tobytes(), "little"))


def trailing_zeros(word: Word) -> int:
    return (int(word) & -int(word)).bit_length() - 1 if word else 64


def leading_zeros(word: Word) -> int:
    return 64 - int(word).bit_length()


def multiply_high(left: Word, right: Word) -> Word:
    return np.uint64(int(left) * int(right) >> 64)


def touching_lanes(
    bounds: Singles3D, node: Word, left: Single, top: Single, right: Single, bottom: Single
) -> Word:
    """Set a bit for each of a node's sixteen boxes that touches the given one."""
    lefts, tops, rights, bottoms = bounds[node]
    touching = (lefts <= right) & (tops <= bottom) & (rights >= left) & (bottoms >= top)
    return np.uint64(sum(1 << lane for lane in np.flatnonzero(touching).tolist()))


def byte_at(text: Bytes, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return np.int64(text[np.uint64(at)])


def word_at(text: Bytes, at: int) -> Word:
    """Eight bytes, the first of them lowest."""
    byte_at(text, at)  # these two cost nothing, but let bounds checks see the load
    byte_at(text, at + 7)
    return unaligned_word(text, at)


def low_bits(count: int) -> Word:
    """A word with its lowest `count` bits set, for 1 to 64."""
    return ~ZERO >> np.uint64(64 - count)
