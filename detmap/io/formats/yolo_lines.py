"""What the lines of YOLO's text files mean."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.errors import InputError
from detmap.geometry.spec import spec_of
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.support.dtypes import Array, Bools, Floats2D

_OVERHANG = 1.5  # a fraction passes 1 where a box leaves the frame, but seldom by this much
_SURELY_PIXELS = 10
_SAMPLE = 5000


def as_records(source: Source, lines: Lines, *, pose: bool) -> Records:
    """`class cx cy w h` and any keypoints, or a polygon's points; then a detection's confidence."""
    scored = source.role == "detection"
    sides = lines.count - np.int32(scored)
    boxes = lines.columns(0, 4)
    polygon = (sides >= 6) & (sides % 2 == 0) & (not pose)
    if polygon.any():
        boxes[polygon] = _enclosing(lines, polygon, sides[polygon] // 2)
    records = line_records.of_boxes(source, lines, boxes, "yolo")
    records.box_format, records.normalized, records.pose = "cxcywh", True, pose
    if scored:
        records.numbers["score"] = lines.columns(4 if (sides == 4).all() else sides, 1)[:, 0]
    sound = (sides == 4) | polygon | ((sides > 4) & pose)
    if wants_keypoints(source):
        line_records.add_outlines(records, source, lines, 4, (sides - 4) * pose)
    else:
        line_records.add_outlines(records, source, lines, 0, sides * polygon)
    line_records.refuse_lines(
        records, lines, ~sound, "class cx cy w h" + (" conf" if scored else "")
    )
    if (boxes > _SURELY_PIXELS).any():
        records.refuse(
            sound & (boxes > _SURELY_PIXELS).any(axis=1),
            lambda row: f"{lines.shown(row)} is not in fractions of the image",
            "Divide by the image's size; or for files in pixels, pass the format text",
        )
    return records


def wants_keypoints(source: Source) -> bool:
    return "keypoints" in spec_of(source.geometry).fields


def _enclosing(lines: Lines, rows: Bools, points: Array) -> Floats2D:
    starts = np.cumsum(points) - points
    places = np.repeat(lines.first[rows] - 2 * starts, points) + 2 * np.arange(points.sum())
    corners = np.column_stack([lines.numbers[places], lines.numbers[places + 1]])
    low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
    return np.column_stack([(low + high) / 2, high - low])


def are_yolos(source: Source) -> bool:
    """Tell them from `class score a b c d`. The other options decide only if the numbers cannot."""
    lines, options, likely = source.lines, source.options, None
    if source.truth is not None:
        if source.truth.format == "yolo" and options.box_format in (None, "cxcywh"):
            likely = "yolo"
        elif options.box_format or options.normalized:
            likely = "text"
    if not len(lines):
        return likely != "text"
    step, width = max(len(lines) // _SAMPLE, 1), 5 if source.role == "detection" else 4
    sample = replace(lines, first=lines.first[::step], count=lines.count[::step])
    values = sample.columns(0, width)[sample.count >= width]
    named = lines.label.spread([isinstance(label, str) for label in lines.label.values])
    if not len(values) or named.mean() > 0.5 or (values > _OVERHANG).any(axis=1).mean() > 0.5:
        return False
    if source.role == "annotation" or (sample.count > 6).any():
        return True

    # Both are all fractions here. Read the wrong way, many boxes leave the frame.
    yolo_fits = _share_in_frame(values[:, :4], centred_only=True)
    text_fits = _share_in_frame(values[:, 1:])
    if yolo_fits >= 0.9 and not (likely == "text" and text_fits >= yolo_fits):
        return True
    if abs(yolo_fits - text_fits) > 0.1 and (likely != "yolo" or len(values) >= 20):
        return yolo_fits > text_fits
    if likely:
        return likely == "yolo"
    raise InputError(
        f"{lines.locate(0)}: {lines.shown(0)} could have its score first or last.\n"
        "Pass --dt-format yolo for `class cx cy w h conf`, or --dt-format text for `class score a "
        "b c d`."
    )


def _share_in_frame(boxes: Floats2D, *, centred_only: bool = False) -> float:
    place, extent, slack = boxes[:, :2], boxes[:, 2:], 0.02
    readings = [np.abs(place - 0.5) + extent / 2 <= 0.5 + slack]
    if not centred_only:
        readings += [place + extent <= 1 + slack, place <= extent]
    return max(float(np.mean(fits.all(axis=1))) for fits in readings)
