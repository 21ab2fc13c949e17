"""Which class is taken for which, and whether scores can be read as chances."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.analysis.error_kinds import any_class
from detmap.analysis.error_tables import as_rows
from detmap.analysis.outcomes import Outcomes
from detmap.matching.matcher import find_matches
from detmap.scoring.rows import Row
from detmap.support.dtypes import Bools, Floats, Ints2D

BINS = 10


class Confusion(Row):
    true: str
    predicted: str
    count: int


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


def confusion(outcomes: Outcomes) -> Ints2D:
    """Rows of true class, predicted class and count, the largest first. Background is last.

    Hits are the diagonal. False positives and missed objects are then matched across classes.
    """
    background = len(outcomes.matches.classes)
    false = replace(outcomes.found.take(outcomes.false), origin=None)
    missed = replace(outcomes.objects.take(outcomes.missed), origin=None)
    # With one label throughout, tied scores keep their order.
    sides = replace(missed, label=0 * missed.label), replace(false, label=0 * false.label)
    crossed = find_matches(*sides, any_class(outcomes.matches.protocol, outcomes.iou))
    rows, members = crossed.record[crossed.hits[0] != 0], crossed.partner[crossed.hits[0] != 0]
    differ = false.label[rows] != missed.label[members]
    true = np.full(len(false), background)
    true[rows[differ]] = missed.label[members[differ]]
    hits = outcomes.found.label[outcomes.kept & outcomes.hit]
    unseen = np.delete(missed.label, members[differ])
    pairs = np.concatenate([hits, true, unseen]) * (background + 1)
    pairs += np.concatenate([hits, false.label, np.full(len(unseen), background)])
    cells, counts = np.unique(pairs, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    table = np.column_stack([*np.divmod(cells[order], background + 1), counts[order]])
    return np.asarray(table[np.append(outcomes.asked, False)[table[:, :2]].any(axis=1)])


def calibration(outcomes: Outcomes) -> Calibration | None:
    """Precision by band of score, in the classes that are labelled. None unless the scores run from 0 to 1."""
    score, scored = outcomes.found.score, ~outcomes.ignored & outcomes.judged
    if not scored.any() or score.min() < 0 or score.max() > 1:
        return None
    every, deployed = (
        score_bins(score[rows], outcomes.hit[rows]) for rows in (scored, scored & outcomes.kept)
    )
    return Calibration(bins=every, ece=mean_gap(every), ece_deployed=mean_gap(deployed))


def score_bins(score: Floats, hit: Bools) -> list[ScoreBin]:
    band = np.minimum((score * BINS).astype(np.intp), BINS - 1)
    count, total, hits = (np.bincount(band, weights, BINS) for weights in (None, score, hit))
    used = np.flatnonzero(count)
    edges = {"low": used / BINS, "high": (used + 1) / BINS, "detections": count[used]}
    means = {"score": total[used] / count[used], "precision": hits[used] / count[used]}
    return as_rows(ScoreBin, edges | means)


def mean_gap(bins: list[ScoreBin]) -> float | None:
    """The expected calibration error."""
    gaps = [abs(row.score - row.precision) for row in bins]
    return float(np.average(gaps, weights=[row.detections for row in bins])) if bins else None
