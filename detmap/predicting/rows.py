"""A batch's outputs as COCO's results."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from detmap.errors import InputError, show
from detmap.geometry.boxes import around, as_xywh
from detmap.geometry.rotated import corners_of
from detmap.io import outputs
from detmap.io.outputs.run import Found, shapes_in
from detmap.predicting.photos import Photo
from detmap.support.checks import as_array
from detmap.support.scalars import as_id

_COMPARED = 5


class Batch(NamedTuple):
    classes: list[tuple[Any, str]]  # the labels that have names
    rows: str  # JSON, without the brackets of its list

    @classmethod
    def of(cls, photos: list[Photo], found: list[Any]) -> Batch:
        names: dict[Any, str] = {}
        rows: list[dict[str, Any]] = []
        for photo, output in zip(photos, found, strict=True):
            where = f"the output for {show(photo.name)}"
            is_wrapped = (
                isinstance(output, list) and len(output) == 1 and outputs.kind_of(output) is None
            )
            entry = outputs.as_entry(output[0] if is_wrapped else output, where)
            columns, named = _columns(entry, where)
            names |= named
            rows += [
                {"image_id": photo.number} | dict(zip(columns, row, strict=True))
                for row in zip(*columns.values(), strict=True)
            ]
        try:
            return cls(list(names.items()), json.dumps(rows, allow_nan=False)[1:-1])
        except ValueError:
            raise InputError(
                f"the output for {show(photos[0].name)} holds NaN or infinity.\nCheck the model."
            ) from None


def _columns(entry: Mapping[str, Any], where: str) -> tuple[dict[str, Any], dict[Any, str]]:
    corners = _corners(entry, where)
    if corners is not None:
        box = around(corners)
        entry = {**entry, "boxes": np.hstack([box[:, :2], box[:, :2] + box[:, 2:]])}
    found = Found.of(entry, where, "detection", "bbox")
    labels = (
        found.labels.tolist() if found.labels.dtype.kind == "i" else [*map(as_id, found.labels)]
    )
    if None in labels:
        raise InputError(
            f"{where} has the labels {show(found.labels)}.\nGive whole numbers or text."
        )
    columns = {"category_id": labels, "bbox": as_xywh(found.boxes, "xyxy").tolist()}
    if "score" in found.numbers:
        columns["score"] = found.numbers["score"].tolist()
    if corners is not None:
        columns["poly"] = corners.reshape(-1, 8).tolist()
    if labels:
        columns |= dict(_shapes(entry, where, len(labels)))
    pairs = zip(labels, found.names.tolist(), strict=True)
    return columns, {label: str(name) for label, name in pairs if name is not None}


def _corners(entry: Mapping[str, Any], where: str) -> Any:
    if entry.get("xyxyxyxy") is not None:
        return as_array(entry["xyxyxyxy"], where).astype(np.float64).reshape(-1, 4, 2)
    boxes = as_array([] if entry.get("boxes") is None else entry["boxes"], where)
    return corners_of(boxes.astype(np.float64)) if boxes.shape[1:] == (5,) else None


def _shapes(entry: Mapping[str, Any], where: str, count: int) -> Iterator[tuple[str, list[Any]]]:
    if entry.get("masks") is not None or entry.get("segmentation") is not None:
        outlines = shapes_in(entry, where, "segm", count)
        yield "segmentation", [outlines.as_json(row) for row in range(count)]
    if entry.get("keypoints") is not None:
        first, counts, numbers = shapes_in(entry, where, "keypoints", count).flat()
        spans = zip(first.tolist(), counts.tolist(), strict=True)
        yield "keypoints", [numbers[start : start + length].tolist() for start, length in spans]


def agree(one: Batch, other: Batch) -> bool:
    """In their first few detections, but for the noise of a GPU."""
    sides = [json.loads(f"[{batch.rows}]")[:_COMPARED] for batch in (one, other)]
    if [row["category_id"] for row in sides[0]] != [row["category_id"] for row in sides[1]]:
        return False
    first, second = ([[*row["bbox"], 100 * row.get("score", 1)] for row in own] for own in sides)
    return bool(np.allclose(first, second, rtol=0, atol=0.05))
