"""What `threshold`, `diff` and `explain` found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from detmap.plots.canvas import Plot, as_written, axes_or_new, legend_entry
from detmap.support.display import printable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from detmap.analysis.diff import Difference
    from detmap.analysis.explain import Explanation
    from detmap.analysis.thresholds import ThresholdChoice

_MOST_CLASSES = 25
_GREY = "#7f8c9a"


def trade_offs(choice: ThresholdChoice, ax: Axes | None = None) -> Axes:
    """Draw the precision and recall at a chosen confidence, and nearby or for each class.

    Parameters
    ----------
    choice
        What `detmap.threshold` gave.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on. The region that meets the targets is shaded.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> axes = trade_offs(detmap.threshold(gt, [gt[0] | {"score": 0.05}]))
    """
    plot = Plot(ax, f"The chosen confidence, at IoU {choice.iou:g}", "Recall", "Precision")
    others = choice.per_class or choice.neighbours
    recall, precision = np.array([[row.recall, row.precision] for row in others], float).T
    if choice.per_class:
        plot.line(recall, precision, "each class", color=_GREY, marker=".", linestyle="")
    else:
        plot.line(recall, precision, "confidences nearby", color=_GREY, marker=".")
    recall, precision = np.array([[choice.pooled.recall], [choice.pooled.precision]], float)
    label = "all classes" if choice.per_class else f"confidence {choice.confidence:.4g}"
    plot.line(recall, precision, legend_entry("", label), marker="o", linestyle="", clip_on=False)
    plot.target(
        (choice.targets.get("min_recall"), None), (choice.targets.get("min_precision"), None)
    )
    return plot.finish("lower left")


def changes(difference: Difference, ax: Axes | None = None) -> Axes:
    """Draw the change from A to B with its 95% interval, overall and in the classes that changed most.

    Parameters
    ----------
    difference
        What `detmap.diff` gave.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on. A change that chance could explain is grey.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(40)]
    >>> axes = changes(detmap.diff(gt, [], [box | {"score": 0.9} for box in gt], bootstrap=20))
    """
    axes = axes_or_new(ax)
    largest = sorted(difference.per_class, key=lambda row: -abs(row.delta))[:_MOST_CLASSES]
    largest.sort(key=lambda row: row.delta)
    rows = [(row.delta, row.interval, row.moved) for row in largest]
    rows.append((difference.delta, difference.interval, difference.verdict in ("better", "worse")))
    for place, (delta, interval, is_clear) in enumerate(rows):
        colour = "C0" if is_clear else _GREY
        axes.plot(interval or [delta, delta], [place, place], color=colour)
        axes.plot(delta, place, "o", color=colour)
    names = shortened([printable(row.name) for row in largest], 32)
    axes.set_yticks(range(len(rows)), [*names, "all classes"])
    as_written(axes.get_yticklabels())
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(title="From A to B", xlabel=f"Change in {difference.metric}")
    return axes


def rule_effects(explanation: Explanation, ax: Axes | None = None) -> Axes:
    """Draw what each rule in which two protocols differ adds to AP.

    Parameters
    ----------
    explanation
        What `detmap.explain` gave.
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
    >>> axes = rule_effects(detmap.explain(gt, [gt[0] | {"score": 0.05}]))
    """
    axes = axes_or_new(ax)
    steps = [step for step in reversed(explanation.steps) if step.changed]
    bars = axes.barh([step.rule for step in steps], [step.delta for step in steps])
    axes.bar_label(bars, fmt="%+.4f", padding=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    title = axes.set_title(
        printable(f"From {explanation.from_protocol} to {explanation.to_protocol}")
    )
    as_written([title])
    axes.set(xlabel="Change in AP", xmargin=0.25)
    return axes
