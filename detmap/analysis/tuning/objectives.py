"""What the search raises: an AP, or a figure at one confidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.analysis.thresholds.bounds import Rates
from detmap.analysis.thresholds.goals import MEAN_F1, Goal, best_mean_f1
from detmap.evaluation.outcomes import Outcomes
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

    def trials(self, matches: Matches, images: Bools, limits: Sequence[Bools]) -> list[Trial]:
        """One for each of `limits`, which say what detections are kept."""
        ranking, scope, protocol = matches.ranking, self.scope, matches.protocol
        objects, searched = _objects(matches, images, scope.area), images[matches.image]
        among = measures.averaged(protocol, objects) & scope.classes
        trials = []
        for within in limits:
            part = ranking.without(~(searched & within)[ranking.rows])
            runs = [matches.layout.runs(scope.area)]
            [curves] = part.envelopes(runs, objects[None], protocol.interpolation)
            trials.append(Trial(measures.mean(curves.ap[among, scope.thresholds]) or 0.0))
        return trials

    def resampled(self, matches: Matches, lowest: Floats, draws: Draws) -> tuple[float, Series]:
        """The figure, and its values on resamples. `lowest` has each image's confidence."""
        curves = accumulate.envelopes(matches, areas=self.scope.area + 1)[-1]
        series = replicate(matches, {self.name: self.scope}, draws).metrics[self.name]
        return measures.mean_ap(matches, curves, self.scope) or 0.0, series


class AtConfidence(NamedTuple):
    """Whatever `threshold` would raise, at the confidence that it would choose."""

    goal: Goal

    @property
    def name(self) -> str:
        return "mean F1" if self.goal.maximises == MEAN_F1 else self.goal.maximises

    def trials(self, matches: Matches, images: Bools, limits: Sequence[Bools]) -> list[Trial]:
        hit, scored = flags_of(matches)
        objects, searched = _objects(matches, images), scored & images[matches.image]
        lowest = matches.score[hit].min(initial=np.inf)  # a lower one would add only errors
        searched &= matches.score >= lowest
        trials = []
        for within in limits:
            sweep = Sweep.of(matches.score, hit, np.flatnonzero(searched & within))
            if not (len(sweep.rows) and objects.any()):
                trials.append(Trial(0.0, np.inf, np.inf if self.goal.targets.given() else 0.0))
                continue
            trials.append(self._best(sweep, matches.label[sweep.rows], objects, int(images.sum())))
        return trials

    def resampled(self, matches: Matches, lowest: Floats, draws: Draws) -> tuple[float, Series]:
        margins = replace(matches, score=matches.score - lowest[matches.image])
        outcomes = Outcomes(margins, operating_threshold(matches.protocol), Choice(0.0))
        pool = Pool.of(matches, draws)

        def drawn(number: int) -> float:
            [weights] = pool.weights(draws, range(number, number + 1))
            return self._value(
                outcomes.tally(matches.label, matches.object_label, len(matches.classes), weights)
            )

        value = self._value(outcomes.by_class)
        values = np.array(list(parallel.stream(drawn, range(draws.replicates), "resampling")))
        return value, Series(values, np.zeros(len(values)), 0.0)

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


def flags_of(matches: Matches) -> tuple[Bools, Bools]:
    """At the operating IoU, the true positives, and the detections that are scored at all."""
    at = matches.layout.bit(operating_threshold(matches.protocol))
    return flag(matches.hits, at), ~flag(matches.ignored, at)
