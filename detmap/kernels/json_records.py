"""Scanning COCO records straight into columns. decimals.py gives the conventions.

This is only a fast path. A record that it does not fully recognise is set aside as odd, and the
library reader decides what that means. It stops at anything that is not JSON.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ZERO, byte_at, low_bits, word_at
from detmap.kernels.decimals import DIGIT_0, MINUS, POINT, REFUSED, read_digits, read_number
from detmap.kernels.jit import kernel
from detmap.kernels.json_text import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    FALSE,
    FIVE_BYTES,
    FOUR_BYTES,
    NULL,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    TRUE,
    skip_space,
    skip_string,
    skip_value,
    spelled,
)
from detmap.support.dtypes import Bytes, Floats2D, Ints, Ints2D, Words2D

ID_FIELDS = ("image_id", "category_id", "id", "file_name", "category_name")
NAME_KEYS = ("category_name", "class_name")  # two spellings of that field
NUMBER_FIELDS = ("score", "area", "num_keypoints", "iscrowd", "ignore", "difficult")
SHAPE_FIELDS = (
    "segmentation",
    "rbox",
    "poly",
    "keypoints",
    "point",
)  # of two, the later one counts
FIELDS = (*ID_FIELDS, *NUMBER_FIELDS, "bbox", *SHAPE_FIELDS)
FIRST_NUMBER, FIRST_FLAG, BOX = map(FIELDS.index, ("score", "iscrowd", "bbox"))
ID, OTHER = FIELDS.index("id"), len(FIELDS)
NAME = FIELDS.index("category_name")
SHAPE_PLACES = len(ID_FIELDS)  # the row of `ids` after the ids
BOTH_IDS = sum(1 << FIELDS.index(name) for name in ("image_id", "category_id"))
SHORTEST_RECORD = len('{"image_id":1,"category_id":1,"bbox":[1,1,1,1]}')

# Slots of the report. The last two are sets of fields, a bit each.
ROWS, ODD, STOP, FINISHED, IN_ANY, IN_ALL = range(6)
REPORT_SLOTS = 6
REMEMBERED_LEADS = 16

# A field's name and closing quote, as two words and their masks. Three bytes of a name pick
# the only field it can be, so no record pays for a chain of comparisons.
_KEYS = [name.encode() + b'"' for name in (*FIELDS, *NAME_KEYS)]
_NAMES = np.array(
    [
        [spelled(text[half:]) for text in (key, b"\xff" * len(key)) for half in (0, 8)]
        for key in _KEYS
    ]
)
_KEY_LENGTHS = np.array([len(key) for key in _KEYS])
_CANDIDATES = np.zeros(256, np.uint8)
# category_name starts as category_id does, so its spellings are tried in turn.
_PICKED = [field for field in range(OTHER) if field != NAME]
_CANDIDATES[[(_KEYS[f][0] + _KEYS[f][1] + 4 * _KEYS[f][2]) & 255 for f in _PICKED]] = _PICKED
assert len(set(_CANDIDATES)) == len(_PICKED), "two fields share a slot"


def spells(text: Bytes, at: int, key: int) -> bool:
    row = np.uint64(key)
    return bool(
        (word_at(text, at + 1) & _NAMES[row, 2] == _NAMES[row, 0])
        & (word_at(text, at + 9) & _NAMES[row, 3] == _NAMES[row, 1])
    )


def read_key(text: Bytes, at: int) -> tuple[int, int]:
    """Read from an opening quote to the key's end, and say which field it names."""
    choice = (byte_at(text, at + 1) + byte_at(text, at + 2) + 4 * byte_at(text, at + 3)) & 255
    field: int = np.int64(_CANDIDATES[choice])
    if spells(text, at, field):
        return at + 1 + _KEY_LENGTHS[field], field
    for key in range(OTHER, len(_KEY_LENGTHS)):
        if spells(text, at, key):
            return at + 1 + _KEY_LENGTHS[key], NAME
    end = skip_string(text, at)
    for place in range(at, end):
        if byte_at(text, place) == BACKSLASH:  # an escape could spell a known field
            return REFUSED, OTHER
    return end, OTHER


