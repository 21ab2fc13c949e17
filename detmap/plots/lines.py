"""Curves of precision, recall and AP."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap import curves
from detmap.plots.canvas import Plot, by_name, legend_entry
from detmap.scoring import pooled
from detmap.scoring.result import Result
from detmap.scoring.sweep import threshold_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MISS_RATES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1


def precision_recall(
    models: Result | curves.PrecisionRecall | Mapping[str, Result | curves.PrecisionRecall],
    ax: Axes | None = None,
    *,
    iou: float | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
) -> Axes:
    """Draw precision-recall curves. One `Result` shows its classes too; several show their means.

    Parameters
    ----------
    models
        A `Result` or a `curves.PrecisionRecall`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.
    iou
        One of the result's IoU thresholds; 0.5 by default.
    min_precision, min_recall
        Targets. The region that meets them is shaded.

    Returns
    -------
    Axes
        The one drawn on.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> axes = precision_recall(result, min_precision=0.9)
    """
    plot = Plot(ax, "Precision against recall", "Recall", "Precision")
    named: Mapping[str, Any] = by_name(models)
    for name, model in named.items():
        if isinstance(model, curves.PrecisionRecall):
            order = np.argsort(model.thresholds)
            label = legend_entry(name, f"AP {model.average_precision:.3f}")
            plot.line(model.recall[order], model.precision[order], label, drawstyle="steps-post")
            continue
        drawn, at = curves.class_curves(model), threshold_position(model.matches.protocol, iou)
        plot.ax.set_title(f"Precision against recall at IoU {drawn.iou_thresholds[at]:g}")
        style: dict[str, Any] = {}
        if not isinstance(models, Mapping):
            name, style = "mean over classes", {"color": "black", "linewidth": 2.5}
            labels = [
                legend_entry(n, f"AP {ap:.3f}")
                for n, ap in zip(drawn.names, drawn.ap[:, at], strict=True)
            ]
            plot.classes(drawn.recall, drawn.precision[:, at], labels)
        label = legend_entry(name, f"AP {curves.ap_by_iou(model).ap[at]:.3f}")
        plot.line(drawn.recall, drawn.precision[:, at].mean(axis=0), label, **style)
    plot.target((min_recall, None), (min_precision, None))
    return plot.finish("lower left")


def roc(
    models: curves.Roc | Mapping[str, curves.Roc],
    ax: Axes | None = None,
    *,
    min_tpr: float | None = None,
    max_fpr: float | None = None,
) -> Axes:
    """Draw ROC curves of binary scores. For detections, see `froc`.

    Parameters
    ----------
    models
        A `curves.Roc`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.
    min_tpr, max_fpr
        Targets. The region that meets them is shaded.

    Returns
    -------
    Axes
        The one drawn on.

    Examples
    --------
    >>> axes = roc(curves.roc([0, 1], [0.2, 0.7]))
    """
    plot = Plot(ax, "ROC", "False positive rate", "True positive rate")
    for name, curve in by_name(models).items():
        plot.line(curve.fpr, curve.tpr, legend_entry(name, f"AUC {curve.auc:.3f}"))
    plot.line(np.arange(2), np.arange(2), "chance", color="grey", linestyle=":", linewidth=1)
    plot.target((None, max_fpr), (min_tpr, None))
    return plot.finish("lower right")


def froc(
    models: Result | Mapping[str, Result],
    ax: Axes | None = None,
    *,
    iou: float | None = None,
    min_recall: float | None = None,
    max_fp_per_image: float | None = None,
) -> Axes:
    """Draw pooled recall against false positives per image, on a logarithmic axis.

    Parameters
    ----------
    models
        A `Result`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.
    iou
        One of the result's IoU thresholds; 0.5 by default.
    min_recall, max_fp_per_image
        Targets. The region that meets them is shaded.

    Returns
    -------
    Axes
        The one drawn on.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> axes = froc(result)
    """
    plot, ends = Plot(ax, "FROC", "False positives per image", "Recall, pooled"), [1.0]
    for name, result in by_name(models).items():
        curve, at = curves.froc(result, iou=iou), threshold_position(result.matches.protocol, iou)
        plot.ax.set_title(f"FROC at IoU {curve.iou:g}")
        label = legend_entry(name, f"AP {curves.ap_by_iou(result).ap[at]:.3f}")
        plot.line(curve.fp_per_image, curve.recall, label, drawstyle="steps-post")
        ends += [0.5 / len(result.matches.images), curve.fp_per_image[-1]]
    reach = [end for end in (*ends, max_fp_per_image) if end]
    plot.ax.set(xscale="log", xlim=(min(reach), max(reach) * 1.2))
    plot.ax.xaxis.set_major_formatter("{x:g}")
    plot.ax.tick_params(axis="x", which="minor", labelbottom=False)
    plot.target((None, max_fp_per_image), (min_recall, None))
    return plot.finish("lower right")


def miss_rate(models: Result | Mapping[str, Result], ax: Axes | None = None) -> Axes:
    """Draw the miss rate against false positives per image, both on logarithmic axes.

    Parameters
    ----------
    models
        A `Result`, or several as a dict by name.
    ax
        The matplotlib Axes to draw on. By default a new one.

    Returns
    -------
    Axes
        The one drawn on. Its legend has each model's log-average miss rate.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> miss_rate(detmap.evaluate(gt, [gt[0] | {"score": 0.05}])).get_yscale()
    'log'
    """
    plot, rates, lowest = Plot(ax, "Miss rate", "False positives per image", "Miss rate"), [], 0.1
    for name, result in by_name(models).items():
        curves.froc(result)  # refuses ground truth with no objects
        ranked = pooled.Ranked.of(result.matches, 0, by_class=False)
        rate, recall = (np.append(0, along) for along in ranked.curve())
        label = legend_entry(name, f"MR {pooled.miss_rate(ranked):.2%}")
        plot.line(rate, 1 - recall, label, drawstyle="steps-post")
        rates += [own for own in ranked.protocol.fp_rates if own] or [1.0]
        lowest = min(lowest, (1 - recall)[recall < 1].min())
    plot.ax.axvspan(min(rates), max(rates), color="#7f8c9a", alpha=0.1, linewidth=0)
    plot.ax.set(
        xlim=(min(rates) / 10, max(rates) * 10),
        ylim=(lowest * 0.8, 1.05),
        xscale="log",
        yscale="log",
    )
    plot.ax.xaxis.set_major_formatter("{x:g}")
    plot.ax.set_yticks([tick for tick in _MISS_RATES if tick >= lowest * 0.8])
    plot.ax.yaxis.set_major_formatter("{x:g}")
    plot.ax.tick_params(which="minor", labelbottom=False, labelleft=False)
    return plot.finish("lower left")


def by_confidence(models: Result | Mapping[str, Result], ax: Axes | None = None) -> Axes:
    """Draw mean precision, recall and F1 against confidence, and mark each operating point.

    Parameters
    ----------
    models
        A `Result`, or several as a dict by name.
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
    >>> result = detmap.evaluate(gt, dt)
    >>> axes = by_confidence(result)
    """
    plot, ends = Plot(ax, "", "Confidence", "Mean over classes"), []
    for number, (name, result) in enumerate(by_name(models).items()):
        point = result.operating_point
        drawn = curves.by_confidence(
            result,
            iou=point.iou if result.matches.protocol._position(point.iou) is not None else None,
        )
        plot.ax.set_title(f"Precision, recall and F1 at IoU {drawn.iou:g}")
        rates = (
            ("precision", drawn.precision, "--"),
            ("recall", drawn.recall, ":"),
            ("F1", drawn.f1, "-"),
        )
        for place, (rate, values, dashes) in enumerate(rates):
            colour = f"C{number if name else place}"
            style = {"color": colour, "linestyle": dashes}
            plot.line(drawn.confidence, values.mean(axis=0), legend_entry(name, rate), **style)
        if point.confidence is not None and point.f1 is not None:
            colour = f"C{number}" if name else "black"
            plot.ax.axvline(point.confidence, color=colour, linewidth=0.8)
            label = legend_entry(name, f"F1 {point.f1:.3f} at confidence {point.confidence:.3g}")
            x, y = np.array([[point.confidence], [point.f1]])
            plot.line(x, y, label, color=colour, marker="o", linestyle="", clip_on=False)
        ends += [drawn.confidence[0], drawn.confidence[-1]]
    if ends:
        margin = (max(ends) - min(ends)) / 100 or 1
        plot.ax.set_xlim(min(ends) - margin, max(ends) + margin)
    return plot.finish("lower center")


def ap_by_iou(models: Result | Mapping[str, Result], ax: Axes | None = None) -> Axes:
    """Draw AP against the IoU threshold, which shows how tight the boxes are.

    Parameters
    ----------
    models
        A `Result`, or several as a dict by name.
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
    >>> result = detmap.evaluate(gt, dt)
    >>> axes = ap_by_iou(result)
    """
    plot = Plot(ax, "AP against IoU threshold", "IoU threshold", "AP")
    for name, result in by_name(models).items():
        curve = curves.ap_by_iou(result)
        plot.line(
            curve.iou_thresholds,
            curve.ap,
            legend_entry(name, f"AP {curve.ap.mean():.3f}"),
            marker="o",
        )
    plot.ax.autoscale(axis="x")
    return plot.finish("lower left")
