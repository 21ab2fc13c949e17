"""Matching with no scores: the most true positives, and then the fewest false ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detmap.geometry.pairs import Pairs
from detmap.kernels import grouping
from detmap.kernels import maximum as kernels
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Indices, Ints

_BLEND = np.sqrt([2, 3, 5, 7])
_NUDGE = 1e-9


class Graph(NamedTuple):
    """The pairs that may match, from the closest down."""

    found: Indices
    targets: Indices
    overlaps: Floats
    by_detection: Indices
    starts: Ints
    detections: Indices  # those that have a pair, by their closest

    @classmethod
    def of(
        cls, batches: Iterator[Pairs], lowest: float, boxes: Floats2D, object_boxes: Floats2D
    ) -> Graph:
        """Equal overlaps are ordered by where the boxes lie, and not by their place in a file."""
        parts: list[list[Array]] = [[np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)]]
        for listed in map(Pairs.listed, batches):
            kept = np.flatnonzero(listed[2] >= lowest)
            parts.append([column[kept] for column in listed])
        found, targets, overlaps = map(np.concatenate, zip(*parts, strict=True))
        noise = np.sin(_blended(boxes)[found] + np.pi * _blended(object_boxes)[targets])
        order = np.argsort(_NUDGE * noise - overlaps)
        found = found[order]
        by_detection, starts = grouping.group(found, len(boxes))
        closest = np.sort(by_detection[starts[:-1][np.diff(starts) > 0]])
        return cls(found, targets[order], overlaps[order], by_detection, starts, found[closest])

    def matched(self, needed: float, counted: Bools, absorbs: Bools, spared: Bools) -> Indices:
        """Each detection's pair, or -1.

        `counted` and `absorbs` are per object, and `spared` are the detections that are never false.
        """
        reached = self.overlaps >= needed
        chosen = np.full(len(spared), -1, np.int32)
        holder = np.full(len(counted), -1, np.int32)

        def augment(roots: Indices, usable: Bools, gives_way: Bools) -> None:
            lists = self.found, self.targets, usable, self.by_detection, self.starts
            queue, root_of = np.empty((2, len(chosen)), np.int32)
            via, seen = np.zeros((2, len(holder)), np.int32)
            kernels.augment(roots, *lists, gives_way, chosen, holder, queue, root_of, via, seen)

        on_counted = reached & counted[self.targets]
        kernels.take_closest(self.found, self.targets, on_counted, chosen, holder)
        augment(self.detections, on_counted, np.zeros_like(spared))
        if counted.all() and not (absorbs.any() or spared.any()):
            return chosen

        on_region = np.flatnonzero(reached & absorbs[self.targets])
        absorbed, closest = np.unique(self.found[on_region], return_index=True)
        excused = spared.copy()
        excused[absorbed] = True
        on_single = on_counted | reached & ~absorbs[self.targets]
        augment(self.detections[~excused[self.detections]], on_single, excused)
        is_free = chosen[absorbed] < 0
        chosen[absorbed[is_free]] = on_region[closest[is_free]]
        return chosen

    def holds(self, chosen: Indices, rows: Array, counted: Bools) -> Bools:
        """Which of these matched detections are hits. A group of objects has only one."""
        pairs = chosen[rows]
        hit = counted[self.targets[pairs]]
        closest = np.full(len(counted), len(self.found))
        np.minimum.at(closest, self.targets[pairs], pairs)
        return np.asarray(hit & (closest[self.targets[pairs]] == pairs))


def _blended(boxes: Floats2D) -> Floats:
    return np.asarray(sum(boxes[:, side] * weight for side, weight in enumerate(_BLEND)))
