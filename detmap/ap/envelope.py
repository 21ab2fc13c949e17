"""Flags in score order per class, and the curves that every protocol reads from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from detmap.kernels import curves as kernels
from detmap.kernels import grouping
from detmap.migrations.moved import forwarding
from detmap.support import parallel
from detmap.support.dtypes import (
    Array,
    Bools,
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Ints,
    Ints2D,
    Words2D,
)

Interpolation = Literal[
    "trapezoid", "trapezoid-cut", "coco", "continuous", "11-point", "raw-trapezoid", "1000-cuts"
]
PLAIN = "raw-trapezoid", "1000-cuts"  # see plain_areas.py

CURVE_POINTS = 1000
_CLASSES_AT_ONCE = 100
RECALL_POINTS = {
    "trapezoid": 101,
    "trapezoid-cut": 101,
    "coco": 101,
    "continuous": 0,
    "11-point": 11,
}


class Bits(NamedTuple):
    """Neighbouring bits of one flag word: a run of thresholds in one area range."""

    word: int
    first_bit: int
    length: int


@dataclass(eq=False, repr=False)
class Envelopes:
    """Each class's precision envelope at each threshold. All is 0 for a class with no objects.

    A rare class's samples repeat, so only their steps are kept. Memory then follows the number of
    objects, and not that of classes.
    """

    objects: Ints
    recalls: Floats
    interpolation: Interpolation
    offsets: Ints  # these three are as `kernels.sample_envelopes` describes
    steps: Floats2D
    totals: Floats3D

    @classmethod
    def blank(
        cls, objects: Ints, thresholds: int, recalls: Floats, rule: Interpolation
    ) -> Envelopes:
        offsets = np.append(0, np.cumsum(np.minimum(objects + 1, len(recalls))))
        tables = np.zeros((thresholds, offsets[-1])), np.zeros((thresholds, len(objects), 3))
        return cls(objects, recalls, rule, offsets, *tables)

    def __add__(self, other: Envelopes) -> Envelopes:
        """Those of different classes' detections, for the same objects."""
        return replace(self, steps=self.steps + other.steps, totals=self.totals + other.totals)

    @cached_property
    def recall(self) -> Floats2D:
        """The highest reached, by class and threshold."""
        return self._per_object(self.totals[..., 0])

    @cached_property
    def ap(self) -> Floats2D:
        """By class and threshold."""
        if self.interpolation in ("continuous", *PLAIN):
            return self._per_object(self.totals[..., 2])
        ap = np.zeros((len(self.objects), len(self.steps)))
        for labels in blocks_of(np.flatnonzero(self.totals[..., 0].any(axis=0))):
            ap[labels] = area_under(self._samples_of(labels), self.recalls, self.interpolation).T
        return ap

    @cached_property
    def samples(self) -> Floats3D:
        """The precision by class, threshold and recall."""
        return self._samples_of(np.arange(len(self.objects))).transpose(1, 0, 2).copy()

    def in_coco_order(self, classes: Bools, thresholds: slice) -> Floats3D:
        """Some of the samples, by threshold, recall and class."""
        steps, places = self.steps[thresholds], self._places(classes).T.copy()
        samples = np.empty((len(steps), *places.shape))

        def fill(at: int) -> None:
            steps[at].take(places, out=samples[at], mode="clip")

        parallel.run(
            fill, range(len(steps)), "averaging", threaded=places.size > parallel.ROWS_PER_TASK
        )
        return samples

    def _per_object(self, totals: Floats2D) -> Floats2D:
        return np.ascontiguousarray((totals / np.maximum(self.objects, 1)).T)

    def _places(self, labels: Array) -> Ints2D:
        objects, beyond = self.objects[labels], self.interpolation.startswith("trapezoid")
        places = np.empty((len(objects), len(self.recalls)), np.int64)
        kernels.place_samples(objects, self.offsets[:-1][labels], self.recalls, beyond, places)
        return places

    def _samples_of(self, labels: Array) -> Floats3D:
        """By threshold, class and recall."""
        samples = self.steps.take(self._places(labels), axis=1)
        if self.interpolation == "trapezoid":  # past the last detection, slope down to (1, 0)
            hits, scored, _ = np.moveaxis(self.totals[:, labels], -1, 0)
            last, reached = hits / np.maximum(scored, 1), self.recall[labels].T
            slope = -last / np.where(reached < 1, 1 - reached, 1)
            past = self.recalls - reached[..., None]
            tail = slope[..., None] * past + last[..., None]
            np.copyto(samples, tail, where=(past >= 0) & (self.recalls < 1))
        return samples


