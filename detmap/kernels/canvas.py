"""Drawing masks on a model's input frame, and listing their crossings there or at a quarter of it.

The canvas is flat and goes down each column. It is all 0 between masks, so only the window that a
mask touched is read and cleared. `frames` has a row per mask, with the columns named below.
"""

from __future__ import annotations

import math

import numpy as np

from detmap.kernels.jit import kernel
from detmap.kernels.raster import MASK_SHIFT, PART_BITS
from detmap.kernels.rle import END, HEIGHT, START, WIDTH, read_pair
from detmap.support.dtypes import Bytes, Floats, Indices, Ints, Ints2D

CELL = 4  # pixels to a side of a reduced one
ROWS, COLUMNS, TOP, LEFT, SCALED_HEIGHT, SCALED_WIDTH = range(6)
_POINTS = 1000  # that ultralytics spreads along a polygon before it cuts them to whole pixels
_ON, _EDGE = 1, 2

Window = tuple[int, int, int, int]  # left, top, right, bottom


def first_pixel(edge: int, side: int, scaled: int) -> int:
    """The first scaled pixel whose centre lies past an edge between the image's own pixels."""
    return (2 * edge * scaled + side - 1) // (2 * side)


def paint_runs(text: Bytes, places: Ints2D, frames: Ints2D, mask: int, canvas: Bytes) -> Window:
    at, end, height = places[mask, START], places[mask, END], max(places[mask, HEIGHT], 1)
    width, rows = max(places[mask, WIDTH], 1), frames[mask, ROWS]
    high, wide = frames[mask, SCALED_HEIGHT], frames[mask, SCALED_WIDTH]
    left, top, right, bottom = frames[mask, COLUMNS], rows, 0, 0
    pairs = gap = run = pixel = 0
    while 0 <= at < end:
        at, gap, run = read_pair(text, at, end, pairs, gap, run)
        pairs, pixel, stop = pairs + 1, pixel + gap, pixel + gap + run
        while pixel < stop:
            column, row = pixel // height, pixel % height
            last = min(row + stop - pixel, height)
            pixel += last - row
            x = frames[mask, LEFT] + first_pixel(column, width, wide)
            x2 = frames[mask, LEFT] + first_pixel(column + 1, width, wide)
            y = frames[mask, TOP] + first_pixel(row, height, high)
            y2 = frames[mask, TOP] + first_pixel(last, height, high)
            left, top, right, bottom = min(left, x), min(top, y), max(right, x2), max(bottom, y2)
            for painted in range(x, x2):
                for place in range(painted * rows + y, painted * rows + y2):
                    canvas[np.uint64(place)] = _ON
    return left, top, right, bottom


def trace_line(x: int, y: int, x2: int, y2: int, rows: int, canvas: Bytes) -> None:
    """Draw it, and mark where it passes from one column to the next."""
    steps, before_x, before_y = max(abs(x2 - x), abs(y2 - y)), x, y
    canvas[x * rows + y] |= _ON
    for step in range(1, steps + 1):
        now_x = x + math.floor((x2 - x) * step / steps + 0.5)
        now_y = y + math.floor((y2 - y) * step / steps + 0.5)
        canvas[now_x * rows + now_y] |= _ON
        if now_x != before_x:
            canvas[now_x * rows + now_y if now_x < before_x else before_x * rows + before_y] ^= (
                _EDGE
            )
        before_x, before_y = now_x, now_y


def pixel_of(value: float, side: int, scaled: int, offset: int, limit: int) -> int:
    place = np.float64(np.float32(value / max(side, 1) * scaled + offset))
    return int(min(max(place, 0.0), limit - 1.0))


def paint_polygon(
    vertices: Floats, first: int, end: int, places: Ints2D, frames: Ints2D, mask: int, canvas: Bytes
) -> Window:
    """Turn on the pixels that its outline passes through, and those inside."""
    sides, rows, columns = (end - first) // 2, frames[mask, ROWS], frames[mask, COLUMNS]
    gaps = max(_POINTS - sides - 2, 1)
    across = places[mask, WIDTH], frames[mask, SCALED_WIDTH], frames[mask, LEFT], columns
    down = places[mask, HEIGHT], frames[mask, SCALED_HEIGHT], frames[mask, TOP], rows
    x, y = pixel_of(vertices[first], *across), pixel_of(vertices[first + 1], *down)
    left, top, right, bottom = x, y, x + 1, y + 1
    point = 1
    for side in range(sides):
        one, other, share = first + 2 * side, first + 2 * ((side + 1) % sides), 0.0
        while share < 1:
            share = min(point * sides / gaps - side, 1.0)
            point += int(share < 1)
            x2 = pixel_of(vertices[one] + share * (vertices[other] - vertices[one]), *across)
            y2 = pixel_of(
                vertices[one + 1] + share * (vertices[other + 1] - vertices[one + 1]), *down
            )
            trace_line(x, y, x2, y2, rows, canvas)
            x, y = x2, y2
            left, top, right, bottom = (
                min(left, x),
                min(top, y),
                max(right, x + 1),
                max(bottom, y + 1),
            )
    for column in range(left, right):
        inside = 0
        for place in range(column * rows + top, column * rows + bottom):
            value = np.int64(canvas[np.uint64(place)])
            inside ^= value // _EDGE
            canvas[np.uint64(place)] = value & _ON | inside
    return left, top, right, bottom


