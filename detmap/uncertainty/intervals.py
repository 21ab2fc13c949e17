"""From resamples to 95% intervals. docs/uncertainty.md gives the method and its measured coverage."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np

from detmap.errors import counted
from detmap.matching.matches import Matches
from detmap.protocols.kinds import kind_named
from detmap.scoring.measures import Scope, resampled_scopes
from detmap.scoring.operating_point import Choice
from detmap.scoring.result import Result
from detmap.scoring.rows import ClassRow
from detmap.support.dtypes import Bools, Ints
from detmap.uncertainty.bootstrap import (
    FEWEST_IMAGES,
    FEWEST_OBJECTS,
    LEVEL,
    Draws,
    Replicates,
    Series,
    images_by_class,
    replicate,
)
from detmap.uncertainty.groups import Groups, units_of

Resampled = TypeVar("Resampled", bound=Result)

_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
_OF_ALL_IMAGES = "MAE", "RMSE", "bias", "specificity", "false_alarms"
_STEP_SHARE = 0.1  # of the variance
_SMALL_SET = 10
# These two were found by simulation.
_UNSEEN_SPREAD = 0.7
_STEP_WEIGHT = 5


class Estimate(NamedTuple):
    value: float
    error: float  # the standard error
    bias: float  # how much higher it runs than it would on endless data
    freedom: float  # Student's degrees of freedom

    @classmethod
    def of(cls, value: float, resampled: Series, images: int) -> Estimate | None:
        """`images` counts those that hold its objects. None if there are too few to tell."""
        draws = resampled.draws[~np.isnan(resampled.draws)]
        if min(images, len(draws)) < 2:
            return None
        # AP is read at 101 recalls, and that rounding shifts the true AP too. Replicates show
        # only part of that shift, which is the same in every sample.
        variance = draws.var(ddof=1) + _STEP_WEIGHT * np.nanvar(resampled.grid_steps, ddof=1)
        error = math.sqrt(variance * images / (images - 1) + resampled.bias_error**2)
        error *= 1 + _UNSEEN_SPREAD * resampled.rarity
        freedom = max(1 / (1 / (images - 1) + 1 / (len(draws) - 1)), 1)
        return cls(value, error, resampled.bias, freedom)

    def interval(self, lowest: float = 0, highest: float = 1) -> list[float]:
        """It reaches around the figure both as measured and with its bias taken off."""
        reach = self.error * math.sqrt(
            self.freedom * math.expm1((_Z / self._shrink) ** 2 / self.freedom)
        )
        low, high = sorted([self.value, self.value - self.bias])
        return [max(low - reach, lowest), min(high + reach, float(highest))]

    def within(self, kind: str) -> list[float]:
        """The interval of a metric of this kind."""
        own = kind_named(kind)
        return self.interval(own.lowest, own.highest)

    def of_change(self, kind: str) -> list[float]:
        own = kind_named(kind)
        return self.interval(own.lowest - own.highest, own.highest - own.lowest)

    def p_value(self) -> float:
        """Under 0.05 just when the interval leaves out 0."""
        low, high = sorted([self.value, self.value - self.bias])
        if low <= 0 <= high or not self.error:
            return float(low <= 0 <= high)
        t = min(abs(low), abs(high)) / self.error
        return math.erfc(
            self._shrink * math.sqrt(self.freedom * math.log1p(t * t / self.freedom) / 2)
        )

    @property
    def _shrink(self) -> float:
        """From Wallace's formula, which turns Student's t into a normal deviate."""
        return (8 * self.freedom + 1) / (8 * self.freedom + 3)


class Support(NamedTuple):
    """How much ground truth stands behind the figures."""

    objects: Ints  # per class
    class_images: Ints
    images: int  # that hold any object
    units: int  # all that are scored
    unit: str = "image"  # with groups, the last three count those

    @classmethod
    def of(cls, matches: Matches, area: int = 0, groups: Groups | None = None) -> Support:
        unit, _ = units_of(matches.images.ids, groups)
        return cls(
            matches.objects[area],
            images_by_class(matches, area, unit),
            len(np.unique(unit[matches.object_image[matches.counted(area)]])),
            len(np.unique(unit[matches.images_scored(area)])),
            "group" if groups else "image",
        )

    def behind(self, kind: str) -> int:
        """How many images a metric of this kind rests on."""
        return self.units if kind in _OF_ALL_IMAGES else self.images

    @property
    def thin(self) -> Bools:
        few = (self.objects < FEWEST_OBJECTS) | (self.class_images < FEWEST_IMAGES)
        return few & (self.objects > 0)

    def warnings(self) -> Iterator[str]:
        if 0 < self.images < _SMALL_SET:
            advice = "Label more images."
            if self.unit == "group":
                advice = "Label more videos. If the images are independent, pass --group-by none."
            yield (
                f"the objects are in only {counted(self.images, self.unit)}. Intervals from so few are "
                f"wide and unsure, so treat them as rough. {advice}"
            )


def step_warnings(deltas: Series) -> Iterator[str]:
    draws, grid_steps = (own[~np.isnan(own)] for own in (deltas.draws, deltas.grid_steps))
    if len(draws) > 1 and grid_steps.var() > max(_STEP_SHARE * draws.var(), 1e-12):
        yield (
            "AP is sampled on a grid of recalls, whose steps alone can move this difference by "
            f"about {3 * grid_steps.std():.2g}. Intervals then hold less surely, so treat them as "
            "rough. For an AP with no steps, pass --rule interpolation=continuous."
        )


def whole_scopes(matches: Matches) -> dict[str, Scope]:
    """The metrics that are for objects of any size."""
    by_size = range(1, len(matches.protocol.area_ranges))
    return {
        m.name: scope for m, scope in resampled_scopes(matches).items() if m.area not in by_size
    }


def with_intervals(
    result: Resampled, choice: Choice, draws: Draws, resampled: Replicates | None = None
) -> Resampled:
    matches, support = result.matches, Support.of(result.matches, groups=draws.groups)
    scopes = whole_scopes(matches)
    resampled = resampled or replicate(matches, scopes, draws, choice=choice)
    supports = {
        area: Support.of(matches, area, draws.groups)
        for area in {scope.area for scope in scopes.values()}
    }

    def estimate(value: float | None, column: Series, images: int) -> Estimate | None:
        return None if value is None else Estimate.of(value, column, images)

    estimates = {
        name: estimate(
            result.metrics[name], column, supports[scopes[name].area].behind(scopes[name].kind)
        )
        for name, column in resampled.metrics.items()
    }
    per_class = []
    usual = matches.protocol._usual_metric
    classes = zip(
        result.per_class, support.class_images.tolist(), support.thin.tolist(), strict=True
    )
    for label, (row, images, thin) in enumerate(classes):
        column = resampled.per_class.get(label)
        own = None if thin or column is None else estimate(row.figure(usual), column, images)
        per_class.append(ClassRow(row, interval=own and own.interval(), thin=thin))
    intervals = {name: e and e.within(scopes[name].kind) for name, e in estimates.items()}
    bootstrap = draws.described()
    bootstrap["bias"] = {name: e and e.bias for name, e in estimates.items()}
    result = replace(result, per_class=per_class, intervals=intervals, bootstrap=bootstrap)
    return replace(
        result,
        warnings=[
            *result.warnings,
            *(draws.groups.warnings if draws.groups else []),
            *support.warnings(),
        ],
    )
