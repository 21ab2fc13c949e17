"""The metrics other than AP and AR. Each is a function of how often each image counts."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from detmap.matching.matches import Matches
from detmap.protocols.kinds import kind_named
from detmap.scoring.operating_point import Choice
from detmap.support.dtypes import Array, Floats


class Figure(NamedTuple):
    """NaN where it is undefined."""

    whole: float
    by_class: Floats | None = None


class Asked(NamedTuple):
    kind: str
    matches: Matches
    area: int
    thresholds: slice
    choice: Choice


Scorer = Callable[[Array], Figure]


def scorer_for(asked: Asked) -> Scorer:
    """Each family of metrics is a module with a function `scorer`."""
    module = import_module(f"detmap.scoring.{kind_named(asked.kind).family}")
    scorer: Scorer = module.scorer(asked)
    return scorer


def figure_of(asked: Asked) -> Figure:
    return scorer_for(asked)(np.ones(len(asked.matches.images), np.int32))


def ratio(top: Array | float, bottom: Array | float) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.asarray(bottom) > 0, np.true_divide(top, bottom), np.nan)


def mean_of_defined(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
