"""`threshold`: the confidence to deploy at."""

from __future__ import annotations

from typing import Any

from detmap.analysis.thresholds.choose import choose
from detmap.analysis.thresholds.goals import Goal
from detmap.analysis.thresholds.result import ThresholdChoice
from detmap.evaluation.entry import entry_point
from detmap.evaluation.extras import check_grouping, groups_of
from detmap.evaluation.options import Options
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.scoring.targets import Targets

__all__ = ["ThresholdChoice", "threshold"]


@entry_point(Options)
def threshold(
    gt: Any,
    dt: Any = None,
    *,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fp_per_image: float | None = None,
    beta: float | None = None,
    assurance: float | None = None,
    per_class: bool = False,
    group_by: str | None = None,
    attributes: Any = None,
    iou: float | None = None,
    **options: Unpack[Options],
) -> ThresholdChoice:
    """Choose the confidence threshold to deploy at.

    With no targets and no `beta`, it is where the smoothed F1 is best.

    Parameters
    ----------
    gt, dt, **options
        As for `evaluate`. An `Evaluation`, an `Evaluator` or saved matches stand for both sides.
    min_precision, min_recall, max_fp_per_image
        Targets, for the counts pooled over all classes.
    beta
        Take the exact best F-beta. 2 favours recall, and 0.5 precision.
    assurance
        The chance that the targets hold on new data, such as 0.95.
    per_class
        Choose for each class. Each must then meet the targets.
    group_by, attributes
        Images whose errors come together, such as videos: an image attribute, or "folder".
        `attributes` is a table of them.
    iou
        The overlap that makes a true positive. By default it is the operating point's.

    Returns
    -------
    ThresholdChoice
        Check its `met`, since a missed target raises nothing.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> choice = threshold(gt, dt, min_precision=0.9)
    >>> choice.confidence, choice.met
    (0.05, True)
    """
    goal = Goal(Targets(min_precision, min_recall, max_fp_per_image), beta, assurance)
    check_grouping(group_by, attributes)
    evaluation = Pipeline(gt, [dt], options, count=1, shows_metrics=False).evaluation()
    groups = groups_of(group_by, attributes, evaluation, evaluation.basis.matches.images)
    return choose(evaluation, goal, iou, groups, per_class=per_class)
