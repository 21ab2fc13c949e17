"""BDD100K's and Scalabel's JSON: frames with labels, whose box2d includes its last pixel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from detmap.errors import counted
from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, Object, mapping, numbered
from detmap.io.formats.source import Source
from detmap.io.records import Records

_OWN_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{8}\b")
_OWN_SIZE = {"width": 1280, "height": 720}
# BDD100K's evaluation scores each of these as a crowd of the first class that the labels have.
_IGNORED_AS = {
    "other person": ("person", "pedestrian"),
    "other vehicle": ("car",),
    "trailer": ("truck",),
}


def recognises(source: Source) -> bool:
    has_frames = re.search(r'"(labels|frames)"\s*:', source.head) and '"name"' in source.head
    signs = r'"(poly2d|videoName|frameIndex|timestamp|timeofday|imageSize|subcategories)"\s*:'
    return '"box2d"' in source.head or bool(has_frames and re.search(signs, source.head))


def read(source: Source) -> Records:
    entries = []
    videos = []
    classes: list[Any] = []
    for name, document in common.documents(source):
        config = mapping(mapping(document).get("config"))
        classes += _leaves(config.get("categories"), name)
        for place, frame, labels in _frames(document, name):
            size = frame.get("size") or config.get("imageSize")
            size = size or (_OWN_SIZE if _OWN_NAME.match(str(frame.get("name"))) else None)
            objects = [_object(label) for label in labels if label.get("box2d") is not None]
            entries.append(Entry(place, frame.get("name"), objects, size))
            videos.append(frame.get("videoName"))
    if all(videos) and len({str(entry.file_name) for entry in entries}) < len(entries):
        entries = [
            entry._replace(file_name=f"{video}/{entry.file_name}")
            for video, entry in zip(videos, entries, strict=True)
        ]
    ignored = _mark_ignored(entries, classes) if source.role == "annotation" else 0
    records = common.as_records(source, "bdd100k", entries)
    records.boxes[:, 2:] += 1 - records.boxes[:, :2]
    if classes and source.role == "annotation":
        names = dict.fromkeys(map(str, [*classes, *filter(None, records.label.values)]))
        records.categories = [{"id": name, "name": name} for name in names]
    if ignored:
        records.deviations.append(
            f"scored {counted(ignored, 'object')} of the classes other person, other vehicle and "
            "trailer as crowds of pedestrian, car and truck, as BDD100K does"
        )
    return records


def _frames(document: Any, name: str) -> Iterator[tuple[str, Object, list[Object]]]:
    whole = mapping(document)
    for place, frame in numbered(whole.get("frames", document), name, "frame"):
        if "objects" in frame:  # the first release has a file per image, which names it
            yield place, {**whole, **frame}, common.objects_in(frame["objects"], place)
        elif "box2d" in frame:  # and its submissions have an entry per box
            yield place, frame, [frame]
        else:
            yield place, frame, common.objects_in(frame.get("labels"), place)


def _object(label: Object) -> dict[str, Any]:
    marks = mapping(label.get("attributes"))
    return {
        "label": label.get("category"),
        "bbox": common.sides(label["box2d"], "x1", "y1", "x2", "y2"),
        "score": label.get("score"),
        "iscrowd": marks.get("crowd") or marks.get("ignored") or None,
        "fields": marks,
    }


def _leaves(categories: Any, place: str) -> Iterator[Any]:
    for _, category in numbered(categories, place, "category"):
        inner = category.get("subcategories")
        yield from _leaves(inner, place) if inner else [category.get("name")]


def _mark_ignored(entries: list[Entry], classes: list[Any]) -> int:
    """Another project's trailers are ordinary objects, so something must show this to be BDD100K."""
    rows = [row for entry in entries for row in entry.objects]
    used = {str(row["label"]) for row in rows}
    is_own = any(_OWN_NAME.match(str(entry.file_name)) for entry in entries[:1])
    if not (is_own or used & {"other person", "other vehicle"}):
        return 0
    rows = [row for row in rows if str(row["label"]) in _IGNORED_AS and row["label"] not in classes]
    for row in rows:
        choices = _IGNORED_AS[row["label"]]
        row["label"] = next((name for name in choices if name in used), choices[-1])
        row["iscrowd"] = True
    return len(rows)
