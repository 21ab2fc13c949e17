"""PR and ROC curves for labels and scores. A score at or above the threshold is a positive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from detmap.errors import InputError, show, show_some
from detmap.scoring.sweep import Sweep
from detmap.support.checks import as_column, as_floats, check_share, finite_column
from detmap.support.dtypes import Floats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class PrecisionRecall:
    """Precision and recall at each threshold. Precision is 1 where nothing is called positive."""

    precision: Floats
    recall: Floats
    thresholds: Floats
    average_precision: float  # over every score, whichever thresholds were asked for

    def meeting(self, *, min_precision: float = 0.0, min_recall: float = 0.0) -> Floats:
        """The thresholds that meet both targets and find something."""
        check_share(min_precision, "min_precision")
        check_share(min_recall, "min_recall")
        met = (self.precision >= min_precision) & (self.recall >= min_recall)
        return self.thresholds[met & (self.recall > 0)]


@dataclass(frozen=True, eq=False)
class Roc:
    """False and true positive rates at each threshold, falling from infinity."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats
    auc: float

    def meeting(self, *, min_tpr: float = 0.0, max_fpr: float = 1.0) -> Floats:
        """The thresholds that meet both targets and find something."""
        check_share(min_tpr, "min_tpr")
        check_share(max_fpr, "max_fpr")
        return self.thresholds[(self.tpr >= min_tpr) & (self.fpr <= max_fpr) & (self.tpr > 0)]


def precision_recall(
    y_true: ArrayLike, scores: ArrayLike, thresholds: ArrayLike | None = None, positive: object = 1
) -> PrecisionRecall:
    """The precision-recall curve of binary scores.

    Parameters
    ----------
    y_true, scores
        Each sample's label and score.
    positive
        The label that counts as positive.
    thresholds
        Where to take it. By default at every score, rising, and then at infinity.

    Returns
    -------
    PrecisionRecall
        The curve, and its average precision.

    Examples
    --------
    >>> precision_recall(["a", "b", "a"], [0.9, 0.6, 0.4], [0.5], positive="a").recall.tolist()
    [0.5]
    """
    sweep = _sweep(y_true, scores, positive)
    if thresholds is None:
        levels = np.append(sweep.confidence[::-1], np.inf)
    else:
        levels = as_floats(as_column(np.atleast_1d(thresholds), "thresholds"), "thresholds").copy()
        if np.isnan(levels).any():
            raise InputError("thresholds holds NaN. Give numbers.")
    precision = np.append(1, sweep.tp / (sweep.tp + sweep.fp))
    recall = np.append(0, sweep.tp / sweep.tp[-1])
    kept = sweep.points_kept(levels)
    return PrecisionRecall(
        precision[kept], recall[kept], levels, float((np.diff(recall) * precision[1:]).sum())
    )


def average_precision(y_true: ArrayLike, scores: ArrayLike, positive: object = 1) -> float:
    """The average precision of binary scores.

    Parameters
    ----------
    y_true, scores
        Each sample's label and score.
    positive
        The label that counts as positive.

    Returns
    -------
    float
        The sum of precision over the steps in recall, with no interpolation.

    Examples
    --------
    >>> average_precision([0, 1], [0.8, 0.3])
    0.5
    """
    return precision_recall(y_true, scores, [], positive).average_precision


def roc(y_true: ArrayLike, scores: ArrayLike, positive: object = 1) -> Roc:
    """The ROC curve of binary scores.

    Parameters
    ----------
    y_true, scores
        Each sample's label and score.
    positive
        The label that counts as positive.

    Returns
    -------
    Roc
        The curve at every score, and the area under it by the trapezoid rule.

    Examples
    --------
    >>> roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """
    sweep = _sweep(y_true, scores, positive)
    if not sweep.fp[-1]:
        raise InputError(
            "every label is positive, so there is no false positive rate. Add negatives."
        )
    fpr, tpr = (np.append(0, counts / counts[-1]) for counts in (sweep.fp, sweep.tp))
    area = (np.diff(fpr) * (tpr[1:] + tpr[:-1]) / 2).sum()
    return Roc(fpr, tpr, np.append(np.inf, sweep.confidence), float(area))


def _sweep(y_true: ArrayLike, scores: ArrayLike, positive: object) -> Sweep:
    labels = as_column(y_true, "y_true")
    missing = labels != labels
    if labels.dtype == object:
        missing |= np.equal(labels, np.array(None))
    if missing.any():
        raise InputError(
            f"y_true[{missing.argmax()}] is missing. Remove the rows that have no label."
        )
    hits = np.asarray(labels == positive)
    if not hits.any():
        found = show_some(list(dict.fromkeys(labels[:1000].tolist()))) or "nothing"
        raise InputError(
            f"no label equals {show(positive)}; y_true holds {found}. Name the positive label with "
            "positive=."
        )
    return Sweep.of(finite_column(scores, "scores", len(labels)), hits, np.arange(len(labels)))
