"""Opening CSV, TSV and Parquet files, and data frames, as Arrow tables."""

from __future__ import annotations

import codecs
import csv
import re
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from detmap.errors import InputError, import_extra, show
from detmap.io.parsing.table_layout import header_likeness, layout_of
from detmap.support.parallel import thread_count

pa, arrow_csv = (import_extra(module, "tables") for module in ("pyarrow", "pyarrow.csv"))

_SEPARATORS = ",;\t| "
_HEADER_SEARCH_LINES = 100
_LONGEST_HEADER = 1 << 16
_LONGEST_ROW = 1 << 30

Opened = tuple[Any, Callable[[int], str]]  # a table, and how to name one of its rows


def from_frame(frame: Any, source: str) -> Opened:
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{source} cannot be read as a table: {error}.\nGive each column one type."
        ) from error
    return table, lambda row: f"{source}, row {row + 1}"


def box_columns(names: list[str], source: str) -> list[str]:
    """The columns worth reading. With no class among them, any other may turn out to be it."""
    layout = layout_of(names, source)
    used = sorted({*layout.fields.values(), *layout.box, *layout.groups})
    return names if layout.labels_are == "absent" else [names[at] for at in used]


def every_column(names: list[str], source: str) -> list[str]:
    return names


def from_json(rows: Any, source: str) -> Opened:
    rows = rows if isinstance(rows, list | tuple) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{source} is not a list of objects.\nGive an object per row.")
    names = dict.fromkeys(name for row in rows for name in row)
    return from_frame({name: [row.get(name) for row in rows] for name in names}, source)


def from_parquet(
    paths: list[str], source: str, wanted: Callable[[list[str], str], list[str]] = box_columns
) -> Opened:
    from detmap.io.parsing import parquet_file

    tables = []
    for path in paths:
        try:
            tables.append(parquet_file.read(path, wanted(parquet_file.column_names(path), source)))
        except pa.ArrowException as error:
            raise InputError(
                f"cannot read {path} as Parquet: {error}\nWrite or copy it again."
            ) from error
    try:
        return from_frame(pa.concat_tables(tables, promote_options="permissive"), source)
    except pa.ArrowException as error:
        raise InputError(
            f"the files of {source} do not fit together: {error}.\nGive them one schema."
        ) from error


def from_delimited(path: Path, source: str, *, boxes: bool = True) -> Opened:
    """Read every column as text, so that ids keep their digits and each bad value can be named."""
    try:
        skipped, separator, header = _find_header(path, source, boxes=boxes)
        if boxes and "predictionstring" not in re.sub(r"[\W_]", "", "".join(header).lower()):
            layout_of(header, source)
        numbered = list(map(str, range(len(header))))
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            ragged.append(row)
            return "error" if row.text.strip(_SEPARATORS + '"\r') else "skip"

        def read(*, threads: bool, block: int | None = None) -> Any:
            return arrow_csv.read_csv(
                path,
                arrow_csv.ReadOptions(
                    skip_rows=skipped, column_names=numbered, use_threads=threads, block_size=block
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=None if threads else on_ragged_row,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.large_string())),
            )

        try:
            try:
                table = read(threads=thread_count() > 1)
            except pa.ArrowInvalid:
                # Only a serial read knows the number of a row. A long row needs a block to fit it.
                ragged.clear()
                table = read(threads=False, block=min(path.stat().st_size + 1, _LONGEST_ROW))
        except pa.ArrowInvalid as error:
            if not ragged:
                raise
            row = ragged[-1]
            raise InputError(
                f"{source}, line {row.number}: {show(row.text)} has {row.actual_columns} cells, "
                f"but the header has {len(header)}.\n"
                f"Complete or remove the row, and quote any cell that holds {separator!r}."
            ) from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not a UTF-8 table: {error}.\nSave it as CSV UTF-8."
        ) from error
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{source} cannot be read as a table: {error}.\n"
            f"Check that each quote is closed. The limit for one row is {_LONGEST_ROW >> 30} GiB."
        ) from error

    def locate(row: int) -> str:
        line = skipped + row + 2
        for blank in ragged:
            line += blank.number <= line
        return f"{source}, line {line}"

    return table.slice(1).rename_columns(header), locate


def _find_header(path: Path, source: str, *, boxes: bool) -> tuple[int, str, list[str]]:
    """The header is the line, and the way to split it, that gives the most known names."""
    with open(path, encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_HEADER), ""), _HEADER_SEARCH_LINES))
    with open(path, "rb") as raw:  # Arrow cannot report a ragged row that is not UTF-8
        deque(codecs.iterdecode(iter(lambda: raw.read(1 << 18), b""), "utf-8"), maxlen=0)
    splits = [
        (number, separator, next(csv.reader([line.rstrip("\n")], delimiter=separator), []))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    best = max(
        splits,
        key=lambda split: (header_likeness(split[2]), not boxes and len(split[2]) > 1),
        default=None,
    )
    if best is None or header_likeness(best[2]) < 1 + (
        boxes and "prediction" not in "".join(best[2]).lower()
    ):
        start = f"starts with {show(lines[0].strip())}" if lines else "is empty"
        if not boxes:
            raise InputError(
                f"{source} {start}.\nGive it a header row, with image_id or file_name."
            )
        raise InputError(
            f"{source} {start}, which is no format that detmap knows.\n"
            "Give a table a header row, such as image_id,class,xmin,ymin,xmax,ymax,score. For a "
            "text file per image, give their folder."
        )
    return best
