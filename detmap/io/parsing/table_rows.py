"""From an Arrow table with a row per box to `Records`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show, show_some
from detmap.io import catalogs, values
from detmap.io.parsing.arrow import as_arrow, as_mask, as_texts
from detmap.io.parsing.table_cells import (
    Numbers,
    each_column,
    is_missing,
    is_text,
    keys_in,
    pa,
    pc,
    tidy,
)
from detmap.io.parsing.table_layout import Layout, layout_of, names_classes
from detmap.io.records import ONE_CLASS, Fault, Records, Role
from detmap.support.dtypes import Bools
from detmap.support.scalars import number
from detmap.support.spelling import folded


def as_records(
    table: Any,
    locate: Callable[[int], str],
    source: str,
    role: Role,
    split: str | None,
    with_fields: bool = False,
    *,
    points: bool = False,
) -> Records:
    header = table.column_names
    layout = layout_of(header, source)
    if len(layout.box) == 2 and not points:
        raise InputError(
            f"{source} has no column for the box's size; it has {show_some(header, 12)}.\n"
            "Give xmin, ymin, xmax, ymax; or x, y, w, h; or bbox. If these are points, pass "
            "--geometry point."
        )
    fields = {name: at for name, at in layout.fields.items() if points or name != "radius"}
    places = sorted({*fields.values(), *layout.box, *layout.groups})
    tidied = each_column(lambda at: tidy(table.column(at), header[at], source), places)
    used = dict(zip(places, tidied, strict=True))
    image_at, label_at = (
        fields.get("image", fields.get("file_name", 0)),
        fields.get("label", fields.get("name")),
    )

    # A row with an image and nothing else stands for an image without boxes.
    boxless = np.ones(table.num_rows, bool)
    for at in *layout.box, label_at:
        if at is not None and boxless.any():
            boxless &= is_missing(used[at])
    filled = ~(boxless & is_missing(used[image_at])) if boxless.any() else ~boxless
    if is_text(first_side := used[layout.box[0]]):  # a header comes again where files were joined
        filled &= ~as_mask(pc.equal(first_side, as_texts([header[layout.box[0]].strip()])[0]))
    if split and layout.split is not None:
        filled &= _in_split(keys_in(used[layout.split], "split", []), split, source)
    if not filled.all():
        used, boxless = (
            {at: column.filter(as_arrow(filled)) for at, column in used.items()},
            boxless[filled],
        )
    kept = (
        {at: column.filter(as_arrow(~boxless)) for at, column in used.items()}
        if boxless.any()
        else used
    )
    rows = np.flatnonzero(filled)[~boxless]

    faults: list[Fault] = []
    listed = keys_in(used[image_at], header[image_at], [], as_written=role == "detection")
    image = Keys(listed.codes[~boxless], listed.values)
    if None in image.values:
        lacking = image.codes == image.values.index(None)
        values.note(
            faults, lacking, lambda _: f"{header[image_at]} is missing or no id", "Name the image"
        )
    label = (
        Keys.same(len(rows), ONE_CLASS)
        if label_at is None
        else keys_in(kept[label_at], header[label_at], faults)
    )
    names = [
        n
        for n in (("score",) if role == "detection" else ("score", "area", "radius", *values.FLAGS))
        if n in fields
    ]
    reader = Numbers([kept[at] for at in (*layout.box, *map(fields.__getitem__, names))], faults)
    if len(layout.box) == 1:
        boxes = reader.listed_boxes(kept[layout.box[0]])
    else:
        boxes = np.column_stack(
            [reader.column(kept[at], header[at], required=True) for at in layout.box]
        )
        boxes = boxes if len(layout.box) == 4 else np.hstack([boxes, np.zeros_like(boxes)])
    numbers = {name: reader.column(kept[fields[name]], name) for name in names}
    records = Records(source, role, image, label, boxes, numbers, faults=faults)
    records.format, records.box_format, records.labels_are = (
        "table",
        layout.box_format,
        layout.labels_are,
    )
    records.locator = lambda row: locate(int(rows[row]))
    records.is_split = layout.split is not None and bool(split)
    records.normalized = layout.open_images and bool(np.nanmax(boxes, initial=0) <= 1.5)
    records.warnings += [
        f"{records.locate(row)}: {cell}, among whole numbers. Its point is taken as a decimal mark. "
        "If it marks thousands, save the table without such marks."
        for row, cell in reader.doubts[:1]
    ]
    if role == "annotation":
        _describe_truth(records, listed, used, layout, ~boxless)
    else:
        _describe_detections(records, kept, layout)
    if {"label", "name"} <= fields.keys():
        _name_classes(records, kept[fields["name"]], header[fields["name"]])
    if with_fields:
        from detmap.support.fields import columns_of

        others = [
            at
            for at in range(len(header))
            if at not in layout.box and header[at].lower() not in ("width", "height")
        ]
        records.fields = columns_of(table.select(others).take(rows).to_pylist())
    if label_at is None:
        _warn_of_unread_classes(records, table.take(rows), {*used})
    return records


def _name_classes(records: Records, column: Any, header: str) -> None:
    """Where one id has several names, as when two models' rows are joined, the names decide."""
    names = keys_in(column, header, [])
    pairs = Keys.of_rows(records.label, names).values
    named = [(key, name) for key, name in pairs if key is not None and name is not None]
    by_id = dict(pairs) | dict(named)
    if len(named) == len(dict(named)):
        records.categories = [{"id": k, "name": name} for k, name in by_id.items() if k is not None]
    elif names_classes(header):
        records.label = keys_in(column, header, records.faults)
        records.labels_are = "names"
        records.deviations.append(
            f"{records.source} gives one class id several names, so {show(header)} decides the class"
        )


