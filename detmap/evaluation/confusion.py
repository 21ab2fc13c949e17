"""Which class is taken for which, and whether scores can be read as chances."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.analysis.errors.kinds import any_class
from detmap.analysis.errors.tables import as_rows
from detmap.evaluation.outcomes import Outcomes
from detmap.matching.matcher import find_matches
from detmap.scoring.rows import Row
from detmap.support.dtypes import Array, Bools, Floats, Ints2D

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


def mix_ups(outcomes: Outcomes) -> tuple[Array, Array]:
    """The false positives that lie on a missed object of another class, and those objects."""
    rows, members = np.flatnonzero(outcomes.false), np.flatnonzero(outcomes.missed)
    # With one label throughout, tied scores keep their order.
    false, missed = outcomes.found.take(rows), outcomes.objects.take(members)
    crossed = find_matches(
        replace(missed, label=0 * missed.label, origin=None),
        replace(false, label=0 * false.label, origin=None),
        any_class(outcomes.matches.protocol, outcomes.iou),
    )
    hit = crossed.hits[0] != 0
    rows, members = rows[crossed.record[hit]], members[crossed.partner[hit]]
    differ = outcomes.found.label[rows] != outcomes.objects.label[members]
    return rows[differ], members[differ]


def confusion(outcomes: Outcomes, mixed_up: tuple[Array, Array]) -> Ints2D:
    """Rows of true class, predicted class and count, the largest first. Background is last."""
    background, (rows, members) = len(outcomes.matches.classes), mixed_up
    true = np.where(outcomes.hit, outcomes.found.label, background).astype(np.int64)
    true[rows] = outcomes.objects.label[members]
    unseen = outcomes.missed.copy()
    unseen[members] = False
    labelled = np.append(true[outcomes.kept], outcomes.objects.label[unseen])
    predicted: Array = np.append(
        outcomes.found.label[outcomes.kept], np.full(unseen.sum(), background)
    )
    pairs = labelled * (background + 1) + predicted
    cells, counts = np.unique(pairs, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    table = np.column_stack([*np.divmod(cells[order], background + 1), counts[order]])
    return np.asarray(table[np.append(outcomes.asked, False)[table[:, :2]].any(axis=1)])


def between_classes(cells: Ints2D, outcomes: Outcomes) -> Ints2D:
    """Without the diagonal and the background."""
    true, predicted, _ = cells.T
    return np.asarray(
        cells[(true != predicted) & (np.maximum(true, predicted) < len(outcomes.asked))]
    )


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
