"""Every pair of overlapping boxes in an image, whatever their classes."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.data import Boxes, Detections, Truths
from detmap.evaluation.outcomes.overlaps import any_class
from detmap.matching.matcher import visit_overlaps
from detmap.protocols.standard import COCO
from detmap.support.dtypes import Array, Floats, Indices, Ints


class Overlaps(NamedTuple):
    found: Indices
    member: Indices
    iou: Floats  # with a crowd, the share of the box that lies within it

    @classmethod
    def of(cls, truths: Truths, boxes: Boxes, lowest: float, most: int) -> Overlaps:
        """Of the pairs that reach `lowest`, at most each box's `most` best, in a fixed order."""
        parts = [cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]

        def note(found: Indices, member: Indices, iou: Floats) -> None:
            counts = np.bincount(found - (found.min() if len(found) else 0))
            part = cls(found, member, iou)
            if counts.max(initial=0) > most:
                part = part.take(np.lexsort((-iou, found)))
                part = part.take(
                    np.arange(len(found)) - (np.cumsum(counts) - counts).repeat(counts) < most
                )
            parts.append(part)

        found = Detections(boxes.image, boxes.label, boxes.boxes, "xywh", np.zeros(len(boxes)))
        visit_overlaps(replace(truths, origin=None), found, any_class(COCO, lowest), note)
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.take(np.argsort(joined.found, kind="stable"))  # threads finish in any order

    def take(self, rows: Array) -> Overlaps:
        return Overlaps._make(np.asarray(column)[rows] for column in self)


def highest(owner: Array, value: Array, owners: int) -> Floats:
    """Each owner's highest value, or 0."""
    top = np.zeros(owners)
    np.maximum.at(top, owner, value)
    return top


def winners(owner: Array, value: Array, owners: int) -> Ints:
    """The place of each owner's highest value above 0, or -1."""
    places = np.flatnonzero((value > 0) & (value == highest(owner, value, owners)[owner]))
    best = np.full(owners, -1)
    best[owner[places[::-1]]] = places[::-1]
    return best
