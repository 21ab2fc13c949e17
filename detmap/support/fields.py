"""The extra fields of annotations and images, as columns. They are read only if a rule asks for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detmap.support.dtypes import Array

_READ_ALREADY = "segmentation", "id", "image_id", "category_id"
_PLAIN = str, int, float, np.generic


def columns_of(rows: Sequence[Any]) -> dict[str, Array]:
    """A field within another is `outer.inner`. One within `attributes` also has its own name."""
    rows = [row if isinstance(row, Mapping) else {} for row in rows]
    columns = {}
    for name in sorted(set().union(*rows) - {*_READ_ALREADY}, key=str):
        values = [row.get(name) for row in rows]
        kinds = set(map(type, values))
        if any(issubclass(kind, Mapping) for kind in kinds):
            inner = [value if isinstance(value, Mapping) else {} for value in values]
            for key in set().union(*inner):
                column = _column([own.get(key) for own in inner])
                columns[f"{name}.{key}"] = column
                if name == "attributes":
                    columns.setdefault(str(key), column)
        elif any(issubclass(kind, _PLAIN) for kind in kinds):
            columns[str(name)] = _column(values)
    return columns


def _column(values: list[Any]) -> Array:
    if set(map(type, values)) <= {bool, float}:
        return np.array(values, np.float64)
    return np.array([value if isinstance(value, _PLAIN) else None for value in values], object)
