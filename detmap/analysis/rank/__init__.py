"""`rank`: many runs in one table, with which of them cannot be told from the best."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detmap.analysis.rank.result import Leaderboard
from detmap.analysis.rank.runs import Settings, listed, scored_runs
from detmap.errors import InputError
from detmap.evaluation.entry import entry_point
from detmap.evaluation.extras import check_grouping
from detmap.evaluation.inputs import is_matched
from detmap.evaluation.options import ScoringOptions
from detmap.io.options import Unpack
from detmap.uncertainty.bootstrap import Draws

__all__ = ["Leaderboard", "rank"]


@entry_point(ScoringOptions)
def rank(
    gt: Any,
    *models: Any,
    metric: str | None = None,
    labels: Sequence[str] | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
    group_by: str | None = None,
    attributes: Any = None,
    confidence: Any = None,
    **options: Unpack[ScoringOptions],
) -> Leaderboard:
    """Put runs in order, and say which cannot be told from the best.

    Parameters
    ----------
    gt, *models
        The ground truth and each run's detections: one by one, as a pattern, or as a list or a dict
        by name. Evaluations and saved matches need no ground truth. A YAML file of data sets stands alone.
    metric
        Any that `diff` takes. By default it is the protocol's headline.
    labels
        What to call the runs, in place of their files.
    bootstrap, seed, group_by, attributes, confidence, **options
        As for `diff`.

    Returns
    -------
    Leaderboard
        Its `models` come best first. docs/ranking.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(40)]
    >>> found = [box | {"score": 0.02 + n / 50} for n, box in enumerate(gt)]
    >>> board = rank(gt, found[::2], found, labels=["half", "all"], bootstrap=50)
    >>> [(run.name, run.tied_with_best) for run in board.models]
    [('all', True), ('half', False)]
    """
    check_grouping(group_by, attributes)
    if isinstance(metric, list | tuple):
        raise InputError("runs are ranked by one metric.\nGive its name.")
    settings = Settings(metric, Draws(bootstrap, seed), group_by, attributes, confidence, options)
    (first, *others), names = listed([gt, *models])
    if not others and isinstance(first, str | os.PathLike) and not is_matched(first):
        if labels is not None or Path(first).suffix.lower() not in (".yaml", ".yml"):
            raise InputError(
                "give the ground truth and then each run's detections.\nOr give a YAML file of data "
                "sets, which names the runs itself."
            )
        from detmap.analysis.rank.data_sets import ranked_on_all

        return ranked_on_all(Path(first), settings)
    return scored_runs(first, others, labels or names, settings).leaderboard()
