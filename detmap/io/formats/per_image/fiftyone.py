"""FiftyOne's labels.json: a list per image, whose boxes have a corner and a size in fractions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from detmap.errors import InputError, show
from detmap.io import image_files
from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, Object, mapping
from detmap.io.formats.source import Source
from detmap.io.records import Records


def recognises(source: Source) -> bool:
    has_boxes = '"bounding_box"' in source.head and re.search(r'"labels"\s*:', source.head)
    return bool(has_boxes or re.match(r'\{\s*"classes"\s*:', source.head))


def read(source: Source) -> Records:
    labels = mapping(source.parsed).get("labels")
    classes = mapping(source.parsed).get("classes") or []
    if not (isinstance(labels, Mapping) and isinstance(classes, list)):
        raise InputError(
            f"{source.name} has no labels by image, so it is not FiftyOne's labels.json.\n"
            "Export the data set as a FiftyOneImageDetectionDataset."
        )
    entries = []
    for image, drawn in labels.items():
        place = f"{source.name}, image {show(image)}"
        objects = [_object(own, classes) for own in common.objects_in(drawn, place)]
        entries.append(Entry(place, image, objects))
    records = common.as_records(source, "fiftyone", entries)
    records.normalized = True
    if classes:
        records.categories = [{"id": key, "name": name} for key, name in enumerate(classes)]
        records.labels_are = "ids"
    photos = source.folder / "data"
    needs_sizes = source.role == "annotation" and source.paths and not source.options.images
    if needs_sizes and photos.is_dir() and image_files.images_under(photos):
        image_files.complete(records, photos)
    return records


def _object(drawn: Object, classes: list[Any]) -> dict[str, Any]:
    """With a list of classes, a label is a place in it."""
    label = drawn.get("label")
    marks = mapping(drawn.get("attributes"))
    return {
        "label": classes.index(label) if isinstance(label, str) and label in classes else label,
        "bbox": drawn.get("bounding_box"),
        "score": drawn.get("confidence"),
        "iscrowd": marks.get("iscrowd", marks.get("IsGroupOf")),
        "fields": marks,
    }
