"""Masks as ultralytics' validator compares them: on the model's input frame, at a quarter of it."""

from __future__ import annotations

from functools import partial

import numpy as np

from detmap.geometry.masks import Masks
from detmap.geometry.rasters import BATCH, Packed, from_crossings, listed_crossings
from detmap.kernels import canvas
from detmap.kernels.canvas import CELL, TOP
from detmap.support import parallel
from detmap.support.dtypes import Array, Ints2D


def on_grid(masks: Masks, input_size: int, *, reduced: bool) -> Masks:
    """Scale each mask to the input frame, and reduce it if asked."""
    frames, cell = _frames(masks.sizes, input_size), CELL if reduced else 1
    sizes = frames[:, :TOP] // cell
    vertices = np.empty(0) if masks.vertices is None else masks.vertices
    polygons = np.zeros_like(sizes) if masks.polygons is None else masks.polygons

    def redraw(first: int) -> Packed:
        part = slice(first, first + BATCH)
        blank = np.zeros(frames[part, :TOP].prod(axis=1).max(), np.uint8)
        shapes = masks.text, masks.places[part], vertices, polygons[part]
        keys = listed_crossings(
            partial(canvas.redrawn_crossings, *shapes, frames[part], cell, blank)
        )
        return from_crossings(keys, sizes[part].prod(axis=1))

    parts = parallel.stream(redraw, range(0, len(sizes), BATCH), "reducing masks")
    return _measured(list(parts), sizes)


def of_objects(masks: Masks, layers: Array, input_size: int, *, enlarged: bool) -> Masks:
    """Reduce them. Within a layer, each pixel then belongs to the smallest object that covers it."""
    reduced = on_grid(masks, input_size, reduced=True)
    order = np.lexsort([-reduced.area, layers])
    reduced, cell = reduced.take(order), CELL if enlarged else 1
    corners = reduced.boxes[:, :2]
    windows = np.hstack([corners, corners + reduced.boxes[:, 2:]]).astype(np.int64)
    starts = np.unique(layers[order], return_index=True)[1].tolist()
    parts = []
    for start, end in zip(starts, [*starts[1:], len(order)], strict=False):
        rows, columns = reduced.sizes[start].tolist()
        owners = np.full(rows * columns, -1, np.int32)
        canvas.paint_owners(reduced.text, reduced.places[start:end], owners)
        for first in range(start, end, BATCH):
            batch = windows[first : min(first + BATCH, end)]
            owned = partial(canvas.owned_crossings, owners, rows, first - start, batch, cell)
            pixels = np.full(len(batch), len(owners) * cell**2)
            parts.append(from_crossings(listed_crossings(owned), pixels))
    return _measured(parts, reduced.sizes * cell).take(np.argsort(order))


def _frames(sizes: Ints2D, input_size: int) -> Ints2D:
    """Each image's frame, where the image starts in it, and its size there. All are height first.

    ultralytics centres the image in a frame whose half is whole cells. So however much it pads,
    the image starts at the same place within a cell, and a cell on each side stands for the rest.
    """
    ratio = input_size / np.maximum(sizes.max(axis=1, keepdims=True), 1)
    scaled = np.minimum(np.ceil(sizes * ratio), input_size).astype(np.int64)
    start = CELL + -scaled // 2 % CELL
    return np.hstack([((start + scaled) // CELL + 2) * CELL, start, scaled])


def _measured(parts: list[Packed], sizes: Ints2D) -> Masks:
    packed = Packed.joined(parts)
    return Masks.of(packed.text, np.hstack([packed.spans, sizes]))
