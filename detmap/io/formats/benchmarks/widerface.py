"""WIDER FACE's text. An image has its name, a count, and then a line for each face.

The results are a file per image, and the ground truth is one file.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import ONE_CLASS, Records
from detmap.io.sources import text_of
from detmap.support.scalars import number
from detmap.support.spelling import IMAGE_SUFFIXES

_GRADES = "blur", "expression", "illumination", "invalid", "occlusion", "pose"
_OPENING = re.compile(rb"\A\s*[^\r\n]*[A-Za-z_][^\r\n]*[\r\n]\s*(\d+)[ \t,;]*(?=[\r\n]|\Z)")


def recognises(source: Source) -> bool:
    return bool(_OPENING.match(source.head.lstrip("\ufeff").encode(errors="replace")))


def read(source: Source) -> Records:
    return _read_truth(source) if source.truth is None else _read_results(source)


def _read_truth(source: Source) -> Records:
    names: list[str] = []
    faces: list[list[float]] = []
    owners: list[int] = []
    places: list[int] = []
    for place, line in enumerate(text_of(Path(source.paths[0])).splitlines(), start=1):
        numbers = list(map(number, line.split()))
        if line.strip().lower().endswith(IMAGE_SUFFIXES):
            names.append(line.strip())
        elif names and len(numbers) == 4 + len(_GRADES):
            if any(numbers):  # an image with no faces has a line of zeros
                faces.append(numbers)
                owners.append(len(names) - 1)
                places.append(place)
        elif numbers and not line.strip().isdigit():
            raise InputError(
                f"{source.name}, line {place}: {show(line)} is not an image's name, a count or a "
                f"face.\nWrite each face as: x y w h {' '.join(_GRADES)}."
            )
    table = np.array(faces).reshape(-1, 4 + len(_GRADES))
    image = Keys(np.array(owners, np.int32), list(range(1, len(names) + 1)))
    records = Records(
        source.name, "annotation", image, Keys.same(len(table), 1), table[:, :4].copy()
    )
    records.format = "widerface"
    records.labels_are = "ids"
    records.images = [{"id": key, "file_name": name} for key, name in enumerate(names, start=1)]
    records.categories = [{"id": 1, "name": "face"}]
    records.fields = dict(zip(_GRADES, table[:, 4:].T, strict=True))
    records.locator = lambda row: f"{source.name}, line {places[row]}"
    return records


def _read_results(source: Source) -> Records:
    lines = read_lines(source.paths, source.name, _without_opening)
    records = line_records.of_boxes(source, lines, lines.columns(0, 4), "widerface")
    line_records.refuse_lines(records, lines, lines.count != 5, "x y w h score")
    records.label, records.labels_are = Keys.same(len(lines), ONE_CLASS), "absent"
    records.box_format, records.numbers["score"] = "xywh", lines.columns(4, 1)[:, 0]
    return line_records.with_file_per_image(records, source)


def _without_opening(text: bytes) -> bytes:
    """As in its scripts, the count plays no part."""
    return line_records.as_numbers_alone(_OPENING.sub(b"", text))
