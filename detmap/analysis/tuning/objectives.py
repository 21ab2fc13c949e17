"""What the search raises: an AP, or a figure at one confidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.analysis.thresholds.bounds import rates_of
from detmap.analysis.thresholds.goals import MEAN_F1, Goal, best_mean_f1
from detmap.ap.envelope import flag
from detmap.evaluation.outcomes import Outcomes
from detmap.kernels import grouping
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols.metrics import Metric
from detmap.scoring import accumulate, measures
from detmap.scoring.measures import Scope
from detmap.scoring.operating_point import Choice, Tally, mean
from detmap.scoring.sweep import Sweep
from detmap.support import parallel
from detmap.support.dtypes import Bools, Floats, Indices, Indices2D, Ints
from detmap.uncertainty.bootstrap import Draws, Pool, Series, replicate, resampler_of


class Trial(NamedTuple):
    """What some settings give on some of the images."""

    value: float
    confidence: float = -np.inf
    shortfall: float = 0.0  # from the targets


def _objects(matches: Matches, images: Bools) -> Ints:
    rows = matches.counted() & images[matches.object_image]
    return np.bincount(matches.object_label[rows], minlength=len(matches.classes))


def _patterns(masks: Sequence[Bools]) -> tuple[Indices, Indices2D]:
    """Number the rows by the masks that they are in. Also give, by mask and number, 1 if they are."""
    places = np.arange(len(masks), dtype=np.uint8)
    packed = sum(mask.view(np.uint8) << place for mask, place in zip(masks, places, strict=True))
    codes, patterns = grouping.distinct(np.asarray(packed))
    return codes, (patterns >> places[:, None] & 1).astype(np.int32)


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
        # Rows that are kept in the same trials form a unit, and a trial is a resample of the units.
        image_unit, in_sets = _patterns(searched)
        row_unit, in_limits = _patterns([np.append(True, within) for within in limits])
        unit = row_unit[1:] * np.int32(in_sets.shape[1]) + image_unit[matches.image]
        object_unit = row_unit[0] * np.int32(in_sets.shape[1]) + image_unit[matches.object_image]
        weights = np.kron(in_limits, in_sets)
        by_unit = matches.in_units(unit, object_unit)
        resampler = resampler_of(by_unit, self.scope.area, [self.scope.thresholds])
        trials = [Trial(self._mean(matches, ap)) for ap in resampler.ap(weights)[0, 0]]
        return [trials[at : at + len(searched)] for at in range(0, len(trials), len(searched))]

    def _mean(self, matches: Matches, ap: Floats) -> float:
        among = measures.averaged(matches.protocol, ~np.isnan(ap)) & self.scope.classes
        return mean(ap[among]) or 0.0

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
        rates = rates_of(sweep, objects.sum(), images)
        confidence, _ = self.goal.best(sweep, labels, objects, rates)
        point = int(sweep.points_kept(confidence)) - 1
        shortfall = self.goal.targets.shortfall({name: own[point] for name, own in rates.items()})
        value = self._value(Tally(objects, sweep.tp[[point]], sweep.fp[[point]]))
        return Trial(value, confidence, max(float(shortfall), 0))

    def _value(self, counts: Tally) -> float:
        """Only the mean F1 needs the counts by class."""
        if self.goal.maximises == MEAN_F1:
            return mean(counts.rates().f1[counts.objects > 0]) or 0.0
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
