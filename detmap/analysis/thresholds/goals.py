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
from detmap.scoring.targets import Targets
from detmap.support.dtypes import Indices, Ints

MEAN_F1 = "smoothed F1"


@dataclass(frozen=True)
class Goal:
    targets: Targets
    beta: float | None
    assurance: float | None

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

    @property
    def maximises(self) -> str:
        """Whatever the targets leave free."""
        if self.beta is not None or (
            self.targets.min_recall is not None and self.targets.min_precision is not None
        ):
            return f"F{self.beta or 1:g}"
        if self.targets.min_recall is not None:
            return "precision"
        return "recall" if self.targets.given() else MEAN_F1

    @property
    def z(self) -> float:
        """The targets share the risk. New data of this size is as noisy as this, hence the √2."""
        risk = (1 - (self.assurance or 0.5)) / max(len(self.targets.given()), 1)
        return NormalDist().inv_cdf(risk) * math.sqrt(2)

    def best(self, sweep: Sweep, labels: Indices, objects: Ints, sure: Rates) -> tuple[float, bool]:
        """The best confidence whose `sure` rates meet the targets, or else the closest, and which.

        `labels` has the class of each of the sweep's rows, and `objects` each class's number.
        """
        if self.maximises == MEAN_F1:
            return best_mean_f1(sweep, labels, objects)[0], True
        kept, weight = sweep.tp + sweep.fp, (self.beta or 1) ** 2
        f_beta = (1 + weight) * sweep.tp / (kept + weight * objects.sum())
        merit = {"recall": sweep.tp, "precision": sweep.tp / kept}.get(self.maximises, f_beta)
        miss = np.maximum(self.targets.shortfall(*sure), 0)
        points = np.arange(len(miss))
        for measure in -miss, merit, f_beta:
            points = points[measure[points] == measure[points].max()]
        return float(sweep.confidence[points[0]]), bool(miss[points[0]] == 0)

    def __str__(self) -> str:
        assured = f", with assurance {self.assurance:g}" if self.assurance else ""
        return f"best {self.maximises}" + (
            f" with {self.targets}{assured}" if self.targets.given() else ""
        )


def best_mean_f1(sweep: Sweep, labels: Indices, objects: Ints) -> tuple[float, float]:
    """The confidence, and the mean F1 there."""
    return smoothed_f1.best_point(sweep.by_class(labels, len(objects)), Bits(0, 0, 1), objects)
