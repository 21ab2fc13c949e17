"""LabelMe JSON: a file per image."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.io.formats.drawings import Drawings, around
from detmap.io.formats.source import Source
from detmap.io.parsing import json_parse
from detmap.io.records import Records

_BOXED = "rectangle", "polygon", "mask", "rotation", "oriented_rectangle"


def recognises(source: Source) -> bool:
    return bool(re.search(r'"(shapes|imagePath|imageData)"\s*:', source.head))


def read(source: Source) -> Records:
    drawings = Drawings(source.name, "labelme")
    for path, name in zip(source.paths, source.file_names, strict=True):
        document = json_parse.parse(Path(path), path)
        drawn = document.get("shapes") if isinstance(document, dict) else None
        if not isinstance(drawn, list) or not all(isinstance(shape, dict) for shape in drawn):
            raise InputError(
                f"{path} has no list of shapes, so it is not a LabelMe file.\n"
                "Move it out of the folder; or if it is the ground truth, give its own path."
            )
        size = document.get("imageWidth"), document.get("imageHeight")
        drawings.add_image_of_file(name, str(document.get("imagePath") or ""), *size)
        for count, shape in enumerate(drawn, start=1):
            _add(shape, f"{path}, shape {count}", drawings)
    return drawings.records()


def _add(shape: dict[str, Any], place: str, drawings: Drawings) -> None:
    kind = str(shape.get("shape_type") or "polygon").strip().lower()
    corners = around(shape.get("points"))
    if kind == "circle" and len(corners) == 4:  # its centre, then a point on it
        x, y = map(float, shape["points"][0])
        radius = math.hypot(corners[2] - corners[0], corners[3] - corners[1])
        corners = [x - radius, y - radius, x + radius, y + radius]
    elif kind not in (*_BOXED, "circle"):
        drawings.skip(kind)
        return
    drawings.add(place, shape.get("label"), corners, difficult=shape.get("difficult"))
