"""The geometry `keypoints`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Detections
from detmap.errors import InputError
from detmap.geometry.boxes import around
from detmap.geometry.keypoints import Keypoints
from detmap.geometry.spec import GeometrySpec
from detmap.io.checks import MAX_COORDINATE
from detmap.io.records import Header, Records
from detmap.io.shapes.measure import Measured, Setting, stated_or
from detmap.io.shapes.outlines import Outlines, windows
from detmap.protocols import Protocol
from detmap.protocols.rules import GEOMETRY_RULES
from detmap.protocols.standard import COCO, COCO_SIGMAS
from detmap.support.dtypes import Array, Bools, Floats

SHARE_OF_BOX = 0.53  # of its box, that a person covers on average
_FAR_AWAY = 1e100


def read(records: Records, outlines: Outlines, setting: Setting) -> Measured:
    sigmas = np.array(setting.options.protocol.sigmas or COCO_SIGMAS)
    first, count, numbers = outlines.flat()
    # A detection's visibilities play no part, so it may leave them out. So may YOLO labels.
    full = count == 3 * len(sigmas)
    bare = (count == 2 * len(sigmas)) & (records.role == "detection" or bool(records.pose))
    records.refuse(
        ~(full | bare),
        lambda row: (
            f"keypoints holds {count[row]} numbers, but there are {len(sigmas)} sigmas"
            if count[row]
            else "keypoints is missing, or holds something other than numbers"
        ),
        "Give x, y and visibility for each point, and pass one sigma for each as "
        + setting.options.advice("--sigmas", "sigmas"),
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
        points = np.where(wild[:, None, None], 0, points)
    if (
        records.pose
        and records.role == "annotation"
        and (hidden := bare[:, None] & (points.min(axis=2) < 0)).any()
    ):
        points = np.where(hidden[..., None], 0, points)
        records.warn(
            np.flatnonzero(hidden.any(axis=1)),
            "{first} has a negative keypoint, which is taken as unlabelled, as ultralytics does "
            "({count} object{s} in all). If it is a real point, move it into the image.",
        )
    if setting.scale is not None:
        points = points * np.column_stack([setting.scale, np.ones(len(points))])[:, None]

    stated_boxes = setting.stated_boxes(records)
    boxless = np.isnan(stated_boxes[:, 0])
    boxes = stated_boxes.copy() if boxless.any() else stated_boxes
    if records.role == "detection":
        spread = boxless | boxless[:1]  # the first result decides whether boxes count
        if spread.any():
            boxes[spread] = around(points[spread, :, :2])
        area = stated_or(records, stated_boxes, boxes[:, 2] * boxes[:, 3])
        return Measured.of(Keypoints(boxes, area, points, sigmas), area)

    labelled = (points[..., 2] > 0).sum(axis=1)
    area = stated_or(records, boxes, boxes[:, 2] * boxes[:, 3])
    records.refuse(
        np.isnan(area)
        | (boxless & ((labelled == 0) | (setting.options.protocol.oks_area == "box"))),
        lambda row: "bbox is missing, and OKS needs the object's size",
        "Give each object its bbox and area",
    )
    boxes = np.nan_to_num(boxes)
    if setting.options.protocol.oks_area != "box":
        _warn_of_areas(records, area, labelled > 0)
    stated = records.numbers.get("num_keypoints", labelled)
    unlabelled = np.where(np.isnan(stated), labelled, stated) == 0
    return Measured.of(Keypoints(boxes, area, points, sigmas), area, unlabelled)


def _warn_of_areas(records: Records, area: Floats, labelled: Bools) -> None:
    """OKS measures distances by the object's area, so it matters more here than for boxes."""
    records.warn(
        np.flatnonzero(labelled & (area == 0)),
        "{first} has an area of 0, so only exact keypoints can match it ({count} object{s} in "
        "all). Give each object the area of its mask, or none for that of its box.",
    )
    if records.format == "coco":  # whose areas are those of masks
        stated = records.numbers.get("area", np.full(len(records), np.nan))
        records.warn(
            np.flatnonzero(labelled & np.isnan(stated)),
            "{first} has no area, so OKS takes that of its whole box ({count} object{s} in all). "
            "That gives a higher AP than CrowdPose and ultralytics, which take 0.53 of the box. "
            "Give each object its area.",
        )


