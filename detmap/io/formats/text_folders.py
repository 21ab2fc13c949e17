"""Folders of text files: YOLO's labels, `class [score] a b c d`, DOTA's, and devkits' results."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detmap.errors import InputError
from detmap.geometry.shapes import Geometry
from detmap.io.folders import image_entries, relative_names
from detmap.io.formats import dota
from detmap.io.parsing.text_lines import Lines, read_lines
from detmap.io.records import Keys, Records, Role
from detmap.io.spelling import stem
from detmap.support.dtypes import Array, Bools, Floats2D

DEVKIT_NAME = re.compile(r"(?:(?:comp\d.*?_)?det_[a-z]+\d*|Task[12])_(.+)")
_OVERHANG = 1.5  # a fraction passes 1 where a box leaves the frame, but seldom by this much
_SURELY_PIXELS = 10
_SAMPLE = 5000
_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"


def read(
    folder: Path,
    paths: Sequence[str],
    role: Role,
    kind: str | None,
    *,
    likely: str | None,
    geometry: Geometry,
    pose: bool = False,
) -> Records:
    """Read a file per image. `likely` settles the kind only if the numbers cannot."""
    source, kind = str(folder), kind or ("dota" if dota.recognises(paths) else None)
    lines = read_lines(paths, source, dota.with_class_first if kind == "dota" else bytes)
    kind = kind or _kind(lines, role, likely, source)
    if kind == "yolo":
        records = as_yolo(lines, source, role, geometry, keypoints=pose or geometry == "keypoints")
    else:
        records = (
            _as_dota(lines, source, role, geometry)
            if kind == "dota"
            else _as_text(lines, source, role)
        )
    names = relative_names(folder, paths)
    if role == "annotation":
        records.images = image_entries(names)
        records.complete = kind != "yolo"  # YOLO needs no file for a background image
        records.image = Keys(lines.file, [image["id"] for image in records.images])
    else:
        records.image = Keys(lines.file, list(map(stem, names)))
        records.file_name = Keys(lines.file, names)
    return records


def read_devkit(paths: Sequence[str], source: str, geometry: Geometry) -> Records:
    """A file per class, with lines of `image score`, then four edges or DOTA's four corners."""
    lines = read_lines(paths, source)
    names = [
        named[1] if (named := DEVKIT_NAME.fullmatch(stem(path))) else stem(path) for path in paths
    ]
    if cornered := geometry == "obb" or (lines.count == 9).sum() > len(lines) / 2:
        records = _of_corners(lines, source, "detection", geometry, 1, lines.count == 9)
    else:
        records = _records(lines, source, "detection", lines.columns(1, 4), "voc")
    records.image = lines.label
    records.label = Keys(lines.file, names)
    records.file_name = lines.label
    records.box_format, records.numbers["score"] = "xyxy", lines.columns(0, 1)[:, 0]
    layout = "image score " + (_CORNERS if cornered else "left top right bottom")
    _refuse_lines(records, lines, lines.count != (9 if cornered else 5), layout)
    return records


def _as_dota(lines: Lines, source: str, role: Role, geometry: Geometry) -> Records:
    sound = (lines.count == 9) | ((lines.count == 8) & (role == "annotation"))
    records, last = _of_corners(lines, source, role, geometry, 0, sound), lines.columns(8, 1)[:, 0]
    records.label = Keys(lines.label.codes, list(map(dota.class_of, lines.label.values)))
    if role == "detection":
        records.numbers["score"] = last
    else:  # tools that cut images into tiles write 2 for an object that is cut off
        records.numbers["difficult"] = np.where(
            (lines.count == 9) & (last != 0), np.where(last == 2, 1, last), 0
        )
    layout = f"{_CORNERS} class " + ("score" if role == "detection" else "difficult")
    _refuse_lines(records, lines, ~sound, layout)
    return records


def _of_corners(
    lines: Lines, source: str, role: Role, geometry: Geometry, skip: int, sound: Bools
) -> Records:
    corners = lines.columns(skip, 8).reshape(-1, 4, 2)
    edges = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    records = _records(lines, source, role, edges, "dota")
    records.box_format = "xyxy"
    _note_outlines(records, geometry, lines, skip, 8 * sound)
    return records


def _note_outlines(
    records: Records, geometry: Geometry, lines: Lines, skip: int, count: Array
) -> None:
    if geometry != "bbox":
        from detmap.io.shapes.outlines import Outlines

        first = np.where(count > 0, lines.first + skip, 0)
        records.outlines = Outlines.of_lists(lines.numbers, first, count)


