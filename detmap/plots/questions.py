"""Counts per image, whether a class is in an image, and many runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from detmap import curves
from detmap.plots.canvas import Plot, as_written, axes_or_new, by_name, legend_entry
from detmap.scoring.tallied import counts_by_image
from detmap.support.checks import check_choice
from detmap.support.display import printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from detmap.analysis.rank import Leaderboard
    from detmap.evaluation.evaluation import Evaluation
    from detmap.scoring.result import Result

_GREY = "#7f8c9a"
_MOST_NAMED = 8
_MOST_TICKS = 25


def counts(models: Evaluation | Mapping[str, Evaluation], ax: Axes | None = None) -> Axes:
    """Draw each image's kept detections against its objects.

    Parameters
    ----------
    models
        An `Evaluation`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> axes = counts(detmap.evaluate(gt, [gt[0] | {"score": 0.05}]))
    """
    plot = Plot(ax, "Counted against true, per image", "Objects", "Detections kept")
    most = 1.0
    for name, model in by_name(models).items():
        true, counted = counts_by_image(model.matches, model.basis.point.choice)
        label = legend_entry(name, f"MAE {np.abs(counted - true).sum() / max(len(true), 1):.4g}")
        plot.line(true, counted, label, marker=".", linestyle="", alpha=0.5)
        most = max(most, true.max(initial=0), counted.max(initial=0))
    plot.line(np.array([0, most]), np.array([0, most]), "exact", color="grey", linestyle=":")
    plot.ax.set(xlim=(-0.02 * most, 1.02 * most), ylim=(-0.02 * most, 1.02 * most))
    return plot.finish("upper left")


def presence(
    models: Result | Mapping[str, Result], ax: Axes | None = None, *, curve: str = "roc"
) -> Axes:
    """Draw how well each class's highest score tells whether an image holds it.

    Parameters
    ----------
    models
        A `Result`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.
    curve
        "roc", or "pr" for precision against recall.

    Returns
    -------
    Axes
        The one drawn on. A class that is in every image, or in none, has no curve.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": n, "category_id": n, "bbox": [10, 10, 50, 50]} for n in (1, 2)]
    >>> axes = presence(detmap.evaluate(gt, [gt[0] | {"score": 0.05}]), curve="pr")
    """
    check_choice(curve, ("roc", "pr"), "curve")
    sides = ("1 - specificity", "Sensitivity") if curve == "roc" else ("Sensitivity", "Precision")
    plot = Plot(ax, "Is it in the image?", *sides)
    lines = []
    for name, model in by_name(models).items():
        for label, own in curves.presence(model).items():
            title = f"{name}, {label}" if name else label
            if curve == "roc":
                roc = own.roc
                lines.append((roc.fpr, roc.tpr, legend_entry(title, f"AUROC {roc.auc:.3f}")))
            else:
                pr = own.precision_recall
                entry = legend_entry(title, f"AUPR {pr.average_precision:.3f}")
                lines.append((pr.recall, pr.precision, entry))
    steps = "default" if curve == "roc" else "steps-post"
    for at, (x, y, entry) in enumerate(lines):
        if len(lines) <= _MOST_NAMED:
            plot.line(x, y, entry, drawstyle=steps)
        else:
            named = None if at else f"each of {len(lines):,} classes"
            plot.ax.plot(x, y, color=_GREY, alpha=0.5, linewidth=0.8, drawstyle=steps, label=named)
    if curve == "roc" or not lines:
        plot.line(np.arange(2), np.arange(2), "chance", color="grey", linestyle=":", linewidth=1)
    return plot.finish("lower right" if curve == "roc" else "lower left")


def runs(board: Leaderboard, ax: Axes | None = None) -> Axes:
    """Draw each run's figure and 95% interval in the order given, so that checkpoints read as a curve.

    Parameters
    ----------
    board
        What `detmap.rank` gave.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on. The runs that cannot be told from the best are in colour.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(40)]
    >>> found = [box | {"score": 0.02 + n / 50} for n, box in enumerate(gt)]
    >>> axes = runs(detmap.rank(gt, found[::2], found, bootstrap=20))
    """
    axes = axes_or_new(ax)
    rows = sorted(board.models, key=lambda row: row.order)
    values = np.array([row.value for row in rows], float)
    axes.plot(values, color=_GREY, linewidth=0.8)
    for tied, colour, label in (True, "C0", "best, or tied with it"), (False, _GREY, "worse"):
        shown = [row for row in rows if row.interval and row.tied_with_best == tied]
        low, high = np.array([row.interval for row in shown]).reshape(-1, 2).T
        axes.vlines([row.order for row in shown], low, high, color=colour)
        places = [row.order for row in rows if row.tied_with_best == tied]
        axes.plot(places, values[places], "o", color=colour, label=label if places else None)
    step = len(rows) // _MOST_TICKS + 1
    names = shortened([printable(row.name) for row in rows], 24)
    axes.set_xticks(range(0, len(rows), step), names[::step], rotation=45, ha="right")
    axes.set(title="Each run, with its 95% interval", ylabel=board.metric)
    as_written([*axes.get_xticklabels(), axes.yaxis.label])
    axes.legend(fontsize="small")
    return axes
