"""What the search raises: an AP, or a figure at one confidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from detmap.analysis.thresholds.bounds import Rates
from detmap.analysis.thresholds.goals import MEAN_F1, Goal, best_mean_f1
from detmap.ap.envelope import Ranking
from detmap.evaluation.outcomes import Outcomes
from detmap.kernels import grouping
from detmap.matching.matches import Matches, flag, operating_threshold
from detmap.protocols.metrics import Metric
from detmap.scoring import accumulate, measures
from detmap.scoring.measures import Scope
from detmap.scoring.operating_point import Choice, Tally
from detmap.scoring.sweep import Sweep
from detmap.support import parallel
from detmap.support.dtypes import Bools, Floats, Indices, Ints
from detmap.uncertainty.bootstrap import Draws, Pool, Series, replicate


class Trial(NamedTuple):
    """What some settings give on some of the images."""

    value: float
    confidence: float = -np.inf
    shortfall: float = 0.0  # from the targets


def _objects(matches: Matches, images: Bools, area: int = 0) -> Ints:
    rows = matches.counted(area) & images[matches.object_image]
    return np.bincount(matches.object_label[rows], minlength=len(matches.classes))


class ByAp(NamedTuple):
    metric: Metric
    scope: Scope

    @property
    def name(self) -> str:
        return self.metric.name

    def trials(
        self, matches: Matches, limits: Sequence[Bools], searched: Sequence[Bools]
    ) -> list[list[Trial]]:
        """By each of `limits`, which say what detections are kept, and then by each set of images."""
        objects = [_objects(matches, images, self.scope.area) for images in searched]
        trials = []
        for within in limits:
            ranking = matches.ranking.only(within[matches.ranking.rows])
            image = grouping.take(matches.image, ranking.rows)
            parts = (ranking.without(~images[image]) for images in searched)
            trials.append([Trial(ap) for ap in map(partial(self._ap, matches), parts, objects)])
        return trials

    def _ap(self, matches: Matches, ranking: Ranking, objects: Ints) -> float:
        protocol = matches.protocol
        runs = [matches.layout.runs(self.scope.area)]
        [curves] = ranking.envelopes(runs, objects[None], protocol.interpolation)
        among = measures.averaged(protocol, objects) & self.scope.classes
        return measures.mean(curves.ap[among, self.scope.thresholds]) or 0.0

    def value(self, matches: Matches, lowest: Floats) -> float:
        """`lowest` has each image's confidence."""
        curves = accumulate.envelopes(matches, areas=self.scope.area + 1)[-1]
        return measures.mean_ap(matches, curves, self.scope) or 0.0

    def resampled(self, matches: Matches, lowest: Floats, draws: Draws) -> Series:
        return replicate(matches, {self.name: self.scope}, draws).metrics[self.name]


class AtConfidence(NamedTuple):
    """Whatever `threshold` would raise, at the confidence that it would choose."""

    goal: Goal

    @property
    def name(self) -> str:
        return "mean F1" if self.goal.maximises == MEAN_F1 else self.goal.maximises

    def trials(
        self, matches: Matches, limits: Sequence[Bools], searched: Sequence[Bools]
    ) -> list[list[Trial]]:
        hit, scored = flags_of(matches)
        lowest = matches.score[hit].min(initial=np.inf)  # a lower one would add only errors
        scored &= matches.score >= lowest

        def trial(within: Bools, images: Bools) -> Trial:
            objects = _objects(matches, images)
            sweep = Sweep.of(
                matches.score, hit, np.flatnonzero(scored & within & images[matches.image])
            )
            if not (len(sweep.rows) and objects.any()):
                return Trial(0.0, np.inf, np.inf if self.goal.targets.given() else 0.0)
            return self._best(sweep, matches.label[sweep.rows], objects, int(images.sum()))

        return [[trial(within, images) for images in searched] for within in limits]

    def value(self, matches: Matches, lowest: Floats) -> float:
        return self._value(_outcomes_above(matches, lowest).by_class)

    def resampled(self, matches: Matches, lowest: Floats, draws: Draws) -> Series:
        outcomes = _outcomes_above(matches, lowest)
        pool = Pool.of(matches, draws)

        def drawn(number: int) -> float:
            [weights] = pool.weights(draws, range(number, number + 1))
            return self._value(
                outcomes.tally(matches.label, matches.object_label, len(matches.classes), weights)
            )

        values = np.array(list(parallel.stream(drawn, range(draws.replicates), "resampling")))
        return Series(values, np.zeros(len(values)), 0.0)

    def _best(self, sweep: Sweep, labels: Indices, objects: Ints, images: int) -> Trial:
        if self.goal.maximises == MEAN_F1:
            confidence, f1 = best_mean_f1(sweep, labels, objects)
            return Trial(f1, confidence)
        rates = Rates(sweep.tp / (sweep.tp + sweep.fp), sweep.tp / objects.sum(), sweep.fp / images)
        confidence, _ = self.goal.best(sweep, labels, objects, rates)
        point = int(sweep.points_kept(confidence)) - 1
        shortfall = self.goal.targets.shortfall(*(rate[point] for rate in rates))
        value = self._value(Tally(objects, sweep.tp[[point]], sweep.fp[[point]]))
        return Trial(value, confidence, max(float(shortfall), 0))

    def _value(self, counts: Tally) -> float:
        """Only the mean F1 needs the counts by class."""
        if self.goal.maximises == MEAN_F1:
            return measures.mean(counts.rates().f1[counts.objects > 0]) or 0.0
        objects, hits, false = (column.sum() for column in counts)
        weight = (self.goal.beta or 1) ** 2
        totals = {"recall": objects, "precision": hits + false}
        total = totals.get(self.name, (hits + false + weight * objects) / (1 + weight))
        return float(hits / total) if total else 0.0


Objective = ByAp | AtConfidence


def _outcomes_above(matches: Matches, lowest: Floats) -> Outcomes:
    margins = replace(matches, score=matches.score - lowest[matches.image])
    return Outcomes(margins, operating_threshold(matches.protocol), Choice(0.0))


def flags_of(matches: Matches) -> tuple[Bools, Bools]:
    """At the operating IoU, the true positives, and the detections that are scored at all."""
    at = matches.layout.bit(operating_threshold(matches.protocol))
    return flag(matches.hits, at), ~flag(matches.ignored, at)
