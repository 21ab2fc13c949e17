"""Boxes that look wrong, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Truths
from detmap.support.dtypes import Array, Floats, Floats2D, Ints

KINDS = (
    "wrong_class",
    "misplaced",
    "spurious",
    "missing",
    "duplicate",
    "two_classes",
    "no_size",
    "outside_image",
    "misspelt_class",
    "rare_class",
)
WRONG_CLASS, MISPLACED, SPURIOUS, MISSING = range(4)
DUPLICATE, TWO_CLASSES, NO_SIZE, OUTSIDE_IMAGE, MISSPELT_CLASS, RARE_CLASS = range(4, 10)


class Flagged(NamedTuple):
    """Boxes are xywh. For a missing label, the class and the box are the detection's."""

    kind: Ints
    suspicion: Floats
    member: Array  # the object's row, or -1
    image: Array
    label: Array
    box: Floats2D
    new_label: Ints  # the class to give it, or -1
    new_box: Floats2D  # the box to give it, or NaN

    @classmethod
    def of(cls, truths: Truths, rows: Array, kind: Any, suspicion: Any, **fix: Any) -> Flagged:
        count = len(rows)
        return cls(
            np.full(count, kind, np.int64),
            np.full(count, suspicion, np.float64),
            rows,
            truths.image[rows],
            truths.label[rows],
            truths.boxes[rows],
            np.full(count, fix.get("new_label", -1), np.int64),
            np.full((count, 4), fix.get("new_box", np.nan), np.float64),
        )

    @classmethod
    def joined(cls, parts: Sequence[Flagged]) -> Flagged:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Array | slice) -> Flagged:
        return Flagged._make(np.asarray(column)[rows] for column in self)
