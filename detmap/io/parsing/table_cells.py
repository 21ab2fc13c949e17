"""The cells of an Arrow table, as ids and numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, import_extra, show
from detmap.io import values
from detmap.io.parsing.arrow import as_mask, as_numpy, as_texts
from detmap.io.records import Fault
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Floats2D
from detmap.support.scalars import number
from detmap.support.spelling import canonical

pa, pc = (import_extra(module, "tables") for module in ("pyarrow", "pyarrow.compute"))

_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None"]
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS_POINT = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def as_keys(table: Any, keys: list[int], source: str) -> tuple[Array, list[Keys]]:
    """The rows that are not empty, and their columns as distinct values. Those at `keys` hold ids."""
    header = table.column_names
    columns = [tidy(table.column(at), name, source) for at, name in enumerate(header)]
    filled = ~np.logical_and.reduce([is_missing(column, blank_only=True) for column in columns])
    found = []
    for at, column in enumerate(column.filter(filled) for column in columns):
        if at in keys:
            found.append(keys_in(column, header[at], []))
        elif hasattr(column.type, "value_field"):
            found.append(Keys.of([tuple(map(str, cell or ())) for cell in column.to_pylist()]))
        else:
            encoded = column.dictionary_encode(null_encoding="encode")
            cells = [None if cell == "" else cell for cell in encoded.dictionary.to_pylist()]
            found.append(Keys(np.array(encoded.indices, np.int32), cells))
    return np.flatnonzero(filled), found


def each_column(work: Callable[[Any], Any], columns: list[Any]) -> list[Any]:
    return list(parallel.stream(work, columns, "reading"))


def is_text(column: Any) -> bool:
    return bool(pa.types.is_large_string(column.type))


def tidy(column: Any, name: str, source: str) -> Any:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).combine_chunks()
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return column.cast(pa.float64()).combine_chunks()
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or hasattr(kind, "value_field"):
        return column.cast(kind).combine_chunks()
    raise InputError(f"{source}: the column {show(name)} holds {kind}.\nGive numbers or text.")


def is_missing(column: Any, *, blank_only: bool = False) -> Bools:
    missing = as_mask(column.is_null(nan_is_null=True))
    if is_text(column):
        missing = missing | as_mask(
            pc.is_in(column, as_texts(_MISSING[: 1 if blank_only else None]))
        )
    return missing


def keys_in(column: Any, name: str, faults: list[Fault], *, as_written: bool = False) -> Keys:
    """Text that is all whole numbers becomes numbers, so that it sorts as it would in JSON.

    `as_written` keeps numbers with zeros before them, which may be the stems of files.
    """
    if hasattr(column.type, "value_field"):
        return values.key_column(column.to_pylist(), name, faults)
    encoded = column.dictionary_encode(null_encoding="encode")
    written = [None if value == "" else value for value in encoded.dictionary.to_pylist()]
    numbers = list(map(canonical, written))
    padded = as_written and any(isinstance(key, str) and key[:1] == "0" != key for key in written)
    ids = written if padded or str in set(map(type, numbers)) else numbers
    distinct = values.key_column(ids, name, [])
    keys = Keys(distinct.codes[as_numpy(encoded.indices, np.int32)], distinct.values)
    if None in keys.values:
        wrong = keys.codes == keys.values.index(None)
        values.note(faults, wrong, _shown(column, name), "Give a whole number or text")
    return keys


def _cast(column: Any) -> Floats | None:
    """None if some text is no plain number."""
    try:
        cast = column.cast(pa.float64(), safe=False)
        numbers = as_numpy(cast, np.float64)
        return np.where(as_mask(cast.is_null()), np.nan, numbers) if cast.null_count else numbers
    except pa.ArrowNotImplementedError:
        return np.full(len(column), np.nan)
    except pa.ArrowInvalid:
        return None


def _shown(column: Any, name: str) -> Callable[[int], str]:
    return lambda row: f"{name} is {show(column[row].as_py())}"


class Numbers:
    """Reads a table's numbers. A comma is a decimal mark if some cell can mean nothing else."""

    def __init__(self, columns: list[Any], faults: list[Fault]) -> None:
        self._columns, self._faults = [column for column in columns if is_text(column)], faults
        self._plain = dict(
            zip(map(id, self._columns), each_column(_cast, self._columns), strict=True)
        )
        self.doubts: list[tuple[int, str]] = []

    def _matching(self, pattern: str) -> list[Bools]:
        return [as_mask(pc.match_substring_regex(column, pattern)) for column in self._columns]

    @cached_property
    def _has_decimal_commas(self) -> bool:
        if all(numbers is not None for numbers in self._plain.values()):
            return False
        return bool(
            np.greater(self._matching(_DECIMAL_COMMA), self._matching(_COULD_BE_THOUSANDS)).any()
        )

    def column(self, column: Any, name: str, *, required: bool = False) -> Floats:
        numbers = self._floats(column, flag=name in values.FLAGS)
        if (wrong := np.isnan(numbers)).any():
            remedy = "Write a plain number there, with one decimal mark throughout "
            remedy += "and no unit or thousands mark"
            values.note(
                self._faults, wrong & (required | ~is_missing(column)), _shown(column, name), remedy
            )
        elif required and is_text(column):
            self._doubt_thousands(column, name, numbers)
        return numbers

    def _doubt_thousands(self, column: Any, name: str, numbers: Floats) -> None:
        """Among whole pixels, 1.100 is more likely 1100 than 1.1."""
        broken = numbers != numbers.round()
        if (
            broken.any()
            and not broken.all()
            and numbers[broken].max() < 10 < numbers[~broken].min()
        ):
            cells = column.filter(broken)
            if as_mask(pc.match_substring_regex(cells, _THOUSANDS_POINT)).all():
                self.doubts.append((int(broken.argmax()), f"{name} is {show(cells[0].as_py())}"))

    def _floats(self, column: Any, *, flag: bool = False) -> Floats:
        if is_text(column) and self._has_decimal_commas:
            # Beside decimal commas, 1.100 is not 1.1.
            column = pc.replace_substring(
                pc.replace_substring_regex(column, _THOUSANDS_POINT, "x"), ",", "."
            )
        numbers = self._plain[id(column)] if id(column) in self._plain else _cast(column)
        if numbers is not None:
            return numbers
        encoded = column.dictionary_encode(null_encoding="encode")
        distinct = [number(text, flag=flag) for text in encoded.dictionary.to_pylist()]
        return np.take(np.array(distinct, np.float64), as_numpy(encoded.indices, np.int32))

    def listed_boxes(self, column: Any) -> Floats2D:
        lists = column
        if is_text(column):
            lists = pc.split_pattern_regex(pc.utf8_trim(column, "[]() "), r"\s*[,;]\s*|\s+")
        boxes = np.full((len(column), 4), np.nan)
        if hasattr(lists.type, "value_field"):
            whole = as_mask(pc.equal(pc.list_value_length(lists), 4))
            boxes[whole] = self._floats(pc.list_flatten(lists.filter(whole))).reshape(-1, 4)
        wrong = np.isnan(boxes).any(axis=1)
        values.note(self._faults, wrong, _shown(column, "bbox"), "Give four numbers")
        return boxes
