"""Choosing the confidence to deploy at."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np

from detmap.analysis.thresholds.bounds import Rates, Sample
from detmap.analysis.thresholds.goals import Goal
from detmap.analysis.thresholds.result import ClassMean, ClassPoint, Point, ThresholdChoice
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError, show
from detmap.evaluation.inputs import BY_DEFAULT, Inputs
from detmap.evaluation.pipeline import pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.kernels import grouping
from detmap.matching.matches import Matches, flag
from detmap.protocols import Protocol
from detmap.protocols.standard import deviations
from detmap.scoring import accumulate, summarize
from detmap.scoring.result import Result
from detmap.scoring.rows import Counts, OperatingPoint
from detmap.scoring.sweep import Sweep
from detmap.scoring.targets import Targets
from detmap.support.dtypes import Floats, Indices, Ints
from detmap.uncertainty.groups import Groups, units_of

_Z_95 = NormalDist().inv_cdf(0.975)
_RECALL_STEPS = np.array([-0.1, -0.05, -0.02, 0.02, 0.05, 0.1])


class _Options:
    """The points that one class, or all pooled, could be deployed at."""

    def __init__(self, sweep: Sweep, sample: Sample, goal: Goal) -> None:
        self.sweep, self.sample, self.goal = sweep, sample, goal
        self.assured = sample.bounds(goal.z) if goal.assurance else None
        self.interval = sample.bounds(-_Z_95), sample.bounds(_Z_95)

    def best(self, labels: Indices, objects: Ints) -> tuple[float, bool]:
        return self.goal.best(self.sweep, labels, objects, self.assured or self.sample.rates)

    def at(self, confidence: float) -> Point:
        sample, point = self.sample, int(self.sweep.points_kept(confidence)) - 1
        if point < 0:
            return _figures(confidence, Counts.of(0, 0, sample.objects), sample.images)
        counts = Counts.of(sample.tp[point], sample.kept[point], sample.objects)
        figures = _figures(confidence, counts, sample.images)
        ends = zip(Rates._fields, *self.interval, strict=True)
        figures["interval"] = {
            name: sorted([float(one[point]), float(other[point])]) for name, one, other in ends
        }
        if self.assured:
            figures["assured"] = {
                name: float(rate[point]) for name, rate in self.assured._asdict().items()
            }
        return figures

    def around(self, chosen: Point) -> list[Point]:
        """The cheapest points that give a little less recall, and a little more."""
        recall = self.sample.rates.recall
        wanted = np.clip(chosen["recall"] + _RECALL_STEPS, recall[0], recall[-1])
        levels = {
            chosen["confidence"],
            *self.sweep.confidence[np.searchsorted(recall, wanted)].tolist(),
        }
        return [self.at(level) for level in sorted(levels, reverse=True)]


def _figures(confidence: float | None, counts: Counts, images: int) -> Point:
    point = Point(confidence=confidence, **counts, fp_per_image=counts.fp / images)
    point.update(interval=None, assured=None)
    return point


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
    iou: float = 0.5,
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Any = None,
    max_detections: Any = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> ThresholdChoice:
    """Choose the confidence threshold to deploy at.

    With no targets and no `beta`, it is where the smoothed F1 is best.

    Parameters
    ----------
    gt, dt
        The ground truth and the detections. Each is a path, parsed JSON, a data frame or a dict
        of columns. An `Evaluator` or a file of saved matches stands for both.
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
        The overlap that makes a true positive.
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
        By default they are COCO's, or an `Evaluator`'s own.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    max_detections, class_agnostic
        Each replaces the protocol's own rule.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **input_options
        How to read or narrow the input, such as `box_format`, `names` or `classes`.
        docs/formats.md lists them.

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
    inputs = Inputs.of(gt, [dt], 1)
    rules = inputs.rules(protocol, None, max_detections, class_agnostic, geometry, sigmas)
    if np.ndim(iou):
        raise InputError(f"iou is {show(iou)}. A threshold is chosen at one IoU.")
    with pipeline(rules, threads, input_options) as steps:
        at_iou = rules.replace(iou_thresholds=iou, area_ranges=rules.area_ranges[:1])
        [(_, result, _, remarks)] = steps.advising().evaluate_each(
            inputs, at_iou, flags_suffice=True
        )
        groups = Groups.of(group_by, attributes, result._matches.images)
        result.warnings.extend(groups.warnings if groups else [])
        unit, _ = units_of(result._matches.images.ids, groups)
        result.warnings.extend(of_high_cut(result._matches.score))
        choice = ThresholdChoice(
            protocol=rules.name,
            iou=at_iou.iou_thresholds[0],
            chosen_by=str(goal),
            targets=goal.targets.given(),
            assurance=None if assurance is None else float(assurance),
            **_choose(result, goal, unit, per_class),
            deviations=deviations(rules) + remarks.deviations,
            warnings=result.warnings,
        )
        return steps.deliver(choice)


