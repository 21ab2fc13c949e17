"""`find_errors`: what costs the most AP, and where to look."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.errors.calibration import calibration
from detmap.analysis.errors.costs import costs
from detmap.analysis.errors.result import Confusion, DetectionRow, ErrorAnalysis, ImageRow
from detmap.errors import InputError
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.options import Options
from detmap.evaluation.outcomes import Outcomes, tables
from detmap.evaluation.outcomes.vocabulary import Outcome
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.scoring.measures import Scope, mean_ap, usual_at
from detmap.support.checks import check_count
from detmap.support.dtypes import Array

__all__ = ["ErrorAnalysis", "find_errors"]


@entry_point(Options)
def find_errors(
    gt: Any,
    dt: Any = None,
    *,
    iou: float | None = None,
    confidence: Any = None,
    top: int = 10,
    **options: Unpack[Options],
) -> ErrorAnalysis:
    """Sort a model's errors into kinds, weigh each in AP, and list where to look.

    Parameters
    ----------
    gt, dt, confidence, **options
        As for `evaluate`. An `Evaluation` stands for both sides.
    iou
        The overlap that makes a true positive. By default it is the operating point's.
    top
        The length of each list.

    Returns
    -------
    ErrorAnalysis
        docs/errors.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> [(row.kind, row.count) for row in find_errors(gt, dt + dt).errors if row.count]
    [('duplicate', 1)]
    """
    check_count(top, "top", least=1)
    pipeline = Pipeline(gt, [dt], options, count=1, confidence=confidence, shows_metrics=False)
    if pipeline.confidence:
        pipeline.confidence.check_iou(iou)
    return analyse(pipeline.evaluation(), iou, top)


def analyse(evaluation: Evaluation, iou: float | None, top: int) -> ErrorAnalysis:
    basis = evaluation.basis
    sized = basis.loaded.truths.sized
    if not basis.matches.counted().any():
        raise InputError(
            "no object in the ground truth counts, so there are no errors to weigh.\n"
            "Check that it is the annotated split."
        )
    outcomes = basis.outcomes(None, iou)
    counted = basis.counted(outcomes.choice, iou)
    matrix = outcomes.confusion_matrix
    confusions = [
        Confusion(true=matrix.labels[true], predicted=matrix.labels[predicted], count=count)
        for true, predicted, count in matrix.mix_ups()[:top].tolist()
    ]
    worst = worst_images(outcomes, top)
    return ErrorAnalysis(
        evaluation.protocol,
        outcomes.iou,
        _figure_at(counted, evaluation) or 0.0,
        *costs(outcomes),
        counted.operating_point(),
        confusions,
        None if basis.protocol.no_scores else calibration(outcomes),
        DetectionRow.from_arrays(tables.detections(outcomes, doubtful_rows(outcomes, top))),
        ImageRow.from_arrays({name: own[worst] for name, own in tables.images(outcomes).items()}),
        evaluation.deviations,
        list(basis.warnings),
        matrix,
        outcomes,
        basis.protocol._spec.overlap,
        sized,
        basis.protocol._usual_metric,
    )


def _figure_at(counted: Outcomes, evaluation: Evaluation) -> float | None:
    """From the evaluation's own curves, where those hold it."""
    matches = counted.matches
    if matches.protocol.no_scores or matches is not evaluation.basis.matches:
        return usual_at(matches, counted.threshold)
    return mean_ap(matches, evaluation.accumulated.by_area[0], Scope.at(counted.threshold))


def doubtful_rows(outcomes: Outcomes, top: int) -> Array:
    """The most confident false positives, but for duplicates."""
    _, rows = outcomes.kept
    asked = outcomes.asked[outcomes.matches.label[rows]]
    rows = rows[asked & (outcomes.table.outcome[rows] != Outcome.DUPLICATE)]
    return np.asarray(rows[np.argsort(-outcomes.matches.score[rows], kind="stable")[:top]])


def worst_images(outcomes: Outcomes, top: int) -> Array:
    errors = outcomes.by_image.errors
    return np.argsort(-errors, kind="stable")[: min(top, np.count_nonzero(errors))]
