"""Refusing records that cannot be scored, and warning of those that look like a mistake."""

from __future__ import annotations

from itertools import permutations
from typing import Any

import numpy as np

from detmap.data import Notice, Remarks
from detmap.errors import InputError, counted, show
from detmap.geometry.boxes import BoxFormat, areas, sizes
from detmap.io.options import InputOptions
from detmap.io.records import Placeholders, Records
from detmap.io.values import FLAGS
from detmap.kernels.boxes import count_unsound
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Floats2D

MAX_COORDINATE = 1e15  # past this, whole pixels are lost and float32 areas near overflow
MAX_RECORDS = 2**31 - 2
NEGATIVE_SIZE = "negative-size"  # the code of a warning
NO_SCORES_ADVICE = ". For a model that gives none, pass --no-scores"
_AREAS_CHECKED = 500
_SURELY_AN_AREA = 256  # no object in a box this large has an area of 1 or less
_SKIPPED = "left out {count} invalid ROLE{s}, as asked. The first is {first}."


def shown_box(boxes: Floats2D, row: int) -> str:
    return "[" + ", ".join(f"{side:.10g}" for side in boxes[row]) + "]"


def check_boxes(records: Records, box_format: BoxFormat, options: InputOptions) -> None:
    boxes = records.boxes
    if len(boxes) > MAX_RECORDS:
        raise InputError(
            f"{records.source} has over {MAX_RECORDS:,} boxes, the limit.\nScore it in parts."
        )
    if options.protocol._spec.fields and np.isnan(boxes[:, 0]).any():  # a shape needs no box
        boxes = np.where(np.isnan(boxes[:, :1]), 0, boxes)
    corners = box_format == "xyxy"
    unsound = parallel.by_rows(
        lambda at: count_unsound(boxes[at], corners, MAX_COORDINATE), len(boxes)
    )
    if not any(unsound):
        return
    finite = np.asarray((np.abs(boxes) <= MAX_COORDINATE).all(axis=1))
    records.refuse(
        ~finite,
        lambda row: f"bbox {shown_box(boxes, row)} holds NaN or a number past {MAX_COORDINATE:g}",
        "Fix the step that made it",
    )
    with np.errstate(all="ignore"):
        width, height = sizes(boxes, box_format)
    flag = records.flag("box-format") if options.offered is None else "the box format"
    remedy = f"Check the order of its edges and {flag}"
    if options.protocol.malformed_shapes == "refused" and not count_unsound(
        boxes, not corners, MAX_COORDINATE
    ):
        remedy += f" (as {'xywh' if box_format == 'xyxy' else 'xyxy'}, no size is negative)"

    def problem(row: int) -> str:
        side = "width" if width[row] < 0 else "height"
        return f"bbox {shown_box(boxes, row)}, read as {box_format}, has a negative {side}"

    negative = finite & ((width < 0) | (height < 0))
    if options.protocol.malformed_shapes == "refused":
        records.refuse(negative, problem, remedy)
    elif options.protocol.malformed_shapes == "scored" or records.role == "detection":
        template = (
            "{first}. Such a box is scored as written, so it matches nothing "
            f"({{count}} {records.role}{{s}} in all). {remedy}."
        )
        records.warn(
            np.flatnonzero(negative), template, lambda row: f": {problem(row)}", NEGATIVE_SIZE
        )


def check_split(options: InputOptions, truth: Records, *others: Records) -> None:
    if options.split is not None and not any(records.is_split for records in (truth, *others)):
        raise InputError(
            f"{truth.source} is not divided into splits, so {show(options.split)} cannot be chosen "
            "from it.\nLeave out --split, and give that split's own file or folder."
        )


def check_scores(records: Records, options: InputOptions) -> None:
    if options.protocol.no_scores:
        records.numbers["score"] = np.ones(len(records))
    scores = records.numbers.setdefault(
        "score", np.empty(0) if not len(records) else np.full(len(records), np.nan)
    )

    def problem(row: int) -> str:
        return "score is missing or NaN" if np.isnan(scores[row]) else f"score is {scores[row]}"

    remedy = "Give each detection a finite score" + options.advice(NO_SCORES_ADVICE) * bool(
        np.isnan(scores).any()
    )
    records.refuse(~np.isfinite(scores), problem, remedy)


