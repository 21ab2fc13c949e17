"""LabelMe JSON: a file per image."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.io.formats.drawings import Drawings, around_ellipse, outlined, turned
from detmap.io.formats.regions import with_regions
from detmap.io.formats.source import Source
from detmap.io.parsing import json_parse
from detmap.io.records import Records

_BOXED = "rectangle", "polygon", "mask", "rotation", "oriented_rectangle", "circle"
_IGNORED = "__ignore__"
_BACKGROUND = "_background_"


def recognises(source: Source) -> bool:
    return bool(re.search(r'"(shapes|imagePath|imageData)"\s*:', source.head))


def read(source: Source) -> Records:
    drawings = Drawings(source, "labelme")
    for path, name in zip(source.paths or [source.name], source.file_names or [""], strict=True):
        document = json_parse.parse(Path(path), path) if source.is_folder else source.parsed
        drawn = document.get("shapes") if isinstance(document, dict) else None
        if not isinstance(drawn, list) or not all(isinstance(shape, dict) for shape in drawn):
            raise InputError(
                f"{path} has no list of shapes, so it is not a LabelMe file.\n"
                "Move it out of the folder; or if it is the ground truth, give its own path."
            )
        size = document.get("imageWidth"), document.get("imageHeight")
        stated = str(document.get("imagePath") or "")
        drawings.add_image_of_file(name or stated, stated, *size)
        for count, shape in enumerate(drawn, start=1):
            _add(shape, f"{path}, shape {count}", drawings)
    records = drawings.records()
    ignored = records.label.spread([label == _IGNORED for label in records.label.values])
    return with_regions(records, ignored == 1, f"{_IGNORED} shapes", source)


def _add(shape: dict[str, Any], place: str, drawings: Drawings) -> None:
    kind = str(shape.get("shape_type") or "polygon").strip().lower()
    corners, polygon = outlined(shape.get("points"))
    if shape.get("label") == _BACKGROUND:
        return
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    details: dict[str, Any] = {
        "fields": flags,
        "difficult": shape.get("difficult") or flags.get("difficult") or None,
        "iscrowd": flags.get("iscrowd") or None,
    }
    if kind in ("point", "points"):
        drawings.add_points(place, kind, shape.get("label"), shape.get("points"), **details)
        return
    if kind not in _BOXED:
        drawings.skip(kind)
        return
    if polygon and kind == "circle":  # its centre, then a point on it
        radius = math.hypot(corners[2] - corners[0], corners[3] - corners[1])
        corners, polygon = around_ellipse([*polygon[:2], radius, radius]), None
        details["radius"] = radius
    elif polygon and kind == "mask":  # its first pixel and its last
        corners, polygon = [*corners[:2], corners[2] + 1, corners[3] + 1], None
    elif polygon and len(polygon) == 4:
        _, polygon = outlined(turned(corners, 0, corners[:2]))
    drawings.add(
        place, shape.get("label"), corners, polygon, group=shape.get("group_id"), **details
    )
