"""Choosing the confidence to deploy at."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from detmap.analysis.thresholds.bounds import Rates, Sample
from detmap.analysis.thresholds.goals import COUNT_ERRORS, Goal
from detmap.analysis.thresholds.per_image import Decisions, count_errors
from detmap.analysis.thresholds.result import RATES, ClassMean, ClassPoint, Point, ThresholdChoice
from detmap.ap.envelope import flag
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.outcomes import Outcomes
from detmap.kernels import grouping
from detmap.matching.matches import Matches
from detmap.scoring.operating_point import Choice
from detmap.scoring.presence import Presence
from detmap.scoring.rates import image_weights, rates_at
from detmap.scoring.rows import Counts
from detmap.scoring.summarize import NO_OBJECTS
from detmap.scoring.sweep import Sweep
from detmap.scoring.targets import PER_IMAGE
from detmap.support.advice import code_of
from detmap.support.dtypes import Array, Indices
from detmap.uncertainty.groups import Groups, units_of

_Z_95 = NormalDist().inv_cdf(0.975)
_RECALL_STEPS = np.array([-0.1, -0.05, -0.02, 0.02, 0.05, 0.1])


class _Task:
    """What the choice for all classes, and that for each, have in common."""

    def __init__(self, matches: Matches, threshold: int, goal: Goal, groups: Groups | None) -> None:
        self.matches = matches
        self.threshold = threshold
        self.goal = goal
        self.unit, _ = units_of(matches.images.ids, groups)
        self.weights = image_weights(matches, goal.prevalence)

    @cached_property
    def presence(self) -> Presence:
        return Presence.of(self.matches)


class _Candidates:
    """The points that one class, or all pooled, could be deployed at."""

    def __init__(self, task: _Task, sweep: Sweep, objects: Indices, label: int | None) -> None:
        """`objects` has each object's image."""
        goal = task.goal
        matches = task.matches
        self.sweep = sweep = sweep.from_nothing() if goal.may_keep_nothing else sweep
        self.goal = goal
        self.labels = matches.label[sweep.rows] * np.int32(label is None)
        self.objects = matches.objects[0] if label is None else matches.objects[0][[label]]
        weights = None if goal.prevalence is None else task.weights
        self.sample = Sample(sweep, matches.image, objects, task.unit, weights)
        self.rates = dict(self.sample.rates)
        self.decisions = None
        if goal.is_per_image:
            self.decisions = Decisions(task.presence, label, sweep.confidence, task.unit)
            self.rates |= self.decisions.rates
            if goal.has_costs:
                costs = goal.miss_cost or 1, goal.false_alarm_cost or 1
                self.rates["cost"] = self.decisions.cost(*costs, task.weights)
        if goal.metric:
            self.rates |= count_errors(sweep, matches.image, objects, len(task.unit))
        self.assured = self._bounds(goal.z) if goal.assurance else None
        self.interval = self._bounds(-_Z_95), self._bounds(_Z_95)

    def _bounds(self, z: float) -> Rates:
        return self.sample.bounds(z) | (self.decisions.bounds(z) if self.decisions else {})

    def best(self) -> tuple[float, bool]:
        return self.goal.best(self.sweep, self.labels, self.objects, self.rates, self.assured)

    def at(self, confidence: float) -> Point:
        sample = self.sample
        point = int(self.sweep.points_kept(confidence)) - 1
        if point < 0:
            return _figures(confidence, Counts.of(0, 0, sample.objects), sample.images)
        counts = Counts.of(sample.tp[point], sample.kept[point], sample.objects)
        figures = _figures(confidence, counts, sample.images)
        figures.update(_further(self.rates, point))
        low, high = (_defined(ends, point) for ends in self.interval)
        figures["interval"] = {
            name: sorted([low[name], high[name]]) for name in low if name in high
        }
        if self.assured:
            figures["assured"] = _defined(self.assured, point)
        return figures

    def around(self, chosen: Point) -> list[Point]:
        """The cheapest points that give a little less recall, and a little more."""
        if chosen.recall is None:
            return []
        recall = self.rates["recall"]
        wanted = np.clip(chosen.recall + _RECALL_STEPS, recall[0], recall[-1])
        levels = {
            chosen["confidence"],
            *self.sweep.confidence[np.searchsorted(recall, wanted)].tolist(),
        }
        return [self.at(level) for level in sorted(levels, reverse=True)]


def _figures(confidence: float | None, counts: Counts, images: int) -> Point:
    point = Point(confidence=confidence, **counts, fp_per_image=counts.fp / images)
    point.update(interval=None, assured=None)
    return point


