"""Packing polygons, dense masks and lists of lengths, to the very bytes that pycocotools gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from detmap.errors import InputError
from detmap.geometry.masks import Masks
from detmap.kernels import raster, rle
from detmap.kernels.rle import END, HEIGHT, START, WIDTH
from detmap.support import parallel
from detmap.support.dtypes import Array, Bytes, Floats, Ints, Ints2D

MAX_COORDINATE = 1e7  # well within what pycocotools' 32-bit fine grid can hold
MAX_CROSSINGS = 1 << 27
BATCH = 128  # masks; their crossings stay in a core's cache


class Packed(NamedTuple):
    text: Bytes
    ends: Ints

    @classmethod
    def joined(cls, parts: Sequence[Packed]) -> Packed:
        offsets = np.cumsum([0, *(len(part.text) for part in parts)])
        ends = (part.ends + offset for part, offset in zip(parts, offsets, strict=False))
        return cls(
            np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *ends]),
        )

    @property
    def spans(self) -> Ints2D:
        return np.column_stack([np.append(0, self.ends)[:-1], self.ends])

    def masks(self, height: int, width: int) -> Masks:
        sizes = np.broadcast_to(np.array([height, width], np.int64), (len(self.ends), 2))
        return Masks.of(self.text, np.hstack([self.spans, sizes]))


def from_lengths(lengths: Floats, places: Ints2D) -> Packed:
    count = int((places[:, END] - places[:, START]).sum())
    return _written(partial(rle.pack_lengths, lengths, places), len(places), count)


def from_polygons(numbers: Floats, places: Ints2D) -> Packed:
    """Each mask is the union of its polygons, whose numbers are within MAX_COORDINATE."""

    def pack(first: int) -> Packed:
        batch = places[first : first + BATCH]
        keys = listed_crossings(partial(raster.polygon_crossings, numbers, batch))
        return from_crossings(keys, batch[:, HEIGHT] * batch[:, WIDTH])

    return Packed.joined(list(parallel.stream(pack, range(0, len(places), BATCH), "drawing masks")))


def from_dense(masks: Array) -> Packed:
    """Pack (n, height, width) masks, which are on wherever they are not 0."""
    _, height, width = masks.shape
    if height * width > rle.MAX_PIXELS:
        raise InputError(
            f"a mask has over {rle.MAX_PIXELS:,} pixels, the limit.\nScore it in tiles."
        )
    masks = masks if masks.itemsize == 1 else masks != 0
    if (by_column := masks.transpose(0, 2, 1)).flags.c_contiguous:
        masks, height, width = by_column, height * width, 1

    def pack(batch: Array) -> Packed:
        pixels = np.ascontiguousarray(batch).view(np.uint8).reshape(-1)
        keys = listed_crossings(partial(raster.dense_crossings, pixels, len(batch), height, width))
        return from_crossings(keys, np.full(len(batch), height * width, np.int64))

    return Packed.joined([pack(masks[at : at + BATCH]) for at in range(0, len(masks), BATCH)])


def merged(masks: Masks, *, intersect: bool) -> Packed:
    """The union or intersection of one or more masks of one size."""
    count = len(masks.area)
    if count > raster.MAX_PARTS:
        raise InputError(f"over {raster.MAX_PARTS:,} masks, the limit, cannot be merged at once.")
    keys = [np.cumsum(masks.lengths(part)) << raster.PART_BITS | part for part in range(count)]
    pixels = masks.sizes[:1].prod(axis=1)
    return from_crossings(np.concatenate(keys), pixels, count if intersect else 1)


def listed_crossings(list_crossings: Callable[[Ints], int]) -> Ints:
    keys = np.empty(1 << 17, np.int64)
    if (count := list_crossings(keys)) > MAX_CROSSINGS:
        raise InputError(
            f"some masks have outlines of over {MAX_CROSSINGS:,} pixels together, the limit.\n"
            "Check their coordinates and their images' sizes."
        )
    if count > len(keys):
        list_crossings(keys := np.empty(count, np.int64))
    return keys[:count]


def from_crossings(keys: Ints, pixels: Ints, parts_needed: int = 1) -> Packed:
    keys.sort()
    inside = np.zeros(int((keys & (raster.MAX_PARTS - 1)).max(initial=0)) + 1, bool)
    write = partial(raster.pack_crossings, keys, pixels, parts_needed, inside)
    return _written(write, len(pixels), len(keys) + len(pixels))


def _written(write: Callable[[Bytes, Ints], None], masks: int, lengths: int) -> Packed:
    text, ends = np.empty(rle.LONGEST_LENGTH * lengths, np.uint8), np.empty(masks, np.int64)
    write(text, ends)
    return Packed(text[: ends.max(initial=0)].copy(), ends)
