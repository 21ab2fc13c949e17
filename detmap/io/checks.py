"""Refusing records that cannot be scored, and warning of those that look like a mistake."""

from __future__ import annotations

import numpy as np

from detmap.data import Remarks
from detmap.errors import InputError, counted
from detmap.geometry.boxes import BoxFormat, sizes
from detmap.io.records import Records
from detmap.io.values import FLAGS
from detmap.kernels.boxes import count_unsound
from detmap.support import parallel
from detmap.support.dtypes import Bools, Floats2D

MAX_COORDINATE = 1e15  # past this, whole pixels are lost and float32 areas near overflow
MAX_RECORDS = 2**31 - 2


def shown_box(boxes: Floats2D, row: int) -> str:
    return "[" + ", ".join(f"{side:.10g}" for side in boxes[row]) + "]"


def check_boxes(records: Records, box_format: BoxFormat, *, optional: bool = False) -> None:
    boxes = records.boxes
    if len(boxes) > MAX_RECORDS:
        raise InputError(
            f"{records.source} has over {MAX_RECORDS:,} boxes, the limit.\nScore it in parts."
        )
    if optional:
        boxes = np.where(np.isnan(boxes[:, :1]), 0, boxes)
    corners = box_format == "xyxy"
    if not any(
        parallel.by_rows(
            lambda part: count_unsound(boxes[part], corners, MAX_COORDINATE), len(boxes)
        )
    ):
        return
    finite = np.asarray((np.abs(boxes) <= MAX_COORDINATE).all(axis=1))
    records.refuse(
        ~finite,
        lambda row: f"bbox {shown_box(boxes, row)} holds NaN or a number past {MAX_COORDINATE:g}",
        "Fix the step that made it",
    )
    with np.errstate(all="ignore"):
        width, height = sizes(boxes, box_format)
    option = "--box-format" if records.role == "detection" else "--gt-box-format"
    remedy = f"Check the order of its edges and {option}"
    if not count_unsound(boxes, not corners, MAX_COORDINATE):
        remedy += f" (as {'xywh' if box_format == 'xyxy' else 'xyxy'}, no size is negative)"
    records.refuse(
        finite & ((width < 0) | (height < 0)),
        lambda row: (
            f"bbox {shown_box(boxes, row)}, read as {box_format}, has a negative "
            + ("width" if width[row] < 0 else "height")
        ),
        remedy,
    )


def check_scores(records: Records) -> None:
    scores = records.numbers.setdefault(
        "score", np.empty(0) if not len(records) else np.full(len(records), np.nan)
    )
    records.refuse(
        ~np.isfinite(scores),
        lambda row: (
            "score is missing or NaN" if np.isnan(scores[row]) else f"score is {scores[row]}"
        ),
        "Give each detection a finite score",
    )


def check_annotations(records: Records) -> None:
    def check(name: str, wrong: Bools, remedy: str) -> None:
        records.refuse(wrong, lambda row: f"{name} is {records.numbers[name][row]:g}", remedy)

    for name, column in records.numbers.items():
        if name == "area":
            check(
                name,
                (column < 0) | (column == np.inf),
                "Give an area that is not negative, or none",
            )
        elif name in FLAGS:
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
    if ids is not None and len(ids):
        ordered = np.sort(ids.astype(str) if ids.dtype == object else ids)
        if (repeats := ordered[1:] == ordered[:-1]).any():
            records.warnings.append(
                f"{records.source}: annotation id {ordered[repeats.argmax()]} is used more than "
                f"once ({counted(int(repeats.sum()), 'repeat')} in all). Each annotation is scored "
                "as written, but pycocotools gives a wrong result on this file. Give each "
                "annotation its own id."
            )


def settle(records: Records, skip_invalid: bool, remarks: Remarks) -> Bools | None:
    """Raise the first fault. When told to skip faults, say so and return which rows are sound."""
    remarks.warnings += records.warnings
    if not records.faults:
        return None
    if not skip_invalid:
        fault = min(records.faults, key=lambda fault: int(fault.rows[0]))
        row, others = int(fault.rows[0]), len(fault.rows) - 1
        more = f" ({others:,} more like it)" if others else ""
        raise InputError(
            f"{records.locate(row)}: {fault.problem(row)}{more}.\n"
            f"{fault.remedy}, or pass --skip-invalid to leave {'these' if others else 'it'} out."
        )
    sound = np.ones(len(records), bool)
    for fault in records.faults:
        if len(rows := fault.rows[sound[fault.rows]]):
            sound[rows] = False
            remarks.warnings.append(
                f"left out {counted(len(rows), 'invalid ' + records.role)}, as asked. The first is "
                f"{records.locate(int(rows[0]))}: {fault.problem(int(rows[0]))}."
            )
    skipped = len(records) - int(sound.sum())
    remarks.deviations.append(
        f"left out {skipped:,} of {counted(len(records), records.role)} as invalid"
    )
    return sound


def check_roles(truth: Records, found: Records) -> None:
    if len(found) and "score" not in found.numbers and not found.faults:
        if "score" in truth.numbers or not len(truth):
            raise InputError(
                f"{found.source} has no scores, and {truth.source} looks like detections: the two "
                "seem to be swapped.\n"
                "Give the ground truth first and the detections second."
            )
        raise InputError(
            f"{found.locate(0)}: there is no score, here or on any other record.\n"
            "Give each detection a score, and check that this is not a second ground truth."
        )
    if "score" in truth.numbers and not truth.lists_every_image:
        raise InputError(
            f"{truth.source} has scores and no list of images, so it looks like detections.\n"
            "Give the ground truth first. If this is the ground truth, remove its scores."
        )


def box_format_of(records: Records, chosen: BoxFormat | None) -> BoxFormat:
    if box_format := chosen or records.box_format:
        return box_format
    if not len(records):
        return "xywh"
    if records.faults:  # the first box may itself be unreadable
        settle(records, False, Remarks())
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
