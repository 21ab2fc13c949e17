"""COCO's records as the library parsed them, in columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import show
from detmap.geometry.spec import spec_of
from detmap.io import values
from detmap.io.records import Fault, Records, Role
from detmap.io.shapes import measure
from detmap.kernels.json_records import NAME_KEYS
from detmap.support.scalars import as_id, as_numbers


def from_rows(rows: Any, source: str, role: Role, geometry: str, *, whole: bool = True) -> Records:
    """`whole` says that the source has no other records."""
    faults: list[Fault] = []
    if set(map(type, rows)) - {dict}:
        given = rows
        rows = [row if isinstance(row, Mapping) else {} for row in given]
        if wrong := [place for place, row in enumerate(given) if not isinstance(row, Mapping)]:
            remedy = "Give an object with image_id, category_id and bbox"
            faults.append(Fault(np.array(wrong), lambda row: f"this is {show(given[row])}", remedy))

    def column(name: str) -> list[Any]:
        return [row.get(name) for row in rows]

    present = set().union(*rows)
    spec = spec_of(geometry)
    fields = [name for name in spec.fields if name in present]
    boxes = column("bbox") if spec.reads_bbox else [None] * len(rows)
    if whole and rows and not spec.fields and "bbox" not in present:
        measure.suggest_geometry(present, source)
    image, label = (values.key_column(column(n), n, faults) for n in ("image_id", "category_id"))
    box = values.box_column(boxes, faults, optional=bool(spec.fields))
    names = [name for name in values.numbers_of(role, geometry) if name in present]
    numbers = {name: values.number_column(column(name), name, faults) for name in names}
    records = Records(source, role, image, label, box, numbers, faults=faults)
    records.labels_are, records.has_attributes = "ids", "attributes" in present
    if not present.isdisjoint(NAME_KEYS):
        records.label_names = Keys.of(list(map(_class_name, rows)))
    if role == "detection" and "area" in present:
        records.unscored_area = as_numbers(column("area"))
    if fields:
        from detmap.io.shapes.outlines import Outlines

        shapes = column(fields[0])
        for name in fields[1:]:
            shapes = [
                shape if row.get(name) is None else row[name]
                for row, shape in zip(rows, shapes, strict=True)
            ]
        records.outlines = Outlines.parsed(shapes, geometry)
    optional = "id" if role == "annotation" else "file_name"
    if optional in present and None not in (ids := list(map(as_id, column(optional)))):
        if role == "annotation":
            records.ids = np.array(ids, object)
        else:
            records.file_name = Keys.of(ids)
    return records


def _class_name(row: Mapping[str, Any]) -> int | str | None:
    """Of two, the later one counts, as in the scanner."""
    return next((as_id(row[key]) for key in reversed(list(row)) if key in NAME_KEYS), None)
