"""Fitting a calibration of the scores, and measuring it on images that it has not seen."""

from __future__ import annotations

import numpy as np

from detmap.analysis.errors.calibration import mean_gap, score_bins
from detmap.analysis.tuning.objectives import flags_of
from detmap.matching.matches import Matches
from detmap.scoring.calibration import fit_calibration
from detmap.scoring.rows import Row
from detmap.support.dtypes import Floats, Indices


class CalibrationError(Row):
    """The expected calibration error of all detections, and of those at or above the confidence."""

    ece: float | None
    ece_deployed: float | None


class FittedCalibration(Row):
    points: list[list[float]]
    before: CalibrationError | None  # None unless the scores run from 0 to 1
    after: CalibrationError  # on each fold, by a fit to the others


def calibration_of(matches: Matches, fold: Indices, confidence: float) -> FittedCalibration | None:
    hit, scored = flags_of(matches)
    score, hit, fold = matches.score[scored], hit[scored], fold[matches.image[scored]]
    if len(folds := np.unique(fold)) < 2:
        return None
    chance, deployed = np.empty(len(score)), score >= confidence
    for left_out in (fold == number for number in folds):
        points = fit_calibration(score[~left_out], hit[~left_out])
        chance[left_out] = np.interp(score[left_out], *points.T)

    def error_of(values: Floats) -> CalibrationError:
        kept = score_bins(values[deployed], hit[deployed])
        return CalibrationError(ece=mean_gap(score_bins(values, hit)), ece_deployed=mean_gap(kept))

    return FittedCalibration(
        points=fit_calibration(score, hit).tolist(),
        before=error_of(score) if score.min() >= 0 and score.max() <= 1 else None,
        after=error_of(chance),
    )
