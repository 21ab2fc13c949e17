"""Flags in score order per class, and the curves that every protocol reads from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from detmap.kernels import curves as kernels
from detmap.kernels import grouping
from detmap.support import parallel
from detmap.support.dtypes import Array, Floats, Floats2D, Floats3D, Indices, Ints, Ints2D, Words2D

Interpolation = Literal["trapezoid", "trapezoid-cut", "coco", "continuous", "11-point"]

CURVE_POINTS = 1000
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


class Envelopes(NamedTuple):
    """Per class and threshold. All is 0 for a class with no objects."""

    samples: Floats3D  # the precision at each recall asked for
    recall: Floats2D  # the highest reached
    ap: Floats2D


class ConfidenceCurves(NamedTuple):
    """Per class, along a grid of confidences."""

    precision: Floats2D  # interpolated between detections
    recall: Floats2D
    hits: Ints2D  # true counts at or above the confidence
    detections: Ints2D


@dataclass(eq=False, repr=False)
class Ranking:
    """Detections class by class, each by falling score, ties in the order they were given."""

    starts: Ints
    rows: Indices
    score: Floats
    hits: Words2D
    ignored: Words2D

    @classmethod
    def of(
        cls, label: Indices, classes: int, score: Floats, hits: Words2D, ignored: Words2D | None
    ) -> Ranking:
        rows, starts = grouping.group(label, classes)
        words = hits.shape, np.uint64
        ranking = cls(starts, rows, *grouping.allocate((len(rows), np.float64), words, words))

        def sort(span: tuple[int, int]) -> None:
            part, bounds = grouping.local(starts, span)
            rows[part], ranking.score[part] = grouping.rank_groups(rows[part], bounds, score)

        def gather(first: int) -> None:
            part = slice(first, first + parallel.ROWS_PER_TASK)
            for word in range(len(hits)):
                grouping.take(hits[word], rows[part], ranking.hits[word, part])
                if ignored is None:
                    ranking.ignored[word, part] = 0
                else:
                    grouping.take(ignored[word], rows[part], ranking.ignored[word, part])

        parallel.run(sort, parallel.spans(starts), "ranking")
        parallel.run(gather, range(0, len(rows), parallel.ROWS_PER_TASK), "ranking")
        return ranking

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
        shape = len(runs), objects.shape[1], sum(run.length for run in runs[0])
        samples, totals = np.zeros((*shape, len(recalls))), np.zeros((*shape, 3))

        def sample(task: tuple[tuple[int, int], int]) -> None:
            (first, end), area = task
            starts = self.starts[first : end + 1]
            longest = int(np.diff(starts).max(initial=0)) + 1
            scratch = np.empty((longest, 3), np.uint64), np.empty(longest)
            done = 0
            for word, first_bit, length in runs[area]:
                sampled = np.zeros((end - first, length, len(recalls)))
                summed = np.zeros((end - first, length, 3))
                flags = self.hits[word], self.ignored[word], starts, objects[area, first:end]
                kernels.sample_envelopes(
                    *flags, first_bit, epsilon, recalls, linear, *scratch, sampled, summed
                )
                samples[area, first:end, done : done + length] = sampled
                totals[area, first:end, done : done + length] = summed
                done += length

        spans = parallel.spans(self.starts)
        tasks = [(span, area) for span in spans for area in range(len(runs))]
        parallel.run(sample, tasks, "integrating", threaded=len(self.rows) > parallel.ROWS_PER_TASK)
        return [
            integrate(samples[area], totals[area], objects[area], recalls, interpolation)
            for area in range(len(runs))
        ]

    def outline(
        self, runs: list[Bits], objects: Ints, interpolation: Interpolation, points: int
    ) -> Floats3D:
        """The curve that an interpolation integrates, at evenly spaced recalls."""
        shape: Interpolation = interpolation if interpolation.startswith("trapezoid") else "coco"
        return self.envelopes([runs], objects[None], shape, recalls=np.linspace(0, 1, points))[
            0
        ].samples

    def against_confidence(self, run: Bits, objects: Ints, grid: Floats) -> ConfidenceCurves:
        """Precision, recall and counts at the first threshold of `run`."""
        precision, recall = np.empty((2, len(objects), len(grid)))
        counts = np.empty((len(objects), 2, len(grid)), np.int64)

        def trace(span: tuple[int, int]) -> None:
            part = slice(*span)
            flags = self.hits[run.word], self.ignored[run.word], self.score
            classes = self.starts[span[0] : span[1] + 1], objects[part]
            kernels.confidence_curves(
                *flags, *classes, run.first_bit, grid, precision[part], recall[part], counts[part]
            )

        parallel.run(trace, parallel.spans(self.starts), "tracing curves")
        return ConfidenceCurves(precision, recall, counts[:, 0], counts[:, 1])


def recall_grid(interpolation: Interpolation) -> Floats:
    return np.linspace(0, 1, RECALL_POINTS[interpolation])


def integrate(
    samples: Floats3D,
    totals: Floats3D,
    objects: Ints,
    recalls: Floats,
    interpolation: Interpolation,
) -> Envelopes:
    hits, scored, envelope_sum = np.moveaxis(totals, -1, 0)
    counted = np.maximum(objects, 1)[:, None]
    reached = hits / counted
    if interpolation == "continuous":
        return Envelopes(samples, reached, envelope_sum / counted)
    if interpolation == "trapezoid":  # past the last detection, slope down to (1, 0)
        last = hits / np.maximum(scored, 1)
        slope = -last / np.where(reached < 1, 1 - reached, 1)
        past = recalls - reached[..., None]
        tail = slope[..., None] * past + last[..., None]
        np.copyto(samples, tail, where=(past >= 0) & (recalls < 1))
    return Envelopes(samples, reached, area_under(samples, recalls, interpolation))


def area_under(samples: Array, recalls: Floats, interpolation: Interpolation) -> Array:
    if interpolation.startswith("trapezoid"):
        return np.asarray((np.diff(recalls) * (samples[..., 1:] + samples[..., :-1]) / 2).sum(-1))
    return np.asarray(samples.mean(-1))