def check_annotations(records: Records, options: InputOptions) -> None:
    def check(name: str, wrong: Bools, remedy: str) -> None:
        records.refuse(wrong, lambda row: f"{name} is {records.numbers[name][row]:g}", remedy)

    for name, column in records.numbers.items():
        if name == "area":
            negative = (column < 0) & (options.protocol.malformed_shapes == "refused")
            check(name, negative | (column == np.inf), "Give an area from 0 up, or none")
        elif name in FLAGS:
            if name == "difficult" and options.protocol.malformed_shapes == "expected":
                column = records.numbers[name] = np.minimum(column, 1)  # DOTA's tiles have 2
            check(name, (column != 0) & (column != 1) & ~np.isnan(column), "Write 0 or 1")


def warn_of_annotations(records: Records, *, ignore_field: bool) -> None:
    if "ignore" in records.numbers and not ignore_field:
        marked = records.numbers["ignore"] == 1
        for name in ("iscrowd", "difficult"):
            marked &= records.numbers.get(name, np.zeros(1)) != 1
        if marked.any():
            records.warnings.append(
                f"{records.source}: the ignore field, set on "
                f"{counted(int(marked.sum()), 'annotation')}, has no effect, as in pycocotools. To "
                "leave an object out of the score, set iscrowd to 1."
            )
    ids = records.ids
    if ids is not None and (ids.dtype == object or (ids[1:] <= ids[:-1]).any()):
        ordered = np.sort(ids.astype(str) if ids.dtype == object else ids)
        if (repeats := ordered[1:] == ordered[:-1]).any():
            records.warnings.append(
                f"{records.source}: annotation id {ordered[repeats.argmax()]} is used more than "
                f"once ({counted(int(repeats.sum()), 'repeat')} in all). Each annotation is scored "
                "as written, but pycocotools gives a wrong result on this file. Give each "
                "annotation its own id."
            )


def settle(records: Records, options: InputOptions, remarks: Remarks) -> Bools | None:
    """Raise the first fault. When told to skip faults, say so and return which rows are sound."""
    remarks.warnings += records.warnings
    remarks.deviations += records.deviations
    for notice in records.notices:
        remarks.note(notice, len(records))
    if not records.faults:
        return None
    if not options.skip_invalid:
        raise _first_fault(records, skip=options.advice("--skip-invalid"))
    sound, role = np.ones(len(records), bool), records.role

    def note(kind: Any, template: str, rows: Array, first: str = "") -> None:
        image = records.image.codes[rows]
        remarks.note(Notice(kind, template, role, len(rows), image, first), len(records))

    for fault in records.faults:
        if len(rows := fault.rows[sound[fault.rows]]):
            sound[rows] = False
            first = f"{records.locate(int(rows[0]))}: {fault.problem(int(rows[0]))}"
            note("warnings", _SKIPPED.replace("ROLE", role), rows, first)
    note("deviations", "left out {count} of {total} as invalid", np.flatnonzero(~sound))
    return sound


def _first_fault(records: Records, *, skip: str) -> InputError:
    fault = min(records.faults, key=lambda fault: int(fault.rows[0]))
    row, others = int(fault.rows[0]), len(fault.rows) - 1
    more = f" ({others:,} more like it)" if others else ""
    invalid = len(np.unique(np.concatenate([fault.rows for fault in records.faults])))
    worth_it = skip and invalid <= len(records) / 2
    skip = f", or pass {skip} to leave {'these' if others else 'it'} out" if worth_it else ""
    return InputError(f"{records.locate(row)}: {fault.problem(row)}{more}.\n{fault.remedy}{skip}.")


def check_roles(truth: Records, found: Records, options: InputOptions) -> None:
    is_unscored = len(found) and "score" not in found.numbers and not found.faults
    if is_unscored and not options.protocol.no_scores:
        if "score" in truth.numbers or not len(truth):
            raise InputError(
                f"{found.source} has no scores, and {truth.source} looks like detections: the two "
                "seem to be swapped.\n"
                "Give the ground truth first and the detections second."
            )
        raise InputError(
            f"{found.locate(0)}: there is no score, here or on any other record.\n"
            "Give each detection a score. For a model that gives none, or a second ground truth, "
            "pass --no-scores."
        )
    if "score" in truth.numbers and not truth.header.lists_every_image:
        raise InputError(
            f"{truth.source} has scores and no list of images, so it looks like detections.\n"
            "Give the ground truth first. If this is the ground truth, remove its scores."
        )


