"""Cutting Parquet and JSON Lines into pieces that workers read on their own."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
from fsspec.core import url_to_fs
from fsspec.utils import read_block

from detmap.errors import InputError
from detmap.io.parsing import parquet_file
from detmap.io.parsing.parquet_file import pa, parquet
from detmap.io.parsing.table_files import box_columns
from detmap.io.parsing.table_layout import Layout, layout_of
from detmap.support.run_files import note_read

ROWS_PER_PIECE = 1 << 20
BYTES_PER_PIECE = 48 << 20
_LONGEST_FIRST_LINE = 1 << 22


class RowGroups(NamedTuple):
    url: str
    name: str
    groups: range
    rows: int


class TablePiece(NamedTuple):
    """Neighbouring row groups, of one Parquet file or several."""

    parts: list[RowGroups]
    layout: Layout

    @property
    def name(self) -> str:
        return self.parts[0].name

    def table(self, *, every_column: bool) -> Any:
        tables = []
        try:
            for part in self.parts:
                with fsspec.open(part.url) as stream:
                    names = parquet.read_schema(stream).names
                    columns = names if every_column else box_columns(names, part.name)
                    tables.append(parquet_file.read_groups(stream, part.name, columns, part.groups))
            return pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"cannot read {part.name} as Parquet: {error}\n"
                "Write it again, with the schema of the other files."
            ) from error


class LinesPiece(NamedTuple):
    url: str
    name: str
    start: int
    length: int | None  # None for all of the file

    def saved(self, folder: tempfile.TemporaryDirectory[str]) -> Path:
        with fsspec.open(self.url, compression="infer") as stream:
            text = read_block(stream, self.start, self.length, b"\n")
        path = Path(folder.name, "piece.jsonl")
        path.write_bytes(text if text.strip() else b"[]")
        return path


Piece = TablePiece | LinesPiece


def pieces_of(given: Any) -> Sequence[Piece]:
    """In order. There are none unless it is Parquet or JSON Lines, with a row for each box."""
    if not isinstance(given, str | os.PathLike):
        return []
    files, path = url_to_fs(os.fspath(given))
    names = files.find(path) if files.exists(path) else files.glob(path)
    names = sorted(name for name in names if not name.rpartition("/")[2].startswith((".", "_")))
    urls = {name: files.unstrip_protocol(name) for name in names}
    if names and all(files.cat_file(name, 0, 4) == b"PAR1" for name in names):
        pieces: Sequence[Piece] = _of_tables(urls)
    elif all(map(_has_a_box_per_line, urls.values())):
        pieces = [
            piece for name in names for piece in _of_lines(urls[name], name, files.size(name))
        ]
    else:
        pieces = []
    if pieces:
        note_read(*names)
    return pieces


def _of_tables(urls: dict[str, str]) -> list[TablePiece]:
    groups: list[RowGroups] = []
    columns: dict[str, None] = {}
    try:
        for name, url in urls.items():
            with fsspec.open(url) as stream:
                footer = parquet.read_metadata(stream)
            columns |= dict.fromkeys(footer.schema.to_arrow_schema().names)
            sizes = (footer.row_group(at).num_rows for at in range(footer.num_row_groups))
            groups += [RowGroups(url, name, range(at, at + 1), n) for at, n in enumerate(sizes)]
        layout = layout_of(list(columns), name)
    except (pa.ArrowException, InputError):
        return []  # the ordinary readers know other layouts, and what to say of none
    before = np.cumsum([0, *(group.rows for group in groups)]).tolist()
    runs = groupby(range(len(groups)), key=lambda at: before[at] // ROWS_PER_PIECE)
    return [TablePiece(list(_by_file([groups[at] for at in run])), layout) for _, run in runs]


def _by_file(groups: list[RowGroups]) -> Iterator[RowGroups]:
    for _, same_file in groupby(groups, key=lambda group: group.url):
        own = list(same_file)
        span = range(own[0].groups.start, own[-1].groups.stop)
        name = f"{own[0].name} from row group {span.start + 1}" if span.start else own[0].name
        yield RowGroups(own[0].url, name, span, sum(group.rows for group in own))


def _has_a_box_per_line(url: str) -> bool:
    with fsspec.open(url, compression="infer") as stream:
        line = stream.read(_LONGEST_FIRST_LINE).decode("utf-8-sig", "replace").lstrip()
    if not line:
        return ".json" in url
    try:
        record = json.loads(line.partition("\n")[0])
        if not isinstance(record, dict):
            return False
        return {"image_id", "category_id"} <= record.keys() or bool(layout_of([*record], url))
    except (ValueError, RecursionError, InputError):
        return False


def _of_lines(url: str, name: str, size: int) -> list[LinesPiece]:
    if name.endswith(".gz") or size <= BYTES_PER_PIECE:
        return [LinesPiece(url, name, 0, None)]
    starts = enumerate(range(0, size, BYTES_PER_PIECE), start=1)
    return [LinesPiece(url, f"{name}, part {n}", start, BYTES_PER_PIECE) for n, start in starts]
