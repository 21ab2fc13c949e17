"""A kernel's annotations, read by name, are its one signature."""

from __future__ import annotations

from typing import Any

# Annotation -> (dtype, dimensions). Arrays are C-contiguous; no dimensions means a scalar.
LAYOUTS = {
    "Bools": ("bool", 1),
    "Bytes": ("uint8", 1),
    "Bytes2D": ("uint8", 2),
    "Floats": ("float64", 1),
    "Floats2D": ("float64", 2),
    "Floats3D": ("float64", 3),
    "Indices": ("int32", 1),
    "Indices2D": ("int32", 2),
    "Ints": ("int64", 1),
    "Ints2D": ("int64", 2),
    "Ints3D": ("int64", 3),
    "Singles3D": ("float32", 3),
    "Words": ("uint64", 1),
    "Words2D": ("uint64", 2),
    "Single": ("float32", 0),
    "Word": ("uint64", 0),
    "bool": ("int64", 0),
    "int": ("int64", 0),
    "float": ("float64", 0),
}


def parameters(function: Any) -> list[tuple[str, int]]:
    return [LAYOUTS[kind] for name, kind in function.__annotations__.items() if name != "return"]


def symbol(function: Any) -> str:
    """The name of a kernel in object code and in the cache."""
    return f"{function.__module__.rpartition('.')[2]}__{function.__name__}"
