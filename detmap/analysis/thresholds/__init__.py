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
from detmap.protocols.kinds import as_extra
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
    min_sensitivity: float | None = None,
    min_specificity: float | None = None,
    max_false_alarms: float | None = None,
    beta: float | None = None,
    metric: str | None = None,
    prevalence: float | None = None,
    miss_cost: float | None = None,
    false_alarm_cost: float | None = None,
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
    min_sensitivity, min_specificity, max_false_alarms
        Targets for the question "is it in the image?". The last is a share of the empty images.
    beta
        Take the exact best F-beta. 2 favours recall, and 0.5 precision.
    metric
        Count best instead: "MAE", "RMSE" or "bias".
    prevalence
        The share of images that will hold an object, where that differs from this data's.
    miss_cost, false_alarm_cost
        Take the least cost of wrong answers per image. One that is not given is 1.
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
    per_image = min_sensitivity, min_specificity, max_false_alarms
    targets = Targets(min_precision, min_recall, max_fp_per_image, *per_image)
    metric = metric and (as_extra(str(metric)) or metric)
    goal = Goal(targets, beta, assurance, metric, prevalence, miss_cost, false_alarm_cost)
    check_grouping(group_by, attributes)
    pipeline = Pipeline(gt, [dt], options, count=1, shows_metrics=False)
    pipeline.protocol._check_has_scores("threshold")
    evaluation = pipeline.evaluation()
    groups = groups_of(group_by, attributes, [evaluation], evaluation.basis.matches.images)
    return choose(evaluation, goal, iou, groups, per_class=per_class)
