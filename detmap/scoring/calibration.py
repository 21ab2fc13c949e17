"""From scores to the chance of being a true positive, by isotonic regression on bins."""

from __future__ import annotations

import numpy as np

from detmap.support.dtypes import Bools, Floats, Floats2D

_BINS, _FEWEST_PER_BIN = 20, 10
_TILT = 1e-3  # makes the line rise everywhere, so that scores keep their order and AP its value


def fit_calibration(score: Floats, hit: Bools) -> Floats2D:
    """Rows of a score and its chance, to be joined by straight lines. There must be a score."""
    # The hits' own quantiles find the few high scores, wherever those crowd.
    edges = np.unique(np.concatenate([_quantiles(score), _quantiles(score[hit])]))
    band = np.searchsorted(edges, score, "right")
    sums = np.column_stack([np.bincount(band, weights) for weights in (None, score, hit)])
    pools: list[Floats] = []  # each a count, a sum of scores and a number of hits
    for pool in sums[sums[:, 0] > 0]:
        while pools and pools[-1][2] / pools[-1][0] > pool[2] / pool[0]:
            pool = pool + pools.pop()
        pools.append(pool)
    count, total, hits = np.transpose(pools)
    low, high = score.min(), score.max()
    reach = high - low or 1  # other data may score outside this range
    ends = (0, 1) if low >= 0 and high <= 1 else (low - reach, high + reach)
    scores, places = np.unique([*(total / count), *ends], return_index=True)
    chances = np.append(hits / count, [0, hits[-1] / count[-1]])[places]
    tilt = _TILT * np.linspace(0, 1, len(scores))
    return np.column_stack([scores, np.maximum.accumulate(chances) * (1 - _TILT) + tilt])


def _quantiles(score: Floats) -> Floats:
    bins = min(_BINS, len(score) // _FEWEST_PER_BIN)
    return np.quantile(score, np.arange(1, bins) / bins) if bins > 1 else np.empty(0)
