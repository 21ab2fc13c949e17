"""From a whole run of outputs, or a data set of them, to `Records`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.geometry.spec import spec_of
from detmap.io import outputs, values
from detmap.io.folders import image_entries, relative_names
from detmap.io.formats.columns import as_boxes, keys_of
from detmap.io.image_headers import size_of
from detmap.io.options import InputOptions
from detmap.io.records import Fault, Records, Role
from detmap.io.shapes.outlines import Outlines
from detmap.kernels.json_records import NAME_KEYS
from detmap.support.checks import as_column, as_floats
from detmap.support.dtypes import Array, Floats, Floats2D
from detmap.support.scalars import as_id, plain

_NUMBERS = {
    "detection": {"scores": "score"},
    "annotation": {n: n for n in ("area", "iscrowd", "difficult", "radius")},
}


class Found(NamedTuple):
    """One image's rows, checked, with any dense masks packed."""

    boxes: Floats2D
    labels: Array
    names: Array
    numbers: dict[str, Floats]
    outlines: Outlines | None

    @classmethod
    def of(cls, entry: Mapping[str, Any], name: str, role: Role, geometry: str) -> Found:
        if entry.get("labels") is None:
            raise InputError(f"{name} has no labels; it has {show(list(entry))}.\nAdd that key.")
        labels = as_column(entry["labels"], f"{name}: labels")
        count = len(labels)

        def column(key: str) -> Array:
            return as_column(entry[key], f"{name}: {key}", count)

        spec = spec_of(geometry)
        outlines = shapes_in(entry, name, geometry, count) if spec.fields else None
        boxes = np.full((count, 4), np.nan)
        if entry.get("boxes") is not None and spec.reads_bbox:
            boxes = as_boxes(entry["boxes"], f"{name}: boxes")
        if len(boxes) != count or (count and outlines is None and entry.get("boxes") is None):
            raise InputError(
                f"{name} has {count} labels, but not as many boxes.\nGive one for each."
            )
        named = [column(key) for key in NAME_KEYS if entry.get(key) is not None]
        numbers = {
            field: as_floats(column(key), f"{name}: {key}")
            for key, field in _NUMBERS[role].items()
            if entry.get(key) is not None
        }
        names = named[0].astype(object) if named else np.full(count, None)
        return cls(boxes, labels, names, numbers, outlines)


def shapes_in(entry: Mapping[str, Any], name: str, geometry: str, count: int) -> Outlines:
    keys = spec_of(geometry).batch_keys
    given = [entry[key] for key in keys if entry.get(key) is not None]
    outlines = Outlines.parsed(given[0] if given and count else [], geometry)
    if len(outlines.kind) != count:
        raise InputError(
            f"{name} has {count} labels, and {len(outlines.kind)} of {keys[0]}.\n"
            "Give one for each, or score its boxes with --geometry bbox."
        )
    return outlines


def read(given: Any, options: InputOptions, role: Role, source: str) -> Records:
    chosen = options.box_format if role == "detection" else options.gt_box_format
    keys: list[Any] = []
    parts: list[Found] = []
    sizes = {}
    for key, output, name in _outputs(given, source):
        entry = outputs.as_entry(output, name, chosen or "xyxy")
        keys.append(_image_of(entry, name) if key is None else key)
        parts.append(Found.of(entry, name, role, options.protocol.geometry))
        if entry.get("width") is not None and entry.get("height") is not None:
            sizes[keys[-1]] = plain(entry["width"]), plain(entry["height"])
    if len(set(keys)) < len(keys):
        twice = next(key for at, key in enumerate(keys) if key in keys[:at])
        raise InputError(f"{source} has the image {show(twice)} twice.\nGive each its own name.")
    records = _records(keys, parts, source, role)
    if role == "annotation":
        _list_images(records, keys)
    elif all(isinstance(key, str) for key in keys):
        records.file_name = records.image
    records.sizes = sizes if role == "detection" else {}
    return records


def read_data_set(given: Any, options: InputOptions, role: Role, source: str) -> Records:
    """supervision's `DetectionDataset`."""
    paths = list(map(os.fspath, given.annotations))
    root = os.path.commonpath([os.path.dirname(path) for path in paths] or [""])
    names = relative_names(root, paths) if root else paths
    records = read(dict(zip(names, given.annotations.values(), strict=True)), options, role, source)
    records.categories = [{"id": at, "name": str(name)} for at, name in enumerate(given.classes)]
    if role == "annotation" and paths and all(map(os.path.isfile, paths)):
        pairs = zip(records.images or (), paths, strict=True)
        records.images = [entry | size_of(path) for entry, path in pairs]
        records.photos = root or os.curdir
    return records


def _outputs(given: Any, source: str) -> Iterator[tuple[Any, Any, str]]:
    """Each one's image, if its key gives that; itself; and how messages name it."""
    if isinstance(given, Mapping):
        for key, output in given.items():
            image = os.fspath(key) if isinstance(key, os.PathLike) else as_id(key)
            yield image, output, f"{source}[{show(image)}]"
        return
    is_one = not isinstance(given, Iterable) or outputs.kind_of(given) is not None
    for place, output in enumerate([given] if is_one else given):
        yield None, output, f"{source}[{place}]"


def _image_of(entry: Mapping[str, Any], name: str) -> Any:
    stated = (plain(entry.get(key)) for key in ("image_id", "file_name", "image_path"))
    given = next((own for own in stated if own is not None), None)
    if isinstance(given, list) and len(set(given)) == 1:  # once, or once for each box
        given = given[0]
    if (key := os.fspath(given) if isinstance(given, os.PathLike) else as_id(given)) is None:
        raise InputError(
            f"{name} does not name its image.\nGive a dict of the outputs by file name: "
            "{path: model(path) for path in paths}."
        )
    return key


def _records(keys: list[Any], parts: list[Found], source: str, role: Role) -> Records:
    counts = [len(part.labels) for part in parts]
    image = Keys(np.arange(len(keys), dtype=np.int32).repeat(counts), keys)
    filled = [part.labels for part in parts if len(part.labels)]  # an empty tensor is float32
    is_text = any(own.dtype.kind in "OU" for own in filled)
    faults: list[Fault] = []
    labels = np.concatenate(
        [own.astype(object) if is_text else own for own in filled] or [np.empty(0, int)]
    )
    boxes = np.concatenate([part.boxes for part in parts] or [np.empty((0, 4))])
    records = Records(
        source, role, image, keys_of(labels, "the label", faults), boxes, faults=faults
    )
    records.format = "outputs"
    records.box_format = "xyxy"
    records.labels_are = "names" if is_text else "ids"
    for field in {field for part in parts if len(part.labels) for field in part.numbers}:
        own = (p.numbers.get(field, np.full(len(p.labels), np.nan)) for p in parts)
        records.numbers[field] = np.concatenate(list(own))
    if len(records) and not is_text:
        names = np.concatenate([part.names for part in parts])
        records.label_names = values.key_column(names.tolist(), "class_name", [])
    if shapes := [part.outlines for part in parts if part.outlines is not None]:
        records.outlines = Outlines.joined(shapes)
    starts = np.cumsum(counts) - counts
    records.locator = lambda row: (
        f"{source}[{show(image.at(row))}], row {row - starts[image.codes[row]]}"
    )
    return records


def _list_images(records: Records, keys: list[Any]) -> None:
    are_names = all(isinstance(key, str) for key in keys)
    records.images = image_entries(keys) if are_names else [{"id": key} for key in keys]
    records.image = Keys(records.image.codes, [entry["id"] for entry in records.images])
