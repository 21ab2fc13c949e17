"""What masks, keypoints and rotated boxes share: boxes find the pairs, and the shape scores them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from detmap.geometry import boxes
from detmap.geometry.boxes import Arithmetic
from detmap.geometry.pairs import Pairs
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices, Ints

Kind = TypeVar("Kind", bound="Shapes")


@dataclass(eq=False, repr=False)
class Shapes(ABC):
    """A row per shape in every field, but for those named in SHARED."""

    SHARED: ClassVar[tuple[str, ...]] = ()
    # The most that two shapes can overlap when their boxes do not.
    OVERLAP_APART: ClassVar[float] = 0.0

    boxes: Floats2D  # xywh
    area: Floats

    @abstractmethod
    def overlaps(
        self: Kind, rows: Indices, objects: Kind, members: Indices, regions: Bools, lowest: float
    ) -> Floats:
        """Per pair of a row and a member. An overlap below `lowest` may be given as 0."""

    def take(self: Kind, rows: Array) -> Kind:
        kept: dict[str, Any] = {name: getattr(self, name)[rows] for name in self._columns()}
        return replace(self, **kept)

    def compacted(self: Kind) -> Kind:
        """Without whatever it shares with rows that it no longer has."""
        return self

    def followed_by(self: Kind, others: Sequence[Kind]) -> Kind:
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in (self, *others)])
            for name in self._columns()
        }
        return replace(self, **columns)

    def _columns(self) -> list[str]:
        names = (column.name for column in fields(self))
        return [n for n in names if n not in self.SHARED and getattr(self, n) is not None]

    def overlapping_pairs(
        self: Kind,
        rows: Indices,
        groups: Indices,
        objects: Kind,
        members: Indices,
        regions: Bools,
        starts: Ints,
        lowest: float,
        arithmetic: Arithmetic = "float64",
    ) -> Iterator[Pairs]:
        """As for boxes, but the lists may also hold pairs that fall short of `lowest`."""
        is_single = arithmetic == "float32"
        lowest *= 1 - 1e-6 * is_single  # what falls just short may round up to it
        for pairs in boxes.overlapping_pairs(
            boxes.measure(self.boxes, rows, "xywh", "float64"),
            groups,
            boxes.measure(objects.boxes, members, "xywh", "float64"),
            regions,
            starts,
            arithmetic="float64",
            lowest=np.finfo(float).tiny if lowest > self.OVERLAP_APART else 0.0,
        ):
            found, targets, overlaps = pairs.listed()
            overlaps[:] = self.overlaps(
                rows[found], objects, members[targets], regions[targets], lowest
            )
            if is_single:
                overlaps[:] = overlaps.astype(np.float32)
            yield pairs
