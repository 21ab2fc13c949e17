"""COCO data sets and results, from a file or already parsed."""

from __future__ import annotations

import math
import mmap
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import InputError, show, show_some
from detmap.geometry.spec import spec_of
from detmap.io import values
from detmap.io.formats import FORMATS
from detmap.io.formats.source import Source
from detmap.io.parsing import json_parse, json_scan
from detmap.io.parsing.json_pieces import Unrecognised
from detmap.io.parsing.json_rows import from_rows
from detmap.io.records import Records, Role
from detmap.support.dtypes import Bytes
from detmap.support.scalars import number

_SECTION = re.compile(r'"(annotations|images|categories)"\s*:\s*\[')
_SHAPE_KEY = re.compile(r'"(bbox|segmentation|keypoints|poly|rbox|point)"')
# Hugging Face's and BDD100K's, which may have COCO's words within them.
_OTHER_TOOLS = re.compile(r'"(objects|frames|box2d)"\s*:\s*[\[{]')
_OWN_LISTS = re.compile(r'"(annotations|images)"\s*:\s*\[')


def recognises(source: Source) -> bool:
    head = source.head
    if _OTHER_TOOLS.search(head) and not _OWN_LISTS.search(head):
        return False
    is_results = '"category_id"' in head and _SHAPE_KEY.search(head)
    return bool(is_results or (head.startswith("{") and _SECTION.search(head) and '"id"' in head))


def read(source: Source) -> Records:
    records = _read(source)
    if records.faults and not recognises(source):
        _check_is_coco(source)
    if source.wants_fields:
        from detmap.support.fields import columns_of

        whole = source.parsed
        records.fields = columns_of(
            whole.get("annotations", [whole]) if isinstance(whole, Mapping) else whole
        )
    return records


def _check_is_coco(source: Source) -> None:
    """This reader gets whatever JSON no other recognises."""
    rows = source.parsed if isinstance(source.parsed, list | tuple) else [source.parsed]
    keys = list(dict.fromkeys(key for row in rows if isinstance(row, Mapping) for key in row))
    own = {"image_id", "category_id", "bbox", *spec_of(source.geometry).fields}
    if keys and "annotations" not in keys and len(own.intersection(keys)) < 2:
        raise _unknown(source.name, source.role, f"its records have the keys {show_some(keys, 8)}")


def _unknown(source: str, role: Role, found: str) -> InputError:
    known = [format.name for format in FORMATS if "json" in format.forms(role)]
    own = (
        "a list of results, each with image_id, category_id, bbox and score"
        if role == "detection"
        else "a data set with images, annotations and categories"
    )
    return InputError(
        f"{source} is in no format that detmap knows for {role}s: {found}.\n"
        f"Check that the ground truth comes first, and give COCO's JSON: {own}. These are read "
        f"too: {', '.join(known[1:])}."
    )


def _read(source: Source) -> Records:
    if not source.paths:
        return _with_rotations(
            from_parsed(source.parsed, source.name, source.role, source.geometry), source
        )
    records = from_file(path := Path(source.paths[0]), source.name, source.role, source.geometry)
    return _with_rotations(records, source) if _may_be_rotated(records, path) else records


def _may_be_rotated(records: Records, path: Path) -> bool:
    if not records.has_attributes:
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return text.find(b'"rotation"') >= 0


def _with_rotations(records: Records, source: Source) -> Records:
    """CVAT writes a rotated box as it was before turning, with its degrees among the attributes."""
    if not records.has_attributes:
        return records
    rows = (
        source.parsed.get("annotations", [])
        if isinstance(source.parsed, Mapping)
        else source.parsed
    )
    attributes = (row.get("attributes") if isinstance(row, Mapping) else None for row in rows)
    given = [marks.get("rotation") if isinstance(marks, Mapping) else None for marks in attributes]
    degrees = values.number_column(given, "rotation", [])
    if "rbox" in spec_of(source.geometry).fields and not np.isnan(degrees).all():
        boxed = [
            row
            if turn is None or row.get("poly") or row.get("rbox")
            else {**row, "rbox": _rbox(row.get("bbox"), turn)}
            for row, turn in zip(rows, given, strict=True)
        ]
        document = (
            {**source.parsed, "annotations": boxed} if isinstance(source.parsed, Mapping) else boxed
        )
        return from_parsed(document, source.name, source.role, source.geometry)
    if not spec_of(source.geometry).fields:
        records.warn(
            np.flatnonzero(np.nan_to_num(degrees) % 180),
            "{first} has a rotation, which plays no part, as in pycocotools ({count} such in all). "
            "Its bbox is the box before turning. Pass --geometry obb; or for the upright box around "
            "it, give CVAT's XML export.",
        )
    return records


def _rbox(bbox: Any, degrees: Any) -> list[float]:
    x, y, width, height = values.box_column([bbox], [])[0].tolist()
    return [x + width / 2, y + height / 2, width, height, math.radians(number(degrees))]


def from_file(file: Path | Bytes, source: str, role: Role, geometry: str = "bbox") -> Records:
    try:
        return json_scan.scan(file, source, role, geometry)
    except Unrecognised:
        pass  # outside the handler, the scanner's columns are freed first
    return from_parsed(json_parse.parse(file, source), source, role, geometry)


def from_parsed(document: Any, source: str, role: Role, geometry: str = "bbox") -> Records:
    if isinstance(document, list | tuple):
        return from_rows(document, source, role, geometry)
    if isinstance(document, Mapping):
        if "image_id" in document and ("bbox" in document or "annotations" not in document):
            return from_rows([document], source, role, geometry)  # JSON Lines of one line
        if isinstance(document.get("annotations"), list | tuple):
            records = from_rows(document["annotations"], source, role, geometry)
            records.images, records.categories = document.get("images"), document.get("categories")
            records.info = document.get("info")
            return records
        found = f"it has no list of annotations; its keys are {show_some(list(document)) or 'none'}"
    else:
        found = f"it holds only {show(document)}"
    raise _unknown(source, role, found)
