"""Reading decimal numbers from bytes, rounded exactly as `float()` rounds them.

Text is followed by at least PADDING zero bytes, which end every token. A function that reads a
token returns the position after it, or REFUSED for anything it does not vouch for.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import (
    ONE,
    ZERO,
    byte_at,
    leading_zeros,
    low_bits,
    multiply_high,
    trailing_zeros,
    word_at,
)
from detmap.support.dtypes import Bytes, Word

PADDING = 96
REFUSED = -1
LONGEST_NUMBER = 400

PLUS, MINUS, POINT, DIGIT_0, DIGIT_9, LOWER_E, CLOSE_LIST, CLOSE_OBJECT = b"+-.09e]}"
LOWER_CASE = 0x20

_ZEROS = np.uint64(0x3030303030303030)
_PAST_NINE = np.uint64(0x7676767676767676)
_HIGH_BITS = np.uint64(0x8080808080808080)
_TENS = np.array([10**power for power in range(9)], np.uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
_LOWEST_POWER, _HIGHEST_POWER = -120, 40


def _top_bits_of_five_to(power: int) -> int:
    five = 5 ** abs(power)
    if power >= 0:
        return int(five << 128 >> five.bit_length())
    shift = five.bit_length() + 127 if power >= -27 else 2 * five.bit_length() + 128
    reciprocal = (1 << shift) // five + 1
    return int(reciprocal >> (reciprocal.bit_length() - 128))


_FIVES = np.array(
    [divmod(_top_bits_of_five_to(p), 1 << 64) for p in range(_LOWEST_POWER, _HIGHEST_POWER + 1)],
    np.uint64,
)


def non_digits(word: Word) -> Word:
    """Set the top bit of each byte that is no digit. Exact up to the first byte past ASCII."""
    offsets = word ^ _ZEROS
    return ((offsets + _PAST_NINE) | offsets) & _HIGH_BITS


def skip_digits(text: Bytes, at: int) -> int:
    while True:
        count = trailing_zeros(non_digits(word_at(text, at))) >> 3
        at += count
        if count < 8:
            return at


def value_of_digits(word: Word, count: int) -> Word:
    """The number that a word's first 1 to 8 bytes spell. Digits fold into pairs, fours, then one."""
    word = (word ^ _ZEROS) << np.uint64(64 - 8 * count)
    word = (word * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return word * np.uint64(10000 << 32 | 1) >> np.uint64(32)


def short_decimal(text: Bytes, at: int) -> tuple[int, int]:
    """For a number like `123.45` within one word, its length and its point's place. Else 0, 0."""
    marks = non_digits(word_at(text, at))
    point = trailing_zeros(marks) >> 3
    length = trailing_zeros(marks & (marks - ONE)) >> 3
    following = byte_at(text, at + length)
    if (
        (byte_at(text, at + point) == POINT)
        & ((following < DIGIT_0) | (following == CLOSE_LIST) | (following == CLOSE_OBJECT))
        & (point > 0)
        & (length > point + 1)
        & ((point == 1) | (byte_at(text, at) != DIGIT_0))
    ):
        return length, point
    return 0, 0


def read_digits(text: Bytes, at: int, value: Word) -> tuple[int, Word]:
    """Append a run of digits to `value`, eight at a time and with no branch per digit."""
    while True:
        word = word_at(text, at)
        count = trailing_zeros(non_digits(word)) >> 3
        if count == 0:
            return at, value
        value = value * _TENS[np.uint64(count)] + value_of_digits(word, count)
        at += count
        if count < 8:
            return at, value


def nearest_float(digits: Word, power: int) -> float:
    """Round digits * 10**power by the Eisel-Lemire method. NaN outside the table's powers."""
    if digits == ZERO:
        return 0.0
    if power < _LOWEST_POWER or power > _HIGHEST_POWER:
        return np.nan
    spare = leading_zeros(digits)
    digits <<= np.uint64(spare)
    entry = np.uint64(power - _LOWEST_POWER)
    high = multiply_high(digits, _FIVES[entry, 0])
    low = digits * _FIVES[entry, 0]
    if high & np.uint64(511) == np.uint64(511):  # the table's lower word may carry this far
        carry = multiply_high(digits, _FIVES[entry, 1])
        low += carry
        if low < carry:
            high += ONE
    dropped = (high >> np.uint64(63)) + np.uint64(9)
    mantissa = high >> dropped
    if low <= ONE and -4 <= power <= 23 and mantissa << dropped == high:  # noqa: SIM102
        if mantissa & np.uint64(3) == ONE:  # exactly halfway: round to even
            mantissa -= ONE
    mantissa = (mantissa + ONE) >> ONE
    # 217706 / 2**16 is log2(10). The mantissa's leading bit adds the last 1 to the exponent.
    exponent = (217706 * power >> 16) + np.int64(dropped) - spare + 1076
    return np.uint64((np.uint64(exponent) << np.uint64(52)) + mantissa).view(np.float64)


def nearest_float_of_many(text: Bytes, first: int, end: int, power: int) -> float:
    """Round more digits than a word holds. NaN when the first nineteen do not settle it."""
    digits = ZERO
    cut = False
    for at in range(first, end):
        byte = byte_at(text, at)
        if byte == POINT:
            continue
        if digits < np.uint64(10**18):
            digits = digits * np.uint64(10) + np.uint64(byte - DIGIT_0)
        else:
            power += 1
            cut |= byte != DIGIT_0
    value = nearest_float(digits, power)
    return np.nan if cut and value != nearest_float(digits + ONE, power) else value


def read_exponent(text: Bytes, at: int) -> tuple[int, int]:
    """Read what follows an `e`."""
    sign = byte_at(text, at)
    if sign == PLUS or sign == MINUS:
        at += 1
    first, power = at, 0
    while DIGIT_0 <= byte_at(text, at) <= DIGIT_9 and at - first < 6:
        power = power * 10 + byte_at(text, at) - DIGIT_0
        at += 1
    if at == first or at - first == 6:
        return REFUSED, 0
    return at, -power if sign == MINUS else power


def read_number(text: Bytes, at: int, strict: bool) -> tuple[int, float]:
    """Read a number. `strict` keeps to JSON, which has no `.5`, `5.` or `05`."""
    length, point = short_decimal(text, at)
    if length:
        word, whole = word_at(text, at), low_bits(8 * point)
        digits = value_of_digits(word & whole | word >> np.uint64(8) & ~whole, length - 1)
        return at + length, np.int64(digits) / _EXACT_TENS[np.uint64(length - point - 1)]
    negative = byte_at(text, at) == MINUS
    if negative:
        at += 1
    first = at
    at, digits = read_digits(text, at, ZERO)
    count = at - first
    if strict and (count == 0) | ((count > 1) & (byte_at(text, first) == DIGIT_0)):
        return REFUSED, 0.0
    power = 0
    if byte_at(text, at) == POINT:
        fraction = at + 1
        at, digits = read_digits(text, fraction, digits)
        power = fraction - at
        count -= power
        if strict and power == 0:
            return REFUSED, 0.0
    end = at
    if byte_at(text, at) | LOWER_CASE == LOWER_E:
        at, exponent = read_exponent(text, at + 1)
        power += exponent
    if 0 < count <= 15 and -22 <= power <= 0:  # both sides are exact, so one division rounds right
        value = np.int64(digits) / _EXACT_TENS[np.uint64(-power)]
    else:
        if count <= 19:
            value = nearest_float(digits, power)
        else:
            value = nearest_float_of_many(text, first, end, power)
        if value != value or count == 0 or count > LONGEST_NUMBER:
            return REFUSED, 0.0
    return at, -value if negative else value
