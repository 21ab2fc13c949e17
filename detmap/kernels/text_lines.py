"""Scanning lines of a label and some numbers. decimals.py gives the conventions."""

from __future__ import annotations

from detmap.kernels.bits import byte_at
from detmap.kernels.decimals import DIGIT_9, LOWER_CASE, REFUSED, read_number
from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bytes, Floats, Indices, Ints

TAB, NEWLINE, RETURN, SPACE, HASH, COMMA, SEMICOLON, QUOTE = b'\t\n\r #,;"'
LOWER_I, LOWER_N, LAST_ASCII = b"in~"


@kernel
def scan_lines(text: Bytes, size: int, labels: Ints, counts: Indices, numbers: Floats) -> int:
    """Scan the lines that are not empty, each of which ends in a newline. Return how many.

    A label, of one word or several, is stored as `start << 32 | length`, and the numbers of all
    lines end to end. A line with anything else in it gets the count REFUSED, and its own span.
    """
    at = lines = used = 0
    while at < size:
        while byte_at(text, at) == SPACE or byte_at(text, at) == TAB:
            at += 1
        start = label_end = at
        count = 0
        byte = byte_at(text, at)
        while byte != NEWLINE and byte != RETURN:
            end, value = REFUSED, 0.0
            if at > start:
                end, value = read_number(text, at, False)
            if end != REFUSED and byte_at(text, end) <= SPACE:
                numbers[used + count] = value
                count += 1
                at = end
            else:
                word = at
                while SPACE < byte <= LAST_ASCII and not (
                    byte == COMMA or byte == SEMICOLON or byte == HASH or byte == QUOTE
                ):
                    at += 1
                    byte = byte_at(text, at)
                # The plain reader may take a later word, such as `+3` or `nan`, for a number.
                opening = byte_at(text, word) | LOWER_CASE
                special = at - word == 3 and (opening == LOWER_N or opening == LOWER_I)
                if count or at == word or (word > start and (opening <= DIGIT_9 or special)):
                    count = REFUSED
                    break
                label_end = at
            while byte_at(text, at) == SPACE or byte_at(text, at) == TAB:
                at += 1
            byte = byte_at(text, at)
        while byte_at(text, at) != NEWLINE and byte_at(text, at) != RETURN:
            at += 1
        if at > start:
            if count <= 0:
                count, label_end = REFUSED, at
            labels[lines], counts[lines] = start << 32 | (label_end - start), count
            used += max(count, 0)
            lines += 1
        at += 1
    return lines
