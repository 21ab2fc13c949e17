"""Create ML's JSON: an entry per image, whose boxes have a centre and a size in pixels."""

from __future__ import annotations

import re
from typing import Any

from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, Object
from detmap.io.formats.source import Source
from detmap.io.records import Records


def recognises(source: Source) -> bool:
    head = source.head
    has_entries = re.search(r'"(image|imagefilename)"\s*:', head) and '"annotation' in head
    are_empty = not re.search(r'"annotations?"\s*:\s*(?!\s|\[\s*\])', head)
    return bool(has_entries and ('"coordinates"' in head or (are_empty and '"data"' not in head)))


def read(source: Source) -> Records:
    entries = []
    for name, document in common.documents(source):
        for place, image in common.numbered(document, name):
            drawn = common.objects_in(image.get("annotations", image.get("annotation")), place)
            file_name = image.get("image", image.get("imagefilename"))
            entries.append(Entry(place, file_name, list(map(_object, drawn))))
    records = common.as_records(source, "createml", entries)
    records.box_format = "cxcywh"
    return records


def _object(drawn: Object) -> dict[str, Any]:
    return {
        "label": drawn.get("label"),
        "bbox": common.sides(drawn.get("coordinates"), "x", "y", "width", "height"),
        "score": drawn.get("confidence"),
        "fields": drawn,
    }