def format_by_area(boxes: Floats2D, area: Floats) -> BoxFormat | None:
    """xyxy or xywh, if every stated area is the box's under that reading and not under the other."""
    step = len(area) // _AREAS_CHECKED + 1
    boxes = boxes[::step]
    area = area[::step]
    known = np.isfinite(area) & (np.abs(boxes) <= MAX_COORDINATE).all(axis=1)
    fits: dict[BoxFormat, Bools] = {}
    for box_format in "xywh", "xyxy":
        width, height = sizes(boxes[known], box_format)
        # A pixel on each side covers rounding, and counting the last pixel. Few boxes must be exact.
        slack = width + height + 1 if known.sum() >= 3 else 0.5
        fits[box_format] = (np.abs(width * height - area[known]) <= slack) & (height >= 0)
    for box_format, other in permutations(fits):
        if fits[box_format].all() and 2 * fits[other].sum() < known.sum():
            return box_format
    return None


def fit_only_as_corners(boxes: Floats2D, frames: Floats2D) -> bool:
    """Whether all fit their image as xyxy, and many leave it as xywh. `frames` has a row per box."""
    start, end = np.hsplit(boxes, 2)
    outside = (start + end > 1.05 * frames).any(axis=1)
    are_corners = (start <= end).all() and (end <= 1.01 * frames).all()
    return bool(are_corners and outside.sum() >= max(3, len(boxes) / 5))


def _placeholders(records: Records, area: Floats, box_format: BoxFormat) -> Placeholders:
    """A few odd areas prove nothing, and stay as pycocotools takes them."""
    is_constant = len(area) >= 10 and area.min() == area.max()
    blank = area <= 1
    if not (is_constant or blank.any()):
        return "none"
    own = areas(records.boxes, box_format, None)
    large = ~(own < _SURELY_AN_AREA)  # a mask may have no box
    impossible = blank & large
    all_blank = blank.all() and impossible.any()
    if (all_blank and len(area) >= 5) or impossible.sum() >= max(20, large.sum() / 5):
        return "up to 1"
    if is_constant and own.max() > 4 * own.min():
        return "all"
    template = (
        "{first} has an area of 1 or less in a far larger box, so it counts as small ({count} "
        "such in all). If area is a placeholder, leave it out."
    )
    records.warn(np.flatnonzero(impossible & all_blank & (own > 0)), template)
    return "none"


def drop_placeholder_areas(records: Records, box_format: BoxFormat) -> None:
    """Some writers fill `area` with 0, 1, a fraction or one number for all."""
    area = records.numbers.get("area")
    if area is None or not len(area):
        return
    records.placeholders = records.placeholders or _placeholders(records, area, box_format)
    if records.placeholders == "none":
        return
    wrong = area <= 1 if records.placeholders == "up to 1" else np.ones(len(area), bool)
    if not wrong.any():
        return
    records.numbers["area"] = np.where(wrong, np.nan, area)
    template = "measured {count} object{s} whose stated area is a placeholder, such as {first}"
    image = records.image.codes[wrong]
    first = f"{area[wrong.argmax()]:g}"
    records.notices.append(Notice("deviations", template, records.role, len(image), image, first))


def box_format_of(records: Records, chosen: BoxFormat | None) -> BoxFormat:
    area = records.numbers.get("area", records.unscored_area)
    may_be_corners = not chosen and records.box_format in ("xywh", None) and not records.normalized
    if may_be_corners and area is not None and format_by_area(records.boxes, area) == "xyxy":
        records.box_format = "xyxy"
        records.deviations.append(
            f"read the {records.role}s' boxes as two corners (xyxy), as their stated areas show"
        )
        if records.format == "coco":
            records.warnings.append(
                f"{records.source} has COCO's fields, but its areas show each bbox to be two "
                "corners. It is read so, though other tools will misread it. Write a corner and a "
                f"size; or to confirm, pass {records.flag('box-format')} xyxy."
            )
    if box_format := chosen or records.box_format:
        return box_format
    if not len(records):
        return "xywh"
    if records.faults:  # the first box may itself be unreadable
        raise _first_fault(records, skip="")
    flag = "--" if records.role == "detection" else "--gt-"
    fractions = (
        f", with {flag}normalized for fractions of the image" if records.boxes.max() <= 1.5 else ""
    )
    raise InputError(
        f"{records.locate(0)}: nothing says what the four numbers {shown_box(records.boxes, 0)} "
        "mean.\n"
        f"Pass {flag}box-format xywh (corner and size), xyxy (two corners) or cxcywh (centre and "
        f"size){fractions}."
    )
