"""Whether scores can be read as chances."""

from __future__ import annotations

import numpy as np

from detmap.evaluation.outcomes import Outcomes
from detmap.scoring.rows import Row
from detmap.support.dtypes import Bools, Floats

BINS = 10


class ScoreBin(Row):
    low: float
    high: float
    detections: int
    score: float
    precision: float


class Calibration(Row):
    bins: list[ScoreBin]
    ece: float | None
    ece_deployed: float | None


def calibration(outcomes: Outcomes) -> Calibration | None:
    """Precision by band of score. None unless the scores run from 0 to 1."""
    overlaps = outcomes.overlaps
    score = outcomes.matches.score
    scored = ~overlaps.ignored & outcomes.asked[outcomes.matches.label]
    if not scored.any() or score.min() < 0 or score.max() > 1:
        return None
    every, deployed = (
        score_bins(score[rows], overlaps.hit[rows])
        for rows in (scored, scored & outcomes.confident)
    )
    return Calibration(bins=every, ece=mean_gap(every), ece_deployed=mean_gap(deployed))


def score_bins(score: Floats, hit: Bools) -> list[ScoreBin]:
    band = np.minimum((score * BINS).astype(np.intp), BINS - 1)
    count, total, hits = (np.bincount(band, weights, BINS) for weights in (None, score, hit))
    used = np.flatnonzero(count)
    edges = {"low": used / BINS, "high": (used + 1) / BINS, "detections": count[used]}
    means = {"score": total[used] / count[used], "precision": hits[used] / count[used]}
    return ScoreBin.from_arrays(edges | means)


def mean_gap(bins: list[ScoreBin]) -> float | None:
    """The expected calibration error."""
    gaps = [abs(row.score - row.precision) for row in bins]
    return float(np.average(gaps, weights=[row.detections for row in bins])) if bins else None
