"""Numbers and ids, however they were written or wrapped."""

from __future__ import annotations

import math
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from detmap.support.dtypes import Floats

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WORDS |= dict.fromkeys(["unspecified", "unknown", "none", ""], 0.0)
_PLAIN_NUMBERS = {int, float, np.float32, np.float64, np.int32, np.int64}


def plain(value: Any) -> Any:
    """Unwrap a NumPy or torch value."""
    return value.tolist() if hasattr(value, "tolist") else value


def number(value: Any, *, flag: bool = False) -> float:
    """Read a number, quoted or not. NaN for anything else."""
    if type(value) is float:
        return value
    value = plain(value)
    if flag and isinstance(value, str):
        value = _WORDS.get(value.strip().lower(), value)
    if isinstance(value, bool) and not flag:
        return math.nan
    if "_" in value if isinstance(value, str) else not isinstance(value, int | Real):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def as_id(value: Any) -> int | str | None:
    """An id is a whole number or text. None for anything else."""
    value = plain(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def plain_numbers(values: list[Any], *others: type) -> Floats | None:
    kinds = set(map(type, values))
    if kinds <= {*_PLAIN_NUMBERS, *others}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    if kinds == {str} and "_" not in "".join(values):
        with suppress(ValueError):
            return np.array(list(map(float, values)))
    return None


def as_numbers(values: list[Any], *, flags: bool = False) -> Floats:
    """NaN for whatever is no number."""
    column = plain_numbers(values, type(None))
    if column is None:
        return np.array([number(value, flag=flags) for value in values], np.float64)
    return column
