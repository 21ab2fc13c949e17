"""Object keypoint similarity."""

from __future__ import annotations

import math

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
    overlaps: Floats,
) -> None:
    """The OKS of each pair, over the object's labelled points, or 0 if it cannot reach `lowest`.

    If it has none, each point is measured from its xywh box, grown by its own size on every side.
    """
    for pair in range(len(rows)):
        one, other = rows[pair], members[pair]
        labelled = near = 0
        reach = 2 * _FAR * (object_areas[other] + _EPSILON)
        for point in range(len(variances)):
            across = points[one, point, 0] - object_points[other, point, 0]
            down = points[one, point, 1] - object_points[other, point, 1]
            counts = object_points[other, point, 2] > 0
            labelled += int(counts)
            near += int(counts & (across * across + down * down <= reach * variances[point]))
        if near + _MOST_WHEN_FAR * (labelled - near) < lowest * labelled:
            overlaps[pair] = 0.0
            continue
        total = 0.0
        for point in range(len(variances)):
            if labelled and not object_points[other, point, 2] > 0:
                continue
            square = 0.0
            for axis in range(2):
                place = points[one, point, axis]
                distance = place - object_points[other, point, axis]
                if not labelled:
                    low, side = object_boxes[other, axis], object_boxes[other, axis + 2]
                    distance = max(low - side - place, 0.0) + max(place - (low + side * 2), 0.0)
                square += distance * distance
            total += math.exp(-(square / variances[point] / (object_areas[other] + _EPSILON) / 2))
        overlaps[pair] = total / (labelled if labelled else len(variances))
