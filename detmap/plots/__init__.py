"""Drawing curves with matplotlib. Each function takes an Axes, or makes one, and returns it.

Give one model, or several as a dict by name. The region that meets the targets is shaded.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detmap.errors import import_extra
from detmap.plots.analyses import confusion, error_costs, reliability, tuning_surface
from detmap.plots.canvas import by_name
from detmap.plots.choices import changes, rule_effects, trade_offs
from detmap.plots.lines import ap_by_iou, by_confidence, froc, miss_rate, precision_recall, roc
from detmap.plots.questions import counts, presence, runs
from detmap.scoring.result import Result
from detmap.support.atomic import replacing, together
from detmap.support.run_files import tracking

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from detmap.analysis.errors import ErrorAnalysis
    from detmap.analysis.rank import Leaderboard
    from detmap.analysis.tuning import Tuning

__all__ = [
    "ap_by_iou",
    "by_confidence",
    "changes",
    "confusion",
    "counts",
    "error_costs",
    "froc",
    "miss_rate",
    "precision_recall",
    "presence",
    "reliability",
    "roc",
    "rule_effects",
    "runs",
    "save_all",
    "trade_offs",
    "tuning_surface",
]


def save_all(
    models: Result | Mapping[str, Result] | ErrorAnalysis | Tuning | Leaderboard,
    folder: str | os.PathLike[str],
) -> list[Path]:
    """Write every plot that applies as a PNG file.

    Parameters
    ----------
    models
        A `Result`, several as a dict by name, or what `find_errors`, `tune` or `rank` gave.
    folder
        Where to write them.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> len(save_all(result, folder.name))
    4
    >>> folder.cleanup()
    """
    drawings = _drawings_for(models)
    paths = [Path(folder, f"{name}.png") for name in drawings]
    answers = models.values() if isinstance(models, Mapping) else [models]
    with tracking(path for answer in answers for path in answer._files_read), together():
        for draw, path in zip(drawings.values(), paths, strict=True):
            figure = import_extra("matplotlib.figure", "plot").Figure(
                figsize=(6.4, 4.8), layout="constrained"
            )
            draw(models, figure.subplots())
            with replacing(path) as file:
                figure.savefig(file, format="png", dpi=150)
    return paths


def _drawings_for(models: Any) -> dict[str, Callable[..., Axes]]:
    """By the name of the file."""
    drawings: list[Callable[..., Axes]]
    further: dict[str, Callable[..., Axes]] = {}
    if hasattr(models, "surface"):
        drawings = [tuning_surface]
    elif hasattr(models, "models"):
        drawings = [runs]
    elif not isinstance(models, Result | Mapping):
        drawings = [error_costs, *[reliability] * (models.metric == "AP"), confusion]
    else:
        results: Mapping[str, Any] = by_name(models)
        metrics = {name for result in results.values() for name in result.metrics}
        has_scores = "AP" in metrics
        drawings = [precision_recall, by_confidence, froc, ap_by_iou] if has_scores else []
        drawings += [miss_rate] if "MR" in metrics else []
        drawings += [counts] if metrics & {"MAE", "RMSE", "NAE", "bias"} or not has_scores else []
        if metrics & {"AUROC", "AUPR"}:
            further = {"presence_roc": presence, "presence_pr": partial(presence, curve="pr")}
    return {draw.__name__: draw for draw in drawings} | further
