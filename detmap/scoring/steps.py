"""Recall at a precision and precision at a recall, from each class's counts at each of its scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import flag
from detmap.kernels import grouping
from detmap.matching.matches import operating_threshold
from detmap.scoring.figures import Asked, Figure, Scorer, ratio
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints


class Steps(NamedTuple):
    """Rows class by class and by falling score. A step is the rows of a class that share a score."""

    image: Indices
    is_true: Bools
    last: Array  # each step's last row
    label: Indices  # of each step
    starts: Ints  # of each class's rows

    @classmethod
    def of(cls, image: Array, label: Array, classes: int, score: Floats, is_true: Bools) -> Steps:
        rows, starts, falling = grouping.rank(label.astype(np.int32), classes, score)
        closes = np.append(falling[1:] != falling[:-1], True)[: len(rows)]
        closes[starts[1:][np.diff(starts) > 0] - 1] = True
        last = np.flatnonzero(closes)
        return cls(image[rows], is_true[rows], last, label[rows[last]], starts)

    def counts(self, weights: Array) -> tuple[Array, Array]:
        """The true rows and the false ones of its class, down to each step."""
        drawn = weights.take(self.image)
        before = self.starts[self.label]
        true, every = (np.append(0, np.cumsum(own)) for own in (drawn * self.is_true, drawn))
        true, every = (own[self.last + 1] - own[before] for own in (true, every))
        return true, every - true

    def gains(self, counts: Array) -> Array:
        """What each step adds to those counts."""
        opens = np.diff(self.label, prepend=-1) != 0
        return np.where(opens, counts, np.diff(counts, prepend=0))


def scorer(asked: Asked) -> Scorer:
    """The best that any confidence gives while it meets the target, or else 0."""
    matches = asked.matches
    classes = len(matches.classes)
    at = matches.layout.bit(operating_threshold(matches.protocol), asked.area)
    hit = flag(matches.hits, at)
    useful = matches.score >= matches.score[hit].min(initial=np.inf)
    rows = np.flatnonzero(useful & ~flag(matches.ignored, at))
    image = matches.image[rows]
    label = matches.label[rows]
    pooled = Steps.of(image, 0 * label, 1, matches.score[rows], hit[rows])
    apart = Steps.of(image, label, classes, matches.score[rows], hit[rows])
    counted = matches.counted(asked.area)
    name, _, target = asked.kind.partition("@")

    def best(steps: Steps, objects: Array, weights: Array) -> Floats:
        true, false = steps.counts(weights)
        rates = ratio(true, objects[steps.label]), ratio(true, true + false)
        wanted, held = rates if name == "recall" else rates[::-1]
        met = np.flatnonzero((held >= float(target[1:])) & (true > 0))
        highest = np.zeros(len(objects))
        np.maximum.at(highest, steps.label[met], wanted[met])
        return np.where(objects > 0, highest, np.nan)

    def score(weights: Array) -> Figure:
        drawn = weights[matches.object_image[counted]]
        objects = np.bincount(matches.object_label[counted], drawn, classes)
        [whole] = best(pooled, objects.sum(keepdims=True), weights)
        return Figure(float(whole), best(apart, objects, weights))

    return score