def _in_split(splits: Keys, split: str, source: str) -> Bools:
    chosen = [folded(name) == folded(split) for name in splits.values]
    if not any(chosen):
        raise InputError(
            f"{source} has no split {show(split)}.\nChoose from {show_some(splits.values)}."
        )
    return np.asarray(splits.spread(chosen) == 1)


def _group_of(columns: dict[int, Any], layout: Layout) -> Keys | None:
    """A split counts only where there are several, since the other side seldom repeats it."""
    parts = {at: keys_in(columns[at], "", []) for at in layout.groups}
    parts = {at: keys for at, keys in parts.items() if at != layout.split or len(keys.values) > 1}
    if not parts:
        return None
    rows = Keys.of_rows(*parts.values())
    return Keys(rows.codes, ["/".join(map(str, row)) for row in rows.values])


def _describe_truth(
    records: Records, listed: Keys, columns: dict[int, Any], layout: Layout, boxed: Bools
) -> None:
    """An image is its id, with whatever tells two of one id apart: a group, or the file's name."""
    fields, group = layout.fields, _group_of(columns, layout)
    files = (
        keys_in(columns[fields["file_name"]], "", [], as_written=True)
        if "file_name" in fields
        else listed
    )
    images = Keys.of_rows(listed, group or Keys.same(len(listed.codes)), files)
    ids, groups, names = ([row[at] for row in images.values] for at in range(3))
    if len({*zip(ids, groups, strict=True)}) < len(ids) and None not in names:
        ids = names
    entries = catalogs.grouped_images(groups, ids) if group else [{"id": key} for key in ids]
    firsts = np.unique(images.codes, return_index=True)[1]
    for field in fields.keys() & {"image_width", "image_height"}:
        for entry, side in zip(
            entries,
            map(number, columns[fields[field]].take(as_arrow(firsts)).to_pylist()),
            strict=True,
        ):
            entry.update({field.removeprefix("image_"): side} if side > 0 else {})
    if "file_name" in fields:
        repeats = group and len(set(names)) < len(names)
        for entry, folder, name in zip(entries, groups, names, strict=True):
            entry["file_name"] = f"{folder}/{name}" if repeats and name else name
    records.image = Keys(
        images.codes[boxed],
        [None if key is None else e["id"] for key, e in zip(ids, entries, strict=True)],
    )
    records.images = list(
        {
            e["id"]: e for key, e in [*zip(ids, entries, strict=True)][::-1] if key is not None
        }.values()
    )
    records.complete, scores = False, records.numbers.get("score")
    if scores is not None and ((scores == 1) | np.isnan(scores)).all():
        del records.numbers["score"]  # Open Images gives each object a confidence of 1
    if layout.open_images and "iscrowd" in records.numbers:  # -1 is "unknown"
        records.numbers["iscrowd"] = np.maximum(records.numbers["iscrowd"], 0)


def _describe_detections(records: Records, columns: dict[int, Any], layout: Layout) -> None:
    fields, records.group = layout.fields, _group_of(columns, layout)
    if "file_name" in fields:
        named = (
            keys_in(columns[fields["file_name"]], "", [], as_written=True)
            if "image" in fields
            else None
        )
        records.file_name = named or records.image
    if {"image_width", "image_height"} <= fields.keys() and records.group is None:
        keys = records.file_name or records.image
        codes, firsts = np.unique(keys.codes, return_index=True)
        widths, heights = (
            map(number, columns[fields[f]].take(as_arrow(firsts)).to_pylist())
            for f in ("image_width", "image_height")
        )
        sizes = zip(codes.tolist(), widths, heights, strict=True)
        records.sizes = {keys.values[code]: (w, h) for code, w, h in sizes if w > 0 and h > 0}


def _warn_of_unread_classes(records: Records, table: Any, used: set[int]) -> None:
    """With no class column, look for one that has few values and varies within images."""
    images = len(np.unique(records.image.codes))
    for at, name in enumerate(table.column_names):
        column = table.column(at)
        if at not in used and not (
            pa.types.is_floating(column.type)
            or pa.types.is_nested(column.type)
            or pa.types.is_binary(column.type)
        ):
            keys = Keys.of(column.cast(pa.large_string()).to_pylist())
            varies = len(Keys.of_rows(records.image, keys).values) > images
            if (
                varies
                and len(keys.values) < len(records)
                and not any("." in str(v) for v in keys.values)
            ):
                records.warnings.append(
                    f"{records.source} has no class column, so all its boxes are of one class. If "
                    f"{show(name)} is the class ({show_some(keys.values, 3)}), name that column class."
                )
                return