def _with_visibility(points: Array) -> Array:
    if points.ndim != 3 or points.shape[-1] not in (2, 3):
        raise InputError(f"the keypoints have shape {points.shape}.\nGive (n, points, 3).")
    return np.dstack([points, np.ones((*points.shape[:2], 3 - points.shape[-1]))])


def _defaults(protocol: Protocol) -> dict[str, Any]:
    not_small = tuple(bounds for bounds in COCO.area_ranges if bounds[0] != "small")
    by_summary: dict[str, dict[str, Any]] = {
        "coco": {"max_detections": (20,), "area_ranges": not_small},
        "ultralytics": {
            "oks_area": "box",
            "default_sigmas": "ultralytics",
            "without_keypoints": "counted",
        },
    }
    return GEOMETRY_RULES["keypoints"] | by_summary.get(protocol.summary, {})


def describe_skeleton(truth: Records, protocol: Protocol) -> None:
    """Note how many keypoints the ground truth's objects have, and any sigmas that it states."""
    if isinstance(truth.info, Mapping) and truth.info.get("kpt_oks_sigmas") is not None:
        truth.sigmas = COCO.replace(sigmas=truth.info["kpt_oks_sigmas"]).sigmas
    if truth.sigmas:
        used = "replaced by those given" if protocol.sigmas else "used"
        truth.deviations.append(f"the kpt_oks_sigmas of {truth.source} are {used}")
    if truth.outlines is not None and (counts := truth.outlines.flat()[1]).any():
        usual = int(np.bincount(counts[counts > 0]).argmax())
        truth.skeleton = (usual // 3, 3) if usual % 3 == 0 else ()


def _equal_sigmas(points: int) -> tuple[float, ...]:
    return (1 / points,) * points


def _settled(protocol: Protocol, truth: Header) -> Protocol:
    """Sigmas that were given come first, then those that the ground truth states."""
    sigmas = protocol.sigmas or truth.sigmas
    is_coco_person = truth.skeleton in ((), (len(COCO_SIGMAS),), (len(COCO_SIGMAS), 3))
    if not sigmas and protocol.default_sigmas == "ultralytics" and not is_coco_person:
        sigmas = _equal_sigmas(truth.skeleton[0])
    return protocol.replace(sigmas=sigmas)


def _compared_as(protocol: Protocol, truths: Any, detections: Detections) -> tuple[Any, Any]:
    shapes = replace(truths.shapes, sigmas=np.array(protocol.sigmas or COCO_SIGMAS))
    if len(shapes.sigmas) != shapes.points.shape[1]:
        raise InputError(
            f"{protocol.name} has {len(shapes.sigmas)} sigmas, but the objects have "
            f"{shapes.points.shape[1]} keypoints.\nPass one sigma for each as --sigmas."
        )
    if protocol.oks_area == "box":
        shapes.area = shapes.boxes[:, 3] * shapes.boxes[:, 2] * SHARE_OF_BOX
    if protocol.without_keypoints == "counted":  # nothing is near an object that is nowhere
        nowhere = ~(shapes.points[..., 2] > 0).any(axis=1)
        shapes.boxes = np.where(nowhere[:, None], [_FAR_AWAY, _FAR_AWAY, 0, 0], shapes.boxes)
    return replace(truths, shapes=shapes), detections


def _deviations(protocol: Protocol) -> list[str]:
    sigmas = protocol.sigmas
    if not sigmas or (
        protocol.default_sigmas == "ultralytics" and sigmas == _equal_sigmas(len(sigmas))
    ):
        return []
    return [f"OKS uses the {len(sigmas)} sigmas given, not those of COCO's person"]


SPEC = GeometrySpec(
    read,
    fields=("keypoints",),
    batch_keys=("keypoints",),
    numbers=("num_keypoints",),
    sources="COCO JSON with keypoints, or YOLO pose labels",
    overlap="OKS",
    needs_boxes=True,
    from_array=_with_visibility,
    defaults=_defaults,
    deviations=_deviations,
    compared_as=_compared_as,
    settled=_settled,
    needs_pixels=lambda _: True,
)
