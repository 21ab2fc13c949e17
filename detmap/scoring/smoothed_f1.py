"""The confidence with the best mean F1, smoothed along the hits so that the scores' scale plays no part.

Its steps are apart because a cluster takes them on different workers.
"""

from __future__ import annotations

import numpy as np

from detmap.ap.envelope import Bits, Ranking
from detmap.kernels.curves import F1_UNIT, add_f1_changes
from detmap.matching.matches import flag
from detmap.support import parallel
from detmap.support.dtypes import Floats, Ints

CHOSEN_BY = "best smoothed F1"
MOST_F1_GIVEN_UP = 0.008
_REACH = 0.05  # the share of the hits on either side of a point that is averaged with it


def best_point(ranking: Ranking, at: Bits, objects: Ints) -> tuple[float, float]:
    """The confidence, which is a score in the file, and the mean F1 there."""
    levels, hits = levels_of(scores_of_hits(ranking, at))
    if not len(levels):
        return max(highest_score(ranking, at), default=0.0), 0.0
    return best_level(levels, hits, f1_changes(ranking, at, objects, levels), objects)


def scores_of_hits(ranking: Ranking, at: Bits) -> Floats:
    return ranking.score.compress(flag(ranking.hits, at))


def highest_score(ranking: Ranking, at: Bits) -> list[float]:
    """The confidence to take if nothing is a hit. It is empty if nothing is scored."""
    scores = ranking.score[~flag(ranking.ignored, at)]
    return [float(scores.max())] if len(scores) else []


def levels_of(scores: Floats) -> tuple[Floats, Ints]:
    """The hits' distinct scores, falling, and the hits down to each. F1 can peak nowhere else."""
    is_one_run = (scores[1:] <= scores[:-1]).all()  # as with a single class
    falling = scores if is_one_run else np.sort(scores)[::-1]
    last = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))[: len(scores)]
    return falling[last], last + 1


def f1_changes(ranking: Ranking, at: Bits, objects: Ints, levels: Floats) -> Ints:
    """From each level to the next, in the sum over the classes that have objects."""

    def of_classes(span: tuple[int, int]) -> Ints:
        first, end = span
        changes = np.zeros(len(levels), np.int64)
        add_f1_changes(
            ranking.hits[at.word],
            ranking.ignored[at.word],
            ranking.score,
            ranking.starts[first : end + 1],
            objects[first:end],
            at.first_bit,
            levels,
            changes,
        )
        return changes

    # A task for each thread, since each holds a number for every level.
    spans = parallel.spans(ranking.starts, most=parallel.thread_count()) if len(levels) else []
    return sum(parallel.stream(of_classes, spans, "choosing"), np.zeros(len(levels), np.int64))


def best_level(levels: Floats, hits: Ints, changes: Ints, objects: Ints) -> tuple[float, float]:
    """Of the levels close to the exact best, the one whose neighbours are best, and its mean F1."""
    f1 = np.cumsum(changes) / (F1_UNIT * float(np.count_nonzero(objects)))
    close = np.flatnonzero(f1 >= f1.max() - MOST_F1_GIVEN_UP)
    reach = _REACH * hits[-1]
    first = np.searchsorted(hits, hits[close] - reach)
    end = np.searchsorted(hits, hits[close] + reach, "right")
    sums = np.append(0, np.cumsum(f1))
    best = close[((sums[end] - sums[first]) / (end - first)).argmax()]
    return float(levels[best]), float(f1[best])
