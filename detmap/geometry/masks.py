"""Masks, held packed as COCO packs them. Only a pair that may match is ever unpacked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detmap.geometry.shapes import Shapes
from detmap.kernels import grouping, rle
from detmap.kernels.rle import END, HEIGHT, START
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Indices, Ints, Ints2D

_MASKS_PER_TASK = 1 << 12


@dataclass(eq=False, repr=False)
class Masks(Shapes):
    SHARED = ("text", "vertices")

    text: Bytes
    places: Ints2D  # where each starts and ends in `text`, then its height and width
    # Objects keep the polygons that they were drawn from, for a rule that draws them another way.
    vertices: Floats | None = None
    polygons: Ints2D | None = None  # where each one's start and end in `vertices`

    @classmethod
    def of(cls, text: Bytes, places: Ints2D) -> Masks:
        """Measure packed masks. One that is malformed gets a negative area."""
        masks = cls(np.empty((len(places), 4)), np.empty(len(places)), text, places)

        def measure(first: int) -> None:
            part = slice(first, first + _MASKS_PER_TASK)
            rle.measure_masks(text, places[part], masks.boxes[part], masks.area[part])

        parallel.run(measure, range(0, len(places), _MASKS_PER_TASK), "measuring masks")
        return masks

    @property
    def sizes(self) -> Ints2D:
        return self.places[:, HEIGHT:]

    def compacted(self) -> Masks:
        def own_part(pool: Any, spans: Ints2D) -> Array:
            lengths = spans[:, 1] - spans[:, 0]
            own: Array = pool[grouping.ranges(spans[:, 0], lengths)]
            spans[:, 1] = np.cumsum(lengths)
            spans[:, 0] = spans[:, 1] - lengths
            return own

        masks = self.take(np.arange(len(self.area)))
        masks.text = own_part(self.text, masks.places[:, :HEIGHT])
        if masks.polygons is not None:
            masks.vertices = own_part(self.vertices, masks.polygons)
        return masks

    def followed_by(self, others: Sequence[Masks]) -> Masks:
        parts, whole = [self, *others], super().followed_by(others)
        counts = [len(part.area) for part in parts]

        def pooled(pools: list[Any], spans: Ints2D) -> Array:
            spans += np.cumsum([0, *map(len, pools[:-1])]).repeat(counts)[:, None]
            return np.concatenate(pools)

        whole.text = pooled([part.text for part in parts], whole.places[:, :HEIGHT])
        if whole.polygons is not None:
            whole.vertices = pooled([part.vertices for part in parts], whole.polygons)
        return whole

    def packed(self, row: int) -> bytes:
        return self.text[self.places[row, START] : self.places[row, END]].tobytes()

    def lengths(self, row: int) -> Ints:
        """A mask's gaps and runs, by turns."""
        start, end = self.places[row, :HEIGHT].tolist()
        lengths = np.empty(end - start + 1, np.int64)
        return lengths[: rle.unpack_lengths(self.text, start, end, lengths)]

    def dense(self, row: int) -> Array:
        lengths = self.lengths(row)
        pixels = (np.arange(len(lengths), dtype=np.uint8) & 1).repeat(lengths)
        return pixels.reshape(self.sizes[row], order="F")

    def overlaps(
        self, rows: Indices, objects: Masks, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        overlaps = np.empty(len(rows))
        ours = self.text, self.places, self.boxes, self.area
        theirs = objects.text, objects.places, objects.boxes, objects.area
        rle.mask_overlaps(rows, members, regions, *ours, *theirs, lowest, overlaps)
        return overlaps
