"""Reading the masks, keypoints and corners whose places the record scanner noted.

The scanner has checked that each is valid JSON. decimals.py gives the conventions.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import byte_at, word_at
from detmap.kernels.decimals import REFUSED, read_number
from detmap.kernels.jit import kernel
from detmap.kernels.json_text import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    FOUR_BYTES,
    NULL,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    plain_bytes,
    skip_space,
    spelled,
)
from detmap.support.dtypes import Bytes, Floats, Ints, Ints2D

# A shape's kind, and the columns of its row. io/outlines.py says what each means.
ABSENT, LIST, LISTS, LENGTHS, PACKED, UNREADABLE = range(6)
START, END, HEIGHT, WIDTH, KIND = range(5)
COLUMNS = 5

_SIZE, _COUNTS, _SIX_BYTES = spelled(b'"size"'), spelled(b'"counts"'), spelled(b"\xff" * 6)
_LONGEST_SIDE = 2.0**32


def after_item(text: Bytes, at: int) -> int:
    """Skip to the next item, or to the closing bracket."""
    at = skip_space(text, at)
    return skip_space(text, at + 1) if byte_at(text, at) == COMMA else at


def read_list(text: Bytes, at: int, numbers: Floats, used: int) -> tuple[int, int]:
    """Append a list of numbers to `numbers`."""
    if byte_at(text, at) != OPEN_LIST:
        return REFUSED, used
    at = skip_space(text, at + 1)
    while byte_at(text, at) != CLOSE_LIST:
        at, numbers[np.uint64(used)] = read_number(text, at, True)
        if at == REFUSED:
            return REFUSED, used
        at, used = after_item(text, at), used + 1
    return at + 1, used


def read_string(text: Bytes, at: int, packed: Bytes, used: int) -> tuple[int, int]:
    """Append a string to `packed`, which has 64 bytes to spare. It may escape only a backslash."""
    at += 1
    while True:
        for step in range(8):
            word = word_at(text, at + 8 * step)
            for place in range(8):
                packed[np.uint64(used + 8 * step + place)] = word >> np.uint64(
                    8 * place
                ) & np.uint64(255)
        plain = plain_bytes(text, at)
        if plain == 64:
            at, used = at + 64, used + 64
        elif byte_at(text, at + plain) == QUOTE:
            return at + plain + 1, used + plain
        elif byte_at(text, at + plain + 1) == BACKSLASH:
            at, used = at + plain + 2, used + plain + 1
        else:
            return REFUSED, used


def read_rle(
    text: Bytes, at: int, table: Ints2D, row: int, packed: Bytes, numbers: Floats, used: Ints
) -> int:
    """Read an object with a size, counts and nothing else."""
    at, sized = skip_space(text, at + 1), False
    while byte_at(text, at) != CLOSE_OBJECT:
        counts = word_at(text, at) == _COUNTS
        if not counts and word_at(text, at) & _SIX_BYTES != _SIZE:
            return REFUSED
        at = skip_space(text, skip_space(text, at + (8 if counts else 6)) + 1)
        if counts and byte_at(text, at) == QUOTE:
            table[row, KIND], table[row, START] = PACKED, used[0]
            at, used[0] = read_string(text, at, packed, used[0])
            table[row, END] = used[0]
        else:
            first = used[1]
            at, end = read_list(text, at, numbers, first)
            if counts:
                table[row, KIND], table[row, START], table[row, END] = LENGTHS, first, end
                used[1] = end
            else:
                sized = end == first + 2
                for side in range(2 if sized else 0):
                    length = numbers[first + side]
                    if not (0 <= length < _LONGEST_SIDE and length == int(length)):
                        return REFUSED
                    table[row, HEIGHT + side] = int(length)
        if at == REFUSED:
            return REFUSED
        at = after_item(text, at)
    return at if sized and table[row, KIND] != ABSENT else REFUSED


@kernel
def read_shapes(
    text: Bytes, places: Ints, table: Ints2D, packed: Bytes, numbers: Floats, used: Ints
) -> int:
    """Fill the table, which is all 0, from the values at `places`. Place 0 means that there is none.

    `used` counts what `packed` and `numbers` hold.
    """
    for row in range(len(places)):
        at, first = places[row], used[1]
        if at == 0 or word_at(text, at) & FOUR_BYTES == NULL:
            continue
        if byte_at(text, at) == OPEN_OBJECT:
            if read_rle(text, at, table, row, packed, numbers, used) == REFUSED:
                return REFUSED
            continue
        nested = byte_at(text, at) == OPEN_LIST
        nested = nested and byte_at(text, skip_space(text, at + 1)) == OPEN_LIST
        at = skip_space(text, at + 1) if nested else at
        while True:
            at, used[1] = read_list(text, at, numbers, used[1])
            if at == REFUSED:
                return REFUSED
            at = after_item(text, at)
            if not nested or byte_at(text, at) == CLOSE_LIST:
                break
            numbers[used[1]] = np.nan
            used[1] += 1
        if used[1] > first:
            table[row, KIND] = LISTS if nested else LIST
            table[row, START], table[row, END] = first, used[1]
    return 0
