"""MegaDetector's batch output: a list per image, whose boxes have a corner and a size in fractions."""

from __future__ import annotations

import re

from detmap.errors import InputError, counted, show
from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, mapping
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.spelling import canonical


def recognises(source: Source) -> bool:
    head = source.head
    has_entries = re.search(r'"file"\s*:', head) and re.search(r'"(detections|failure)"\s*:', head)
    return bool(has_entries or '"detection_categories"' in head)


def read(source: Source) -> Records:
    whole = mapping(source.parsed)
    entries = []
    failed = []
    for place, image in common.numbered(whole.get("images", source.parsed), source.name):
        found = common.objects_in(image.get("detections"), place)
        if any("frame_number" in own for own in found):
            raise InputError(
                f"{place}: {show(image.get('file'))} is a video.\nGive the results for its frames."
            )
        if image.get("detections") is None:
            failed.append(image)
        objects = [
            {
                "label": canonical(own.get("category")),
                "bbox": own.get("bbox"),
                "score": own.get("conf"),
            }
            for own in found
        ]
        entries.append(Entry(place, image.get("file"), objects, image))
    records = common.as_records(source, "megadetector", entries)
    records.normalized = True
    records.labels_are = "ids"
    names = mapping(whole.get("detection_categories"))
    records.categories = [{"id": canonical(key), "name": name} for key, name in names.items()]
    if failed:
        records.warnings.append(
            f"{source.name}: the detector failed on {counted(len(failed), 'image')}, such as "
            f"{show(failed[0].get('file'))} ({show(failed[0].get('failure'))}). Their objects count "
            "as missed. Run them again."
        )
    return records
