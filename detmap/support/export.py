"""Columns, as CSV, as JSON or as a data frame."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from detmap.errors import import_extra
from detmap.support.atomic import replacing

Columns = Mapping[str, Any]  # a list or an array per column
_ROWS_AT_ONCE = 50_000


def of_rows(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in names}


def as_frame(columns: Columns) -> Any:
    return import_extra("pandas", "tables").DataFrame(columns)


def write_csv(columns: Columns, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.writelines(csv_lines(columns))


def csv_lines(columns: Columns) -> Iterator[bytes]:
    def written(rows: Iterable[Iterable[object]]) -> bytes:
        csv.writer(text := io.StringIO(newline="")).writerows(rows)
        return text.getvalue().encode("utf-8", "backslashreplace")

    yield written([map(_as_cell, columns)])
    for first in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        parts = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in columns.values())
        yield written(zip(*parts, strict=True))


def json_rows(columns: Columns, others: Sequence[dict[str, Any]] | None = None) -> Iterator[bytes]:
    """Columns of arrays, as a list with an object per row. `others` has each row's further keys."""
    yield b"["
    for first in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        lists = [column[part].tolist() for column in columns.values()]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
        if others:
            rows = [row | own | row for row, own in zip(rows, others[part], strict=True)]
        yield ((", " if first else "") + json.dumps(rows, default=_as_json)[1:-1]).encode()
    yield b"]"


def write_data_set(
    path: str | os.PathLike[str],
    sections: Mapping[str, Any],
    annotations: Columns,
    others: Sequence[dict[str, Any]] | None = None,
) -> None:
    with replacing(path) as file:
        file.write(json.dumps(sections, default=_as_json)[:-1].encode() + b', "annotations": ')
        file.writelines(json_rows(annotations, others))
        file.write(b"}\n")


def _as_json(value: Any) -> Any:
    """What a user built in Python may hold arrays, and the bytes of an RLE."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def yolo_line(label: object, numbers: Iterable[float]) -> str:
    return " ".join([str(label), *(f"{number:.10g}" for number in numbers)])


def safe_paths(paths: Sequence[Sequence[str]]) -> list[str]:
    """Join each one's parts with slashes, in characters that any file system takes, and no two alike."""
    taken: dict[str, str] = {}
    for parts in paths:
        plain = path = "/".join(
            re.sub(r"[^\w-]+", "_", part).strip("_")[:100] or "_" for part in parts
        )
        for number in count(2):
            if path.lower() not in taken:
                break
            path = f"{plain}_{number}"
        taken[path.lower()] = path
    return list(taken.values())


def _cells(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray) or column.dtype == object:
        return list(map(_as_cell, column))
    return as_list(column)


def as_list(column: Any) -> list[Any]:
    """NaN becomes None."""
    cells = (
        np.where(np.isnan(column), np.array(None), column) if column.dtype.kind == "f" else column
    )
    return list(cells.tolist())


def from_cell(text: str) -> str:
    """Undo what keeps a spreadsheet from running it."""
    return text[1:] if text == _as_cell(text[1:]) != text[1:] else text


def _as_cell(value: object) -> object:
    """Keep a spreadsheet from running a user's text as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
