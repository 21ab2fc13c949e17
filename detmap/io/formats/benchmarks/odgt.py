"""CrowdHuman's .odgt: JSON Lines with an image to a line, for ground truth and for results."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io.formats.source import Source
from detmap.io.parsing.json_rows import from_rows
from detmap.io.records import Records
from detmap.support.fields import columns_of

_PERSON = {"id": 1, "name": "person"}


def recognises(source: Source) -> bool:
    return bool(re.search(r'"(gt|dt)boxes"\s*:', source.head))


def read(source: Source) -> Records:
    lines = source.parsed if isinstance(source.parsed, list) else [source.parsed]
    is_truth = source.truth is None
    key = "gtboxes" if is_truth else "dtboxes"
    images, boxes, rows, places = [], [], [], []
    for number, line in enumerate(lines, start=1):
        if not (isinstance(line, Mapping) and "ID" in line and isinstance(line.get(key), list)):
            raise InputError(
                f"{source.name}, line {number}: {show(line)} has no ID or no list of {key}.\n"
                "Give both on each line, and check that the ground truth comes first."
            )
        sides = {side: line[side] for side in ("width", "height") if side in line}
        images.append(
            {"id": number if is_truth else line["ID"], "file_name": f"{line['ID']}.jpg"} | sides
        )
        for count, box in enumerate(line[key], start=1):
            boxes.append(box := box if isinstance(box, Mapping) else {})
            rows.append(
                {"image_id": images[-1]["id"], "category_id": 1} | _fields_of(box, is_truth)
            )
            places.append((number, count))
    records = from_rows(rows, source.name, source.role, "bbox")
    records.format, records.images = "odgt", images
    records.locator = lambda row: "{}, line {}, box {}".format(source.name, *places[row])
    if is_truth:
        records.categories = [_PERSON]
        records.fields = columns_of(boxes) if source.wants_fields else None
    else:
        records.label, records.labels_are = Keys.same(len(rows), _PERSON["name"]), "names"
    return records


def _fields_of(box: Mapping[str, Any], is_truth: bool) -> dict[str, Any]:
    """The body is `fbox`. What is ignored becomes a crowd, so that any protocol ignores it."""
    if not is_truth:
        return {"bbox": box.get("box", box.get("fbox")), "score": box.get("score")}
    extra = box.get("extra")
    is_ignored = box.get("tag") != "person" or (isinstance(extra, Mapping) and extra.get("ignore"))
    return {"bbox": box.get("fbox"), "iscrowd": int(bool(is_ignored))}
