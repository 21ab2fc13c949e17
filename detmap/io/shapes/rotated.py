"""The geometry `obb`: rotated boxes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.errors import InputError
from detmap.geometry.rotated import Gaussians, Quads, corners_of, crosses_itself
from detmap.geometry.spec import GeometrySpec
from detmap.io.checks import MAX_COORDINATE, shown_box
from detmap.io.records import Records
from detmap.io.shapes.measure import Measured, Setting, stated_or
from detmap.io.shapes.outlines import Outlines, windows
from detmap.protocols import Protocol


def read(records: Records, outlines: Outlines, setting: Setting) -> Measured:
    first, count, numbers = outlines.flat()
    if (count == 10).any():  # a ring that comes back to its first corner
        ring = windows(numbers, first[count == 10], 10)
        count[count == 10] = np.where((ring[:, :2] == ring[:, 8:]).all(axis=1), 8, 10)
    records.refuse(
        (count != 5) & (count != 8),
        lambda row: f"it has {count[row] or 'no usable'} numbers for its rotated box",
        "Give poly, four corners; or rbox, which is cx, cy, w, h and an angle in radians",
    )
    written, angled = np.zeros((len(records), 8)), count == 5
    for width in 5, 8:
        written[count == width, :width] = windows(numbers, first[count == width], width)

    def shown(row: int) -> str:
        return shown_box(written[:, : count[row]], row)

    wrong = (np.abs(written) > MAX_COORDINATE).any(axis=1)
    wrong |= angled & (written[:, 2:4] < 0).any(axis=1)
    records.refuse(
        wrong,
        lambda row: f"{shown(row)} has a negative size or a number past {MAX_COORDINATE:g}",
        "Fix the step that made it",
    )
    corners = np.where(wrong[:, None], 0, written).reshape(-1, 4, 2)
    if (angled := angled & ~wrong).any():
        if setting.scale is not None:
            raise InputError(
                f"{records.source} has angles, which mean nothing in fractions of the image.\n"
                "Give its rotated boxes in pixels, or as corners."
            )
        corners[angled] = corners_of(written[angled])
        records.warn(
            np.flatnonzero(angled & (np.abs(written[:, 4]) > 2 * math.pi + 0.01)),
            "{first} is more than a full turn in radians. If the angles are degrees, convert them.",
            lambda row: f": the angle of {shown(row)}",
        )
    if setting.scale is not None:
        corners *= setting.scale[:, None]
    crossed, remedy = crosses_itself(corners), "List the corners in order around the box"
    if setting.options.protocol.malformed_shapes == "refused":
        records.refuse(crossed, lambda row: f"the sides of {shown(row)} cross", remedy)
    else:
        template = f"{{first}} has sides that cross, so its overlaps mean little ({{count}} in all). {remedy}."
        records.warn(np.flatnonzero(crossed), template)
    quads = Quads.of(corners)
    return Measured.of(quads, stated_or(records, np.full((1, 4), np.nan), quads.area))


def _defaults(protocol: Protocol) -> dict[str, Any]:
    return {"rotated_overlap": "probiou" if protocol.summary == "ultralytics" else "polygon"}


def _compared_as(protocol: Protocol, *sides: Any) -> tuple[Any, ...]:
    if protocol.rotated_overlap != "probiou":
        return sides
    return tuple(replace(side, shapes=Gaussians.of(side.shapes)) for side in sides)


SPEC = GeometrySpec(
    read,
    fields=("segmentation", "rbox", "poly"),
    batch_keys=("xyxyxyxy", "boxes"),  # supervision has both, and its boxes are upright
    sources="DOTA or YOLO-OBB text, or COCO JSON with poly or rbox",
    reads_bbox=False,  # tools disagree on what it holds
    defaults=_defaults,
    needs_pixels=lambda protocol: protocol.rotated_overlap == "probiou",
    compared_as=_compared_as,
)
