"""Masks compared by boundary IoU: the lesser of their IoU and that of the bands along their outlines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from detmap.geometry.masks import Masks
from detmap.kernels.boundaries import band_overlaps
from detmap.support.dtypes import Bools, Floats, Indices

DEPTH_PER_DIAGONAL = 0.02


@dataclass(eq=False, repr=False)
class Boundaries(Masks):
    def overlaps(
        self, rows: Indices, objects: Masks, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        """Bands are drawn only for the pairs whose masks overlap enough. A crowd has none."""
        overlaps = super().overlaps(rows, objects, members, regions, lowest)
        near = np.flatnonzero((overlaps >= lowest) & (overlaps > 0) & ~regions)
        rows, members = rows[near], members[near]
        ours, theirs = self.boxes[rows], objects.boxes[members]
        corner = np.minimum(ours[:, :2], theirs[:, :2])
        width, height = (
            np.maximum(ours[:, :2] + ours[:, 2:], theirs[:, :2] + theirs[:, 2:]) - corner
        ).T
        diagonal = np.sqrt((self.sizes[rows].astype(np.float64) ** 2).sum(axis=1))
        depth, words = np.maximum(np.rint(DEPTH_PER_DIAGONAL * diagonal), 1), np.ceil(height / 64)
        windows = np.ascontiguousarray(np.column_stack([corner, width, words, depth]), np.int64)
        band, object_band, core = np.empty((3, int((width * words).max(initial=0))), np.uint64)
        of_bands, sides = (
            np.empty(len(near)),
            (self.text, self.places, objects.text, objects.places),
        )
        band_overlaps(rows, members, windows, *sides, band, object_band, core, of_bands)
        overlaps[near] = np.minimum(overlaps[near], of_bands)
        return overlaps
