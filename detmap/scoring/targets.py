"""What a deployed confidence must achieve."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detmap.errors import InputError, show
from detmap.support.checks import check_share
from detmap.support.dtypes import Array

PER_IMAGE = "sensitivity", "specificity", "false_alarms"
EXPECTED = "expected_"  # before a rate's name, for its value at another prevalence
_WORDS = {
    "fp_per_image": "false positives per image",
    "false_alarms": "false alarms on empty images",
}


class Targets(NamedTuple):
    """Each is min_ or max_, and then a rate's name."""

    min_precision: float | None = None
    min_recall: float | None = None
    max_fp_per_image: float | None = None
    min_sensitivity: float | None = None
    min_specificity: float | None = None
    max_false_alarms: float | None = None

    def check(self) -> None:
        for name, value in self._asdict().items():
            if value is not None and name != "max_fp_per_image":
                check_share(value, name)
        most = self.max_fp_per_image
        if most is not None and not (isinstance(most, Real) and 0 <= most < math.inf):
            raise InputError(f"max_fp_per_image is {show(most)}. Give a number from 0 up.")

    def given(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._asdict().items() if value is not None}

    @property
    def rates(self) -> list[str]:
        return [name.partition("_")[2] for name in self.given()]

    @property
    def are_per_image(self) -> bool:
        return any(rate in PER_IMAGE for rate in self.rates)

    def shortfall(self, rates: Mapping[str, Any]) -> Array:
        """The worst miss, as a share of its target. Not above 0 where every target is met."""
        misses = [np.full(np.shape(rates["precision"]), -np.inf)]
        for (name, target), rate in zip(self.given().items(), self.rates, strict=True):
            value = np.nan_to_num(rates.get(EXPECTED + rate, rates[rate]))
            misses.append((value - target) / (target or 1) * (-1 if name.startswith("min") else 1))
        return np.asarray(np.max(misses, axis=0))

    def __str__(self) -> str:
        return " and ".join(
            f"{_WORDS.get(rate, rate)} at {'least' if name.startswith('min') else 'most'} {target:g}"
            for (name, target), rate in zip(self.given().items(), self.rates, strict=True)
        )