@dataclass(eq=False, repr=False)
class Ranking:
    """Detections class by class, each by falling score, ties in the order they were given."""

    starts: Ints
    rows: Indices
    score: Floats
    hits: Words2D
    ignored: Words2D
    span: tuple[float, float] | None = None  # of the scores, where that is not their own

    @classmethod
    def of(
        cls, label: Indices, classes: int, score: Floats, hits: Words2D, ignored: Words2D | None
    ) -> Ranking:
        rows, starts, ranked = grouping.rank(label, classes, score)
        words = hits.shape, np.uint64
        ranked_hits, ranked_ignored = grouping.allocate(words, words)
        ranking = cls(starts, rows, ranked, ranked_hits, ranked_ignored)
        for word in range(len(hits)):
            grouping.take(hits[word], rows, ranking.hits[word])
            if ignored is None:
                ranking.ignored[word] = 0
            else:
                grouping.take(ignored[word], rows, ranking.ignored[word])
        return ranking

    def only(self, wanted: Bools) -> Ranking:
        """With the others gone, which makes each later pass shorter."""
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        names = "rows", "score", "hits", "ignored"
        columns = {name: getattr(self, name).take(rows, axis=-1) for name in names}
        return replace(self, starts=np.searchsorted(rows, self.starts), **columns)

    def without(self, rows: Bools) -> Ranking:
        """With these ignored at every threshold."""
        words = rows * ~np.uint64(0)
        return replace(self, hits=self.hits & ~words, ignored=self.ignored | words)

    def envelopes(
        self,
        runs: list[list[Bits]],
        objects: Ints2D,
        interpolation: Interpolation,
        *,
        recalls: Floats | None = None,
        epsilon: float = 0.0,
    ) -> list[Envelopes]:
        """Sample and integrate the precision envelope, for each area range's runs and objects."""
        recalls = recall_grid(interpolation) if recalls is None else recalls
        linear = interpolation.startswith("trapezoid")
        thresholds = sum(run.length for run in runs[0])
        by_area = [
            Envelopes.blank(own, thresholds, recalls, interpolation) for own in objects[: len(runs)]
        ]

        def sample(task: tuple[int, tuple[int, int]]) -> None:
            area, (first, end) = task
            own, starts = by_area[area], self.starts[first : end + 1]
            longest = int((starts[1:] - starts[:-1]).max(initial=0)) + 1
            scratch = np.empty((longest, 3), np.uint64), np.empty(longest)
            done = 0
            for word, first_bit, length in runs[area]:
                flags = (
                    self.hits[word],
                    self.ignored[word],
                    starts,
                    own.objects[first:end],
                    first,
                )
                rows = slice(done, done + length)
                tables = own.offsets[first:end], own.steps[rows], own.totals[rows]
                rules = first_bit, epsilon, recalls, linear
                arguments: tuple[Any, ...] = *flags, *rules, *scratch, *tables
                kernels.sample_envelopes(*arguments)
                done += length

        tasks = list(product(range(len(runs)), parallel.spans(self.starts)))
        parallel.run(sample, tasks, "integrating", threaded=len(self.rows) > parallel.ROWS_PER_TASK)
        if interpolation in PLAIN:
            for own, area_runs in zip(by_area, runs, strict=True):
                self._take_plain_areas(own, area_runs)
        return by_area

    def _take_plain_areas(self, envelopes: Envelopes, runs: list[Bits]) -> None:
        from detmap.ap.plain_areas import AREAS

        area_of = AREAS[envelopes.interpolation]
        span = self.span or (self.score.min(initial=1), self.score.max(initial=0))
        bits = [
            (run.word, np.uint64(1 << run.first_bit + at))
            for run in runs
            for at in range(run.length)
        ]
        for threshold, label in np.argwhere(envelopes.totals[..., 0]).tolist():
            (word, bit), rows = bits[threshold], slice(*self.starts[label : label + 2])
            scored = self.ignored[word, rows] & bit == 0
            hit = self.hits[word, rows][scored] & bit != 0
            envelopes.totals[threshold, label, 2] = area_of(hit, self.score[rows][scored], span)

    def outline(
        self, runs: list[Bits], objects: Ints, interpolation: Interpolation, points: int
    ) -> Floats3D:
        """The curve that an interpolation integrates, at evenly spaced recalls."""
        shape: Interpolation = interpolation if interpolation.startswith("trapezoid") else "coco"
        return self.envelopes([runs], objects[None], shape, recalls=np.linspace(0, 1, points))[
            0
        ].samples

    def against_confidence(
        self, run: Bits, objects: Ints, grid: Floats, labels: Ints | None = None
    ) -> tuple[Floats2D, Floats2D]:
        """Precision and recall as ultralytics interpolates them, for all classes or some."""
        labels = np.arange(len(objects)) if labels is None else labels
        precision, recall = np.empty((2, len(labels), len(grid)))

        def trace(span: tuple[int, int]) -> None:
            part = slice(*span)
            flags = self.hits[run.word], self.ignored[run.word], self.score
            classes = self.starts, objects, labels[part]
            kernels.confidence_curves(
                *flags, *classes, run.first_bit, grid, precision[part], recall[part]
            )

        work = np.append(0, np.cumsum(self.starts[labels + 1] - self.starts[labels]))
        parallel.run(
            trace, parallel.spans(work) if len(grid) > 1 else [(0, len(labels))], "tracing curves"
        )
        return precision, recall


def blocks_of(labels: Ints) -> list[Ints]:
    """So that no table with a long row per class is ever held whole."""
    return [labels[at : at + _CLASSES_AT_ONCE] for at in range(0, len(labels), _CLASSES_AT_ONCE)]


def recall_grid(interpolation: Interpolation) -> Floats:
    return np.linspace(0, 1, RECALL_POINTS.get(interpolation, 0))


def area_under(samples: Array, recalls: Floats, interpolation: Interpolation) -> Array:
    if interpolation.startswith("trapezoid"):
        return np.asarray((np.diff(recalls) * (samples[..., 1:] + samples[..., :-1]) / 2).sum(-1))
    return np.asarray(samples.mean(-1))


if not TYPE_CHECKING:  # older pickles name a class that was here
    __getattr__ = forwarding(__name__)