def _defined(rates: dict[str, Array], point: int) -> dict[str, float]:
    return {name: float(own[point]) for name, own in rates.items() if not np.isnan(own[point])}


def _further(rates: dict[str, Array], point: int) -> dict[str, float | None]:
    defined = _defined(rates, point)
    return {name: defined.get(name) for name in rates if name not in RATES}


def choose(
    evaluation: Evaluation, goal: Goal, iou: float | None, groups: Groups | None, *, per_class: bool
) -> ThresholdChoice:
    basis = evaluation.basis
    matches, threshold = basis.matches_at(basis.point.iou if iou is None else iou)
    if not (scored := matches.images_scored()).all():
        matches = matches.of_images(scored)
    sweep = Sweep.of_matches(matches, threshold)
    if not len(sweep.rows):
        raise InputError(
            "no detection counts, so there is no threshold to choose.\nCheck both files."
        )
    counted = matches.counted()
    goal = goal if counted.any() else _without_objects(goal)
    task = _Task(matches, threshold, goal, groups)
    candidates = _Candidates(task, sweep, matches.object_image[counted], None)
    _check_defined(goal, candidates.rates)
    confidence, met = candidates.best()
    choice = Choice(confidence, prevalence=goal.prevalence)
    rows = None
    if per_class:
        chosen = (matches.objects[0] > 0) | (not goal.has_objects)
        rows = list(_per_class(task, np.flatnonzero(chosen).tolist(), confidence))
        levels = [row["confidence"] for row in rows]
        choice = choice._replace(per_class=(matches.classes.keeping(chosen), levels))
        met = all(row.met for row in rows)
    point = Outcomes(matches, threshold, choice).operating_point()
    pooled = _pooled(task, choice, point.pooled) if per_class else candidates.at(confidence)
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
            *(warning for warning in basis.warnings if code_of(warning) != NO_OBJECTS),
            *(groups.warnings if groups else []),
            *of_high_cut(matches.score),
        ],
        unlabelled=point.get("unlabelled"),
        prevalence=None if goal.prevalence is None else float(goal.prevalence),
        resampled=groups.phrase if groups else None,
    )


def _without_objects(goal: Goal) -> Goal:
    """Only false positives can be counted. With no target for them, none is allowed."""
    needs_objects = {"precision", "recall", "sensitivity"} & {*goal.targets.rates}
    if needs_objects or goal.beta or goal.metric or goal.has_costs:
        raise InputError(
            "no object in the ground truth counts, so only false positives can be aimed at.\n"
            "Check that file, or give --max-fp-per-image or --max-false-alarms alone."
        )
    targets = goal.targets if goal.targets.given() else goal.targets._replace(max_fp_per_image=0)
    return replace(goal, targets=targets, has_objects=False)


def _check_defined(goal: Goal, rates: Rates) -> None:
    for name in goal.targets.rates:
        if name in PER_IMAGE and np.isnan(rates[name]).all():
            raise InputError(
                f"no image is free of objects, so {name} cannot be measured.\n"
                "Add background images to the ground truth. For labels that do not list them, pass "
                "--images."
            )


def _pooled(task: _Task, choice: Choice, counts: Counts) -> Point:
    """With each class at its own confidence."""
    goal = task.goal
    point = _figures(None, counts, len(task.unit))
    names = [*PER_IMAGE * goal.is_per_image, *COUNT_ERRORS * bool(goal.metric)]
    if names or goal.prevalence:
        point.update(_further(rates_at(task.matches, task.threshold, choice, names), -1))
    return point


def _per_class(task: _Task, labels: list[int], overall: float) -> Iterator[ClassPoint]:
    matches = task.matches
    ranking = matches.unlimited_ranking
    at = matches.layout.bit(task.threshold)
    hits = flag(matches.hits, at)
    scored = ~flag(matches.ignored, at)
    counted = matches.counted()
    by_class, starts = grouping.group(matches.object_label[counted], len(matches.classes))
    object_image = matches.object_image[counted][by_class]
    for label in labels:
        found = ranking.rows[ranking.starts[label] : ranking.starts[label + 1]]
        sweep = Sweep.of(matches.score, hits, found[scored[found]])
        candidates = _Candidates(
            task, sweep, object_image[starts[label] : starts[label + 1]], label
        )
        confidence = overall
        of_nothing = dict.fromkeys([*RATES, *PER_IMAGE], 0) | {"specificity": 1}
        met = bool(task.goal.targets.shortfall(of_nothing) <= 0)
        if len(sweep.rows):
            confidence, met = candidates.best()
        named = {"id": matches.classes.ids[label], "name": matches.classes.names[label], "met": met}
        yield ClassPoint(named | candidates.at(confidence))
