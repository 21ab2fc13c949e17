"""darknet's result.json: an entry per image, whose objects have a centre and a size in fractions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io import values
from detmap.io.formats.source import Source
from detmap.io.formats.videos.frames import count_from_one
from detmap.io.parsing import json_parse
from detmap.io.records import Fault, Records
from detmap.io.sources import contents
from detmap.support.scalars import as_id

_SIDES = "center_x", "center_y", "width", "height"
_PATH = re.compile(rb'("filename"\s*:\s*")([^"\r\n]*\\[^"\r\n]*)')
_ESCAPED = re.compile(rb"(?:[^\\]|\\[\\/]|\\u[0-9a-fA-F]{4})*")  # the escapes that a path needs


def recognises(source: Source) -> bool:
    return '"frame_id"' in source.head and '"objects"' in source.head


def read(source: Source) -> Records:
    parsed = _parsed(source)
    frames = parsed if isinstance(parsed, list) else [parsed]
    for count, frame in enumerate(frames, start=1):
        objects = frame.get("objects") if isinstance(frame, Mapping) else None
        if not isinstance(objects, list) or not all(isinstance(o, Mapping) for o in objects):
            raise InputError(
                f"{source.name}, entry {count}: {show(frame)} has no list of objects.\n"
                "Give the file that darknet writes with -out result.json."
            )
    rows = [row for frame in frames for row in frame["objects"]]
    entry = np.arange(len(frames), dtype=np.int32).repeat(
        [len(frame["objects"]) for frame in frames]
    )
    faults: list[Fault] = []

    def box(place: Any) -> Any:
        return [place.get(side) for side in _SIDES] if isinstance(place, Mapping) else place

    images = [as_id(frame.get("filename", frame.get("frame_id"))) for frame in frames]
    image = Keys.of([images[at] for at in entry.tolist()])
    label = values.key_column([row.get("class_id") for row in rows], "class_id", faults)
    boxes = values.box_column([box(row.get("relative_coordinates")) for row in rows], faults)
    score = values.number_column([row.get("confidence") for row in rows], "confidence", faults)
    records = Records(
        source.name, "detection", image, label, boxes, {"score": score}, faults=faults
    )
    records.format, records.box_format, records.normalized = "darknet", "cxcywh", True
    names = {as_id(row.get("class_id")): row.get("name") for row in rows}
    records.categories = [
        {"id": key, "name": name} for key, name in names.items() if key is not None
    ]
    records.labels_are = "ids"
    records.locator = lambda row: (
        f"{source.name}, entry {entry[row] + 1}, object {row - np.searchsorted(entry, entry[row]) + 1}"
    )
    if source.truth is not None and all(isinstance(key, int) for key in image.values):  # a video
        count_from_one(records, source.truth)
    return records


def _parsed(source: Source) -> Any:
    """darknet escapes nothing, so Windows' `data\\new.jpg` would be invalid, or hold a newline."""
    if not source.paths:
        return source.parsed
    text = _PATH.sub(_with_slashes, contents(source.paths[0], source=source.name))
    return json_parse.parse(np.frombuffer(text, np.uint8), source.name)


def _with_slashes(path: re.Match[bytes]) -> bytes:
    return path[0] if _ESCAPED.fullmatch(path[2]) else path[1] + path[2].replace(b"\\", b"/")
