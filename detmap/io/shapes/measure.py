"""Checking a source's numbers and shapes, and measuring them. Every entry point comes through here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, cast

import numpy as np

from detmap.data import Classes, Detections, Images, Truths
from detmap.errors import InputError
from detmap.geometry.boxes import BoxFormat, as_xywh
from detmap.geometry.shapes import Shapes
from detmap.geometry.spec import GEOMETRIES, spec_of
from detmap.io import checks
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices


class Setting(NamedTuple):
    """What some records are read against."""

    options: InputOptions
    box_format: BoxFormat
    image: Indices  # per record; NOT_FOUND for one that is refused anyway
    frames: Floats2D  # each image's width and height, or NaN; a mask's own size fills one in
    scale: Floats2D | None = None  # per record, its image's width and height, if it is in fractions

    def in_pixels(self, records: Records) -> Floats2D:
        if self.scale is None:
            return records.boxes
        boxes = np.empty_like(records.boxes)
        for side in range(4):  # NumPy is slow along rows this short
            np.multiply(records.boxes[:, side], self.scale[:, side % 2], out=boxes[:, side])
        return boxes

    def stated_boxes(self, records: Records) -> Floats2D:
        """As xywh in pixels, with NaN where a record has none."""
        return as_xywh(self.in_pixels(records), self.box_format)


class Measured(NamedTuple):
    boxes: Floats2D
    box_format: BoxFormat
    area: Floats | None  # for the area ranges. A detection's is its box's if this is None
    shapes: Shapes | None = None
    unlabelled: Bools | None = None  # objects with nothing to find

    @classmethod
    def of(cls, shapes: Shapes, area: Floats, unlabelled: Bools | None = None) -> Measured:
        return cls(shapes.boxes, "xywh", area, shapes, unlabelled)

    def take(self, rows: Array) -> Measured:
        area = None if self.area is None else self.area[rows]
        unlabelled = None if self.unlabelled is None else self.unlabelled[rows]
        shapes = self.shapes and self.shapes.take(rows)
        return Measured(self.boxes[rows], self.box_format, area, shapes, unlabelled)

    @classmethod
    def joined(cls, parts: Sequence[Measured]) -> Measured:
        boxes, formats, areas, (first, *others), marks = zip(*parts, strict=True)
        area, unlabelled = (None if c[0] is None else np.concatenate(c) for c in (areas, marks))
        return cls(
            np.concatenate(boxes), formats[0], area, first and first.followed_by(others), unlabelled
        )

    def as_truths(
        self,
        image: Indices,
        label: Indices,
        numbers: dict[str, Floats],
        images: Images,
        classes: Classes,
        *,
        sized: bool = True,
    ) -> Truths:
        none = np.zeros(len(image))
        crowd, difficult, marked = (
            numbers.get(name, none) == 1 for name in ("iscrowd", "difficult", "ignore")
        )
        columns = image, label, self.boxes, self.box_format, cast("Floats", self.area)
        return Truths(
            *columns,
            crowd,
            difficult,
            images,
            classes,
            sized,
            marked,
            self.unlabelled,
            shapes=self.shapes,
        )

    def as_detections(self, image: Indices, label: Indices, score: Floats) -> Detections:
        return Detections(
            image, label, self.boxes, self.box_format, score, self.area, shapes=self.shapes
        )


def measure(records: Records, setting: Setting) -> Measured:
    """Rows that cannot be scored are noted in `records`, for `checks.settle`."""
    spec, is_detection = setting.options.protocol._spec, records.role == "detection"
    checks.check_boxes(records, setting.box_format, setting.options)
    if is_detection:
        checks.check_scores(records, setting.options)
    else:
        checks.check_annotations(records, setting.options)
    if spec.fields:
        from detmap.io.shapes.outlines import Outlines

        none = np.zeros(len(records), np.int64)
        records.outlines = records.outlines or Outlines.of_lists(np.empty(0), none, none)
        needed = len(records) and not (spec.is_point or (is_detection and spec.boxes_stand_in))
        if needed and not records.outlines.kind.any() and not records.faults:
            raise InputError(
                f"{records.source} gives no shapes for the geometry {setting.options.protocol.geometry}.\n"
                f"Give {spec.sources}; or score its boxes with --geometry bbox."
            )
    measured: Measured = spec.read(records, records.outlines, setting)
    return measured


def suggest_geometry(fields: Collection[str], source: str) -> None:
    """For a source with no boxes: if it has other shapes, name their geometry."""
    for geometry in GEOMETRIES:
        if found := [name for name in spec_of(geometry).fields if name in fields]:
            raise InputError(
                f"{source} has {found[0]} and no bbox.\nPass --geometry {geometry} to score that."
            )


def stated_or(records: Records, boxes: Floats2D, measured: Floats) -> Floats:
    """The areas that pycocotools would use: stated ones, or for results with boxes the boxes'."""
    stated = records.numbers.get("area")
    if stated is None and records.role == "detection" and not np.isnan(boxes[:1]).any():
        stated = boxes[:, 2] * boxes[:, 3]
    return measured if stated is None else np.where(np.isnan(stated), measured, stated)