def _choose(result: Result, goal: Goal, unit: Indices, per_class: bool) -> dict[str, Any]:
    matches = result._matches
    sweep, counted = Sweep.of_matches(matches, 0), matches.counted()
    if not (counted.any() and len(sweep.rows)):
        lacking = "detection" if counted.any() else "object in the ground truth"
        raise InputError(
            f"no {lacking} counts, so there is no threshold to choose.\nCheck both files."
        )
    sample = Sample(sweep, matches.image, matches.object_image[counted], unit)
    options = _Options(sweep, sample, goal)
    confidence, met = options.best(matches.label[sweep.rows], matches.objects[0])
    pooled, rows = options.at(confidence), None
    neighbours = [] if per_class else options.around(pooled)

    if per_class:
        by_label = _choose_per_class(result, goal, unit, confidence)
        levels = np.array(
            [by_label.get(label, pooled)["confidence"] for label in range(len(matches.classes))]
        )
        point = _point_at(matches, levels)
        pooled, rows = _figures(None, point.pooled, len(matches.images)), list(by_label.values())
        met = all(row["met"] for row in rows)
    else:
        point = _point_at(matches, confidence)
    class_mean = ClassMean(precision=point.precision, recall=point.recall, f1=point.f1)
    return {
        "met": met,
        "confidence": confidence,
        "pooled": pooled,
        "class_mean": class_mean,
        "neighbours": neighbours,
        "per_class": rows,
        "unlabelled": point.get("unlabelled"),
    }


def _point_at(matches: Matches, confidence: float | Floats) -> OperatingPoint:
    choices = accumulate.choices_at(accumulate.Cutoff(matches, 0, confidence))
    return summarize.operating_point(
        choices, matches.classes, matches.objects[0], len(matches.images)
    )[0]


def _choose_per_class(
    result: Result, goal: Goal, unit: Indices, overall: float
) -> dict[int, ClassPoint]:
    matches: Matches = result._matches
    ranking, at, counted = matches.ranking, matches.layout.bit(0), matches.counted()
    hits, scored = flag(matches.hits, at), ~flag(matches.ignored, at)
    by_class, starts = grouping.group(matches.object_label[counted], len(matches.classes))
    object_image = matches.object_image[counted][by_class]
    rows = {}
    for label in np.flatnonzero(matches.objects[0]).tolist():
        found = ranking.rows[ranking.starts[label] : ranking.starts[label + 1]]
        sweep = Sweep.of(matches.score, hits, found[scored[found]])
        objects = object_image[starts[label] : starts[label + 1]]
        options = _Options(sweep, Sample(sweep, matches.image, objects, unit), goal)
        if not len(sweep.rows):
            confidence, met = overall, bool(goal.targets.shortfall(0, 0, 0) <= 0)
        else:
            confidence, met = options.best(
                np.zeros(len(sweep.rows), np.int32), matches.objects[0][[label]]
            )
        named = {"id": matches.classes.ids[label], "name": matches.classes.names[label], "met": met}
        rows[label] = ClassPoint(named | options.at(confidence))
    return rows
