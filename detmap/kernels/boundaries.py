"""Boundary IoU. A pair's masks are drawn as bits within their common box, a row of words per column."""

from __future__ import annotations

import numpy as np

from detmap.kernels.bits import ONE, ZERO, low_bits
from detmap.kernels.jit import kernel
from detmap.kernels.rle import END, HEIGHT, START, read_pair
from detmap.support.dtypes import Bytes, Floats, Indices, Ints2D, Word, Words

LEFT, TOP, COLUMNS, WORDS, DEPTH = range(5)  # of a pair's window; the depth is that of the band


def count_bits(word: Word) -> int:
    word = word - (word >> ONE & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + (
        word >> np.uint64(2) & np.uint64(0x3333333333333333)
    )
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56))


def set_bits(bits: Words, column: int, first: int, end: int) -> None:
    while first < end:
        count = min(64 - (first & 63), end - first)
        bits[column + (first >> 6)] |= low_bits(count) << np.uint64(first & 63)
        first += count


def draw_run(
    pixel: int, stop: int, height: int, windows: Ints2D, pair: int, band: Words, core: Words
) -> None:
    """Draw it whole in `band`, and shortened by the depth at both ends in `core`."""
    depth = windows[pair, DEPTH]
    while pixel < stop:
        column = pixel // height
        row = pixel - column * height
        length = min(stop - pixel, height - row)
        at, first = (column - windows[pair, LEFT]) * windows[pair, WORDS], row - windows[pair, TOP]
        set_bits(band, at, first, first + length)
        set_bits(core, at, first + depth, first + length - depth)
        pixel += length


def draw_band(
    text: Bytes, places: Ints2D, mask: int, windows: Ints2D, pair: int, band: Words, core: Words
) -> None:
    """The mask less its erosion by a square."""
    words, depth = windows[pair, WORDS], windows[pair, DEPTH]
    size = windows[pair, COLUMNS] * words
    for at in range(size):
        band[np.uint64(at)] = core[np.uint64(at)] = ZERO
    at, end, height = places[mask, START], places[mask, END], places[mask, HEIGHT]
    pairs = gap = run = first = stop = 0
    while 0 <= at < end:
        at, gap, run = read_pair(text, at, end, pairs, gap, run)
        if gap:  # runs with no gap between them are one
            draw_run(first, stop, height, windows, pair, band, core)
            first = stop = stop + gap
        pairs, stop = pairs + 1, stop + run
    draw_run(first, stop, height, windows, pair, band, core)

    # By doubling, each column comes to hold what the 2 * depth + 1 from it on have in common.
    reach = 1
    while reach < 2 * depth + 1:
        step = min(reach, 2 * depth + 1 - reach)
        for at in range(size - step * words):
            core[np.uint64(at)] &= core[np.uint64(at + step * words)]
        reach += step
    for at in range(size - 2 * depth * words):
        band[np.uint64(at + depth * words)] &= ~core[np.uint64(at)]


@kernel
def band_overlaps(
    rows: Indices,
    members: Indices,
    windows: Ints2D,
    text: Bytes,
    places: Ints2D,
    object_text: Bytes,
    object_places: Ints2D,
    band: Words,
    object_band: Words,
    core: Words,
    overlaps: Floats,
) -> None:
    for pair in range(len(rows)):
        draw_band(text, places, rows[pair], windows, pair, band, core)
        draw_band(object_text, object_places, members[pair], windows, pair, object_band, core)
        common = either = 0
        for at in range(windows[pair, COLUMNS] * windows[pair, WORDS]):
            common += count_bits(band[np.uint64(at)] & object_band[np.uint64(at)])
            either += count_bits(band[np.uint64(at)] | object_band[np.uint64(at)])
        overlaps[pair] = common / max(either, 1)
