"""What `find_errors` and `tune` found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from detmap.evaluation.outcomes import Outcomes
from detmap.plots.canvas import Plot, as_written, axes_or_new, by_name, legend_entry
from detmap.support.display import printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from detmap.analysis.errors import ErrorAnalysis
    from detmap.analysis.tuning import Tuning


def error_costs(errors: ErrorAnalysis, ax: Axes | None = None) -> Axes:
    """Draw the AP that each kind of error costs.

    Parameters
    ----------
    errors
        What `detmap.find_errors` gave.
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
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> axes = error_costs(detmap.find_errors(gt, dt))
    """
    axes, rows = axes_or_new(ax), sorted(errors.errors, key=lambda row: row["cost"])
    bars = axes.barh([row["kind"] for row in rows], [row["cost"] for row in rows])
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set(title=f"AP lost at IoU {errors.iou:g}", xmargin=0.15)
    return axes


def reliability(
    models: ErrorAnalysis | Mapping[str, ErrorAnalysis], ax: Axes | None = None
) -> Axes:
    """Draw precision against score. Below the diagonal, a model is too sure of itself.

    Parameters
    ----------
    models
        What `detmap.find_errors` gave, or several as a dict by name.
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
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> axes = reliability(detmap.find_errors(gt, dt))
    """
    plot = Plot(ax, "Reliability", "Mean score", "Precision")
    plot.line(np.arange(2), np.arange(2), "calibrated", color="#7f8c9a", linestyle="--")
    for name, errors in by_name(models).items():
        if errors.calibration:
            score, precision = np.array(
                [[b["score"], b["precision"]] for b in errors.calibration["bins"]]
            ).T
            plot.line(
                score,
                precision,
                legend_entry(name, f"ECE {errors.calibration['ece']:.3f}"),
                marker="o",
            )
    return plot.finish("upper left")


def confusion(errors: ErrorAnalysis | Outcomes, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of the classes with the most errors, shaded by share of the row.

    Parameters
    ----------
    errors
        What `detmap.find_errors` or `Evaluation.outcomes` gave.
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
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> axes = confusion(detmap.find_errors(gt, dt))
    """
    axes = axes_or_new(ax)
    matrix = errors.confusion_matrix if isinstance(errors, Outcomes) else errors.matrix
    names, counts = matrix.folded()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts).tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=7
        )
    labels = shortened(list(map(printable, names)), 32)
    axes.set_xticks(range(len(names)), labels, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), labels)
    as_written([*axes.get_xticklabels(), *axes.get_yticklabels()])
    axes.set(title="Confusion at the operating point", xlabel="Predicted", ylabel="True")
    return axes


def tuning_surface(tuning: Tuning, ax: Axes | None = None) -> Axes:
    """Draw the figure at every NMS and limit that `tune` tried, and frame the settings advised.

    Parameters
    ----------
    tuning
        What `detmap.tune` gave.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on. A blank cell misses the targets.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(9)]
    >>> axes = tuning_surface(detmap.tune(gt, [box | {"score": 0.05} for box in gt]))
    """
    axes = axes_or_new(ax)
    values = {(p.agnostic_nms, p.max_per_image, p.nms_iou): p.value for p in tuning.surface}
    rows = list(dict.fromkeys(key[:2] for key in values))
    ious = list(dict.fromkeys(key[2] for key in values))[::-1]
    cells = [
        [values[across and iou is not None, limit, iou] for iou in ious] for across, limit in rows
    ]
    grid = np.array(cells, float)
    known = grid[~np.isnan(grid)] if not np.isnan(grid).all() else np.zeros(1)
    # A tight limit is far worse than any NMS, and would leave all the good settings one colour.
    unlimited = grid[[limit is None for _, limit in rows]]
    lowest = np.nanmin(unlimited, initial=known.max() - 0.01)
    image = axes.imshow(grid, aspect="auto", vmin=lowest, vmax=known.max())
    axes.figure.colorbar(image, ax=axes, label=tuning.metric, extend="min")
    chosen = tuning.settings
    x, y = ious.index(chosen.nms_iou), rows.index((chosen.agnostic_nms, chosen.max_per_image))
    corners = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
    axes.plot(x + corners[0], y + corners[1], color="#d55e00", linewidth=2.5, clip_on=False)
    axes.set_xticks(range(len(ious)), [f"{iou:g}" if iou else "none" for iou in ious], rotation=90)
    scopes = "within classes", "across classes"
    axes.set_yticks(
        range(len(rows)), [f"{scopes[across]}, {limit or 'no limit'}" for across, limit in rows]
    )
    axes.set(
        title=f"{tuning.metric} on all images", xlabel="NMS IoU", ylabel="NMS and limit per image"
    )
    return axes
