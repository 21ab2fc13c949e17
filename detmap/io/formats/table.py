"""Tables with a row per box: CSV, TSV, Parquet, data frames, and JSON with an object per row."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.io.formats.source import Source
from detmap.io.parsing.table_layout import layout_of
from detmap.io.records import Records


def recognises(source: Source) -> bool:
    if source.form != "json":
        return True  # whatever no other format claims
    try:
        layout_of(list(dict.fromkeys(re.findall(r'"([^"]*)"\s*:', source.head))), source.name)
    except InputError:
        return False
    return '"category_id"' not in source.head or '"bbox"' not in source.head


def opened(source: Source) -> tuple[Any, Callable[[int], str]]:
    """An Arrow table, and how messages name one of its rows."""
    from detmap.io.parsing import table_files

    if source.form == "frame":
        return table_files.from_frame(source.given, source.name)
    if source.form == "json":
        return table_files.from_json(source.parsed, source.name)
    if source.form.startswith("parquet"):
        wanted = table_files.every_column if source.wants_fields else table_files.box_columns
        return table_files.from_parquet(source.paths, source.name, wanted)
    return table_files.from_delimited(Path(source.paths[0]), source.name)


def read(source: Source) -> Records:
    from detmap.io.parsing.table_rows import as_records

    return as_records(
        *opened(source),
        source.name,
        source.role,
        source.options.split,
        source.wants_fields,
        points=source.geometry == "point",
    )
