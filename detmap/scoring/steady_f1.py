"""The confidence with the best mean F1, smoothed along the hits so that the scores' scale plays no part."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from detmap.data import Remarks
from detmap.kernels import grouping
from detmap.matching.matches import Matches, flag, operating_threshold
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.sweep import Sweep
from detmap.support.dtypes import Floats, Indices, Ints

MOST_F1_GIVEN_UP = 0.008
_REACH = 0.05  # the share of the hits on either side of a point that is averaged with it
_CLEARLY_POORER, _FEWEST_OBJECTS = 0.05, 50  # on fewer, the best point is mostly luck


class SteadyF1:
    """Stands where a user's `Confidence` would, and takes the point that `threshold` advises."""

    iou = None

    def cutoff(self, matches: Matches, remarks: Remarks) -> Cutoff:
        threshold, objects = operating_threshold(matches.protocol), matches.objects[0]
        sweep, confidence = Sweep.of_matches(matches, threshold), 0.0
        if len(sweep.rows):
            confidence = steady_confidence(sweep, matches.label[sweep.rows], objects)
        return Cutoff(matches, threshold, confidence, chosen_by="best mean F1")


def of_poor_point(cutoff: Cutoff) -> Iterator[str]:
    """Warn if smoothing over a fixed range of confidence has clearly missed the best F1."""
    matches, at = cutoff.matches, cutoff.matches.layout.bit(cutoff.threshold)
    objects, hits = matches.objects[0], flag(matches.hits, at)
    if objects.sum() < _FEWEST_OBJECTS or not hits.any():
        return
    lowest = min(float(cutoff.confidence), float(np.quantile(matches.score[hits], 0.1)))
    rows = np.flatnonzero(~flag(matches.ignored, at) & (matches.score >= lowest))
    sweep = Sweep.of(matches.score, hits, rows)
    f1 = np.append(0, mean_f1(sweep, matches.label[sweep.rows], objects))
    if f1.max() - (own := f1[sweep.points_kept(cutoff.confidence)]) >= _CLEARLY_POORER:
        yield (
            "the scores crowd together, so the operating point, which is smoothed over a fixed "
            f"range of confidence, is poor: mean F1 is {own:.3f} at {cutoff.confidence:.4g}, and "
            f"{f1.max():.3f} at {sweep.confidence[f1.argmax() - 1]:.6g}. AP is not affected. "
            "Choose the confidence with detmap threshold, and pass it as --confidence."
        )


def steady_confidence(sweep: Sweep, labels: Indices, objects: Ints) -> float:
    """Of the points close to the exact best, the one whose neighbours are best. It is always a score.

    `labels` has the class of each of the sweep's rows, and `objects` each class's number.
    """
    gains = np.flatnonzero(np.diff(sweep.tp, prepend=0))  # F1 can peak only where a hit is added
    if not len(gains):
        return float(sweep.confidence[0])
    f1, hits = mean_f1(sweep, labels, objects)[gains], sweep.tp[gains]
    reach, sums = _REACH * hits[-1], np.append(0, np.cumsum(f1))
    first, end = np.searchsorted(hits, hits - reach), np.searchsorted(hits, hits + reach, "right")
    smoothed = (sums[end] - sums[first]) / (end - first)
    close = np.flatnonzero(f1 >= f1.max() - MOST_F1_GIVEN_UP)
    return float(sweep.confidence[gains[close[smoothed[close].argmax()]]])


def mean_f1(sweep: Sweep, labels: Indices, objects: Ints) -> Floats:
    """At each point, over the classes that have objects. A detection changes only its own class's F1."""
    order, starts = grouping.group(labels, len(objects))
    sizes, hit = np.diff(starts), sweep.hit[order]
    first, running = starts[:-1].repeat(sizes), np.append(0, np.cumsum(hit))
    hits, total = (
        running[1:] - running[first],
        np.arange(len(order)) - first + objects.repeat(sizes),
    )
    changes = np.empty(len(order))
    changes[order] = 2 * hits / (total + 1) - 2 * (hits - hit) / np.maximum(total, 1)
    return np.asarray(np.cumsum(changes)[sweep.tp + sweep.fp - 1] / np.count_nonzero(objects))
