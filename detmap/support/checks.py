"""Turning the arrays that callers pass into checked NumPy columns."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.support.dtypes import Array, Floats


def as_array(values: Any, name: str) -> Array:
    """Accept lists, arrays and torch tensors on any device, without importing torch."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
        values = values.numpy()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"{name} has rows of different lengths. Give a rectangular array."
        ) from error


def as_column(values: Any, name: str, length: int | None = None) -> Array:
    column = as_array(values, name)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1 or length not in (None, len(column)):
        wanted = "n" if length is None else length
        raise InputError(f"{name} has shape {column.shape}. Give one value per row: ({wanted},).")
    return column


def as_floats(values: Array, name: str) -> Floats:
    try:
        return np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error


def finite_column(values: Any, name: str, length: int | None = None) -> Floats:
    column = as_floats(as_column(values, name, length), name)
    if not np.isfinite(column).all():
        row = int(np.argmin(np.isfinite(column)))
        raise InputError(f"{name}[{row}] is {column[row]}. Remove that row, or fix what made it.")
    return column


def check_choice(value: object, choices: Any, name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {show(value)}. Choose from {', '.join(choices)}.")


def check_count(value: object, name: str, *, least: int = 0) -> None:
    if not (isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least):
        raise InputError(f"{name} is {show(value)}. Give a whole number from {least} up.")


def check_share(value: object, name: str) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is {show(value)}. Give a number from 0 to 1: write 90% as 0.9.")
