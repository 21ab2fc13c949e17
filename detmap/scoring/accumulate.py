"""Everything that a result needs from the flags, class by class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from detmap.ap.envelope import Bits, Envelopes, flag
from detmap.data import Classes
from detmap.kernels.curves import count_hits
from detmap.matching.matches import Matches, operating_threshold
from detmap.migrations.moved import forwarding
from detmap.protocols import Protocol
from detmap.support import parallel
from detmap.support.dtypes import Array, Floats, Floats3D, Ints, Ints2D


@dataclass(eq=False, repr=False)
class Accumulated:
    """The curves and totals that a protocol's metrics are taken from."""

    protocol: Protocol
    classes: Classes
    images: int
    objects: Ints2D
    detections: int
    past_limit: int
    by_area: list[Envelopes]
    recalls: Floats3D  # at each limit but the largest
    class_weights: Ints | None = None
    # Of the metrics other than AP and AR.
    figures: dict[str, float | None] | None = None
    warnings: Sequence[str] = ()
    found_past_limit: int = 0  # the objects that only a detection past the limit finds
    class_figures: dict[str, Floats] | None = None

    @classmethod
    def of(cls, matches: Matches, *, recalls: Floats | None = None) -> Accumulated:
        protocol = matches.protocol
        operating = matches.layout.bit(operating_threshold(protocol))
        return cls(
            protocol,
            matches.classes,
            len(matches.images),
            matches.objects,
            len(matches.score),
            len(matches.past_limit),
            envelopes(matches, recalls=recalls),
            recall_within(matches, protocol.max_detections[:-1]),
            matches.class_weights,
            found_past_limit=int(flag(matches.hits[:, matches.past_limit], operating).sum()),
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
        ranking = ranking.without(matches.rank >= limit)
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
    ranked_hits = np.array([ranking.flags_of(word)[0] for word in range(layout.words)])
    notable = np.flatnonzero(ranked_hits.any(axis=0))
    starts, rank = np.searchsorted(notable, ranking.starts), matches.rank[ranking.rows[notable]]
    for area, label in np.argwhere(matches.objects).tolist():
        (first, end), part = ranking.starts[label : label + 2], slice(*starts[label : label + 2])
        rows, objects = notable[part], matches.objects[area, label]
        needed = np.searchsorted(np.arange(objects + 1) / objects, recalls)
        best = ranking.score[first] if first < end else 0.0  # recall 0 needs no hit
        hits, levels = ranked_hits[:, rows], ranking.score[rows]
        for threshold in range(layout.thresholds):
            hit = flag(hits, layout.bit(threshold, area))
            for place, limit in enumerate(limits):
                reached = np.concatenate([[best], levels[hit & (rank[part] < limit)], [0.0]])
                scores[label, area, place, threshold] = reached.take(needed, mode="clip")
    return scores.transpose(3, 4, 0, 1, 2)


if not TYPE_CHECKING:  # older pickles name a class that was here
    __getattr__ = forwarding(__name__)
