"""Choosing the confidence to deploy at."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from detmap.analysis.thresholds.bounds import Rates, Sample
from detmap.analysis.thresholds.goals import Goal
from detmap.analysis.thresholds.result import ClassMean, ClassPoint, Point, ThresholdChoice
from detmap.ap.envelope import flag
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.outcomes import Outcomes
from detmap.kernels import grouping
from detmap.matching.matches import Matches
from detmap.scoring.operating_point import Choice
from detmap.scoring.rows import Counts
from detmap.scoring.sweep import Sweep
from detmap.support.dtypes import Indices, Ints
from detmap.uncertainty.groups import Groups, units_of

_Z_95 = NormalDist().inv_cdf(0.975)
_RECALL_STEPS = np.array([-0.1, -0.05, -0.02, 0.02, 0.05, 0.1])


class _Candidates:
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


def choose(
    evaluation: Evaluation, goal: Goal, iou: float | None, groups: Groups | None, *, per_class: bool
) -> ThresholdChoice:
    basis = evaluation.basis
    matches, threshold = basis.matches_at(basis.point.iou if iou is None else iou)
    if not (scored := matches.images_scored()).all():
        matches = matches.of_images(scored)
    unit, _ = units_of(matches.images.ids, groups)
    sweep = Sweep.of_matches(matches, threshold)
    counted = matches.counted()
    if not (counted.any() and len(sweep.rows)):
        lacking = "detection" if counted.any() else "object in the ground truth"
        raise InputError(
            f"no {lacking} counts, so there is no threshold to choose.\nCheck both files."
        )
    candidates = _Candidates(
        sweep, Sample(sweep, matches.image, matches.object_image[counted], unit), goal
    )
    confidence, met = candidates.best(matches.label[sweep.rows], matches.objects[0])
    choice = Choice(confidence)
    rows = None
    if per_class:
        rows = list(_per_class(matches, threshold, goal, unit, confidence))
        classes = matches.classes.keeping(matches.objects[0] > 0)
        choice = Choice(confidence, per_class=(classes, [row["confidence"] for row in rows]))
        met = all(row.met for row in rows)
    point = Outcomes(matches, threshold, choice).operating_point()
    pooled = _figures(None, point.pooled, len(unit)) if per_class else candidates.at(confidence)
    return ThresholdChoice(
        protocol=evaluation.protocol,
        iou=point.iou,
        chosen_by=str(goal),
        targets=goal.targets.given(),
        assurance=None if goal.assurance is None else float(goal.assurance),
        met=met,
        confidence=confidence,
        pooled=pooled,
        class_mean=ClassMean(precision=point.precision, recall=point.recall, f1=point.f1),
        neighbours=[] if per_class else candidates.around(pooled),
        per_class=rows,
        deviations=evaluation.deviations,
        warnings=[
            *basis.warnings,
            *(groups.warnings if groups else []),
            *of_high_cut(matches.score),
        ],
        unlabelled=point.get("unlabelled"),
    )


def _per_class(
    matches: Matches, threshold: int, goal: Goal, unit: Indices, overall: float
) -> Iterator[ClassPoint]:
    ranking = matches.unlimited_ranking
    at = matches.layout.bit(threshold)
    hits = flag(matches.hits, at)
    scored = ~flag(matches.ignored, at)
    counted = matches.counted()
    by_class, starts = grouping.group(matches.object_label[counted], len(matches.classes))
    object_image = matches.object_image[counted][by_class]
    for label in np.flatnonzero(matches.objects[0]).tolist():
        found = ranking.rows[ranking.starts[label] : ranking.starts[label + 1]]
        sweep = Sweep.of(matches.score, hits, found[scored[found]])
        objects = object_image[starts[label] : starts[label + 1]]
        candidates = _Candidates(sweep, Sample(sweep, matches.image, objects, unit), goal)
        confidence = overall
        met = bool(goal.targets.shortfall(0, 0, 0) <= 0)
        if len(sweep.rows):
            one_class = np.zeros(len(sweep.rows), np.int32)
            confidence, met = candidates.best(one_class, matches.objects[0][[label]])
        named = {"id": matches.classes.ids[label], "name": matches.classes.names[label], "met": met}
        yield ClassPoint(named | candidates.at(confidence))
