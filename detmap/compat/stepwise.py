"""The steps for one image and class, on `_gts`, `_dts` and `ious`, for a subclass that replaces others."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from detmap.compat.params import listed
from detmap.compat.per_image import as_numbers
from detmap.errors import InputError
from detmap.matching.table_matcher import TableMatcher
from detmap.protocols.standard import COCO
from detmap.support.checks import as_array
from detmap.support.dtypes import Floats2D

Annotations = list[dict[str, Any]]


def sides(evaluation: Any, image: Any, label: Any, limit: int) -> tuple[Annotations, Annotations]:
    """The best detections, by falling score, and the objects."""
    labels = [label] if evaluation.params.useCats else evaluation.params.catIds
    found, objects = (
        [ann for key in labels for ann in index.get((image, key), ())]
        for index in (evaluation._dts, evaluation._gts)
    )
    return sorted(found, key=lambda ann: -ann["score"])[:limit], objects


def ious(evaluation: Any, image: Any, label: Any) -> Any:
    found, objects = sides(evaluation, image, label, evaluation.params.maxDets[-1])
    key = "segmentation" if evaluation.params.iouType == "segm" else "bbox"
    ours, theirs = ([ann[key] for ann in side] for side in (found, objects))
    return (
        evaluation._mask_utils.iou(ours, theirs, [int(ann.get("iscrowd", 0)) for ann in objects])
        if found and objects
        else []
    )


def similarities(evaluation: Any, image: Any, label: Any) -> Any:
    from detmap.geometry.keypoints import Keypoints

    found, objects = sides(evaluation, image, label, evaluation.params.maxDets[-1])
    if not (found and objects):
        return []
    sigmas = np.array(evaluation.params.kpt_oks_sigmas, np.float64)
    if {len(ann["keypoints"]) for ann in found + objects} != {3 * len(sigmas)}:
        raise InputError(
            f"image {image} has keypoints that are not three numbers for each of the {len(sigmas)} "
            "sigmas.\nSet params.kpt_oks_sigmas."
        )

    def shapes(anns: Annotations) -> Keypoints:
        boxes, areas, points = (
            np.array([ann[key] for ann in anns], np.float64)
            for key in ("bbox", "area", "keypoints")
        )
        return Keypoints(
            boxes.reshape(len(anns), 4), areas, points.reshape(len(anns), -1, 3), sigmas
        )

    rows, members = np.indices((len(found), len(objects)), np.int32).reshape(2, -1)
    overlaps = shapes(found).overlaps(rows, shapes(objects), members, rows < 0, 0.0)
    return overlaps.reshape(len(found), len(objects))


def entry(
    evaluation: Any, image: Any, label: Any, bounds: Any, limit: int
) -> dict[str, Any] | None:
    """One item of `evalImgs`."""
    found, objects = sides(evaluation, image, label, limit)
    if not (found or objects):
        return None

    def is_outside(ann: dict[str, Any]) -> bool:
        return bool(ann["area"] < bounds[0] or ann["area"] > bounds[1])

    spared = np.array([bool(ann.get("ignore")) or is_outside(ann) for ann in objects], bool)
    crowds = np.array([int(ann.get("iscrowd", 0)) for ann in objects], bool)
    given = evaluation.ious[image, label]
    # torch compares a tensor with a threshold in the tensor's own precision.
    precision = np.float32 if str(getattr(given, "dtype", "")) == "torch.float32" else np.float64
    matcher = _matcher(tuple(listed(evaluation.params.iouThrs)), precision)
    partner = matcher.partners(_table(given, len(found), len(objects)), spared, crowds).T

    found_ids, object_ids = ([ann["id"] for ann in side] for side in (found, objects))
    threshold, row = np.nonzero(partner >= 0)
    matched_by = np.zeros((len(partner), len(objects)))
    matched_by[threshold, partner[threshold, row]] = as_numbers(found_ids)[row]
    order = np.argsort(spared, kind="stable")
    unmatched = np.array(list(map(is_outside, found)), bool)
    return {
        "image_id": image,
        "category_id": label,
        "aRng": bounds,
        "maxDet": limit,
        "dtIds": found_ids,
        "gtIds": [object_ids[at] for at in order],
        "dtMatches": np.append(as_numbers(object_ids), 0.0)[partner],
        "gtMatches": matched_by[:, order],
        "dtScores": [ann["score"] for ann in found],
        "gtIgnore": spared[order].astype(int),
        "dtIgnore": np.where(partner >= 0, np.append(spared, False)[partner], unmatched),
    }


@lru_cache
def _matcher(thresholds: tuple[float, ...], precision: Any) -> TableMatcher:
    return TableMatcher.of(COCO, np.minimum(thresholds, 1 - 1e-10).astype(precision))


def _table(given: Any, found: int, objects: int) -> Floats2D:
    if not len(given):
        return np.full((found, objects), -1.0)
    table = as_array(given, "ious")
    if table.ndim != 2 or len(table) < found or table.shape[1] != objects:
        raise InputError(
            f"ious has shape {table.shape} for {found} detections and {objects} objects.\n"
            "Give a row per detection, by falling score, and a column per object."
        )
    return np.ascontiguousarray(table[:found], np.float64)
