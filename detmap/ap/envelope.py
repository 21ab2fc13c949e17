"""Flags in score order per class, and the curves that every protocol reads from them."""

from __future__ import annotations

from collections.abc import Sequence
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
    Words,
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


def flag(words: Words2D, at: Bits) -> Bools:
    byte, bit = divmod(
        at.first_bit, 8
    )  # one byte of each word spares a temporary eight times as large
    own = np.ascontiguousarray(words[at.word], "<u8").view(np.uint8)[byte::8]
    return np.asarray(own & np.uint8(1 << bit) != 0)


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
    # These stay in the given order, since ranked copies would take as much memory again.
    given_hits: Words2D
    given_ignored: Words2D
    left_out: Bools | None = None  # ignored at every threshold
    span: tuple[float, float] | None = None  # of the scores, where that is not their own

    @classmethod
    def of(
        cls, label: Indices, classes: int, score: Floats, hits: Words2D, ignored: Words2D | None
    ) -> Ranking:
        rows, starts, ranked = grouping.rank(label, classes, score)
        ignored = np.zeros(hits.shape, np.uint64) if ignored is None else ignored
        return cls(starts, rows, ranked, np.ascontiguousarray(hits), np.ascontiguousarray(ignored))

    def without(self, rows: Bools) -> Ranking:
        """With these, in the given order, ignored at every threshold."""
        return replace(self, left_out=rows if self.left_out is None else rows | self.left_out)

    def flags_of(self, word: int, part: slice = slice(None)) -> tuple[Words, Words]:
        """One word of the hits, and of the ignored, for some of the ranked rows."""
        rows = self.rows[part]
        hits, ignored = np.empty((2, len(rows)), np.uint64)
        left_out = np.empty(0, bool) if self.left_out is None else self.left_out
        kernels.gather_flags(
            self.given_hits[word], self.given_ignored[word], left_out, rows, hits, ignored
        )
        return hits, ignored

    def at(self, bit: Bits) -> tuple[Bools, Bools]:
        """Which of the ranked rows are hits at one threshold, and which are scored."""
        hit = flag(self.given_hits, bit)
        scored = ~flag(self.given_ignored, bit)
        if self.left_out is not None:
            hit &= ~self.left_out
            scored &= ~self.left_out
        return hit[self.rows], scored[self.rows]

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

        def sample(task: tuple[tuple[int, int], Sequence[int]]) -> None:
            (first, end), areas = task
            part, starts = grouping.local(self.starts, (first, end))
            longest = int(np.diff(starts).max(initial=0)) + 1
            scratch = np.empty((longest, 3), np.uint64), np.empty(longest)
            words = {run.word for area in areas for run in runs[area]}
            flags = {word: self.flags_of(word, part) for word in words}
            for area in areas:
                own = by_area[area]
                classes = starts, own.objects[first:end], first
                done = 0
                for word, first_bit, length in runs[area]:
                    rows = slice(done, done + length)
                    tables = own.offsets[first:end], own.steps[rows], own.totals[rows]
                    rules = first_bit, epsilon, recalls, linear
                    arguments: tuple[Any, ...] = *flags[word], *classes, *rules, *scratch, *tables
                    kernels.sample_envelopes(*arguments)
                    done += length

        spans = parallel.spans(self.starts)
        is_long = len(self.rows) > parallel.ROWS_PER_TASK
        areas = list(range(len(runs)))
        # A task gathers its flags once for all its areas, unless that would leave threads idle.
        is_idle = is_long and len(spans) < parallel.thread_count()
        tasks = list(product(spans, [[area] for area in areas] if is_idle else [areas]))
        parallel.run(sample, tasks, "integrating", threaded=is_long)
        if interpolation in PLAIN:
            for own, area_runs in zip(by_area, runs, strict=True):
                self._take_plain_areas(own, area_runs)
        return by_area

    def _take_plain_areas(self, envelopes: Envelopes, runs: list[Bits]) -> None:
        from detmap.ap.plain_areas import AREAS

        area_of = AREAS[envelopes.interpolation]
        span = self.span or (self.score.min(initial=1), self.score.max(initial=0))
        bits = [Bits(run.word, run.first_bit + at, 1) for run in runs for at in range(run.length)]
        for threshold, bit in enumerate(bits):
            hit, scored = self.at(bit)
            for label in np.flatnonzero(envelopes.totals[threshold, :, 0]).tolist():
                rows = slice(*self.starts[label : label + 2])
                kept = scored[rows]
                area = area_of(hit[rows][kept], self.score[rows][kept], span)
                envelopes.totals[threshold, label, 2] = area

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

        flags = *self._whole_flags(run.word), self.score

        def trace(span: tuple[int, int]) -> None:
            part = slice(*span)
            classes = self.starts, objects, labels[part]
            kernels.confidence_curves(
                *flags, *classes, run.first_bit, grid, precision[part], recall[part]
            )

        work = np.append(0, np.cumsum(self.starts[labels + 1] - self.starts[labels]))
        parallel.run(
            trace, parallel.spans(work) if len(grid) > 1 else [(0, len(labels))], "tracing curves"
        )
        return precision, recall

    def _whole_flags(self, word: int) -> tuple[Words, Words]:
        """Kept, since ultralytics' curves are traced a block of classes at a time."""
        known = vars(self).setdefault("_flags", {})
        if word not in known:
            known[word] = self.flags_of(word)
        flags: tuple[Words, Words] = known[word]
        return flags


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
