"""Dealing either side's rows out by runs of images, and putting one run's rows together again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from detmap.data import Classes, Columns, Images, Truths
from detmap.kernels import grouping
from detmap.support.dtypes import Ints

ROWS_PER_RUN = 1 << 20


def runs_of(rows_per_image: Ints, workers: int) -> Ints:
    """Where each run of images starts, and the last one ends. They hold about as many rows."""
    before = np.append(0, np.cumsum(rows_per_image))
    runs = max(workers, -(-before[-1] // ROWS_PER_RUN))
    cuts = np.searchsorted(before, np.arange(1, runs) * before[-1] // runs)
    return np.array([0, *sorted({*cuts.tolist()} - {0, len(rows_per_image)}), len(rows_per_image)])


def dealt(side: Columns, runs: Ints, first_record: int) -> list[Columns]:
    """A share for each run. It holds no list of images or classes, and only its own rows' fields."""
    run_of_image = np.arange(len(runs) - 1, dtype=np.int32).repeat(np.diff(runs))
    order, starts = grouping.group(grouping.take(run_of_image, side.image), len(runs) - 1)
    shares = []
    for start, end in pairwise(starts.tolist()):
        share = side.take(order[start:end])
        records = share.every_record()
        if isinstance(share, Truths):
            share.images = Images([], [])
            share.classes = Classes([], [])
            share.fields = share.fields and {k: own[records] for k, own in share.fields.items()}
        share.shapes = share.shapes and share.shapes.compacted()
        share.origin = records + np.int32(first_record)
        shares.append(share)
    return shares


def gathered(shares: Sequence[Columns], first_image: int) -> Columns:
    """In the source's order, with the images counted from the run's first."""
    first, *others = [share for share in shares if len(share)] or shares[:1]
    columns: dict[str, Any] = {
        column.name: np.concatenate([getattr(share, column.name) for share in (first, *others)])
        for column in fields(first)
        if isinstance(getattr(first, column.name), np.ndarray)
    }
    columns["image"] -= first_image
    shapes: list[Any] = [share.shapes for share in others]
    columns["shapes"] = first.shapes and first.shapes.followed_by(shapes)
    if isinstance(first, Truths) and first.fields is not None:
        columns["fields"] = _fields([first, *others])
    return replace(first, **columns)


def _fields(shares: list[Any]) -> dict[str, Any]:
    names = dict.fromkeys(name for share in shares for name in share.fields)
    return {
        name: np.concatenate([own.fields.get(name, np.full(len(own), None)) for own in shares])
        for name in names
    }
