"""From each run's resamples to the order, the ties and the chances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detmap.analysis.diff.changes import ROUNDING
from detmap.analysis.rank.result import RankedRun
from detmap.protocols.kinds import kind_named
from detmap.support.dtypes import Floats, Floats2D
from detmap.uncertainty.bootstrap import LEVEL, Series
from detmap.uncertainty.intervals import Estimate


class Scored(NamedTuple):
    value: float
    resampled: Series


def standings(
    names: Sequence[str], runs: Sequence[Scored | None], kind: str, images: int
) -> list[RankedRun]:
    """Best first, and then those with no figure. `images` is how many the figures rest on."""
    sign = 1 if kind_named(kind).higher_is_better else -1
    rows = [
        RankedRun(name=name, order=at, value=None, interval=None, tied_with_best=False)
        for at, name in enumerate(names)
    ]
    scored = sorted(
        ((run, at) for at, run in enumerate(runs) if run), key=lambda own: -sign * own[0].value
    )
    for row in rows:
        row["chance_of_best"] = None
    if not scored:
        return rows
    draws = np.array([run.resampled.draws for run, _ in scored])
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    noise = draws - draws.sum(axis=1, keepdims=True) / max(draws.shape[1], 1)
    chances = _chances(sign * (noise + np.array([[run.value] for run, _ in scored])))
    tied = _tied_with_first([run for run, _ in scored], noise, images)
    for place, (run, at) in enumerate(scored):
        estimate = Estimate.of(run.value, run.resampled, images)
        rows[at].update(value=run.value, interval=estimate and estimate.within(kind))
        rows[at].update(
            tied_with_best=place in tied, chance_of_best=estimate and float(chances[place])
        )
    return [rows[at] for _, at in scored] + [row for row in rows if row.value is None]


def _chances(figures: Floats2D) -> Floats:
    """The share of the resamples that each run wins. Equal runs share a win."""
    wins = figures >= figures.max(axis=0) - ROUNDING
    return np.asarray((wins / wins.sum(axis=0)).sum(axis=1) / max(wins.shape[1], 1))


def _tied_with_first(runs: list[Scored], noise: Floats2D, images: int) -> list[int]:
    """A gap is clear if chance would rarely give one as large between any two of the runs still tied."""
    best = runs[0]
    gaps = [best.value - run.value for run in runs]
    estimates = (
        Estimate.of(gap, best.resampled - run.resampled, images) if abs(gap) > ROUNDING else None
        for gap, run in zip(gaps, runs, strict=True)
    )
    p_values = [estimate.p_value() if estimate else 1.0 for estimate in estimates]
    tied = list(range(len(runs)))
    while min(p_values[at] for at in tied) < 1 - LEVEL:
        level = _level_for_any_pair(noise[tied])
        if (left := [at for at in tied if p_values[at] >= level]) == tied:
            break
        tied = left
    return tied


def _level_for_any_pair(noise: Floats2D) -> float:
    """The p-value under which one of all the pairs falls in 5% of the resamples."""
    widest = np.zeros(noise.shape[1])
    for at in range(1, len(noise)):
        gaps = noise[:at] - noise[at]
        spread = np.maximum(gaps.std(axis=1, keepdims=True), ROUNDING)
        widest = np.maximum(widest, np.abs(gaps / spread).max(axis=0))
    level = math.erfc(np.quantile(widest, LEVEL, method="higher") / math.sqrt(2))
    return min(max(level, (1 - LEVEL) / math.comb(len(noise), 2)), 1 - LEVEL)
