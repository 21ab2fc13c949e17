"""The matcher's own `assign`, for a framework that brings one image's table of overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detmap.kernels.assignment import assign
from detmap.kernels.tables import list_table
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Bools, Floats2D

_WORD = 64


class TableMatcher(NamedTuple):
    words: list[tuple[Array, Array]]  # of each flag word: its rising thresholds, and their columns
    thresholds: int
    lowest: float
    greedy: bool
    ties_to_later: bool

    @classmethod
    def of(cls, protocol: Protocol, thresholds: Sequence[float] | Array) -> TableMatcher:
        """The thresholds are taken as they are, in any order."""
        needed = np.array(thresholds, np.float64)
        order = np.argsort(needed, kind="stable")
        columns = [order[first : first + _WORD] for first in range(0, len(order), _WORD)]
        rules = protocol.matcher == "greedy", protocol.ties == "later"
        return cls([(needed[part], part) for part in columns], len(needed), needed.min(), *rules)

    def partners(
        self, table: Floats2D, uncounted: Bools | None = None, absorbs: Bools | None = None
    ) -> Array:
        """Per detection and threshold, the column of the object matched, or -1.

        The table has a row per detection, by falling score.
        """
        found, objects = table.shape
        lists = np.empty(found, np.int32), np.empty(table.size, np.int32), np.empty(table.size)
        list_table(table, self.lowest, *lists)
        states = (
            np.zeros(objects, np.uint64) if uncounted is None else uncounted * ~np.uint64(0),
            np.zeros(objects, bool) if absorbs is None else absorbs,
            np.arange(objects, dtype=np.int32),
        )
        partners = np.empty((found, self.thresholds), np.int32)
        for needed, columns in self.words:
            taken, hits, ignored = (np.zeros(n, np.uint64) for n in (objects, found, found))
            own = np.full((found, len(needed)), -1, np.int32)
            rules = 1, self.greedy, self.ties_to_later
            assign(0, found, *lists, needed, *rules, *states, taken, hits, ignored, 0, own)
            partners[:, columns] = own
        return partners
