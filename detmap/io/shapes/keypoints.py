"""Checking a source's keypoints."""

from __future__ import annotations

import numpy as np

from detmap.geometry.boxes import around
from detmap.geometry.keypoints import Keypoints
from detmap.io.checks import MAX_COORDINATE
from detmap.io.records import Records
from detmap.io.shapes.geometries import Setting, Shaped, stated_or
from detmap.io.shapes.outlines import Outlines, windows
from detmap.protocols.rules import COCO_SIGMAS


def read(records: Records, outlines: Outlines, setting: Setting) -> Shaped:
    sigmas = np.array(setting.sigmas or COCO_SIGMAS)
    first, count, numbers = outlines.flat()
    # A detection's visibilities play no part, so it may leave them out. So may YOLO labels.
    full = count == 3 * len(sigmas)
    bare = (count == 2 * len(sigmas)) & (records.role == "detection" or records.pose)
    records.refuse(
        ~(full | bare),
        lambda row: (
            f"keypoints holds {count[row]} numbers, but there are {len(sigmas)} sigmas"
            if count[row]
            else "keypoints is missing, or holds something other than numbers"
        ),
        "Give x, y and visibility for each point, and --sigmas with one number per point",
    )
    points = windows(numbers, first[full], 3 * len(sigmas)).reshape(-1, len(sigmas), 3)
    if not full.all():
        given, points = points, np.ones((len(records), len(sigmas), 3))
        points[full] = given
        points[bare, :, :2] = windows(numbers, first[bare], 2 * len(sigmas)).reshape(
            -1, len(sigmas), 2
        )
    if points.size and max(points.max(), -points.min()) > MAX_COORDINATE:
        wild = np.abs(points).max(axis=(1, 2)) > MAX_COORDINATE
        records.refuse(
            wild,
            lambda row: f"a keypoint lies past {MAX_COORDINATE:g}",
            "Fix the step that made it",
        )
        points[wild] = 0
    if setting.scale is not None:
        points[..., :2] *= setting.scale[:, None]

    boxes, boxless = setting.boxes.copy(), np.isnan(setting.boxes[:, 0])
    if records.role == "detection":
        spread = boxless | boxless[:1]  # the first result decides whether boxes count
        boxes[spread] = around(points[spread, :, :2])
        area = stated_or(records, setting.boxes, boxes[:, 2] * boxes[:, 3])
        return Shaped(Keypoints(boxes, area, points, sigmas), area)

    labelled = (points[..., 2] > 0).sum(axis=1)
    area = stated_or(records, boxes, boxes[:, 2] * boxes[:, 3])
    records.refuse(
        np.isnan(area) | (boxless & (labelled == 0)),
        lambda row: "bbox is missing, and OKS needs the object's size",
        "Give each object its bbox and area",
    )
    boxes[boxless] = 0
    stated = records.numbers.get("num_keypoints", labelled)
    unlabelled = np.where(np.isnan(stated), labelled, stated) == 0
    return Shaped(Keypoints(boxes, area, points, sigmas), area, unlabelled)
