"""What the JSON formats with an entry per image share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io import values
from detmap.io.folders import image_entries
from detmap.io.formats.source import Source
from detmap.io.parsing import json_parse
from detmap.io.records import Fault, Records
from detmap.support.scalars import as_id, number

Object = Mapping[str, Any]


class Entry(NamedTuple):
    """An image. Each object has label and bbox, and any of name, score, iscrowd and fields."""

    place: str  # how messages name it
    file_name: Any
    objects: list[dict[str, Any]]
    size: Any = None  # with width and height


def documents(source: Source) -> Iterator[tuple[str, Any]]:
    """Each file's name for messages, and its content."""
    if not source.is_folder:
        yield source.name, source.parsed
        return
    for path in source.paths:
        yield path, json_parse.parse(Path(path), path)


def numbered(given: Any, place: str, noun: str = "entry") -> Iterator[tuple[str, Object]]:
    """The objects of a list, each with its place. One object stands for a list, and null for none."""
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    for count, entry in enumerate(listed, start=1):
        if not isinstance(entry, Mapping):
            raise InputError(
                f"{place}, {noun} {count}: this is {show(entry)}.\nGive a JSON object there."
            )
        yield f"{place}, {noun} {count}", entry


def objects_in(given: Any, place: str) -> list[Object]:
    return [own for _, own in numbered(given, place, "object")]


def mapping(given: Any) -> Object:
    return given if isinstance(given, Mapping) else {}


def sides(given: Any, *keys: str) -> Any:
    """A box's numbers by their keys. Anything else stays as it is, for the message."""
    return [given.get(key) for key in keys] if isinstance(given, Mapping) else given


def as_records(source: Source, kind: str, entries: Sequence[Entry]) -> Records:
    """Labels are taken as names, and boxes as xywh in pixels."""
    rows = [row for entry in entries for row in entry.objects]
    counts = [len(entry.objects) for entry in entries]
    owner = np.arange(len(entries), dtype=np.int32).repeat(counts)
    faults: list[Fault] = []
    label = values.key_column([row["label"] for row in rows], "the class", faults)
    boxes = values.box_column([row["bbox"] for row in rows], faults)
    images = _images(entries)
    used = Keys.of(owner)
    names = Keys.of([images[at]["file_name"] for at in used.values])
    image = Keys(used.spread(names.codes), names.values)
    records = Records(source.name, source.role, image, label, boxes, faults=faults)
    records.format = kind
    records.labels_are = "names"
    records.locator = lambda row: (
        f"{entries[owner[row]].place}, object {row - np.searchsorted(owner, owner[row]) + 1}"
    )
    for name in ("score",) if source.role == "detection" else ("iscrowd",):
        column = [row.get(name) for row in rows]
        if any(value is not None for value in column):
            records.numbers[name] = values.number_column(column, name, faults)
    if any("name" in row for row in rows):
        records.label_names = Keys.of([as_id(row.get("name")) for row in rows])
    if source.role == "detection":
        records.file_name = image
        records.sizes = {i["file_name"]: (i["width"], i["height"]) for i in images if "width" in i}
        return records
    records.images = _with_ids(images, source.name)
    records.image = Keys(owner, [image["id"] for image in records.images])
    if source.wants_fields:
        from detmap.support.fields import columns_of

        records.fields = columns_of([row.get("fields") for row in rows])
    return records


def _images(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    images = []
    for entry in entries:
        if as_id(entry.file_name) in (None, ""):
            raise InputError(
                f"{entry.place}: the image's name is {show(entry.file_name)}.\n"
                "Give each entry the name of its image."
            )
        image: dict[str, Any] = {"file_name": str(entry.file_name)}
        width, height = map(number, sides(mapping(entry.size), "width", "height"))
        if 0 < width < np.inf and 0 < height < np.inf:
            image |= {"width": as_id(width) or width, "height": as_id(height) or height}
        images.append(image)
    return images


def _with_ids(images: list[dict[str, Any]], source: str) -> list[dict[str, Any]]:
    names = [image["file_name"] for image in images]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has the image {show(twice[0])} more than once.\nGive each image one entry."
        )
    return [one | other for one, other in zip(image_entries(names), images, strict=True)]
