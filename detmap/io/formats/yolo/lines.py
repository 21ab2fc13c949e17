"""From YOLO's lines to `Records`."""

from __future__ import annotations

import numpy as np

from detmap.geometry.spec import spec_of
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.formats.yolo.layout import layout_of
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.protocols.standard import COCO_SIGMAS
from detmap.support.dtypes import Array, Bools, Floats2D

_SURELY_PIXELS = 10


def as_records(
    source: Source, lines: Lines, pose: tuple[int, ...], *, stated: bool = False
) -> Records:
    """`pose` is the shape of the keypoints. With `stated`, an empty one means that there are none."""
    scored, wants_keypoints = (
        source.role == "detection",
        spec_of(source.geometry).overlap == "OKS",
    )
    protocol, insisted = source.options.protocol, source.options.dt_format == "yolo"
    if (
        wants_keypoints
        and not (pose or protocol.sigmas)
        and protocol.default_sigmas == "ultralytics"
    ):
        pose = layout_of(lines, (), scored=scored, insisted=insisted).pose  # it has sigmas for any
    if wants_keypoints and not pose:
        pose = (len(protocol.sigmas or COCO_SIGMAS),)
    no_poses = stated or wants_keypoints or "segmentation" in spec_of(source.geometry).fields
    sides, pose, doubt = layout_of(lines, pose, scored=scored, insisted=insisted, no_poses=no_poses)
    boxes = lines.columns(0, 4)
    polygon = (sides >= 6) & (sides % 2 == 0) & (not pose)
    # Older releases write a line for an empty mask too, with at most a point.
    empty = ((sides == 0) | (sides == 2)) & (scored and polygon.any())
    if polygon.any():
        boxes[polygon], boxes[empty] = _enclosing(lines, polygon, sides[polygon] // 2), 0
    records = line_records.of_boxes(source, lines, boxes, "yolo")
    records.box_format, records.normalized, records.pose = "cxcywh", True, pose
    records.labels_are, records.warnings = "ids", [doubt] if doubt else []
    if scored:
        records.numbers["score"] = lines.columns(4 if (sides == 4).all() else sides, 1)[:, 0]
    posed = np.isin(sides, [4 + pose[0] * size for size in pose[1:] or (2, 3)] if pose else [])
    sound = (sides == 4) | polygon | posed | empty
    if wants_keypoints:
        line_records.add_outlines(records, source, lines, 4, (sides - 4) * posed)
    else:
        line_records.add_outlines(records, source, lines, 0, sides * polygon)
    layout = (
        "class cx cy w h" + (f", {pose[0]} keypoints" if pose else "") + (" conf" if scored else "")
    )
    line_records.refuse_lines(records, lines, ~sound, layout)
    if records.outlines is None:
        template = "{first} is an empty mask, so it is a false positive ({count} in all). Leave such lines out."
        records.warn(np.flatnonzero(empty), template)
    if (boxes > _SURELY_PIXELS).any():
        records.refuse(
            sound & (boxes > _SURELY_PIXELS).any(axis=1),
            lambda row: f"{lines.shown(row)} is not in fractions of the image",
            "Divide by the image's size; or for files in pixels, pass the format text",
        )
    return records


def _enclosing(lines: Lines, rows: Bools, points: Array) -> Floats2D:
    starts = np.cumsum(points) - points
    places = np.repeat(lines.first[rows] - 2 * starts, points) + 2 * np.arange(points.sum())
    corners = np.column_stack([lines.numbers[places], lines.numbers[places + 1]])
    low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
    return np.column_stack([(low + high) / 2, high - low])
