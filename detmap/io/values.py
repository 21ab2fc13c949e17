"""Turning parsed values into columns, and noting those that are not what they should be."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.errors import show
from detmap.geometry.spec import spec_of
from detmap.io.records import Fault
from detmap.support.dtypes import Floats, Floats2D
from detmap.support.scalars import as_id, as_numbers, number, plain, plain_numbers

FLAGS = ("iscrowd", "ignore", "difficult")


def numbers_of(role: str, geometry: str) -> tuple[str, ...]:
    """The fields that are read as one number each."""
    if role == "detection":
        return ("score",)
    return "score", "area", *spec_of(geometry).numbers, *FLAGS


def number_column(values: list[Any], name: str, faults: list[Fault]) -> Floats:
    """NaN stands for None."""
    column = as_numbers(values, flags=name in FLAGS)
    wrong = [row for row in np.flatnonzero(np.isnan(column)).tolist() if values[row] is not None]
    note(faults, wrong, lambda row: f"{name} is {_shown(values[row])}", "Write a number there")
    return column


def box_column(values: list[Any], faults: list[Fault], *, optional: bool = False) -> Floats2D:
    if optional and set(map(type, values)) <= {type(None)}:
        return np.full((len(values), 4), np.nan)
    if set(map(type, values)) <= {list, tuple} and set(map(len, values)) <= {4}:
        column = plain_numbers(list(chain.from_iterable(values)))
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
