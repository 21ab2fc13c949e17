"""Hugging Face data sets: a row per image, with its boxes and classes in a column `objects`."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from detmap.data import frames_of
from detmap.errors import InputError, counted, import_extra, show_some
from detmap.io import catalogs, checks
from detmap.io.formats import table
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.spelling import Lookup

_PER_IMAGE = "image_id", "file_name", "width", "height", "image.path", "split"
_RENAMED = {"width": "image_width", "height": "image_height", "image.path": "file_name"}
_PER_OBJECT = {
    "bbox": "bbox",
    "bboxes": "bbox",
    "boxes": "box",
    "categories": "category",
    "labels": "label",
}
_PER_OBJECT |= {"scores": "score", "is_crowd": "iscrowd"}


def recognises(source: Source) -> bool:
    if source.form == "json":
        return '"objects"' in source.head and '"bbox' in source.head
    if source.form == "frame":
        return "objects" in (
            getattr(source.given, "column_names", None) or getattr(source.given, "columns", [])
        )
    schema = _schema(source)
    return schema is not None and "objects" in schema.names


def _schema(source: Source) -> Any:
    try:
        return import_extra("pyarrow.parquet", "tables").read_schema(source.paths[0])
    except (ValueError, OSError):
        return None  # the table's reader says what is wrong


def read(source: Source) -> Records:
    from detmap.io.parsing import table_files
    from detmap.io.parsing.table_cells import pa, pc
    from detmap.io.parsing.table_rows import as_records

    if source.form.startswith("parquet"):  # without the images' own bytes
        rows, locate = table_files.from_parquet(
            source.paths, source.name, lambda *_: [*_PER_IMAGE, "objects"]
        )
    else:
        rows, locate = table.opened(source)
    if not rows.num_rows:
        raise InputError(f"{source.name} has no rows.\nGive a row per image.")
    objects = rows["objects"].combine_chunks() if "objects" in rows.column_names else pa.array([])
    if hasattr(objects.type, "value_field") and pa.types.is_struct(objects.type.value_type):
        flat, lengths = pc.list_flatten(objects), [pc.list_value_length(objects)]
        columns = dict(zip((field.name for field in flat.type), flat.flatten(), strict=True))
    elif pa.types.is_struct(objects.type):
        lists = {
            f.name: c
            for f, c in zip(objects.type, objects.flatten(), strict=True)
            if hasattr(c.type, "value_field")
        }
        columns = {name: pc.list_flatten(column) for name, column in lists.items()}
        lengths = [pc.list_value_length(column) for column in lists.values()]
    else:
        lengths = []
    if not lengths:
        raise InputError(
            f"{source.name} has the columns {show_some(rows.column_names)}, and no objects with boxes.\n"
            "Give a column objects, with lists of bbox and category."
        )
    counts, *others = (np.asarray(length.fill_null(0)) for length in lengths)
    if (uneven := (np.array(others).reshape(-1, len(counts)) != counts).any(axis=0)).any():
        raise InputError(
            f"{locate(int(uneven.argmax()))}: the lists in objects differ in length.\nGive one of each per box."
        )

    # An image with no objects gets one empty row, as in any table.
    owner = np.arange(len(counts)).repeat(np.maximum(counts, 1))
    inner = pa.array(np.cumsum(counts[owner] > 0) - 1, mask=counts[owner] == 0)
    about = rows.drop_columns("objects").flatten()
    known = [n for n in _PER_IMAGE if n in about.column_names and about[n].null_count < len(counts)]
    flat = {_RENAMED.get(name, name): about[name].take(owner) for name in reversed(known)}
    if not flat.keys() & {"image_id", "file_name"}:
        flat["image_id"] = owner
    flat |= {_PER_OBJECT.get(n, n): c.take(inner) for n, c in columns.items() if n not in flat}
    split = source.options.split
    if "split" in flat and not split and len(splits := pc.unique(flat["split"]).to_pylist()) > 1:
        raise InputError(f"{source.name} holds the splits {show_some(splits)}.\nPass --split.")
    records = as_records(
        pa.table(flat),
        lambda row: locate(int(owner[row])),
        source.name,
        source.role,
        split,
        source.wants_fields,
    )
    records.format = "huggingface"
    records.complete = True
    names = _class_names(rows.schema.metadata or {})
    records.all_classes = bool(names)
    if names:
        records.categories = [{"id": key, "name": name} for key, name in enumerate(names)]
    if source.role == "annotation":
        if not records.is_split and len(records.images or ()) < rows.num_rows:
            raise InputError(
                f"{source.name} has {rows.num_rows:,} rows, but they name only "
                f"{counted(len(records.images or ()), 'image')}.\n"
                "Give each row its own image_id or file_name, and give one split at a time."
            )
        if not source.options.gt_box_format and _fit_only_as_corners(records):
            records.box_format = "xyxy"
            records.deviations.append(
                "read the annotations' boxes as two corners (xyxy), since only so do they fit "
                "their images"
            )
    return records


def _fit_only_as_corners(records: Records) -> bool:
    """Hugging Face leaves it to each data set what bbox means."""
    if records.box_format != "xywh" or records.faults:
        return False
    images = catalogs.images_of(records)
    places = records.image.spread(Lookup.of_ids(images.ids).each(records.image.values))
    return checks.fit_only_as_corners(records.boxes, frames_of(images)[places])


def _class_names(metadata: dict[bytes, bytes]) -> list[Any]:
    """The names of the ClassLabel feature among the objects' fields."""
    try:
        pending = [json.loads(metadata[b"huggingface"])["info"]["features"]["objects"]]
    except (KeyError, TypeError, ValueError, RecursionError):
        return []
    while pending:
        feature = pending.pop()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            return list(feature.get("names") or [])
        if isinstance(feature, dict):
            wanted = [
                key
                for key in feature
                if key in ("feature", "category", "categories", "label", "labels", "category_id")
            ]
            pending += [feature[key] for key in wanted]
        elif isinstance(feature, list):
            pending += feature
    return []
