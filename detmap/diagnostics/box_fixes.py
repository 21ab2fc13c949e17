"""The ways in which boxes are commonly misread, each with the change that would undo it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from detmap.data import Detections, Truths, frames_of
from detmap.geometry.boxes import BoxFormat, as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.load import Written
from detmap.support.dtypes import Floats2D

_FORMATS: dict[BoxFormat, str] = {
    "xywh": "a corner and a size",
    "xyxy": "two corners",
    "cxcywh": "a centre and a size",
}
_SMALL_SIZES = 224, 256, 300, 320, 384, 416, 448, 480, 512, 608
_NETWORK_SIZES = *_SMALL_SIZES, 640, 672, 768, 800, 896, 960, 1024, 1280, 1536
_RESIZINGS = "letterboxed", "letterboxed to a multiple of 32", "padded at one end", "stretched"
_STRIDE = 32


class Fix(NamedTuple):
    cause: str
    remedy: str
    apply: Callable[[Truths, Detections], tuple[Truths, Detections]]
    postscript: str = ""


def box_fixes(written: Written, truths: Truths, detections: Detections) -> Iterator[Fix]:
    """Those worth trying on a sample, the plainest first."""
    if not len(detections):
        return
    raw, advice = written.boxes[detections.every_record()], written.options.advice
    fractions = bool(np.median(raw.max(axis=1)) <= 1.5)
    sized = not np.isnan(frames_of(truths.images)).any()
    for box_format, meaning in _FORMATS.items():
        causes, flags = [], []
        if box_format != detections.box_format:
            causes, flags = [meaning], [f"--box-format {box_format}"]
        if fractions != written.normalized and (sized or not fractions):
            causes.append("fractions of the image" if fractions else "in pixels")
            flags.append("--normalized" if fractions else "no --normalized")
        if flags:
            reread = partial(_reread, written, box_format, fractions and sized)
            remedy = advice(" ".join(flags), f"them given as {detections.box_format} in pixels")
            yield Fix(f"the boxes seem to be {', as '.join(causes)}", remedy, reread)
    for box_format, meaning in _FORMATS.items():
        if box_format != truths.box_format:
            cause = f"the ground truth's boxes seem to be {meaning}"
            remedy = advice(f"--gt-box-format {box_format}", f"them given as {truths.box_format}")
            yield Fix(cause, remedy, partial(_reread_truth, box_format))
    yield Fix("the boxes seem to give y before x", "x and y swapped in the detections", _transposed)
    if written.labels.format == "yolo" and (sized or not truths.sized):
        remedy = "--dt-format text --box-format cxcywh --normalized"
        yield Fix(
            "the score seems to come first on each line", remedy, partial(_score_first, written)
        )
    if sized and not fractions:
        boxes = as_xywh(detections.boxes, detections.box_format)
        reach = np.quantile((boxes[:, :2] + boxes[:, 2:]).max(axis=1), 0.98)
        sides = [side for side in _NETWORK_SIZES if side >= 0.95 * reach][:4]
        remedy = "the boxes scaled back to each image's own size"
        for side, how in product(sides, _RESIZINGS):
            cause = f"the boxes seem to be left at the network's input size ({side} pixels, {how})"
            yield Fix(cause, remedy, partial(_scaled_back, side, how))


def _frames(truths: Truths, detections: Detections) -> Floats2D:
    return np.nan_to_num(frames_of(truths.images), nan=NOMINAL_SIDE)[detections.image]


def _reread(
    written: Written, box_format: BoxFormat, scale: bool, truths: Truths, detections: Detections
) -> tuple[Truths, Detections]:
    boxes = written.boxes[detections.every_record()]
    boxes = boxes * np.tile(_frames(truths, detections), 2) if scale else boxes
    return truths, replace(detections, boxes=_sound(boxes, box_format), box_format="xywh")


def _reread_truth(
    box_format: BoxFormat, truths: Truths, detections: Detections
) -> tuple[Truths, Detections]:
    return replace(truths, boxes=_sound(truths.boxes, box_format), box_format="xywh"), detections


def _sound(boxes: Floats2D, box_format: BoxFormat) -> Floats2D:
    """A wrong guess at the format can give negative sizes, which the kernels must never see."""
    boxes = as_xywh(boxes, box_format)
    return np.column_stack([boxes[:, :2], np.maximum(boxes[:, 2:], 0)])


def _score_first(
    written: Written, truths: Truths, detections: Detections
) -> tuple[Truths, Detections]:
    raw = written.boxes[detections.every_record()]
    boxes = np.column_stack([raw[:, 1:], detections.score]) * np.tile(
        _frames(truths, detections), 2
    )
    return truths, replace(
        detections, boxes=_sound(boxes, "cxcywh"), box_format="xywh", score=raw[:, 0].copy()
    )


def _transposed(truths: Truths, detections: Detections) -> tuple[Truths, Detections]:
    return truths, replace(
        detections, boxes=np.ascontiguousarray(detections.boxes[:, [1, 0, 3, 2]])
    )


def _scaled_back(
    side: int, how: str, truths: Truths, detections: Detections
) -> tuple[Truths, Detections]:
    frames, boxes = _frames(truths, detections), as_xywh(detections.boxes, detections.box_format)
    gain = side / (frames if how == "stretched" else frames.max(axis=1, keepdims=True))
    spare = np.round(side - frames * gain)
    margin = {"letterboxed": spare, "letterboxed to a multiple of 32": spare % _STRIDE}.get(
        how, 0
    ) / 2
    boxes = np.column_stack([(boxes[:, :2] - margin) / gain, boxes[:, 2:] / gain])
    return truths, replace(detections, boxes=boxes, box_format="xywh")
