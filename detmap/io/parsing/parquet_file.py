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
    """The footer gives the size of all but repeated texts, which are measured while still packed."""
    footer = parquet.read_metadata(path)
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    prefixes = tuple(f"{name}." for name in columns)
    chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
    size = sum(chunk.total_uncompressed_size + _VALUE_BYTES * chunk.num_values for chunk in chunks)
    _check_size(path, size)
    texts = {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    }
    with parquet.ParquetFile(path, metadata=footer, read_dictionary=sorted(texts)) as file:
        for group in range(footer.num_row_groups if texts else 0):
            packed = file.read_row_group(group, sorted(texts)).columns
            size += sum(_text_bytes(part) for column in packed for part in column.chunks)
            _check_size(path, size)
    with parquet.ParquetFile(path, metadata=footer) as file:
        return file.read(columns)


def _check_size(path: str, size: int) -> None:
    if size > max(ALWAYS_READ_BYTES, MAX_GROWTH * os.path.getsize(path)):
        raise InputError(
            f"{path} unpacks to {size >> 20:,} MiB. The limit is {MAX_GROWTH} times a Parquet "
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
