"""True counts at every confidence that could be deployed: the one primitive under all curves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from detmap.ap.envelope import CURVE_POINTS, Ranking, flag
from detmap.errors import InputError, show
from detmap.kernels import grouping
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints


@dataclass(frozen=True, eq=False)
class Sweep:
    """One point per distinct score, from the highest. A point keeps scores at or above its own."""

    confidence: Floats
    tp: Ints
    fp: Ints
    rows: Indices  # the rows swept, by falling score
    hit: Bools  # per swept row

    @classmethod
    def of(cls, scores: Floats, hits: Bools, rows: Array) -> Sweep:
        order, _, falling = grouping.rank(np.zeros(len(rows), np.int32), 1, scores[rows])
        ranked = rows.astype(np.int32)[order]
        last = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))[: len(rows)]
        tp = np.cumsum(hit := hits[ranked], dtype=np.int64)[last]
        return cls(falling[last], tp, last + 1 - tp, ranked, hit)

    @classmethod
    def of_matches(cls, matches: Matches, threshold: int) -> Sweep:
        """Pool all classes, without the ignored detections."""
        at = matches.layout.bit(threshold)
        return cls.of(
            matches.score, flag(matches.hits, at), np.flatnonzero(~flag(matches.ignored, at))
        )

    def from_nothing(self) -> Sweep:
        """With a first point, just above the highest score, that keeps no detection."""
        above = np.nextafter(self.confidence[:1], np.inf)
        none = np.zeros(len(above), np.int64)
        points = (
            np.append(above, self.confidence),
            np.append(none, self.tp),
            np.append(none, self.fp),
        )
        return Sweep(*points, self.rows, self.hit)

    def by_class(self, labels: Indices, classes: int) -> Ranking:
        """The swept rows, class by class. `labels` has the class of each."""
        order, starts = grouping.group(labels, classes)
        score = self.confidence.repeat(np.diff(self.tp + self.fp, prepend=0))[order]
        hits = self.hit[None].astype(np.uint64)
        return Ranking(starts, order, score, hits, np.zeros_like(hits))

    def points_kept(self, confidences: float | Floats) -> Array:
        """How many of the points lie at or above each confidence."""
        return np.asarray(np.searchsorted(-self.confidence, np.negative(confidences), side="right"))


def confidence_grid(scores: Floats) -> Floats:
    """0 to 1, unless the scores are percentages or logits: then their own range."""
    low, high = (scores.min(), scores.max()) if len(scores) else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    return np.linspace(low / 2, high / 2, CURVE_POINTS) * 2  # halved, so the span cannot overflow


def threshold_position(protocol: Protocol, iou: float | None) -> int:
    position = operating_threshold(protocol) if iou is None else protocol._position(iou)
    if position is None:
        raise InputError(
            f"the result was not scored at IoU {show(iou)}. Evaluate with iou={show(iou)}."
        )
    return position
