"""Everything that a result needs from the flags, class by class.

A class with no detections tallies to zeros, so tallies over different classes simply add up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from detmap.ap.envelope import CURVE_POINTS, Bits, ConfidenceCurves, Envelopes, blocks_of
from detmap.ap.per_class import best_f1_point, f1_of
from detmap.data import Classes
from detmap.kernels import grouping
from detmap.kernels.curves import count_hits
from detmap.matching.matches import Matches, flag, operating_threshold
from detmap.protocols import Protocol
from detmap.scoring.targets import Targets
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Floats3D, Ints, Ints2D


class Cutoff(NamedTuple):
    """The confidence at which to report the operating point, per class or for all."""

    matches: Matches
    threshold: int  # the position of the IoU threshold
    confidence: float | Floats
    targets: Targets = Targets()
    chosen_by: str = "as given"

    def kept(self) -> Bools:
        """The detections that are scored, and reach the confidence."""
        matches, lowest = self.matches, self.confidence
        if isinstance(lowest, np.ndarray):
            lowest = grouping.take(lowest, matches.label)
        return ~flag(matches.ignored, matches.layout.bit(self.threshold)) & (
            matches.score >= lowest
        )


class Choices(NamedTuple):
    """The confidences that the operating point is chosen from: a grid, or just the one given."""

    iou: float
    curves: ConfidenceCurves
    grid: Floats | None = None
    given: float | None = None  # with no grid, None means that each class has its own
    targets: Targets = Targets()
    chosen_by: str = "as given"  # with no grid


@dataclass(eq=False, repr=False)
class Accumulated:
    protocol: Protocol
    classes: Classes
    images: int
    objects: Ints2D
    detections: int
    past_limit: int
    by_area: list[Envelopes]
    recalls: Floats3D  # at each limit but the largest
    choices: Choices
    class_weights: Ints | None = None
    # Of the metrics that need all classes' detections together, so that they do not add up.
    figures: dict[str, float | None] | None = None
    warnings: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        matches: Matches,
        cutoff: Cutoff | None = None,
        *,
        grid: Floats | None = None,
        recalls: Floats | None = None,
    ) -> Accumulated:
        protocol = matches.protocol
        pooled: tuple[Any, ...] = ()
        if protocol.metrics:
            from detmap.scoring.pooled import figures_of

            pooled = figures_of(matches)
        return cls(
            protocol,
            matches.classes,
            len(matches.images),
            matches.objects,
            len(matches.score),
            int(np.count_nonzero(matches.rank >= protocol._limit)),
            envelopes(matches, recalls=recalls),
            recall_within(matches, protocol.max_detections[:-1]),
            choices_at(cutoff) if cutoff else _choices_along(matches, grid),
            matches.class_weights,
            *pooled,
        )

    def __add__(self, other: Accumulated) -> Accumulated:
        areas = zip(self.by_area, other.by_area, strict=True)
        return replace(
            self,
            detections=self.detections + other.detections,
            past_limit=self.past_limit + other.past_limit,
            by_area=[one + another for one, another in areas],
            recalls=self.recalls + other.recalls,
            choices=self.choices._replace(
                curves=ConfidenceCurves(*map(np.add, self.choices.curves, other.choices.curves))
            ),
        )


def envelopes(
    matches: Matches,
    *,
    areas: int | None = None,
    recalls: Floats | None = None,
    limit: int | None = None,
) -> list[Envelopes]:
    """The sampled curves of each area range, or of the first few, by default at the largest limit."""
    ranking = matches.ranking
    if limit is not None and limit < matches.protocol._limit:
        past = (grouping.take(matches.rank, ranking.rows) >= limit) * ~np.uint64(0)
        ranking = replace(ranking, hits=ranking.hits & ~past, ignored=ranking.ignored | past)
    interpolation = matches.protocol.interpolation
    runs = [matches.layout.runs(area) for area in range(areas or matches.layout.areas)]
    return ranking.envelopes(
        runs, matches.objects, interpolation, recalls=recalls, epsilon=matches.protocol._epsilon
    )


def recall_within(matches: Matches, limits: tuple[int, ...]) -> Floats3D:
    """Recall by limit, class and threshold, from each image's best few detections of a class."""

    def count(run: Bits, part: slice) -> Array:
        found = np.zeros((len(matches.classes), len(limits), run.length), np.int64)
        if limits:
            columns = matches.hits[run.word, part], matches.rank[part], matches.label[part]
            count_hits(*columns, run.first_bit, np.array(limits, np.int64), found)
        return found

    runs, rows = matches.layout.runs(0), len(matches.score)
    counts = [np.sum(parallel.by_rows(partial(count, run), rows), axis=0) for run in runs]
    objects = np.maximum(matches.objects[0], 1)[:, None, None]
    return np.asarray(np.concatenate(counts, axis=-1) / objects).transpose(1, 0, 2)


