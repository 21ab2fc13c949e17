"""What a deployed confidence must achieve."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from detmap.errors import InputError, show
from detmap.support.checks import check_share
from detmap.support.dtypes import Array

_WORDS = "precision at least", "recall at least", "false positives per image at most"


class Targets(NamedTuple):
    min_precision: float | None = None
    min_recall: float | None = None
    max_fp_per_image: float | None = None

    def check(self) -> None:
        for name in "min_precision", "min_recall":
            if getattr(self, name) is not None:
                check_share(getattr(self, name), name)
        most = self.max_fp_per_image
        if most is not None and not (isinstance(most, Real) and 0 <= most < math.inf):
            raise InputError(f"max_fp_per_image is {show(most)}. Give a number from 0 up.")

    def given(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._asdict().items() if value is not None}

    def shortfall(self, precision: Any, recall: Any, fp_per_image: Any) -> Array:
        """The worst miss, as a share of its target. Not above 0 where every target is met."""
        misses = [np.full(np.shape(precision), -np.inf)]
        for value, target, sign in zip(
            (precision, recall, fp_per_image), self, (-1, -1, 1), strict=True
        ):
            if target is not None:
                misses.append(sign * (value - target) / (target or 1))
        return np.asarray(np.max(misses, axis=0))

    def __str__(self) -> str:
        pairs = zip(_WORDS, self, strict=True)
        return " and ".join(f"{words} {value:g}" for words, value in pairs if value is not None)