def read_lead(text: Bytes, at: int, leads: Words2D, member: int) -> tuple[int, int]:
    """Read from a `{` or `,` to the colon after a key, and say which field follows.

    Most records spell this just as the last one did. So `leads` keeps, per member, the last
    spelling as three words, their masks, its length and its field, and that is tried first.
    """
    slot = np.uint64(member)
    differs = ZERO
    for word in range(3):
        differs |= (word_at(text, at + 8 * word) ^ leads[slot, word]) & leads[slot, 3 + word]
    if differs == ZERO and leads[slot, 6] != ZERO:
        return at + np.int64(leads[slot, 6]), np.int64(leads[slot, 7])

    end = skip_space(text, at + 1)
    if byte_at(text, end) != QUOTE:
        return REFUSED, OTHER
    end, field = read_key(text, end)
    if end == REFUSED:
        return REFUSED, OTHER
    end = skip_space(text, end)
    if byte_at(text, end) != COLON:
        return REFUSED, OTHER
    length = end + 1 - at
    if length <= 24:
        for word in range(3):
            covered = min(length - 8 * word, 8)
            leads[slot, word] = word_at(text, at + 8 * word)
            leads[slot, 3 + word] = low_bits(8 * covered) if covered > 0 else ZERO
        leads[slot, 6], leads[slot, 7] = length, field
    return end + 1, field


def read_id(text: Bytes, at: int) -> tuple[int, int]:
    """Read a whole number, with or without `.0`."""
    negative = byte_at(text, at) == MINUS
    if negative:
        at += 1
    end, value = read_digits(text, at, ZERO)
    count = end - at
    if count == 0 or count > 19 or (count > 1 and byte_at(text, at) == DIGIT_0):
        return REFUSED, 0
    if byte_at(text, end) == POINT and byte_at(text, end + 1) == DIGIT_0 and count <= 15:
        end += 2  # further digits fail the caller's test for a separator
    if value >> np.uint64(63):
        return REFUSED, 0
    return end, -np.int64(value) if negative else np.int64(value)


@kernel
def end_of_value(text: Bytes, depth_left: int) -> int:
    return skip_value(text, 0, depth_left)


@kernel
def scan_ids(text: Bytes, depth_left: int, leads: Words2D, entries: Ints2D) -> int:
    """Give each object in a list a row: its start, its end and its whole `id`. Return how many.

    The text must start with that list, and be valid JSON.
    """
    at, count = skip_space(text, 1), 0
    while byte_at(text, at) == OPEN_OBJECT and count < len(entries):
        entries[count, 0], member, has_id = at, 0, False
        while byte_at(text, at) != CLOSE_OBJECT:
            at, field = read_lead(text, at, leads, member % REMEMBERED_LEADS)
            if at == REFUSED:
                return REFUSED
            at, member = skip_space(text, at), member + 1
            end = skip_value(text, at, depth_left)
            if field == ID:
                last, entries[count, 2] = read_id(text, at)
                has_id = last == end
            at = skip_space(text, end)
        if not has_id:
            return REFUSED
        entries[count, 1] = at + 1
        count += 1
        at = skip_space(text, at + 1)
        if byte_at(text, at) == CLOSE_LIST:
            return count
        at = skip_space(text, at + 1)
    return REFUSED