def confidence_grid(scores: Floats) -> Floats:
    """0 to 1, unless the scores are percentages or logits: then their own range."""
    low, high = (scores.min(), scores.max()) if len(scores) else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    return np.linspace(low / 2, high / 2, CURVE_POINTS) * 2  # halved, so the span cannot overflow


def _choices_along(matches: Matches, grid: Floats | None) -> Choices:
    threshold = operating_threshold(matches.protocol)
    along = partial(
        matches.ranking.against_confidence, matches.layout.bit(threshold), matches.objects[0]
    )
    if grid is None:  # then no other part is added, so the best point can be chosen now
        grid = confidence_grid(matches.score)
        blocks = blocks_of(np.flatnonzero(matches.objects[0]))
        grid = grid[[best_f1_point(f1_of(*along(grid, labels)[:2]) for labels in blocks)]]
    curves = along(grid)
    return Choices(matches.protocol.iou_thresholds[threshold], curves, grid)


def choices_at(cutoff: Cutoff) -> Choices:
    matches, at = cutoff.matches, cutoff.matches.layout.bit(cutoff.threshold)
    given = None if isinstance(cutoff.confidence, np.ndarray) else cutoff.confidence

    def count(rows: Array) -> Ints:
        return np.bincount(matches.label[rows], minlength=len(matches.classes))[:, None]

    scored, kept = ~flag(matches.ignored, at), cutoff.kept()
    hits, detections = count(kept & flag(matches.hits, at)), count(kept)
    # As on the curves: precision is 1 above a class's top score, and 0 with no detections.
    precision = np.where(detections > 0, hits / np.maximum(detections, 1), count(scored) > 0)
    curves = ConfidenceCurves(
        precision, hits / np.maximum(matches.objects[0], 1)[:, None], hits, detections
    )
    iou = matches.protocol.iou_thresholds[cutoff.threshold]
    return Choices(iou, curves, None, given, cutoff.targets, cutoff.chosen_by)


def coco_arrays(matches: Matches, recalls: Floats | None = None) -> tuple[Array, Array]:
    """pycocotools' `eval["precision"]` and `eval["recall"]`, which cover every limit."""
    limits = matches.protocol.max_detections
    by_limit = [envelopes(matches, recalls=recalls, limit=limit) for limit in limits]
    precision = np.array([[area.samples for area in by_area] for by_area in by_limit])
    recall = np.array([[area.recall for area in by_area] for by_area in by_limit])
    precision[:, matches.objects == 0] = recall[:, matches.objects == 0] = -1
    return precision.transpose(3, 4, 2, 1, 0), recall.transpose(3, 2, 1, 0)


def coco_scores(matches: Matches, recalls: Floats, limits: Sequence[int]) -> Array:
    """pycocotools' `eval["scores"]`: the score at which each recall is first reached."""
    ranking, layout = matches.ranking, matches.layout
    shape = len(matches.classes), layout.areas, len(limits), layout.thresholds, len(recalls)
    scores = np.full(shape, -1.0)
    notable = np.flatnonzero(ranking.hits.any(axis=0))
    starts, rank = np.searchsorted(notable, ranking.starts), matches.rank[ranking.rows[notable]]
    for area, label in np.argwhere(matches.objects).tolist():
        (first, end), part = ranking.starts[label : label + 2], slice(*starts[label : label + 2])
        rows, objects = notable[part], matches.objects[area, label]
        needed = np.searchsorted(np.arange(objects + 1) / objects, recalls)
        best = ranking.score[first] if first < end else 0.0  # recall 0 needs no hit
        hits, levels = ranking.hits[:, rows], ranking.score[rows]
        for threshold in range(layout.thresholds):
            hit = flag(hits, layout.bit(threshold, area))
            for place, limit in enumerate(limits):
                reached = np.concatenate([[best], levels[hit & (rank[part] < limit)], [0.0]])
                scores[label, area, place, threshold] = reached.take(needed, mode="clip")
    return scores.transpose(3, 4, 0, 1, 2)
