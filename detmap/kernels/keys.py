"""Numbering the distinct values of an id column, in order of first appearance."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import byte_at, leading_zeros
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bytes, Indices, Ints

TABLE_FULL = -1
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


@kernel
def number_integers(values: Ints, table: Indices, codes: Indices, firsts: Indices) -> int:
    """Write each row's code, and each code's first row. Return how many codes there are.

    `table` is zeroed, a power of two long, and longer than `firsts`.
    """
    shift = np.uint64(leading_zeros(np.uint64(len(table))) + 1)
    count = code = 0
    for row in range(len(values)):
        value = values[row]
        if row == 0 or value != values[row - 1]:
            slot = np.int64(np.uint64(value) * _SCATTER >> shift)
            while table[slot] and values[firsts[table[slot] - 1]] != value:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                if count == len(firsts):
                    return TABLE_FULL
                firsts[count] = row
                count += 1
                table[slot] = count
            code = table[slot] - 1
        codes[row] = code
    return count


def same_text(text: Bytes, one: int, other: int) -> bool:
    length = one & 0xFFFFFFFF
    if length != other & 0xFFFFFFFF:
        return False
    for offset in range(length):
        if byte_at(text, (one >> 32) + offset) != byte_at(text, (other >> 32) + offset):
            return False
    return True


@kernel
def number_texts(text: Bytes, spans: Ints, table: Indices, codes: Indices, firsts: Indices) -> int:
    """As `number_integers`, for pieces of `text` given as `start << 32 | length`."""
    shift = np.uint64(leading_zeros(np.uint64(len(table))) + 1)
    count = code = 0
    for row in range(len(spans)):
        span = spans[row]
        if row == 0 or not same_text(text, span, spans[row - 1]):
            mixed = _SCATTER
            for at in range(span >> 32, (span >> 32) + (span & 0xFFFFFFFF)):
                mixed = (mixed ^ np.uint64(byte_at(text, at))) * _SCATTER
            slot = np.int64(mixed >> shift)
            while table[slot] and not same_text(text, span, spans[firsts[table[slot] - 1]]):
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                if count == len(firsts):
                    return TABLE_FULL
                firsts[count] = row
                count += 1
                table[slot] = count
            code = table[slot] - 1
        codes[row] = code
    return count
