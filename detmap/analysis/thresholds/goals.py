"""What a confidence is chosen for, and the choice among the points of a sweep."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist

import numpy as np

from detmap.analysis.thresholds.bounds import Rates
from detmap.ap.envelope import Bits
from detmap.errors import InputError, show
from detmap.scoring import smoothed_f1
from detmap.scoring.sweep import Sweep
from detmap.scoring.targets import EXPECTED, Targets
from detmap.support.checks import check_choice
from detmap.support.dtypes import Array, Indices, Ints

MEAN_F1 = "smoothed F1"
COUNT_ERRORS = "MAE", "RMSE", "bias"
_COST = "cost"
_LOWEST = "lowest confidence"
_YOUDEN = "sensitivity plus specificity"


@dataclass(frozen=True)
class Goal:
    targets: Targets
    beta: float | None
    assurance: float | None
    metric: str | None = None  # one of COUNT_ERRORS
    prevalence: float | None = None
    miss_cost: float | None = None
    false_alarm_cost: float | None = None
    has_objects: bool = True

    def __post_init__(self) -> None:
        self.targets.check()
        if self.beta is not None and not (isinstance(self.beta, Real) and 1e-6 <= self.beta <= 1e6):
            raise InputError(
                f"beta is {show(self.beta)}. Give a number above 0: 2 favours recall, 0.5 "
                "precision."
            )
        if self.assurance is not None:
            if not (isinstance(self.assurance, Real) and 0.5 <= self.assurance <= 0.999999):
                raise InputError(
                    f"assurance is {show(self.assurance)}. Give 0.5 to under 1, such as 0.95."
                )
            if not self.targets.given():
                raise InputError(
                    "assurance needs a target. Add --min-precision, --min-recall or "
                    "--max-fp-per-image."
                )
        self._check_aim()

    def _check_aim(self) -> None:
        if self.metric is not None:
            check_choice(self.metric, COUNT_ERRORS, "metric")
        share = self.prevalence
        if share is not None and not (isinstance(share, float | np.floating) and 0 < share < 1):
            raise InputError(
                f"prevalence is {show(share)}. Give the share of images that hold an object, "
                "above 0 and below 1. Write 2% as 0.02."
            )
        for name in "miss_cost", "false_alarm_cost":
            cost = getattr(self, name)
            if cost is not None and not (isinstance(cost, Real) and 0 < float(cost) < math.inf):
                raise InputError(f"{name} is {show(cost)}. Give a number above 0.")
        if (self.beta is not None) + (self.metric is not None) + self.has_costs > 1:
            raise InputError(
                "only one thing can be made best.\nGive --beta, or --metric, or the costs."
            )

    @property
    def has_costs(self) -> bool:
        return self.miss_cost is not None or self.false_alarm_cost is not None

    @property
    def is_per_image(self) -> bool:
        return self.targets.are_per_image or self.has_costs

    @property
    def may_keep_nothing(self) -> bool:
        return self.is_per_image or self.metric is not None or not self.has_objects

    @property
    def maximises(self) -> str:
        """Whatever the targets leave free."""
        aimed = set(self.targets.rates)
        if not self.has_objects:
            return _LOWEST
        if self.metric or self.has_costs:
            return self.metric or _COST
        if self.beta is not None or {"recall", "precision"} <= aimed:
            return f"F{self.beta or 1:g}"
        if "sensitivity" in aimed:
            return _YOUDEN if "specificity" in aimed else "specificity"
        if "recall" in aimed:
            return "precision"
        if aimed:
            return "sensitivity" if self.is_per_image else "recall"
        return MEAN_F1 if self.prevalence is None else "F1"

    @property
    def z(self) -> float:
        """The targets share the risk. New data of this size is as noisy as this, hence the √2."""
        risk = (1 - (self.assurance or 0.5)) / max(len(self.targets.given()), 1)
        return NormalDist().inv_cdf(risk) * math.sqrt(2)

    def best(
        self, sweep: Sweep, labels: Indices, objects: Ints, rates: Rates, sure: Rates | None = None
    ) -> tuple[float, bool]:
        """The best confidence whose `sure` rates meet the targets, or else the closest, and which.

        `labels` has the class of each of the sweep's rows, and `objects` each class's number.
        """
        if self.maximises == MEAN_F1:
            return best_mean_f1(sweep, labels, objects)[0], True
        kept = sweep.tp + sweep.fp
        if self.prevalence is not None:
            precision = rates[f"{EXPECTED}precision"]
            kept = np.where(sweep.tp > 0, sweep.tp / np.where(sweep.tp > 0, precision, 1), kept)
        weight = (self.beta or 1) ** 2
        f_beta = (1 + weight) * sweep.tp / np.maximum(kept + weight * objects.sum(), 1e-300)
        miss = np.maximum(self.targets.shortfall(sure or rates), 0)
        points = np.arange(len(miss))
        for measure in -miss, self._merit(rates, f_beta, sweep), f_beta:
            points = points[measure[points] == measure[points].max()]
        return float(sweep.confidence[points[0]]), bool(miss[points[0]] == 0)

    def _merit(self, rates: Rates, f_beta: Array, sweep: Sweep) -> Array:
        name = self.maximises
        if name == _LOWEST:
            return sweep.fp
        if name in (_COST, *COUNT_ERRORS):
            return -np.abs(rates[name])
        if name == _YOUDEN:
            return np.nan_to_num(rates["sensitivity"] + rates["specificity"])
        return np.nan_to_num(rates.get(EXPECTED + name, rates.get(name, f_beta)))

    def __str__(self) -> str:
        name = self.maximises
        words = (
            name if name == _LOWEST else f"least {name}" if name == self.metric else f"best {name}"
        )
        if name == _COST:
            costs = self.miss_cost or 1, self.false_alarm_cost or 1
            words = "least cost, at {:g} for a miss and {:g} for a false alarm".format(*costs)
        if self.targets.given():
            words += f" with {self.targets}"
        if self.assurance:
            words += f", with assurance {self.assurance:g}"
        if self.prevalence is not None:
            words += f", where {self.prevalence:g} of the images hold an object"
        return words


def best_mean_f1(sweep: Sweep, labels: Indices, objects: Ints) -> tuple[float, float]:
    """The confidence, and the mean F1 there."""
    return smoothed_f1.best_point(sweep.by_class(labels, len(objects)), Bits(0, 0, 1), objects)
