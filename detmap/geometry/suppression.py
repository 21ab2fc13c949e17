"""Non-maximum suppression, for any geometry."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from detmap.geometry import boxes as geometry
from detmap.geometry.boxes import Arithmetic, BoxFormat
from detmap.geometry.shapes import Shapes
from detmap.kernels import grouping
from detmap.kernels.suppression import suppress_listed
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Words


def suppress(
    groups: Array,
    score: Floats,
    boxes: Floats2D,
    box_format: BoxFormat,
    shapes: Shapes | None,
    iou: float,
    arithmetic: Arithmetic = "float64",
) -> Bools:
    """Which rows no better row of their group suppresses. Of tied scores, the earlier is better."""
    return np.asarray(
        suppress_at_each(groups, score, boxes, box_format, shapes, [iou], arithmetic) > 0
    )


def suppress_at_each(
    groups: Array,
    score: Floats,
    boxes: Floats2D,
    box_format: BoxFormat,
    shapes: Shapes | None,
    ious: Sequence[float],
    arithmetic: Arithmetic = "float64",
) -> Words:
    """The same for several IoUs, with a bit for each. The overlaps are found once."""
    codes, values = grouping.distinct(groups)
    order, starts, _ = grouping.rank(codes, len(values), score)
    kept = np.empty(len(order), np.uint64)
    lowest = max(min(ious), float(np.finfo(float).tiny))

    def run(span: tuple[int, int]) -> None:
        part, own = grouping.local(starts, span)
        rows = order[part]
        group, none = codes[rows] - np.int32(span[0]), np.zeros(len(rows), bool)
        if shapes:
            batches = shapes.overlapping_pairs(rows, group, shapes, rows, none, own, lowest)
        else:
            edges = geometry.measure(boxes, rows, box_format, arithmetic)
            batches = geometry.overlapping_pairs(
                edges, group, edges, none, own, arithmetic=arithmetic, lowest=lowest
            )
        survivors = np.zeros(len(rows), np.uint64)
        for pairs in batches:
            suppress_listed(*pairs, np.array(ious, float), survivors)
        kept[rows] = survivors

    parallel.run(run, parallel.spans(starts), "suppressing")
    return kept
