"""Checking and skipping JSON that holds nothing to score. decimals.py gives the conventions."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import (
    ONE,
    ZERO,
    byte_at,
    bytes_between,
    leading_zeros,
    low_bits,
    trailing_zeros,
    word_at,
)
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
_SPACES = spelled(b" " * 8)
_NAN, _INFINITY, _THREE_BYTES = spelled(b"NaN"), spelled(b"Infinity"), spelled(b"\xff" * 3)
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


def bytes_equal(text: Bytes, at: int, byte: int) -> Word:
    return bytes_between(text, at, byte, byte)


def plain_bytes(text: Bytes, at: int) -> int:
    """Count the bytes before the first quote, backslash or control byte, up to 64."""
    marks = bytes_equal(text, at, QUOTE) | bytes_equal(text, at, BACKSLASH)
    return trailing_zeros(marks | bytes_between(text, at, 0, SPACE - 1))


def skip_string(text: Bytes, at: int) -> int:
    """Skip from an opening quote. The caller checks the UTF-8."""
    at += 1
    while True:
        plain = plain_bytes(text, at)
        if plain == 64:
            at += 64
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
    """Skip list items like `123.45,`, 64 bytes at a time. Polygons are most of a COCO file."""
    while True:
        digits, points = bytes_between(text, at, DIGIT_0, DIGIT_9), bytes_equal(text, at, POINT)
        commas, spaces = bytes_equal(text, at, COMMA), bytes_equal(text, at, SPACE)
        known = digits | points | commas | spaces
        commas &= known & ~(known + ONE)  # those before any other kind of byte
        if commas == ZERO:
            return at
        after_comma, after_point = commas << ONE, points << ONE
        starts = ONE | after_comma & ~spaces | (after_comma & spaces) << ONE
        wrong = (starts | after_point) & ~digits | spaces & ~after_comma
        wrong |= (points | commas) & ~(digits << ONE)
        wrong |= (starts & bytes_equal(text, at, DIGIT_0)) << ONE & digits  # a leading zero
        wrong |= (after_point + digits) & points  # the carry runs on to a second point
        length = 64 - leading_zeros(commas)
        if wrong & low_bits(length):
            return at
        at = skip_space(text, at + length)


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
        elif (
            word_at(text, at + int(byte == MINUS)) == _INFINITY
        ):  # Python writes and reads these two
            at += 8 + int(byte == MINUS)
        elif word_at(text, at) & _THREE_BYTES == _NAN:
            at += 3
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
