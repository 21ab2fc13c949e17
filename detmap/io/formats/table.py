"""Tables with a row per box: CSV, TSV, Parquet and data frames."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from detmap.io import values
from detmap.io.formats.source import Source
from detmap.io.parsing import table_files
from detmap.io.parsing.table_cells import Numbers, as_mask, is_missing, is_text, keys_in, pc, tidy
from detmap.io.parsing.table_layout import layout_of
from detmap.io.records import Fault, Keys, Records, Role


def recognises(source: Source) -> bool:
    return True  # whatever no other format claims


def read(source: Source) -> Records:
    if source.form.startswith("parquet"):
        opened = table_files.from_parquet(source.paths, source.name)
    else:
        opened = table_files.from_delimited(Path(source.paths[0]), source.name)
    return _as_records(*opened, source.name, source.role)


def from_frame(frame: Any, source: str, role: Role) -> Records:
    return _as_records(*table_files.from_frame(frame, source), source, role)


def _as_records(table: Any, locate: Callable[[int], str], source: str, role: Role) -> Records:
    header = table.column_names
    layout = layout_of(header, source)
    used = {
        at: tidy(table.column(at), header[at], source)
        for at in {*layout.fields.values(), *layout.box}
    }
    image_at, label_at = (
        layout.fields.get(a, layout.fields.get(b, 0))
        for a, b in (("image", "file_name"), ("label", "name"))
    )

    # A row with an image and nothing else stands for an image without boxes.
    boxless = np.logical_and.reduce([is_missing(used[at]) for at in (*layout.box, label_at)])
    filled = ~(boxless & is_missing(used[image_at]))
    if is_text(first_side := used[layout.box[0]]):  # a header comes again where files were joined
        filled &= ~as_mask(pc.equal(first_side, header[layout.box[0]].strip()))
    if not filled.all():
        used, boxless = {at: column.filter(filled) for at, column in used.items()}, boxless[filled]
    every = {field: used[at] for field, at in layout.fields.items()}
    kept = {at: column.filter(~boxless) for at, column in used.items()} if boxless.any() else used
    rows = np.flatnonzero(filled)[~boxless]

    def place(row: int) -> str:
        return locate(int(rows[row]))

    faults: list[Fault] = []
    reader = Numbers([kept[at] for at in kept if at not in (image_at, label_at)], faults)
    listed = keys_in(used[image_at], header[image_at], [])
    image = Keys(listed.codes[~boxless], listed.values)
    lacking = is_missing(kept[image_at], blank_only=True)
    lacking |= image.spread([key is None for key in image.values]) == 1
    values.note(
        faults, lacking, lambda _: f"{header[image_at]} is missing or no id", "Name the image"
    )
    if len(layout.box) == 1:
        boxes = reader.listed_boxes(kept[layout.box[0]])
    else:
        boxes = np.column_stack(
            [reader.column(kept[at], header[at], required=True) for at in layout.box]
        )
    label = keys_in(kept[label_at], header[label_at], faults)
    records = Records(source, role, image, label, boxes, faults=faults, locator=place)
    records.format, records.box_format = "table", layout.box_format
    records.normalized = layout.open_images and bool(np.nanmax(boxes, initial=0) <= 1.5)
    for name in ("score",) if role == "detection" else ("score", "area", *values.FLAGS):
        if name in layout.fields:
            records.numbers[name] = reader.column(kept[layout.fields[name]], name)
    if role == "annotation":
        _describe_images(records, listed, every)
        scores = records.numbers.get("score")
        if scores is not None and ((scores == 1) | np.isnan(scores)).all():
            del records.numbers["score"]  # Open Images gives each object a confidence of 1
        if layout.open_images and "iscrowd" in records.numbers:  # -1 is "unknown"
            records.numbers["iscrowd"] = np.maximum(records.numbers["iscrowd"], 0)
    elif {"image", "file_name"} <= layout.fields.keys():
        records.file_name = keys_in(kept[layout.fields["file_name"]], "file_name", [])
    elif "file_name" in layout.fields:
        records.file_name = image
    if {"label", "name"} <= layout.fields.keys():
        names = keys_in(kept[layout.fields["name"]], "name", [])
        pairs = [
            divmod(pair, 1 << 32)
            for pair in Keys.of(label.codes.astype(np.int64) << 32 | names.codes).values
        ]
        if len(pairs) == len(label.values):  # otherwise `name` is something else's
            records.categories = [
                {"id": label.values[a], "name": names.values[b]}
                for a, b in pairs
                if label.values[a] is not None
            ]
    return records


def _describe_images(records: Records, listed: Keys, columns: dict[str, Any]) -> None:
    codes, firsts = np.unique(listed.codes, return_index=True)
    entries = [{"id": listed.values[code]} for code in codes.tolist()]
    for field in columns.keys() & {"file_name", "image_width", "image_height"}:
        for entry, value in zip(entries, columns[field].take(firsts).to_pylist(), strict=True):
            if field == "file_name":
                entry[field] = value or None
            elif (side := values.number(value)) > 0:
                entry[field.removeprefix("image_")] = side
    records.images = [entry for entry in entries if entry["id"] is not None]
    records.complete = False
