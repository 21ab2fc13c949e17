"""The confidence with the best mean F1, smoothed along the hits so that the scores' scale plays no part."""

from __future__ import annotations

import numpy as np

from detmap.ap.envelope import Bits, Ranking
from detmap.kernels.curves import F1_UNIT, add_f1_changes
from detmap.support import parallel
from detmap.support.dtypes import Bools, Floats, Ints

CHOSEN_BY = "best smoothed F1"
MOST_F1_GIVEN_UP = 0.008
_REACH = 0.05  # the share of the hits on either side of a point that is averaged with it


def best_point(ranking: Ranking, at: Bits, objects: Ints) -> tuple[float, float]:
    """The confidence, which is a score in the file, and the mean F1 there."""
    hit, scored = ranking.at(at)
    levels, hits = _levels_of(ranking.score.compress(hit))
    if not len(levels):
        return float(ranking.score[scored].max()) if scored.any() else 0.0, 0.0
    return _best_level(levels, hits, _f1_changes(ranking, hit, scored, objects, levels), objects)


def _levels_of(scores: Floats) -> tuple[Floats, Ints]:
    """The hits' distinct scores, falling, and the hits down to each. F1 can peak nowhere else."""
    is_one_run = (scores[1:] <= scores[:-1]).all()  # as with a single class
    falling = scores if is_one_run else np.sort(scores)[::-1]
    last = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))[: len(scores)]
    return falling[last], last + 1


def _f1_changes(ranking: Ranking, hit: Bools, scored: Bools, objects: Ints, levels: Floats) -> Ints:
    """From each level to the next, in the sum over the classes that have objects."""

    def of_classes(span: tuple[int, int]) -> Ints:
        first, end = span
        changes = np.zeros(len(levels), np.int64)
        starts = ranking.starts[first : end + 1]
        add_f1_changes(hit, scored, ranking.score, starts, objects[first:end], levels, changes)
        return changes

    # A task for each thread, since each holds a number for every level.
    spans = parallel.spans(ranking.starts, most=parallel.thread_count()) if len(levels) else []
    return sum(parallel.stream(of_classes, spans, "choosing"), np.zeros(len(levels), np.int64))


def _best_level(levels: Floats, hits: Ints, changes: Ints, objects: Ints) -> tuple[float, float]:
    """Of the levels close to the exact best, the one whose neighbours are best, and its mean F1."""
    f1 = np.cumsum(changes) / (F1_UNIT * float(np.count_nonzero(objects)))
    close = np.flatnonzero(f1 >= f1.max() - MOST_F1_GIVEN_UP)
    reach = _REACH * hits[-1]
    first = np.searchsorted(hits, hits[close] - reach)
    end = np.searchsorted(hits, hits[close] + reach, "right")
    sums = np.append(0, np.cumsum(f1))
    best = close[((sums[end] - sums[first]) / (end - first)).argmax()]
    return float(levels[best]), float(f1[best])
