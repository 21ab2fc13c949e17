"""What can be said of a score near zero when no known fix raises it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.ap.envelope import flag
from detmap.data import Boxes
from detmap.diagnostics.rescoring import sample_of
from detmap.geometry.boxes import as_xywh
from detmap.io.load import Written
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol
from detmap.support.dtypes import Floats2D

_ROWS = 20_000
_OVERLAPS = 0.01, 0.1, 0.3, 0.5


def evidence(written: Written, protocol: Protocol) -> str:
    ours, theirs = _corners(written.detections), _corners(written.truths)
    ranges = f"The detections span {_span(ours)}; the objects span {_span(theirs)}."
    if np.median(ours.max(axis=1)) <= 1.5 < np.median(theirs.max(axis=1)):
        advice = "The detections seem to be fractions of the image. Give them in pixels."
    else:
        advice = (
            "Unless the model is untrained, check that both sides have the same units, box format, "
            "image ids and classes."
        )
    return f"{ranges} {_overlaps(written, protocol)} {advice}"


def _corners(side: Boxes) -> Floats2D:
    boxes = as_xywh(side.boxes[:: len(side) // _ROWS + 1], side.box_format)
    return np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _span(corners: Floats2D) -> str:
    x, y = corners[:, 0::2], corners[:, 1::2]
    return f"x {x.min():.5g} to {x.max():.5g} and y {y.min():.5g} to {y.max():.5g}"


def _overlaps(written: Written, protocol: Protocol) -> str:
    """How well the objects are covered if classes are put aside."""
    truths, detections = sample_of(written)
    if not len(truths):
        return "No image has both objects and detections."
    rules = Protocol(
        name="any class", class_agnostic=True, iou_thresholds=_OVERLAPS, max_detections=()
    )
    rules = rules.replace(geometry=protocol.geometry, sigmas=protocol.sigmas)
    matches = find_matches(
        truths, replace(detections, label=np.zeros_like(detections.label)), rules
    )
    reached = [
        int(flag(matches.hits, matches.layout.bit(at)).sum()) for at in range(len(_OVERLAPS))
    ]
    counts = ", ".join(f"{iou:g} for {n:,}" for iou, n in zip(_OVERLAPS, reached, strict=True))
    return (
        f"Of {len(truths):,} objects checked, the best {protocol._spec.overlap} with a detection of "
        f"any class reaches {counts}."
    )
