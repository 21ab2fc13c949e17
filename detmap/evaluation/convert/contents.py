"""Everything that an input says of its objects and detections, in COCO's words."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Boxes, Detections, Truths, frames_of
from detmap.errors import InputError
from detmap.geometry.keypoints import Keypoints
from detmap.geometry.masks import Masks
from detmap.geometry.rotated import Quads
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.io.load import Loaded, read_truth
from detmap.io.options import InputOptions
from detmap.io.parsing import json_parse
from detmap.io.read import read
from detmap.io.records import Records
from detmap.io.sources import plain_file
from detmap.protocols.standard import choose_protocol
from detmap.support.scalars import plain

Row = dict[str, Any]
SHAPES = "segmentation", "keypoints"
_CHECKED = {"image_id", "category_id", "bbox", "area", "iscrowd", "difficult", "score"}
# These repeat the box, the class or the image, as their formats write them.
_PLACES = {"name", "label", "class", "points", "file_name", "filename", "xtl", "ytl", "xbr", "ybr"}


class Contents(NamedTuple):
    truths: Truths
    detections: Detections | None
    # Per row, its shape and attributes. They are None if no row has any.
    of_objects: list[Row] | None
    of_detections: list[Row] | None
    categories: list[Row]  # as the ground truth lists them
    sections: Row  # a COCO file's others, such as info
    photos: str | None

    @classmethod
    def of(cls, loaded: Loaded, given: tuple[Any, Any] | None, *, detected: bool) -> Contents:
        """A plain run reads only boxes, so what was `given` is read again."""
        written = loaded.written
        truths, detections = loaded.truths, loaded.detections
        sections: Row = {}
        if given is None:
            objects = _with_fields(_of_shapes(truths), truths.fields, truths)
            found = _of_shapes(detections)
        else:
            gt, dt = given
            truth, objects, sections = _read_objects(gt, written.options, truths)
            found = _of_shapes(detections)
            if found is None and detected:
                found = _read_shapes(dt, written.options, detections, truths, truth)
        found_rows = detections if detected else None
        return cls(
            truths, found_rows, objects, found, written.categories or [], sections, written.photos
        )

    def leave_out(self, shapes: set[str]) -> None:
        keys = shapes | ({"num_keypoints"} if "keypoints" in shapes else set())
        for row in *(self.of_objects or ()), *(self.of_detections or ()):
            for key in keys:
                row.pop(key, None)

    def object_rows(self) -> list[Row]:
        return self.of_objects or [{}] * len(self.truths)

    def having(self, key: str) -> int:
        return sum(bool(row.get(key)) for row in self.of_objects or ())

    def attributes(self) -> list[str]:
        names = set().union(*self.of_objects or ())
        return sorted(names - {*SHAPES, "id", "num_keypoints"}, key=str)


def _read_objects(
    gt: Any, options: InputOptions, truths: Truths
) -> tuple[Records, list[Row] | None, Row]:
    with_fields = replace(options, protocol=options.protocol.replace(ignore="iscrowd"))
    truth, _ = read_truth(gt, with_fields)
    document = _coco_document(gt, truth)
    if document is None:
        shapes = _of_shapes(truths) if isinstance(truths.shapes, Quads) else None
        shapes = shapes or _read_shapes(gt, options, truths, truths, None) or _of_shapes(truths)
        return truth, _with_fields(shapes, truth.fields, truths), {}
    is_data_set = isinstance(document, Mapping)
    rows: list[Any] = [*(document.get("annotations", [document]) if is_data_set else document), {}]
    own = (rows[min(record, len(rows) - 1)] for record in truths.every_record().tolist())
    others = [{key: value for key, value in row.items() if key not in _CHECKED} for row in own]
    return truth, others, dict(document) if is_data_set and "annotations" in document else {}


def _coco_document(gt: Any, truth: Records) -> Any:
    if truth.format != "coco" or truth.normalized:
        return None
    if isinstance(gt, Mapping | list | tuple) or hasattr(gt, "dataset"):
        return getattr(gt, "dataset", gt)
    if not Path(truth.source).is_file():
        return None
    with plain_file(Path(truth.source)) as file:
        return json_parse.parse(file, truth.source)


def _read_shapes(
    given: Any, options: InputOptions, side: Boxes, truths: Truths, truth: Records | None
) -> list[Row] | None:
    """Polygons stay polygons, which the masks that are scored do not."""
    rows: list[Row] = [{} for _ in range(len(side))]
    frames = (
        frames_of(truths.images) if truths.sized else np.full((len(truths.images), 2), NOMINAL_SIDE)
    )
    records = side.every_record()
    for key, geometry in zip(SHAPES, ("segm", "keypoints"), strict=True):
        asking = replace(options, protocol=choose_protocol("coco", geometry=geometry))
        with suppress(InputError):  # it has no such shapes
            source = read(given, asking, truth)
            is_pose = geometry == "keypoints"
            if source.outlines is None or (is_pose and source.format == "yolo" and not source.pose):
                continue
            if is_pose and source.format not in ("coco", "yolo", "columns", "outputs"):
                continue
            fractions = source.normalized or (
                options.normalized if truth else options.gt_normalized
            )
            for row in np.flatnonzero(records < len(source)).tolist():
                shape = source.outlines.as_json(records[row])
                scale = frames[side.image[row]] if fractions else np.ones(2)
                if isinstance(shape, list) and is_pose:
                    rows[row] |= _keypoints(shape, source.pose[1:] or (3,), scale)
                elif isinstance(shape, list):
                    rows[row][key] = [
                        (np.reshape(own, (-1, 2)) * scale).ravel().tolist()
                        for own in shape
                        if len(own) % 2 == 0
                    ]
                elif shape:
                    rows[row][key] = shape
    return rows if any(rows) else None


def _keypoints(parts: list[list[float]], size: tuple[int, ...], scale: Any) -> Row:
    numbers = np.concatenate(parts)
    if len(numbers) % size[0]:
        return {"keypoints": numbers.tolist()}
    points = numbers.reshape(-1, size[0])
    if size[0] == 2:  # YOLO then marks an unlabelled point by a negative number
        points = np.column_stack([points, 2 * np.ones(len(points))]) * np.all(
            points >= 0, axis=1, keepdims=True
        )
    points[:, :2] *= scale
    return {"keypoints": points.ravel().tolist(), "num_keypoints": int((points[:, 2] > 0).sum())}


def _of_shapes(side: Boxes) -> list[Row] | None:
    shapes = side.shapes
    if isinstance(shapes, Masks):
        sizes = shapes.sizes.tolist()
        counts = (shapes.packed(row).decode() for row in range(len(sizes)))
        return [
            {"segmentation": {"size": s, "counts": c}} for s, c in zip(sizes, counts, strict=True)
        ]
    if isinstance(shapes, Quads):
        return [{"segmentation": [own]} for own in shapes.corners.reshape(-1, 8).tolist()]
    if isinstance(shapes, Keypoints):
        return [_keypoints([points.ravel().tolist()], (3,), 1) for points in shapes.points]
    return None


def _with_fields(
    rows: list[Row] | None, fields: dict[str, Any] | None, truths: Truths
) -> list[Row] | None:
    rows = rows or [{} for _ in range(len(truths))]
    records = truths.every_record().tolist()
    for name, column in (fields or {}).items():
        if name.lower() not in {*_CHECKED, *_PLACES}:
            for row, record in zip(rows, records, strict=True):
                value = plain(column[record]) if record < len(column) else None
                if value is not None and value == value:  # NaN is no value either
                    row[name] = value
    return rows if any(rows) else None
