"""Reading a Parquet file, unless it would unpack to far more than it holds."""

from __future__ import annotations

import os
from typing import Any

from detmap.errors import InputError, import_extra

pa = import_extra("pyarrow", "tables")
pc = import_extra("pyarrow.compute", "tables")
parquet = import_extra("pyarrow.parquet", "tables")

ALWAYS_READ_BYTES = 128 << 20
MAX_GROWTH = 100
_VALUE_BYTES = 8


def column_names(path: str) -> list[str]:
    return list(parquet.read_schema(path).names)


def read(path: str, columns: list[str]) -> Any:
    with pa.OSFile(path) as stream:
        return read_groups(stream, path, columns)


def read_groups(stream: Any, name: str, columns: list[str], groups: range | None = None) -> Any:
    """The footer gives the size of all but repeated texts, which are measured while still packed."""
    stream.seek(0, os.SEEK_END)
    limit = max(ALWAYS_READ_BYTES, MAX_GROWTH * stream.tell())
    footer = parquet.read_metadata(stream)
    every = range(footer.num_row_groups)
    chunks = [g.column(at) for g in map(footer.row_group, every) for at in range(g.num_columns)]
    prefixes = tuple(f"{column}." for column in columns)
    chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
    size = sum(chunk.total_uncompressed_size + _VALUE_BYTES * chunk.num_values for chunk in chunks)
    _check_size(name, size, limit)
    texts = {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    }
    file = parquet.ParquetFile(stream, metadata=footer, read_dictionary=sorted(texts))
    for group in (groups or every) if texts else ():
        packed = file.read_row_group(group, sorted(texts)).columns
        size += sum(_text_bytes(part) for column in packed for part in column.chunks)
        _check_size(name, size, limit)
    file = parquet.ParquetFile(stream, metadata=footer)
    return file.read(columns) if groups is None else file.read_row_groups(groups, columns)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{name} unpacks to {size >> 20:,} MiB. The limit is {MAX_GROWTH} times a Parquet "
            f"file's size, or {ALWAYS_READ_BYTES >> 20} MiB.\n"
            "Check that it is the right file. If it is, save it as CSV."
        )


def _text_bytes(array: Any) -> int:
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if hasattr(array.type, "value_field"):
        return _text_bytes(array.values)
    if not pa.types.is_dictionary(array.type):
        return 0
    lengths = pc.binary_length(array.dictionary).take(array.indices)
    return int(pc.sum(lengths).as_py() or 0)
