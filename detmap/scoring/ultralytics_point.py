"""The operating point as ultralytics takes it: on a grid, and interpolated between detections."""

from __future__ import annotations

import numpy as np

from detmap.ap.envelope import Bits, blocks_of, flag
from detmap.ap.per_class import best_f1_point, f1_of
from detmap.matching.matches import Matches
from detmap.scoring.operating_point import ClassRates, Tally
from detmap.scoring.sweep import confidence_grid

CHOSEN_BY = "best F1 as ultralytics smooths it"


def best_confidence(matches: Matches, at: Bits) -> float:
    grid = confidence_grid(matches.score)
    objects = matches.objects[0]
    curves = (
        f1_of(*matches.ranking.against_confidence(at, objects, grid, labels))
        for labels in blocks_of(np.flatnonzero(objects))
    )
    return float(grid[best_f1_point(curves)])


def interpolated_rates(matches: Matches, at: Bits, confidence: float) -> ClassRates:
    curves = matches.ranking.against_confidence(at, matches.objects[0], np.array([confidence]))
    precision, recall = (curve[:, 0] for curve in curves)
    return ClassRates(precision, recall, f1_of(precision, recall))


def counted_rates(matches: Matches, at: Bits, by_class: Tally) -> ClassRates:
    """As on its curves, precision is 1 above a class's top score, and 0 with no detections."""
    detected = np.zeros(len(matches.classes))
    detected[matches.label[~flag(matches.ignored, at)]] = 1
    rates = by_class.rates()
    precision = np.where(np.isnan(rates.precision), detected, rates.precision)
    recall = np.nan_to_num(rates.recall)
    return ClassRates(precision, recall, f1_of(precision, recall))
