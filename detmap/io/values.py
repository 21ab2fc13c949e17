"""Turning parsed values into columns, and noting those that are not what they should be."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from detmap.errors import show
from detmap.geometry.spec import spec_of
from detmap.io.records import Fault, Keys
from detmap.support.dtypes import Floats, Floats2D

FLAGS = ("iscrowd", "ignore", "difficult")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WORDS |= dict.fromkeys(["unspecified", "unknown", "none", ""], 0.0)
_PLAIN_NUMBERS = {int, float, np.float32, np.float64, np.int32, np.int64}


def numbers_of(role: str, geometry: str) -> tuple[str, ...]:
    """The fields that are read as one number each."""
    if role == "detection":
        return ("score",)
    return "score", "area", *spec_of(geometry).numbers, *FLAGS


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


def number_column(values: list[Any], name: str, faults: list[Fault]) -> Floats:
    """NaN stands for None."""
    column = _plain_numbers(values, type(None))
    if column is None:
        column = np.array([number(value, flag=name in FLAGS) for value in values], np.float64)
    wrong = [row for row in np.flatnonzero(np.isnan(column)).tolist() if values[row] is not None]
    note(faults, wrong, lambda row: f"{name} is {_shown(values[row])}", "Write a number there")
    return column


def box_column(values: list[Any], faults: list[Fault], *, optional: bool = False) -> Floats2D:
    if optional and set(map(type, values)) <= {type(None)}:
        return np.full((len(values), 4), np.nan)
    if set(map(type, values)) <= {list, tuple} and set(map(len, values)) <= {4}:
        column = _plain_numbers(list(chain.from_iterable(values)))
        if column is not None:
            return column.reshape(-1, 4)
    boxes = np.array([_box(value) for value in values], np.float64)
    wrong = np.flatnonzero(np.isnan(boxes).any(axis=1)).tolist()
    wrong = [row for row in wrong if not optional or plain(values[row]) not in (None, [])]
    note(faults, wrong, lambda row: f"bbox is {_shown(values[row])}", "Give four numbers")
    return boxes


def key_column(values: list[Any], name: str, faults: list[Fault]) -> Keys:
    if set(map(type, values)) <= {int, str}:
        return Keys.of(values)
    ids = [as_id(value) for value in values]
    wrong = [row for row, value in enumerate(ids) if value is None]
    note(
        faults, wrong, lambda row: f"{name} is {_shown(values[row])}", "Give a whole number or text"
    )
    return Keys.of(ids)


def as_id(value: Any) -> int | str | None:
    """An id is a whole number or text. None for anything else."""
    value = plain(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def _plain_numbers(values: list[Any], *others: type) -> Floats | None:
    kinds = set(map(type, values))
    if kinds <= {*_PLAIN_NUMBERS, *others}:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    if kinds == {str} and "_" not in "".join(values):
        with suppress(ValueError):
            return np.array(list(map(float, values)))
    return None


def _box(value: Any) -> list[float]:
    value = plain(value)
    if isinstance(value, list | tuple) and len(value) == 4:
        return [number(side) for side in value]
    return [math.nan] * 4


def _shown(value: Any) -> str:
    return "missing" if value is None else show(plain(value))


def note(faults: list[Fault], wrong: Any, problem: Callable[[int], str], remedy: str) -> None:
    """`wrong` is a list of rows, or an array that is true for them."""
    rows = np.array(wrong) if isinstance(wrong, list) else np.flatnonzero(wrong)
    if len(rows):
        faults.append(Fault(rows, problem, remedy))
