"""`match`: the true-positive flags of one image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from detmap.data import Keys
from detmap.errors import announce
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io.formats.columns import as_boxes, keys_of
from detmap.io.load import join
from detmap.io.options import InputOptions
from detmap.io.records import Fault, Records, Role
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol, get_protocol
from detmap.support.checks import as_column, check_choice, finite_column
from detmap.support.dtypes import Bools

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_EVERYTHING_COUNTS = {
    "max_detections": (),
    "max_per_image": None,
    "area_ranges": [("all", 0, None)],
    "empty_shapes": "counted",
    "geometry": "bbox",
    "radius": None,
    "max_per_class": None,
    "tile_nms": None,
}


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
    """Say which of one image's detections are true positives.

    Every detection and object takes part, whatever its rank or size.

    Parameters
    ----------
    dt_boxes, dt_scores, dt_classes
        The detections: (n, 4), (n,) and (n,).
    gt_boxes, gt_classes
        The objects: (m, 4) and (m,).
    protocol, iou
        The protocol supplies the IoU arithmetic, the matcher and the thresholds, which `iou`
        replaces.
    box_format
        "xyxy", "xywh" or "cxcywh", for both sides.

    Returns
    -------
    array of bool
        (detections, thresholds), with the rows in the order given.

    Examples
    --------
    >>> match([[0, 0, 10, 8]], [0.9], ["cat"], [[0, 0, 10, 10]], ["cat"], iou=[0.5, 0.9]).tolist()
    [[True, False]]
    """
    rules = get_protocol(protocol)._unconditional()
    thresholds = rules.iou_thresholds if iou is None else iou
    rules = rules.replace(iou_thresholds=thresholds, **_EVERYTHING_COUNTS)
    check_choice(box_format, BOX_FORMATS, "box_format")
    found = _records(dt_boxes, dt_classes, "dt", "detection", box_format)
    truth = _records(gt_boxes, gt_classes, "gt", "annotation", box_format)
    found.numbers["score"] = finite_column(dt_scores, "dt_scores", len(found))
    options = InputOptions(protocol=rules, offered=frozenset())
    loaded = join(truth, found, options, keep_unlisted=True)
    announce(loaded.remarks.warnings)
    return find_matches(loaded.truths, loaded.detections, rules).hits_by_record()


def _records(boxes: Any, classes: Any, side: str, role: Role, box_format: BoxFormat) -> Records:
    boxes = as_boxes(boxes, f"{side}_boxes")
    faults: list[Fault] = []
    label = keys_of(as_column(classes, f"{side}_classes", len(boxes)), "the class", faults)
    records = Records(side, role, Keys.same(len(boxes)), label, boxes, faults=faults)
    records.box_format, records.locator = box_format, lambda row: f"{side}_boxes[{row}]"
    return records
