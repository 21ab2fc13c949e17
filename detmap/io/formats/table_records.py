"""From an Arrow table to `Records`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detmap.errors import InputError, show
from detmap.io import values
from detmap.io.formats.columns import keys_of
from detmap.io.parsing.table_layout import layout_of
from detmap.io.records import Fault, Keys, Records, Role
from detmap.io.spelling import canonical
from detmap.support.dtypes import Array, Bools, Floats, Floats2D

_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None"]
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def read(table: Any, locate: Callable[[int], str], source: str, role: Role) -> Records:
    header = table.column_names
    layout = layout_of(header, source)
    used = {
        at: _tidy(table.column(at), header[at], source)
        for at in {*layout.fields.values(), *layout.box}
    }
    image_at, label_at = (
        layout.fields.get(a, layout.fields.get(b, 0))
        for a, b in (("image", "file_name"), ("label", "name"))
    )

    # A row with an image and nothing else stands for an image without boxes.
    boxless = np.logical_and.reduce([_is_missing(used[at]) for at in (*layout.box, label_at)])
    filled = ~(boxless & _is_missing(used[image_at]))
    if _is_text(first_side := used[layout.box[0]]):  # a header comes again where files were joined
        filled &= ~_mask(pc.equal(first_side, header[layout.box[0]].strip()))
    if not filled.all():
        used, boxless = {at: column.filter(filled) for at, column in used.items()}, boxless[filled]
    every = {field: used[at] for field, at in layout.fields.items()}
    kept = {at: column.filter(~boxless) for at, column in used.items()} if boxless.any() else used
    rows = np.flatnonzero(filled)[~boxless]

    def place(row: int) -> str:
        return locate(int(rows[row]))

    faults: list[Fault] = []
    reader = _Numbers([kept[at] for at in kept if at not in (image_at, label_at)], faults)
    listed = _keys(used[image_at], header[image_at], [])
    image = Keys(listed.codes[~boxless], listed.values)
    if (
        lacking := _is_missing(kept[image_at], blank_only=True)
        | (image.spread([key is None for key in image.values]) == 1)
    ).any():
        faults.append(
            Fault(
                np.flatnonzero(lacking),
                lambda row: f"{header[image_at]} is missing or no id",
                "Name the image",
            )
        )
    if len(layout.box) == 1:
        boxes = reader.listed_boxes(kept[layout.box[0]])
    else:
        boxes = np.column_stack(
            [reader.column(kept[at], header[at], required=True) for at in layout.box]
        )
    label = _keys(kept[label_at], header[label_at], faults)
    records = Records(
        source,
        role,
        image,
        label,
        boxes,
        format="table",
        box_format=layout.box_format,
        faults=faults,
        locator=place,
    )
    records.normalized = layout.open_images and bool(np.nanmax(boxes, initial=0) <= 1.5)
    for name in ("score",) if role == "detection" else ("score", "area", *values.FLAGS):
        if name in layout.fields:
            records.numbers[name] = reader.column(kept[layout.fields[name]], name)
    if role == "annotation":
        _describe_images(records, listed, every)
        scores = records.numbers.get("score")
        if scores is not None and ((scores == 1) | np.isnan(scores)).all():
            del records.numbers["score"]  # Open Images gives each object a confidence of 1
        if layout.open_images and "iscrowd" in records.numbers:
            records.numbers["iscrowd"] = np.maximum(
                records.numbers["iscrowd"], 0
            )  # -1 is "unknown"
    elif {"image", "file_name"} <= layout.fields.keys():
        records.file_name = _keys(kept[layout.fields["file_name"]], "file_name", [])
    elif "file_name" in layout.fields:
        records.file_name = image
    if {"label", "name"} <= layout.fields.keys():
        names = _keys(kept[layout.fields["name"]], "name", [])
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


def as_keys(table: Any, keys: list[int], source: str) -> tuple[Array, list[Keys]]:
    """The rows that are not empty, and their columns as distinct values. Those at `keys` hold ids."""
    header = table.column_names
    columns = [_tidy(table.column(at), name, source) for at, name in enumerate(header)]
    filled = ~np.logical_and.reduce([_is_missing(column, blank_only=True) for column in columns])
    found = []
    for at, column in enumerate(column.filter(filled) for column in columns):
        if at in keys:
            found.append(_keys(column, header[at], []))
        elif hasattr(column.type, "value_field"):
            found.append(Keys.of([tuple(map(str, cell or ())) for cell in column.to_pylist()]))
        else:
            encoded = column.dictionary_encode(null_encoding="encode")
            cells = [None if cell == "" else cell for cell in encoded.dictionary.to_pylist()]
            found.append(Keys(np.array(encoded.indices, np.int32), cells))
    return np.flatnonzero(filled), found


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


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_large_string(column.type))


def _mask(flags: Any) -> Bools:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False), bool)


def _tidy(column: Any, name: str, source: str) -> Any:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if any(
        test(kind)
        for test in (
            pa.types.is_string,
            pa.types.is_large_string,
            pa.types.is_string_view,
            pa.types.is_null,
        )
    ):
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).combine_chunks()
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return column.cast(pa.float64()).combine_chunks()
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or hasattr(kind, "value_field"):
        return column.cast(kind).combine_chunks()
    raise InputError(f"{source}: the column {show(name)} holds {kind}.\nGive numbers or text.")


def _is_missing(column: Any, *, blank_only: bool = False) -> Bools:
    missing = _mask(column.is_null(nan_is_null=True))
    if _is_text(column):
        missing = missing | _mask(
            pc.is_in(column, pa.array(_MISSING[: 1 if blank_only else None], column.type))
        )
    return missing


def _keys(column: Any, name: str, faults: list[Fault]) -> Keys:
    """Text that is all whole numbers becomes numbers, so that it sorts as it would in JSON."""
    if hasattr(column.type, "value_field"):
        return values.key_column(column.to_pylist(), name, faults)
    encoded = column.dictionary_encode(null_encoding="encode")
    written = [None if value == "" else value for value in encoded.dictionary.to_pylist()]
    numbers = list(map(canonical, written))
    ids = written if str in set(map(type, numbers)) else numbers
    distinct = keys_of(np.array(ids, object), name, [])
    keys = Keys(distinct.codes[encoded.indices.to_numpy()], distinct.values)
    if None in keys.values and len(rows := np.flatnonzero(keys.codes == keys.values.index(None))):
        faults.append(
            Fault(
                rows,
                lambda row: f"{name} is {show(column[row].as_py())}",
                "Give a whole number or text",
            )
        )
    return keys


class _Numbers:
    """Reads a table's numbers. A comma is a decimal mark if some cell can mean nothing else."""

    def __init__(self, columns: list[Any], faults: list[Fault]) -> None:
        self._columns, self._faults = [column for column in columns if _is_text(column)], faults

    def _has_decimal_commas(self) -> bool:
        return any(
            (
                _mask(pc.match_substring_regex(c, _DECIMAL_COMMA))
                & ~_mask(pc.match_substring_regex(c, _COULD_BE_THOUSANDS))
            ).any()
            for c in self._columns
        )

    def column(self, column: Any, name: str, *, required: bool = False) -> Floats:
        numbers, missing = self._floats(column, flag=name in values.FLAGS), _is_missing(column)
        if len(rows := np.flatnonzero(np.isnan(numbers) & (required | ~missing))):
            remedy = (
                "Write a plain number there, with a point for decimals and no unit or thousands "
                "mark"
            )
            self._faults.append(
                Fault(rows, lambda row: f"{name} is {show(column[row].as_py())}", remedy)
            )
        return numbers

    def _floats(self, column: Any, *, flag: bool = False) -> Floats:
        try:
            return np.asarray(
                column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.float64
            )
        except pa.ArrowNotImplementedError:
            return np.full(len(column), np.nan)
        except pa.ArrowInvalid:
            if self._has_decimal_commas():
                column = pc.replace_substring(column, ",", ".")
        encoded = column.dictionary_encode(null_encoding="encode")
        distinct = [values.number(text, flag=flag) for text in encoded.dictionary.to_pylist()]
        return np.take(np.array(distinct, np.float64), np.asarray(encoded.indices))

    def listed_boxes(self, column: Any) -> Floats2D:
        lists = column
        if _is_text(column):
            lists = pc.split_pattern_regex(pc.utf8_trim(column, "[]() "), r"\s*[,;]\s*|\s+")
        boxes = np.full((len(column), 4), np.nan)
        if hasattr(lists.type, "value_field"):
            whole = _mask(pc.equal(pc.list_value_length(lists), 4))
            boxes[whole] = self._floats(pc.list_flatten(lists.filter(whole))).reshape(-1, 4)
        if len(rows := np.flatnonzero(np.isnan(boxes).any(axis=1))):
            self._faults.append(
                Fault(rows, lambda row: f"bbox is {show(column[row].as_py())}", "Give four numbers")
            )
        return boxes
