"""The exact overlap of two quadrilaterals, whose corners turn left and whose sides do not cross."""

from __future__ import annotations

from detmap.kernels.jit import kernel
from detmap.support.dtypes import Bools, Floats, Floats3D, Indices

MOST_CORNERS = 64  # each of four cuts can at most double them


def area_within(
    work: Floats3D, quads: Floats3D, one: int, others: Floats3D, other: int, last: int, count: int
) -> float:
    """The area of a quad inside a convex part of another: its corner 0, and those up to `last`."""
    # Counted from a corner, since far from the origin the products would lose their last digits.
    x0, y0 = others[other, 0, 0], others[other, 0, 1]
    for corner in range(4):
        work[0, corner, 0] = quads[one, corner, 0] - x0
        work[0, corner, 1] = quads[one, corner, 1] - y0
    size, edge_x, edge_y = 4, 0.0, 0.0
    for side in range(count):
        end = (last - count + 2 + side) if side < count - 1 else 0
        end_x, end_y = others[other, end, 0] - x0, others[other, end, 1] - y0
        source, target, kept = side & 1, ~side & 1, 0
        x, y = work[source, size - 1, 0], work[source, size - 1, 1]
        depth = (end_x - edge_x) * (y - edge_y) - (end_y - edge_y) * (x - edge_x)
        for corner in range(size):
            next_x, next_y = work[source, corner, 0], work[source, corner, 1]
            next_depth = (end_x - edge_x) * (next_y - edge_y) - (end_y - edge_y) * (next_x - edge_x)
            if (depth < 0) != (next_depth < 0):
                work[target, kept, 0] = x + (next_x - x) * depth / (depth - next_depth)
                work[target, kept, 1] = y + (next_y - y) * depth / (depth - next_depth)
                kept += 1
            if next_depth >= 0:
                work[target, kept, 0], work[target, kept, 1] = next_x, next_y
                kept += 1
            x, y, depth = next_x, next_y, next_depth
        if kept < 3:
            return 0.0
        size, edge_x, edge_y = kept, end_x, end_y
    twice, cut = 0.0, count & 1
    for corner in range(size):
        following = (corner + 1) % size
        twice += work[cut, corner, 0] * work[cut, following, 1]
        twice -= work[cut, corner, 1] * work[cut, following, 0]
    return twice / 2


@kernel
def quad_overlaps(
    rows: Indices,
    members: Indices,
    regions: Bools,
    quads: Floats3D,
    areas: Floats,
    object_quads: Floats3D,
    object_areas: Floats,
    convex: Bools,
    work: Floats3D,
    overlaps: Floats,
) -> None:
    """The IoU of each pair. An object that is not convex has its dent at corner 0."""
    for pair in range(len(rows)):
        one, other = rows[pair], members[pair]
        if convex[other]:
            common = area_within(work, quads, one, object_quads, other, 3, 4)
        else:
            common = area_within(work, quads, one, object_quads, other, 2, 3)
            common += area_within(work, quads, one, object_quads, other, 3, 3)
        common = min(common, areas[one], object_areas[other])
        whole = areas[one] if regions[pair] else areas[one] + object_areas[other] - common
        overlaps[pair] = common / whole if common > 0 else 0.0
