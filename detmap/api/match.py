"""`match`: the true-positive flags of one image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.data import Classes, Detections, Images, Truths
from detmap.errors import InputError
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io import checks
from detmap.io.formats.columns import as_boxes, keys_of
from detmap.io.records import Fault, Keys, Records, Role
from detmap.io.spelling import canonical
from detmap.matching.matcher import find_matches
from detmap.matching.matches import flag
from detmap.protocols import Protocol, get_protocol
from detmap.support.checks import as_column, check_choice, finite_column
from detmap.support.dtypes import Bools

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def match(
    dt_boxes: ArrayLike,
    dt_scores: ArrayLike,
    dt_classes: ArrayLike,
    gt_boxes: ArrayLike,
    gt_classes: ArrayLike,
    *,
    protocol: str | Protocol = "coco",
    iou: float | Sequence[float] | None = None,
    box_format: BoxFormat = "xyxy",
) -> Bools:
    """Say which of one image's detections are true positives, as (detections, thresholds).

    Rows keep the order given. The protocol supplies the thresholds, the IoU arithmetic and the
    matcher; every detection and object takes part, whatever its rank or size.

    >>> match([[0, 0, 10, 8]], [0.9], ["cat"], [[0, 0, 10, 10]], ["cat"], iou=[0.5, 0.9]).tolist()
    [[True, False]]
    """
    check_choice(box_format, BOX_FORMATS, "box_format")
    rules = get_protocol(protocol)
    rules = rules.replace(
        iou_thresholds=rules.iou_thresholds if iou is None else iou,
        max_detections=(),
        area_ranges=[("all", 0, math.inf)],
    )
    found = _records(dt_boxes, dt_classes, "dt", "detection", box_format)
    truth = _records(gt_boxes, gt_classes, "gt", "annotation", box_format)
    scores = finite_column(dt_scores, "dt_scores", len(found))
    labels = list(dict.fromkeys(map(canonical, truth.label.values + found.label.values)))
    places = {label: place for place, label in enumerate(labels)}
    found_label, true_label = (
        side.label.spread([places[canonical(label)] for label in side.label.values])
        for side in (found, truth)
    )

    plain = np.zeros(len(truth), bool)
    catalogs = Images([0], [{}]), Classes(labels, list(map(str, labels)))
    truths = Truths(
        truth.image.codes,
        true_label,
        truth.boxes,
        box_format,
        np.zeros(len(truth)),
        plain,
        plain,
        *catalogs,
    )
    matches = find_matches(
        truths, Detections(found.image.codes, found_label, found.boxes, box_format, scores), rules
    )
    flags = np.empty((len(found), len(rules.iou_thresholds)), bool)
    for threshold in range(flags.shape[1]):
        flags[matches.record, threshold] = flag(matches.hits, matches.layout.bit(threshold))
    return flags


def _records(boxes: Any, classes: Any, side: str, role: Role, box_format: BoxFormat) -> Records:
    boxes = as_boxes(boxes, f"{side}_boxes")
    faults: list[Fault] = []
    label = keys_of(as_column(classes, f"{side}_classes", len(boxes)), "the class", faults)
    records = Records(
        side, role, Keys(np.zeros(len(boxes), np.int32), [0]), label, boxes, faults=faults
    )
    checks.check_boxes(records, box_format)
    for rows, problem, _ in faults:
        raise InputError(
            f"{side}_boxes[{rows[0]}]: {problem(rows[0])}.\n"
            "Fix or remove that row, and check box_format."
        )
    return records
