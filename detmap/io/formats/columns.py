"""Boxes given as NumPy columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show, show_some
from detmap.geometry.spec import spec_of
from detmap.io import values
from detmap.io.records import Fault, Records, Role
from detmap.support.checks import as_array, as_column, as_floats
from detmap.support.dtypes import Array, Floats2D
from detmap.support.scalars import as_id, plain


def from_array(table: Array, source: str, role: Role) -> Records:
    """Read rows of image_id, x, y, w, h, score and category_id, as pycocotools' loadRes does."""
    if table.ndim != 2 or table.shape[1] != 7:
        raise InputError(
            f"{source} has shape {table.shape}.\n"
            "Give (n, 7) rows of image_id, x, y, w, h, score and category_id, or a dict of "
            "columns."
        )
    columns = {
        "image_id": table[:, 0],
        "bbox": table[:, 1:5],
        "score": table[:, 5],
        "category_id": table[:, 6],
    }
    return from_columns(columns, source, role)


def from_columns(
    columns: Mapping[str, Any], source: str, role: Role, geometry: str = "bbox"
) -> Records:
    """Read a dict with COCO's field names, a column each."""
    spec = spec_of(geometry)
    fields = ("bbox", *spec.fields) if spec.is_point else spec.fields or ("bbox",)
    shape = next((name for name in reversed(fields) if name in columns), fields[-1])
    if missing := [name for name in ("image_id", "category_id", shape) if name not in columns]:
        raise InputError(
            f"{source} has no {missing[0]} column; it has {show_some(list(columns))}.\n"
            f"Give image_id, category_id and {shape}, and score for detections."
        )
    outlines = None
    if shape != "bbox":
        from detmap.io.shapes.outlines import Outlines

        outlines = Outlines.parsed(columns[shape], geometry)
    if outlines and (not spec.reads_bbox or "bbox" not in columns):
        boxes = np.full((len(outlines.kind), 4), np.nan)
    else:
        boxes = as_boxes(columns["bbox"], f"{source}: bbox")
    if outlines and len(outlines.kind) != len(boxes):
        raise InputError(f"{source}: bbox and {shape} differ in length.\nGive one of each per row.")
    faults: list[Fault] = []

    def column(name: str) -> Array:
        given = columns[name]
        # NumPy would turn a list of numbers and text into text, and huge ids into floats.
        kept = np.array(given, object) if isinstance(given, list | tuple) else given
        return as_column(kept, f"{source}: {name}", len(boxes))

    image, label = (keys_of(column(name), name, faults) for name in ("image_id", "category_id"))
    records = Records(source, role, image, label, boxes, outlines=outlines, faults=faults)
    records.format, records.labels_are = "columns", "ids"
    for name in values.numbers_of(role, geometry):
        if name in columns:
            given = column(name)
            if given.dtype.kind in "fiub":
                records.numbers[name] = as_floats(given, name)
            else:
                records.numbers[name] = values.number_column(given.tolist(), name, faults)
    records.images = _entries(columns.get("images"))
    records.categories = _entries(columns.get("categories"))
    return records


def as_boxes(given: Any, name: str) -> Floats2D:
    boxes = as_array(given, name)
    if boxes.size == 0 and boxes.ndim <= 2:
        return np.empty((0, 4))
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"{name} has shape {boxes.shape}. Give four numbers per box: (n, 4).")
    return as_floats(boxes, name)


def keys_of(column: Array, name: str, faults: list[Fault]) -> Keys:
    if column.dtype == object:
        return values.key_column(column.tolist(), name, faults)
    written = Keys.of(column)
    ids = [as_id(value) for value in written.values]
    if None in ids:
        wrong = written.spread([key is None for key in ids])
        remedy = "Give a whole number or text"
        values.note(faults, wrong, lambda row: f"{name} is {show(written.at(row))}", remedy)
    return Keys(written.codes, ids)


def _entries(given: Any) -> Any:
    """Let images and categories be plain ids, or names by id, as well as COCO's objects."""
    given = plain(given)
    if isinstance(given, Mapping):
        return [{"id": key, "name": name} for key, name in given.items()]
    if isinstance(given, list | tuple | range):
        return [entry if isinstance(entry, Mapping) else {"id": entry} for entry in given]
    return given