@kernel
def scan_records(
    text: Bytes,
    size: int,
    at: int,
    until: int,
    lines: bool,
    depth_left: int,
    shapes: int,
    quoted: int,
    leads: Words2D,
    ids: Ints2D,
    numbers: Floats2D,
    boxes: Floats2D,
    odd: Ints2D,
    report: Ints,
) -> None:
    """Scan the records that start from `at` to before `until`, in a list or in JSON Lines.

    The ids in `quoted` must be text, and are stored as `start << 32 | length`, quotes included.
    The others must be numbers. An odd record gets a row of `odd`: the rows before it, its start and its end.
    A missing or null number is NaN. Of the fields in `shapes`, only the place is stored; if there are
    none, a record needs a box. The report's STOP is the first record not taken, or the position
    after the list once FINISHED. `size` is where the file ends, if that is within `text`.
    """
    required = BOTH_IDS if shapes else BOTH_IDS | 1 << BOX
    rows = odd_rows = finished = in_any = 0
    in_all = -1
    stop = at
    while not finished and stop < until and rows < len(boxes) and odd_rows < len(odd):
        is_object = byte_at(text, stop) == OPEN_OBJECT
        if lines and not is_object:
            break
        row = np.uint64(rows)
        for number in range(len(NUMBER_FIELDS)):
            numbers[number, row] = np.nan
        if shapes:
            ids[SHAPE_PLACES, row] = 0
            for side in range(4):
                boxes[row, side] = np.nan
        at, seen, closed, member, shape = stop, 0, False, 0, 0
        while is_object and not closed:
            at, field = read_lead(text, at, leads, member % REMEMBERED_LEADS)
            if at == REFUSED:
                break
            at = skip_space(text, at)
            member += 1
            byte = byte_at(text, at)
            seen |= 1 << field

            if field < FIRST_NUMBER:
                if (byte == QUOTE) != (quoted >> field & 1):
                    break
                if byte == QUOTE:
                    end = skip_string(text, at)
                    ids[np.uint64(field), row] = at << 32 | (end - at)
                    at = end
                else:
                    at, ids[np.uint64(field), row] = read_id(text, at)
            elif field > BOX:
                if shapes >> field & 1 and field >= shape:
                    if word_at(text, at) & FOUR_BYTES != NULL:
                        ids[SHAPE_PLACES, row], shape = at, field
                    elif field == shape:  # a repeated key takes back what it gave
                        break
                at = skip_value(text, at, depth_left)
            elif FIRST_FLAG <= field < BOX and word_at(text, at) & FOUR_BYTES == TRUE:
                numbers[field - FIRST_NUMBER, row] = 1.0
                at += 4
            elif FIRST_FLAG <= field < BOX and word_at(text, at) & FIVE_BYTES == FALSE:
                numbers[field - FIRST_NUMBER, row] = 0.0
                at += 5
            elif field < BOX and word_at(text, at) & FOUR_BYTES == NULL:
                numbers[field - FIRST_NUMBER, row] = np.nan
                at += 4
            elif field < BOX:
                at, numbers[np.uint64(field - FIRST_NUMBER), row] = read_number(text, at, True)
            elif byte == OPEN_LIST:
                for side in range(4):
                    at, boxes[row, side] = read_number(text, skip_space(text, at + 1), True)
                    if at == REFUSED:
                        break
                    at = skip_space(text, at)
                    if byte_at(text, at) != (COMMA if side < 3 else CLOSE_LIST):
                        at = REFUSED
                        break
                else:
                    at += 1
            else:
                break
            if at == REFUSED:
                break

            at = skip_space(text, at)
            closed = byte_at(text, at) == CLOSE_OBJECT
            if not closed and byte_at(text, at) != COMMA:
                break
        is_plain = closed and seen & required == required
        end = at + 1 if is_plain else skip_value(text, stop, depth_left + 1)
        if end == REFUSED:
            break

        # A record counts only once what follows it is known too.
        at = skip_space(text, end)
        if lines:
            finished = at == size
        elif byte_at(text, at) == CLOSE_LIST:
            finished = True
            at += 1
        elif byte_at(text, at) == COMMA:
            at = skip_space(text, at + 1)
        else:
            break
        if not finished and byte_at(text, at) == 0:
            break
        if is_plain:
            rows += 1
            in_any |= seen
            in_all &= seen
        else:
            odd[odd_rows, 0], odd[odd_rows, 1], odd[odd_rows, 2] = rows, stop, end
            odd_rows += 1
        stop = at

    report[ROWS], report[ODD], report[STOP], report[FINISHED] = rows, odd_rows, stop, finished
    report[IN_ANY], report[IN_ALL] = in_any, in_all
