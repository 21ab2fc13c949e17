"""Checking and skipping JSON that holds nothing to score. decimals.py gives the conventions."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, byte_at, trailing_zeros, word_at
from detmap.kernels.decimals import (
    DIGIT_0,
    DIGIT_9,
    LONGEST_NUMBER,
    LOWER_CASE,
    LOWER_E,
    MINUS,
    POINT,
    REFUSED,
    read_exponent,
    short_decimal,
    skip_digits,
)
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bytes, Word

MAX_NESTING = 64  # one bit of a word per level

QUOTE, BACKSLASH, COMMA, COLON, SPACE, TAB, NEWLINE, RETURN = b'"\\,: \t\n\r'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, LOWER_A, LOWER_F, LOWER_U = b"[]{}afu"


def spelled(text: bytes) -> Word:
    """Up to eight bytes as `word_at` would load them."""
    return np.uint64(int.from_bytes(text[:8], "little"))


TRUE, FALSE, NULL = spelled(b"true"), spelled(b"false"), spelled(b"null")
FOUR_BYTES, FIVE_BYTES = spelled(b"\xff" * 4), spelled(b"\xff" * 5)
_ONES, _HIGH_BITS = spelled(b"\x01" * 8), spelled(b"\x80" * 8)
_SPACES, _QUOTES, _BACKSLASHES = spelled(b" " * 8), spelled(b'"' * 8), spelled(b"\\" * 8)
_IS_SHORT_ESCAPE = np.array([byte in b'"\\/bfnrt' for byte in range(256)])


def skip_space(text: Bytes, at: int) -> int:
    byte = byte_at(text, at)
    if byte > SPACE:
        return at
    if byte == SPACE and byte_at(text, at + 1) > SPACE:
        return at + 1
    while byte == SPACE or byte == NEWLINE or byte == RETURN or byte == TAB:
        at += 1 + (trailing_zeros(word_at(text, at + 1) ^ _SPACES) >> 3)
        byte = byte_at(text, at)
    return at


def plain_bytes(word: Word) -> int:
    """Count the bytes before a word's first quote, backslash or control byte."""
    # A subtraction borrows first at the lowest of those.
    borrows = ((word ^ _QUOTES) - _ONES) | ((word ^ _BACKSLASHES) - _ONES) | (word - _SPACES)
    return trailing_zeros(borrows & ~word & _HIGH_BITS) >> 3


def skip_string(text: Bytes, at: int) -> int:
    """Skip from an opening quote. The caller checks the UTF-8."""
    at += 1
    while True:
        plain = plain_bytes(word_at(text, at))
        if plain == 8:
            at += 8
            continue
        at += plain
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1
        if byte != BACKSLASH:
            return REFUSED
        escape = byte_at(text, at + 1)
        if escape == LOWER_U:
            for place in range(at + 2, at + 6):
                byte = byte_at(text, place)
                if not (DIGIT_0 <= byte <= DIGIT_9 or LOWER_A <= byte | LOWER_CASE <= LOWER_F):
                    return REFUSED
            at += 6
        elif _IS_SHORT_ESCAPE[escape]:
            at += 2
        else:
            return REFUSED


def skip_number(text: Bytes, at: int) -> int:
    if byte_at(text, at) == MINUS:
        at += 1
    first = at
    at = skip_digits(text, at)
    if (at == first) | ((at > first + 1) & (byte_at(text, first) == DIGIT_0)):
        return REFUSED
    if byte_at(text, at) == POINT:
        fraction = at + 1
        at = skip_digits(text, fraction)
        if at == fraction:
            return REFUSED
    if at - first > LONGEST_NUMBER:
        return REFUSED
    if byte_at(text, at) | LOWER_CASE == LOWER_E:
        at, _ = read_exponent(text, at + 1)
    return at


def skip_coordinates(text: Bytes, at: int) -> int:
    """Skip list items like `123.45,`, one load each. Polygons are most of a COCO file."""
    while True:
        length, _ = short_decimal(text, at)
        if length == 0 or byte_at(text, at + length) != COMMA:
            return at
        at = skip_space(text, at + length + 1)


def skip_value(text: Bytes, at: int, depth_left: int) -> int:
    """Skip one value of any kind, nested at most `depth_left` deep."""
    depth = 0
    in_object = ZERO  # a bit per open level, the innermost lowest
    while True:
        if in_object & ONE:
            if byte_at(text, at) != QUOTE:
                return REFUSED
            at = skip_string(text, at)
            if at == REFUSED:
                return REFUSED
            at = skip_space(text, at)
            if byte_at(text, at) != COLON:
                return REFUSED
            at = skip_space(text, at + 1)
        elif depth:
            at = skip_coordinates(text, at)

        byte = byte_at(text, at)
        if byte == OPEN_LIST or byte == OPEN_OBJECT:
            if depth == depth_left:
                return REFUSED
            at = skip_space(text, at + 1)
            if byte_at(text, at) != byte + 2:  # each closing bracket is two past its opening one
                depth += 1
                in_object = in_object << ONE | np.uint64(byte == OPEN_OBJECT)
                continue
            at += 1
        elif byte == QUOTE:
            at = skip_string(text, at)
        elif byte <= DIGIT_9:
            at = skip_number(text, at)
        elif word_at(text, at) & FOUR_BYTES == TRUE or word_at(text, at) & FOUR_BYTES == NULL:
            at += 4
        elif word_at(text, at) & FIVE_BYTES == FALSE:
            at += 5
        else:
            return REFUSED
        if at == REFUSED:
            return REFUSED

        while True:
            if depth == 0:
                return at
            at = skip_space(text, at)
            byte = byte_at(text, at)
            if byte == COMMA:
                at = skip_space(text, at + 1)
                break
            if byte != (CLOSE_OBJECT if in_object & ONE else CLOSE_LIST):
                return REFUSED
            at += 1
            depth -= 1
            in_object >>= ONE


@kernel
def first_too_deep(text: Bytes) -> int:
    """Find where brackets outside strings pass MAX_NESTING, or -1. Needs no padding."""
    depth = 0
    in_string = escaped = False
    for at in range(len(text)):
        byte = text[at]
        if in_string:
            in_string = escaped or byte != QUOTE
            escaped = not escaped and byte == BACKSLASH
        elif byte == QUOTE:
            in_string = True
        elif byte == OPEN_LIST or byte == OPEN_OBJECT:
            depth += 1
            if depth > MAX_NESTING:
                return at
        elif byte == CLOSE_LIST or byte == CLOSE_OBJECT:
            depth -= 1
    return -1
