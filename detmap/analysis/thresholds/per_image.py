"""What each point of a sweep gives image by image: the decisions' rates and cost, and the counts' errors."""

from __future__ import annotations

import numpy as np

from detmap.analysis.thresholds.bounds import Rates, earlier_in_image, wilson
from detmap.scoring.figures import ratio
from detmap.scoring.presence import Presence
from detmap.scoring.sweep import Sweep
from detmap.support.dtypes import Array, Floats, Indices


class Decisions:
    """Whether each class is in each image, or with `label` one class."""

    def __init__(
        self, presence: Presence, label: int | None, confidence: Floats, unit: Indices
    ) -> None:
        own = np.full(len(presence.label), True) if label is None else presence.label == label
        images = len(presence.scored)
        classes = presence.classes if label is None else 1
        highest = np.full(images, -np.inf)
        np.maximum.at(highest, presence.image[own], presence.top[own])
        self._confidence = confidence
        self._positive = (
            presence.image[own & presence.positive],
            presence.top[own & presence.positive],
        )
        self._negative = (
            presence.image[own & presence.negative],
            presence.top[own & presence.negative],
        )
        # Per image, how many decisions each rate is over.
        self._positives = np.bincount(self._positive[0], minlength=images)
        negatives = classes - np.bincount(
            presence.image[own & ~presence.negative], minlength=images
        )
        once = np.ones(images)
        alarms = self._called(np.flatnonzero(presence.empty), highest[presence.empty], once)
        false = self._called(*self._negative, once)
        self.rates = {
            "sensitivity": ratio(self._called(*self._positive, once), self._positives.sum()),
            "specificity": ratio(negatives.sum() - false, negatives.sum()),
            "false_alarms": ratio(alarms, presence.empty.sum()),
        }
        totals = self._positives, negatives, presence.empty
        self._trials = {
            name: _as_independent(total, unit)
            for name, total in zip(self.rates, totals, strict=True)
        }

    def _called(self, image: Array, top: Floats, weights: Array) -> Array:
        order = np.argsort(-top)
        reached = np.searchsorted(-top[order], -self._confidence, "right")
        return np.asarray(np.append(0, np.cumsum(weights[image[order]]))[reached])

    def bounds(self, z: float) -> Rates:
        signs = {"sensitivity": 1, "specificity": 1, "false_alarms": -1}
        return {
            name: wilson(self.rates[name], self._trials[name], z * sign)
            for name, sign in signs.items()
        }

    def cost(self, of_miss: float, of_false_alarm: float, weights: Floats) -> Floats:
        """Per image."""
        missed = (self._positives * weights).sum() - self._called(*self._positive, weights)
        total = of_miss * missed + of_false_alarm * self._called(*self._negative, weights)
        return np.asarray(total / len(weights)).round(12).clip(0)


def _as_independent(per_image: Array, unit: Indices) -> float:
    """How many independent decisions these are worth, if those of one image or group all go alike."""
    sizes = np.bincount(unit, per_image)
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if sizes.any() else 1.0


def count_errors(sweep: Sweep, image: Indices, object_image: Indices, images: int) -> Rates:
    """Each detection moves its image's count by one."""
    objects = np.bincount(object_image, minlength=images)
    own = image[sweep.rows]
    excess = earlier_in_image(own, images, np.ones(len(own))) - objects[own]
    kept = sweep.tp + sweep.fp

    def mean(start: float, changes: Array) -> Floats:
        return np.asarray(np.cumsum(np.append(start, changes))[kept] / images)

    return {
        "MAE": mean(objects.sum(), np.where(excess < 0, -1, 1)),
        "RMSE": np.sqrt(mean((objects**2).sum(), 2 * excess + 1)),
        "bias": (kept - objects.sum()) / images,
    }
