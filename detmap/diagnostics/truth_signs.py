"""Signs that valid ground truth, or a padded batch, is not what its owner meant."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from detmap.data import Boxes, Classes, Images, Notice, Remarks, Truths, frames_of
from detmap.errors import show
from detmap.geometry.boxes import areas, as_xyxy
from detmap.io.checks import fit_only_as_corners, format_by_area
from detmap.io.options import InputOptions
from detmap.support.dtypes import Array, Bools, Floats2D

_OBJECTS_CHECKED = 200
_SIZES_CHECKED = 40  # each costs parsing an image's entry
_PADDED_SHARE = 0.01  # public data sets, such as WIDER FACE, have a few empty boxes
_PADDING = " Such rows seem to be padding, but are scored as written. Drop them before scoring."


def note_all(truths: Truths, options: InputOptions, remarks: Remarks) -> None:
    note_objects(truths, options, remarks)
    remarks.warnings += of_boxes(truths, options)


def note_objects(truths: Truths, options: InputOptions, remarks: Remarks) -> None:
    """The signs that are counted, so that they add up over batches."""
    protocol = options.protocol
    if protocol.difficult == "counted":
        remedy = options.advice("--protocol voc", "no such objects")
        remedy += options.advice(", or --rule difficult=ignored")
        template = "the ground truth marks {count} object{s} as difficult, but {first} counts them "
        template += f"like any other. Pass {remedy}."
        _note(truths, truths.difficult, template, remarks, protocol.name, "protocol")
    _, low, high = protocol.area_ranges[0]
    if low == 0 and high >= 1e10:
        template = (
            f"{{count}} object{{s}} with an area above {high:g} do not count under {{first}}."
        )
        _note(truths, truths.area > high, template + " Check the units.", remarks, protocol.name)
    is_padded = note_padding(truths, truths.classes, remarks)
    if not is_padded and np.count_nonzero(truths.area == 0) > _PADDED_SHARE * len(truths):
        blank = ~truths.boxes.any(axis=1) | (truths.boxes == -1).all(axis=1)
        blank &= truths.unlabelled is None or ~truths.unlabelled
        _note(truths, blank, "the box is all 0 or all -1 on {count} object{s}." + _PADDING, remarks)


def note_padding(side: Boxes, classes: Classes, remarks: Remarks) -> bool:
    """Look for classes below 0 that nothing names. Say if there are any."""
    pairs = zip(classes.ids, classes.names, strict=True)
    negative = [
        isinstance(key, int) and key < 0 and name == str(key) and key not in classes.unlisted
        for key, name in pairs
    ]
    if not any(negative):
        return False
    noun = "object" if isinstance(side, Truths) else "detection"
    template = f"the class is below 0, such as -1, on {{count}} {noun}{{s}}." + _PADDING
    return _note(side, np.array([*negative, False])[side.label], template, remarks)


def _note(
    side: Boxes, rows: Bools, template: str, remarks: Remarks, first: str = "", code: str = ""
) -> bool:
    if len(image := side.image[rows] if rows.any() else side.image[:0]):
        remarks.note(
            Notice("warnings", template, "object", len(image), image, first, code=code), len(side)
        )
    return bool(len(image))


def of_boxes(truths: Truths, options: InputOptions) -> Iterator[str]:
    """The signs that a sample shows."""
    if not len(truths):
        return
    if not truths.sized and len(options.protocol.area_ranges) > 1:
        yield (
            "the boxes are fractions of images whose sizes are not known, so AP by object size is "
            "left undefined. Pass --images with the folder of the images."
        )
    rows = np.arange(0, len(truths), len(truths) // _OBJECTS_CHECKED + 1)
    boxes = truths.boxes[rows]
    if (
        boxes.max() <= 1.05
        and (boxes != boxes.round()).any()
        and (len(rows) >= 3 or options.offered)
    ):
        remedy = f"Pass {options.advice('--gt-normalized')}"
        remedy += options.advice(", and --normalized if the detections are too")
        yield (
            "the ground truth's boxes all lie within one pixel, so they seem to be fractions of "
            "the image, and every object counts as small. "
            f"{remedy if options.advice('--gt-normalized') else 'Give all boxes in pixels'}."
        )
    elif not truths.shapes and (
        sign := _of_corners(truths, rows, options)
        or _of_areas(truths, rows, options)
        or _of_sizes(truths, rows[:: len(rows) // _SIZES_CHECKED + 1])
    ):
        yield sign


def _frames(truths: Truths, rows: Array) -> Floats2D:
    """A slice of the list of images is parsed on its own."""
    details = truths.images.details
    return frames_of(Images([], [details[at : at + 1][0] for at in truths.image[rows].tolist()]))


def _of_corners(truths: Truths, rows: Array, options: InputOptions) -> str | None:
    boxes = truths.boxes[rows]
    if truths.box_format != "xywh" or not (boxes[:, :2] <= boxes[:, 2:]).all():
        return None
    if not fit_only_as_corners(boxes, _frames(truths, rows)):
        return None
    remedy = options.advice("--gt-box-format xyxy", "box_format='xyxy'")
    if options.offered is None:
        remedy += ", and --box-format xyxy if the detections are alike"
    return (
        f"read as a corner and a size, many of the ground truth's boxes "
        f"leave their image; as two corners none does. Pass {remedy}."
    )


def _of_areas(truths: Truths, rows: Array, options: InputOptions) -> str | None:
    boxes = truths.boxes[rows]
    area = truths.area[rows]
    shown = format_by_area(boxes, area)
    if shown and (shown == "xyxy") != (truths.box_format == "xyxy"):
        remedy = options.advice(f"--gt-box-format {shown}", f"gt_box_format='{shown}'")
        return (
            f"the ground truth's boxes are read as {truths.box_format}, but its areas are those of "
            f"the boxes read as {shown}. If the areas are right, pass {remedy}. If not, leave them "
            "out, since they decide AP by size."
        )
    own = areas(boxes, truths.box_format, None)
    larger = area > 1.5 * own + 100
    if len(rows) >= 10 and larger.mean() > 0.8:
        return (
            f"the stated area of {larger.mean():.0%} of the objects is far larger than their box, "
            "as after the images are resized. It decides AP by size, so correct it or leave it out."
        )
    return None


def _of_sizes(truths: Truths, rows: Array) -> str | None:
    frames = _frames(truths, rows)
    corners = as_xyxy(truths.boxes[rows], truths.box_format)
    outside = (corners[:, :2] + corners[:, 2:] > 2 * frames).any(axis=1)  # by its centre
    if outside.sum() < max(3, len(rows) / 5):
        return None
    at = int(outside.argmax())
    return (
        f"{outside.mean():.0%} of the ground truth's boxes lie outside their image's stated size: "
        f"{show(truths.images.names[truths.image[rows[at]]])} is {frames[at, 0]:g} by "
        f"{frames[at, 1]:g} pixels, and has a box that reaches x {corners[at, 2]:.0f} and y "
        f"{corners[at, 3]:.0f}. The boxes are scored as written. Check whether width and height "
        "are swapped, or the images were resized without their boxes."
    )
