"""Is the class in the image? The answer is the image's highest score for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import flag
from detmap.errors import InputError
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring.figures import Asked, Figure, Scorer, mean_of_defined, ratio
from detmap.scoring.steps import Steps
from detmap.support.dtypes import Array, Bools, Floats


class Presence(NamedTuple):
    """The pairs of an image and a class that hold an object or a detection. Any other pair is a true negative.

    A pair whose objects are all ignored is neither positive nor negative.
    """

    image: Array
    label: Array
    top: Floats  # -inf with no detection
    positive: Bools
    negative: Bools
    scored: Bools  # per image
    empty: Bools  # per image: it is scored, and has no object at all
    classes: int

    @classmethod
    def of(cls, matches: Matches, area: int = 0) -> Presence:
        if matches.protocol.labels == "federated":
            raise InputError(
                f"under {matches.protocol.name}, an image may hold a class that it does not label, so "
                "there are no true negatives.\nIf every class is labelled, pass --rule labels=complete."
            )
        first = len(matches.score)
        image = np.append(matches.image, matches.object_image).astype(np.int64)
        keys, pair = np.unique(
            image << 32 | np.append(matches.label, matches.object_label), return_inverse=True
        )
        scored = matches.images_scored(area)
        positive = np.bincount(pair[first:], matches.counted(area), len(keys)) > 0
        negative = (np.bincount(pair[first:], minlength=len(keys)) == 0) & scored[keys >> 32]
        at = matches.layout.bit(operating_threshold(matches.protocol), area)
        rows = np.flatnonzero(positive[pair[:first]] | ~flag(matches.ignored, at))
        top = np.full(len(keys), -np.inf)
        np.maximum.at(top, pair[rows], matches.score[rows])
        empty = scored & (np.bincount(matches.object_image, minlength=len(scored)) == 0)
        columns = keys >> 32, keys & 0xFFFFFFFF, top, positive, negative
        return cls(*columns, scored, empty, len(matches.classes))

    def by_class(self, pairs: Bools, weights: Array) -> Array:
        """By class, where each image counts `weights` times."""
        return np.bincount(self.label[pairs], weights[self.image[pairs]], self.classes)

    def totals(self, weights: Array) -> tuple[Array, Array]:
        """The positive images and the negative ones, by class."""
        negatives = (weights * self.scored).sum() - self.by_class(
            ~self.negative & self.scored[self.image], weights
        )
        return self.by_class(self.positive, weights), negatives

    def of_class(self, label: int) -> tuple[Bools, Floats]:
        """Of each image that is positive or negative: which, and its highest score."""
        own = self.label == label
        positive = np.zeros(len(self.scored), bool)
        top = np.full(len(self.scored), -np.inf)
        judged = self.scored.copy()
        positive[self.image[own]] = self.positive[own]
        top[self.image[own]] = self.top[own]
        judged[self.image[own]] = (self.positive | self.negative)[own]
        return positive[judged], top[judged]


def scorer(asked: Asked) -> Scorer:
    presence = Presence.of(asked.matches, asked.area)
    if asked.kind in ("AUROC", "AUPR"):
        return _area(asked.kind, presence)
    called = presence.top >= asked.choice.levels(asked.matches.classes)[presence.label]
    alarmed = np.bincount(presence.image[called], minlength=len(presence.empty)) > 0

    def score(weights: Array) -> Figure:
        if asked.kind == "false_alarms":
            empty = weights * presence.empty
            by_class = presence.by_class(called, empty)
            return Figure(
                float(ratio(empty[alarmed].sum(), empty.sum())), ratio(by_class, empty.sum())
            )
        positives, negatives = presence.totals(weights)
        right, total = presence.by_class(called & presence.positive, weights), positives
        if asked.kind == "specificity":
            right, total = (
                negatives - presence.by_class(called & presence.negative, weights),
                negatives,
            )
        return Figure(float(ratio(right.sum(), total.sum())), ratio(right, total))

    return score


def _area(kind: str, presence: Presence) -> Scorer:
    """The images with no detection are one last step."""
    detected = np.isfinite(presence.top) & (presence.positive | presence.negative)
    ranked = presence.top[detected], presence.positive[detected]
    steps = Steps.of(presence.image[detected], presence.label[detected], presence.classes, *ranked)

    def summed(per_step: Array) -> Array:
        return np.bincount(steps.label, per_step, presence.classes)

    def score(weights: Array) -> Figure:
        positives, negatives = presence.totals(weights)
        true, false = steps.counts(weights)
        new_true, new_false = steps.gains(true), steps.gains(false)
        unfound = positives - summed(new_true)
        if kind == "AUROC":
            below = negatives[steps.label] - false + new_false / 2
            area = summed(new_true * below) + unfound * (negatives - summed(new_false)) / 2
            by_class = ratio(area, positives * negatives)
        else:
            area = summed(new_true * true / np.maximum(true + false, 1))
            by_class = ratio(area + unfound * ratio(positives, positives + negatives), positives)
        return Figure(mean_of_defined(by_class), by_class)

    return score