def paint_polygons(
    vertices: Floats, first: int, end: int, places: Ints2D, frames: Ints2D, mask: int, canvas: Bytes
) -> Window:
    left, top, right, bottom = frames[mask, COLUMNS], frames[mask, ROWS], 0, 0
    for at in range(first, end + 1):
        if at == end or vertices[at] != vertices[at]:
            if at - first >= 6:
                x, y, x2, y2 = paint_polygon(vertices, first, at, places, frames, mask, canvas)
                left, top, right, bottom = (
                    min(left, x),
                    min(top, y),
                    max(right, x2),
                    max(bottom, y2),
                )
            first = at + 1
    return left, top, right, bottom


def note(keys: Ints, used: int, mask: int, pixel: int) -> int:
    if used < len(keys):
        keys[used] = mask << MASK_SHIFT | pixel << PART_BITS
    return used + 1


def is_on(canvas: Bytes, rows: int, x: int, y: int, cell: int) -> bool:
    """A reduced pixel is on if half of the four at its centre are."""
    if cell == 1:
        return bool(canvas[np.uint64(x * rows + y)] != 0)
    at, count = (CELL * x + 1) * rows + CELL * y + 1, 0
    for step in range(2):
        count += np.int64(canvas[at + step]) + np.int64(canvas[at + rows + step])
    return count >= 2


@kernel
def redrawn_crossings(
    text: Bytes,
    places: Ints2D,
    vertices: Floats,
    polygons: Ints2D,
    frames: Ints2D,
    cell: int,
    canvas: Bytes,
    keys: Ints,
) -> int:
    """Draw each mask on its frame, from its polygons if it has any. `cell` is 1 or CELL."""
    used = 0
    for mask in range(len(places)):
        first, end, rows = polygons[mask, START], polygons[mask, END], frames[mask, ROWS]
        if end > first:
            window = paint_polygons(vertices, first, end, places, frames, mask, canvas)
        else:
            window = paint_runs(text, places, frames, mask, canvas)
        left, top, right, bottom = window
        for x in range(left // cell, (right + cell - 1) // cell):
            was_on, last = False, (bottom + cell - 1) // cell
            for y in range(top // cell, last + 1):
                if (y < last and is_on(canvas, rows, x, y, cell)) != was_on:
                    used, was_on = note(keys, used, mask, x * (rows // cell) + y), not was_on
        for x in range(left, right):
            for place in range(x * rows + top, x * rows + bottom):
                canvas[np.uint64(place)] = 0
    return used


@kernel
def paint_owners(text: Bytes, places: Ints2D, owners: Indices) -> None:
    """Give each pixel the last of the masks that cover it."""
    for mask in range(len(places)):
        at, end = places[mask, START], places[mask, END]
        pairs = gap = run = pixel = 0
        while 0 <= at < end:
            at, gap, run = read_pair(text, at, end, pairs, gap, run)
            pairs, pixel = pairs + 1, pixel + gap + run
            for place in range(pixel - run, pixel):
                owners[place] = mask


def is_owned(owners: Indices, rows: int, owner: int, x: int, y: int, cell: int) -> bool:
    """Enlarging is linear in both directions, which moves only the corners of a reduced pixel."""
    column, row = x // cell, y // cell
    own = owners[column * rows + row] == owner
    if cell == 1 or 0 < x % cell < cell - 1 or 0 < y % cell < cell - 1:
        return bool(own)
    beside = min(max(column + (1 if x % cell else -1), 0), len(owners) // rows - 1)
    above = min(max(row + (1 if y % cell else -1), 0), rows - 1)
    around = int(owners[beside * rows + row] == owner) + int(owners[column * rows + above] == owner)
    around += int(owners[beside * rows + above] == owner)
    return bool(around > 0 if own else around == 3)


@kernel
def owned_crossings(
    owners: Indices, rows: int, first_owner: int, windows: Ints2D, cell: int, keys: Ints
) -> int:
    """List the pixels that each mask owns within its window, enlarged by `cell`: 1 or CELL."""
    used = 0
    for mask in range(len(windows)):
        left, top, right, bottom = (
            windows[mask, 0],
            windows[mask, 1],
            windows[mask, 2],
            windows[mask, 3],
        )
        for x in range(left * cell, right * cell):
            was_on, last = False, bottom * cell
            for y in range(top * cell, last + 1):
                if (y < last and is_owned(owners, rows, first_owner + mask, x, y, cell)) != was_on:
                    used, was_on = note(keys, used, mask, x * rows * cell + y), not was_on
    return used
