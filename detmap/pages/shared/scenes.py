"""A picture as plain data, for `page/drawing.js`: a backdrop, and the marks on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.vocabulary import FALSE_POSITIVES, Outcome
from detmap.geometry.keypoints import Keypoints
from detmap.geometry.masks import Masks
from detmap.geometry.points import Points
from detmap.geometry.rotated import Quads
from detmap.geometry.shapes import Shapes
from detmap.io.load import Loaded
from detmap.pages.shared.photos import Box, Photos
from detmap.pages.shared.reasons import Reason, Reasons
from detmap.support.dtypes import Array, Floats2D

Scene = dict[str, Any]
Source = Callable[[int, Box], str]  # the address of a part of an image's photo
_MARGIN, _LEAST_SHARE = 0.2, 0.08  # of a crop: around its boxes, and of the whole frame
_MOST_IGNORED = 8
_NEARBY = 0.3  # IoU
_NO_REASON = Reason("", [])
# COCO's person, counted from 1. Each row is a chain of joints.
_PERSON = (
    (16, 14, 12, 13, 15, 17),
    (10, 8, 6, 7, 9, 11),
    (6, 12),
    (7, 13),
    (6, 4, 2, 1, 3, 5, 7),
    (2, 3),
)


def backdrop(
    photos: Photos, image: int, boxes: Floats2D, source: Source, *, crop: bool = False
) -> Scene:
    """The whole image, or a square around the boxes."""
    ends = boxes[:, :2] + boxes[:, 2:]
    frame = photos.frame(image) or tuple((ends.max(axis=0, initial=30) * 1.05).round().tolist())
    view = np.array([0.0, 0, *frame])
    if crop:
        low, high = (
            np.minimum(boxes[:, :2], ends).min(axis=0),
            np.maximum(boxes[:, :2], ends).max(axis=0),
        )
        side = max((high - low).max() * (1 + 2 * _MARGIN), _LEAST_SHARE * min(frame))
        side = min(side, max(*frame, *(high - low)) * 1.04)
        room = np.subtract(frame, side)  # stay within the frame, but never cut the boxes
        corner = np.clip(
            (low + high - side) / 2, np.minimum(room / 2, 0), np.maximum(room, room / 2)
        )
        view = np.append(np.clip(corner, high - side, low), [side, side])
    scene: Scene = {"name": photos.names[image], "frame": frame, "view": view.round(2).tolist()}
    if photos.paths[image] is None:
        return scene | ({"note": "Photo not found"} if photos.sought else {})
    corner, size = np.split(np.array(photos.place(image, frame)), 2)
    start, end = np.clip((np.array([view[:2], view[:2] + view[2:]]) - corner) / size, 0, 1).round(4)
    if (end > start).all():
        x, y, width, height = np.append(start, end - start).round(4).tolist()
        place = np.append(corner + start * size, (end - start) * size)
        scene["photo"] = {
            "href": source(image, (x, y, width, height)),
            "box": place.round(2).tolist(),
        }
    return scene


def foremost(outcomes: Outcomes, rows: Array, wanted: Array, most: int) -> Array:
    """The wanted rows first, then the errors, then the true positives."""
    is_hit = (outcomes.table.outcome[rows] == Outcome.HIT) & (rows < outcomes.detections)
    keys = ~is_hit, ~outcomes.is_error(rows), ~np.isin(rows, wanted)
    return np.asarray(rows[np.lexsort(keys)[:most]])


def uncluttered(outcomes: Outcomes, rows: Array, wanted: Array) -> Array:
    """For a small picture: no found object, and ignored boxes only if they are few or wanted."""
    outcome = outcomes.table.outcome[rows]
    is_found = (outcome == Outcome.HIT) & (rows >= outcomes.detections)
    is_ignored = (outcome == Outcome.IGNORED) & ~np.isin(rows, wanted)
    return np.asarray(rows[~is_found & ~(is_ignored & (is_ignored.sum() > _MOST_IGNORED))])


def with_partners(outcomes: Outcomes, rows: Array) -> Array:
    """Add the rows that their reasons speak of. All are of one image."""
    named = {other for reason in _reasons(outcomes, rows) for other in reason.named}
    return np.append(rows, sorted(named - {*rows.tolist()})).astype(rows.dtype)


def _reasons(outcomes: Outcomes, rows: Array) -> list[Reason]:
    if not len(rows):
        return []
    return list(map(Reasons(outcomes, int(outcomes.image[rows[0]])).of, rows.tolist()))


def overlaps_with(boxes: Floats2D, box: Array) -> Array:
    """IoU, of xywh boxes."""
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:], box[:2] + box[2:])
    shared = np.maximum(ends - np.maximum(boxes[:, :2], box[:2]), 0).prod(axis=1)
    return np.asarray(
        shared / np.maximum(boxes[:, 2:].prod(axis=1) + box[2:].prod() - shared, 1e-9)
    )


def near(outcomes: Outcomes, image: int, box: Array, most: int = 6) -> Array:
    """The rows that overlap a box, from the closest."""
    rows = outcomes.on_image(image)
    iou = overlaps_with(outcomes.boxes(rows), box)
    return np.asarray(rows[np.argsort(-iou, kind="stable")[: min(most, (iou >= _NEARBY).sum())]])


def drawn(
    outcomes: Outcomes, rows: Array, wanted: Array | None = None, *, explained: bool = True
) -> list[dict[str, Any]]:
    """Rows that are not `wanted` are drawn faintly. A reason that names a box not drawn is left out."""
    faint = ~outcomes.shown(rows) | (wanted is not None and ~np.isin(rows, wanted))
    present = set(rows.tolist())
    reasons = _reasons(outcomes, rows) if explained else [_NO_REASON] * len(rows)
    reasons = [own if present.issuperset(own.named) else _NO_REASON for own in reasons]
    columns = rows.tolist(), outcomes.boxes(rows).round(2).tolist(), faint.tolist(), reasons
    return [
        _mark(outcomes, row) | {"box": box, "faint": is_faint, "reason": text, "named": named}
        for row, box, is_faint, (text, named) in zip(*columns, strict=True)
    ]


def _mark(outcomes: Outcomes, row: int) -> dict[str, Any]:
    outcome = Outcome(outcomes.table.outcome[row])
    overlap = float(outcomes.table.overlap[row])
    is_detection = row < outcomes.detections
    is_scored = is_detection and not outcomes.matches.protocol.no_scores
    side = outcomes.overlaps.detections if is_detection else outcomes.overlaps.objects
    layer = "false" if outcome in FALSE_POSITIVES else outcome.word  # one of drawing.js's LAYERS
    if is_detection and not outcomes.confident[row]:
        layer = "below"
    elif not is_detection and outcome == Outcome.HIT:
        layer = "found"
    return {
        "id": row,
        "layer": layer,
        "outcome": outcome.word,
        "class": outcomes.class_names[outcomes.label[row]],
        "score": float(outcomes.matches.score[row]) if is_scored else None,
        "overlap": None if np.isnan(overlap) else overlap,
        "partner": int(outcomes.table.partner[row]),
        **_shape(
            side.shapes,
            row if is_detection else row - outcomes.detections,
            is_detection=is_detection,
        ),
    }


def _shape(shapes: Shapes | None, row: int, *, is_detection: bool) -> dict[str, Any]:
    if isinstance(shapes, Masks):
        return {"mask": {"height": int(shapes.sizes[row, 0]), "runs": shapes.lengths(row).tolist()}}
    if isinstance(shapes, Points):
        spot = {"point": shapes.points[row].round(2).tolist()}
        if is_detection:
            return spot
        return {} if np.isnan(radius := float(shapes.radius[row])) else spot | {"radius": radius}
    if isinstance(shapes, Quads):
        return {"corners": shapes.corners[row].round(2).tolist()}
    if isinstance(shapes, Keypoints):
        # OKS takes all of a detection's points, whatever their confidence.
        points = shapes.points[row].round(2).tolist()
        return {
            "points": [
                [x, y] if (x or y) and (is_detection or seen > 0) else None for x, y, seen in points
            ]
        }
    return {}


def skeletons(loaded: Loaded) -> list[tuple[str, list[Sequence[int]]]]:
    """Each class's chains of keypoints, counted from 0: as its category states, or as COCO's person has."""
    truths = loaded.every_class[0]
    if not isinstance(truths.shapes, Keypoints):
        return []
    joints = truths.shapes.points.shape[1]
    stated = {str(own.get("name")): own.get("skeleton") for own in loaded.written.categories or []}
    by_class: list[tuple[str, list[Sequence[int]]]] = []
    for name in truths.classes.names:
        given = stated.get(name)
        chains = given if isinstance(given, list) and given else _PERSON if joints == 17 else []
        chains = [
            c for c in chains if isinstance(c, list | tuple) and all(type(j) is int for j in c)
        ]
        first = 0 if any(0 in chain for chain in chains) else 1
        by_class.append((name, [[joint - first for joint in chain] for chain in chains]))
    return by_class
