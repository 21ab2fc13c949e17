"""Object keypoint similarity."""

from __future__ import annotations

import math

import numpy as np

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Floats, Floats2D, Floats3D, Indices

_EPSILON = 2.0**-52
_FAR, _MOST_WHEN_FAR = 3.0, 0.05  # exp(-3) is just under 0.05


@kernel
def similarities(
    rows: Indices,
    members: Indices,
    points: Floats3D,
    object_points: Floats3D,
    object_boxes: Floats2D,
    object_areas: Floats,
    variances: Floats,
    lowest: float,
    kept: Floats2D,
    overlaps: Floats,
) -> None:
    """The OKS of each pair, over the object's labelled points, or 0 if it cannot reach `lowest`.

    If it has none, each point is measured from its xywh box, grown by its own size on every side.
    `kept` is room for two numbers per point.
    """
    for pair in range(len(rows)):
        one, other = np.uint64(rows[pair]), np.uint64(members[pair])
        labelled = 0
        for point in range(len(variances)):
            labelled += int(object_points[other, point, 2] > 0)
        count, near, area = 0, 0, object_areas[other] + _EPSILON
        for point in range(len(variances)):
            square = 0.0
            for axis in range(2):
                place = points[one, point, axis]
                distance = place - object_points[other, point, axis]
                if not labelled:
                    low, side = object_boxes[other, axis], object_boxes[other, axis + 2]
                    distance = max(low - side - place, 0.0) + max(place - (low + side * 2), 0.0)
                square += distance * distance
            counts = (labelled == 0) | (object_points[other, point, 2] > 0)
            kept[np.uint64(count), 0], kept[np.uint64(count), 1] = square, variances[point]
            near += int(counts & (square <= 2 * _FAR * area * variances[point]))
            count += int(counts)
        total = 0.0
        if near + _MOST_WHEN_FAR * (count - near) >= lowest * count:
            for point in range(count):
                total += math.exp(-(kept[point, 0] / kept[point, 1] / area / 2))
        overlaps[pair] = total / count
