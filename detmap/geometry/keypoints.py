"""Keypoints, compared by OKS."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from detmap.geometry.shapes import Shapes
from detmap.kernels.keypoints import similarities
from detmap.support.dtypes import Bools, Floats, Floats3D, Indices


@dataclass(eq=False, repr=False)
class Keypoints(Shapes):
    """An object's box and area are those that it states, since OKS is measured by them."""

    SHARED = ("sigmas",)
    OVERLAP_APART = 1.0

    points: Floats3D  # x, y and visibility
    sigmas: Floats

    def overlaps(
        self, rows: Indices, objects: Keypoints, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        overlaps, variances = np.empty(len(rows)), (objects.sigmas * 2) ** 2
        theirs = objects.points, objects.boxes, objects.area
        kept = np.empty((len(variances), 2))
        similarities(rows, members, self.points, *theirs, variances, lowest, kept, overlaps)
        return overlaps
