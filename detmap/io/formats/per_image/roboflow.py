"""Roboflow's inference replies: one per image, whose boxes have a centre and a size in pixels."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from detmap.data import frames_of
from detmap.errors import InputError, show
from detmap.geometry.spec import spec_of
from detmap.io import catalogs
from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, Object, mapping
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.scalars import number

_REPLY = re.compile(r'"inference_id"|"image"\s*:\s*[{\[]\s*"(width|height)"')


def recognises(source: Source) -> bool:
    head = source.head
    if '"predictions"' not in head or '"data"' in head:  # that is Label Studio's
        return False
    has_boxes = all(f'"{key}"' in head for key in ("x", "class", "confidence"))
    return bool(has_boxes or source.is_folder or _REPLY.search(head))


def read(source: Source) -> Records:
    names = [re.sub(r"(?i)\.jsonl?(\.gz)?$", "", name) for name in source.file_names] or [""]
    entries = [
        entry
        for (place, document), name in zip(common.documents(source), names, strict=True)
        for entry in _entries(document, place, name)
    ]
    is_resized = _were_resized(entries, source)
    entries = list(map(_in_fractions, entries)) if is_resized else entries
    records = common.as_records(source, "roboflow", entries)
    records.box_format = "cxcywh"
    records.normalized = is_resized
    if records.label_names is not None:
        records.labels_are = "ids"
    if "segmentation" in spec_of(source.geometry).fields:
        from detmap.io.shapes.outlines import Outlines

        shapes = [row["outline"] for entry in entries for row in entry.objects]
        records.outlines = Outlines.parsed(shapes, source.geometry)
    return records


def _entries(document: Any, place: str, name: str) -> Iterator[Entry]:
    """A reply need not name its image. Then its key does, or the file that holds it alone."""
    if isinstance(document, Mapping) and "predictions" not in document:
        for key, reply in document.items():
            if "predictions" not in mapping(reply):
                raise InputError(
                    f"{place} has no predictions, so it is not a reply of Roboflow's; it has "
                    f"{show(document)}.\nRun that image again, or move the file out of the folder."
                )
            yield from _entries({**reply, "image_path": key}, f"{place}, {show(key)}", "")
        return
    replies = list(common.numbered(document, place, "reply"))
    for where, reply in replies:
        # A workflow wraps its model's reply.
        reply = {**reply, **mapping(reply.get("predictions"))}
        found = common.objects_in(reply.get("predictions"), where)
        stated = [reply.get(key) for key in ("image_path", "file_name", "filename", "image")]
        stated += [own.get("image_path") for own in found[:1]]
        image = next((own for own in stated if isinstance(own, str)), None)
        image = image or (name if len(replies) == 1 else "")
        if not image and found:
            raise InputError(
                f"{where} does not say which image it is for.\n"
                "Save each reply in a file named after its image, or give it an image_path."
            )
        if image:
            yield Entry(where, image, list(map(_object, found)), reply.get("image"))


def _size(entry: Entry) -> list[float]:
    return list(map(number, common.sides(mapping(entry.size), "width", "height")))


def _were_resized(entries: list[Entry], source: Source) -> bool:
    """A reply gives the size of what was sent, which is often a smaller copy."""
    assert source.truth is not None
    own = np.sort([_size(entry) for entry in entries]).reshape(-1, 2)
    true = np.sort(frames_of(catalogs.images_of(source.truth)))
    is_known = (own > 0).all() and (true > 0).all()
    return bool(is_known and {*map(tuple, own.tolist())} - {*map(tuple, true.tolist())})


def _in_fractions(entry: Entry) -> Entry:
    size = _size(entry)

    def divided(numbers: list[Any]) -> list[float]:
        return [number(value) / size[at % 2] for at, value in enumerate(numbers)]

    objects = [{**row, "bbox": divided(row["bbox"])} for row in entry.objects]
    for row in objects:
        if isinstance(row["outline"], list):
            row["outline"] = [divided(_list(polygon)) for polygon in row["outline"]]
    return entry._replace(objects=objects, size=None)


def _object(found: Object) -> dict[str, Any]:
    points = [common.sides(mapping(own), "x", "y") for own in _list(found.get("points"))]
    row = {
        "label": found.get("class"),
        "bbox": common.sides(found, "x", "y", "width", "height"),
        "score": found.get("confidence"),
        "outline": [[side for point in points for side in point]] if points else found.get("rle"),
    }
    if found.get("class_id") is not None:
        row |= {"label": found["class_id"], "name": found.get("class")}
    return row


def _list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else []