def as_yolo(
    lines: Lines, source: str, role: Role, geometry: Geometry, *, keypoints: bool
) -> Records:
    """`class cx cy w h` and any keypoints, or a polygon's points; then a detection's confidence."""
    scored = role == "detection"
    sides = lines.count - np.int32(scored)
    boxes = lines.columns(0, 4)
    polygon = (sides >= 6) & (sides % 2 == 0) & (not keypoints)
    if polygon.any():
        boxes[polygon] = _enclosing(lines, polygon, sides[polygon] // 2)
    records = _records(lines, source, role, boxes, "yolo")
    records.box_format, records.normalized, records.pose = "cxcywh", True, keypoints
    if scored:
        records.numbers["score"] = lines.columns(4 if (sides == 4).all() else sides, 1)[:, 0]
    sound = (sides == 4) | polygon | ((sides > 4) & keypoints)
    if geometry == "keypoints":
        _note_outlines(records, geometry, lines, 4, (sides - 4) * keypoints)
    else:
        _note_outlines(records, geometry, lines, 0, sides * polygon)
    _refuse_lines(records, lines, ~sound, "class cx cy w h" + " conf" * scored)
    if (boxes > _SURELY_PIXELS).any():
        records.refuse(
            sound & (boxes > _SURELY_PIXELS).any(axis=1),
            lambda row: f"{lines.shown(row)} is not in fractions of the image",
            "Divide by the image's size; or for files in pixels, pass the format text",
        )
    return records


def _as_text(lines: Lines, source: str, role: Role) -> Records:
    width = 5 if role == "detection" else 4
    lines = _with_numbered_names(lines, width)
    values = lines.columns(0, width)
    score_last = (
        width == 5 and len(lines) > 0 and values[:, 0].max() > 1 >= np.abs(values[:, 4]).max()
    )
    boxes = np.ascontiguousarray(values[:, :4] if score_last else values[:, -4:])
    records = _records(lines, source, role, boxes, "text")
    records.box_format = None
    if role == "detection":
        records.numbers["score"] = values[:, 4 if score_last else 0].copy()
    _refuse_lines(
        records,
        lines,
        lines.count != width,
        "class score a b c d" if width == 5 else "class a b c d",
    )
    return records


def _with_numbered_names(lines: Lines, width: int) -> Lines:
    """In `level 2 10 10 50 50`, the 2 belongs to the name."""
    extra = lines.columns(0, 1)[:, 0]
    named = np.array([isinstance(label, str) for label in lines.label.values], bool)[
        lines.label.codes
    ]
    moved = (
        named
        & (lines.count == width + 1)
        & (extra == extra.round())
        & (extra >= 0)
        & (extra < 2**31)
    )
    if not moved.any():
        return lines
    pairs = Keys.of(
        lines.label.codes.astype(np.int64) << 32 | np.where(moved, extra + 1, 0).astype(np.int64)
    )
    parts = [(lines.label.values[pair >> 32], pair & 0xFFFFFFFF) for pair in pairs.values]
    label = Keys(
        pairs.codes, [f"{name} {number - 1}" if number else name for name, number in parts]
    )
    return replace(lines, label=label, first=lines.first + moved, count=lines.count - moved)


def _records(lines: Lines, source: str, role: Role, boxes: Floats2D, kind: str) -> Records:
    records = Records(
        source, role, Keys(lines.file, []), lines.label, boxes, format=kind, locator=lines.locate
    )
    if lines.difficult.any():
        records.numbers["difficult"] = lines.difficult.astype(np.float64)
    return records


def _refuse_lines(records: Records, lines: Lines, wrong: Bools, layout: str) -> None:
    remedy = f"Write each line as: {layout}"
    if records.format == "text" and (lines.count[wrong] >= 8).any():
        remedy += " (for corners and then a class number, pass the format dota)"
    if (
        wrong.all()
        and len(lines)
        and (lines.count == (4 if records.role == "detection" else 5)).all()
    ):
        lack = (
            "no scores"
            if records.role == "detection"
            else "a number too many, as if it held scores"
        )
        raise InputError(
            f"{lines.locate(0)}: {lines.shown(0)} has {lack}, and so has every line.\n"
            f"{remedy}. Check that the ground truth comes first; ultralytics writes scores only "
            "with save_conf=True."
        )
    records.refuse(
        wrong, lambda row: f"{lines.shown(row)} is not a label and the numbers of one box", remedy
    )


def _enclosing(lines: Lines, rows: Bools, points: Array) -> Floats2D:
    starts = np.cumsum(points) - points
    places = np.repeat(lines.first[rows] - 2 * starts, points) + 2 * np.arange(points.sum())
    corners = np.column_stack([lines.numbers[places], lines.numbers[places + 1]])
    low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
    return np.column_stack([(low + high) / 2, high - low])


def _kind(lines: Lines, role: Role, likely: str | None, source: str) -> str:
    if not len(lines):
        return likely or "yolo"
    step = max(len(lines) // _SAMPLE, 1)
    sample = replace(lines, first=lines.first[::step], count=lines.count[::step])
    width = 5 if role == "detection" else 4
    values = sample.columns(0, width)[sample.count >= width]
    named = np.array([isinstance(label, str) for label in lines.label.values])[
        lines.label.codes[::step]
    ]
    if not len(values) or named.mean() > 0.5 or (values > _OVERHANG).any(axis=1).mean() > 0.5:
        return "text"
    if role == "annotation" or (sample.count > 6).any():
        return "yolo"

    # Both `class cx cy w h conf` and `class score a b c d` are all fractions. Read the wrong
    # way, many boxes leave the frame.
    as_yolo_fits = _share_in_frame(values[:, :4], centred_only=True)
    as_text_fits = _share_in_frame(values[:, 1:])
    if as_yolo_fits >= 0.9 and not (likely == "text" and as_text_fits >= as_yolo_fits):
        return "yolo"
    if abs(as_yolo_fits - as_text_fits) > 0.1 and (likely != "yolo" or len(values) >= 20):
        return "yolo" if as_yolo_fits > as_text_fits else "text"
    if likely:
        return likely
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
