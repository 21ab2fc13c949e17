"""The geometry `point`. A box with no size is a point, and any other stands at its centre."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.geometry.boxes import as_xywh
from detmap.geometry.points import AT_RADIUS, Points
from detmap.geometry.spec import GeometrySpec
from detmap.io.checks import MAX_COORDINATE
from detmap.io.records import Records
from detmap.io.shapes.measure import Measured, Setting
from detmap.io.shapes.outlines import Outlines, windows
from detmap.protocols import Protocol
from detmap.protocols.standard import ANY_SIZE
from detmap.support.dtypes import Bools, Floats, Floats2D


def read(records: Records, outlines: Outlines, setting: Setting) -> Measured:
    points, boxes = _points_and_boxes(records, outlines, setting)
    is_sound = np.asarray((np.abs(points) <= MAX_COORDINATE).all(axis=1))
    records.refuse(
        ~is_sound, lambda _: "it has no usable point", "Give point as x and y, or a bbox"
    )
    points[~is_sound] = 0
    has_box = np.asarray((boxes[:, 2:] > 0).all(axis=1))
    given = setting.options.protocol.radius
    radius = np.full(len(records), given or 1.0)
    inner = radius / 2
    if records.role == "annotation":
        radius, inner = _radii(records, has_box, given)
    # A box is also what is drawn, and what a condition on size reads.
    half = np.fmax(radius, 0.5)[:, None]
    boxes = np.where(has_box[:, None], boxes, np.hstack([points - half, 2 * half, 2 * half]))
    area = boxes[:, 2] * boxes[:, 3]
    return Measured.of(Points(boxes, area, points, radius, inner), area)


def _points_and_boxes(
    records: Records, outlines: Outlines, setting: Setting
) -> tuple[Floats2D, Floats2D]:
    """Three numbers are one keypoint with its visibility, and four are a batch's box."""
    first, count, numbers = outlines.flat()
    boxes = setting.stated_boxes(records).copy()
    boxed = (count == 4) & (records.format in ("batches", "outputs"))
    boxes[boxed] = as_xywh(windows(numbers, first[boxed], 4), setting.box_format)
    points = boxes[:, :2] + boxes[:, 2:] / 2
    stated = (count == 2) | (count == 3)
    written = windows(numbers, first[stated], 2)
    points[stated] = written if setting.scale is None else written * setting.scale[stated]
    return points, boxes


def _radii(records: Records, has_box: Bools, given: float | None) -> tuple[Floats, Floats]:
    unknown = np.full(len(records), np.nan)
    own = records.numbers.get("radius", unknown) if given is None else np.full(len(records), given)
    is_region = has_box & (records.numbers.get("iscrowd", unknown) == 1)
    radius = np.where(is_region, np.nan, own)
    records.refuse(
        np.isnan(radius) & ~has_box,
        lambda _: "nothing says how near a detection must be to this point",
        "Pass --radius with that distance in pixels, or give each object a radius",
    )
    inner = records.numbers.get("inner_radius", unknown) if given is None else unknown
    inner = np.where(np.isnan(inner), radius / 2, inner)
    wrong = (inner < 0) | (inner > radius) | (radius > MAX_COORDINATE)
    records.refuse(
        wrong,
        lambda row: (
            f"its radius is {radius[row]:g}"
            + f", and its inner one {inner[row]:g}" * ("inner_radius" in records.numbers)
        ),
        "Give a distance in pixels, from 0 up, with the smaller one first",
    )
    return np.where(wrong, 0, radius), np.where(wrong, 0, inner)


def _defaults(protocol: Protocol) -> dict[str, Any]:
    """A crowd has thousands of points, and they have no size."""
    return {"iou_thresholds": (AT_RADIUS,), "max_detections": (), "area_ranges": ANY_SIZE}


SPEC = GeometrySpec(
    read,
    fields=("keypoints", "point"),
    batch_keys=("points", "boxes"),
    numbers=("radius",),
    overlap="closeness",
    boxes_stand_in=True,
    is_point=True,
    defaults=_defaults,
    needs_pixels=lambda _: True,
)
