"""Drawing curves with matplotlib. Each function takes an Axes, or makes one, and returns it.

Give one model, or several as a dict by name. The region that meets the targets is shaded.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from detmap import curves
from detmap.errors import import_extra
from detmap.scoring import pooled
from detmap.scoring.result import Result
from detmap.scoring.sweep import threshold_position
from detmap.support.atomic import replacing
from detmap.support.display import printable
from detmap.support.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from detmap.analysis.error_analysis import ErrorAnalysis
    from detmap.tuning import Tuning

__all__ = [
    "ap_by_iou",
    "by_confidence",
    "confusion",
    "error_costs",
    "froc",
    "miss_rate",
    "precision_recall",
    "reliability",
    "roc",
    "save_all",
    "tuning_surface",
]

Model = TypeVar("Model")
_MOST_CLASSES_NAMED = 8
_MISS_RATES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1
_UNIT = (-0.01, 1.01)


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
    plot = _Plot(ax, "Precision against recall", "Recall", "Precision")
    named: Mapping[str, Any] = _named(models)
    for name, model in named.items():
        if isinstance(model, curves.PrecisionRecall):
            order = np.argsort(model.thresholds)
            label = _label(name, f"AP {model.average_precision:.3f}")
            plot.line(model.recall[order], model.precision[order], label, drawstyle="steps-post")
            continue
        drawn, at = curves.class_curves(model), threshold_position(model._matches.protocol, iou)
        plot.ax.set_title(f"Precision against recall at IoU {drawn.iou_thresholds[at]:g}")
        style: dict[str, Any] = {}
        if not isinstance(models, Mapping):
            name, style = "mean over classes", {"color": "black", "linewidth": 2.5}
            labels = [
                _label(n, f"AP {ap:.3f}")
                for n, ap in zip(drawn.names, drawn.ap[:, at], strict=True)
            ]
            plot.classes(drawn.recall, drawn.precision[:, at], labels)
        label = _label(name, f"AP {curves.ap_by_iou(model).ap[at]:.3f}")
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
    plot = _Plot(ax, "ROC", "False positive rate", "True positive rate")
    for name, curve in _named(models).items():
        plot.line(curve.fpr, curve.tpr, _label(name, f"AUC {curve.auc:.3f}"))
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
    plot, ends = _Plot(ax, "FROC", "False positives per image", "Recall, pooled"), [1.0]
    for name, result in _named(models).items():
        curve, at = curves.froc(result, iou=iou), threshold_position(result._matches.protocol, iou)
        plot.ax.set_title(f"FROC at IoU {curve.iou:g}")
        label = _label(name, f"AP {curves.ap_by_iou(result).ap[at]:.3f}")
        plot.line(curve.fp_per_image, curve.recall, label, drawstyle="steps-post")
        ends += [0.5 / len(result._matches.images), curve.fp_per_image[-1]]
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
    plot, rates, lowest = _Plot(ax, "Miss rate", "False positives per image", "Miss rate"), [], 0.1
    for name, result in _named(models).items():
        curves.froc(result)  # refuses ground truth with no objects
        ranked = pooled.ranked_for("MR", result._matches, 0)
        rate, recall = (np.append(0, along) for along in ranked.curve())
        label = _label(name, f"MR {pooled.miss_rate(ranked):.2%}")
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
    plot, ends = _Plot(ax, "", "Confidence", "Mean over classes"), []
    for number, (name, result) in enumerate(_named(models).items()):
        point = result.operating_point
        drawn = curves.by_confidence(
            result,
            iou=point.iou if result._matches.protocol._position(point.iou) is not None else None,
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
            plot.line(drawn.confidence, values.mean(axis=0), _label(name, rate), **style)
        if point.confidence is not None and point.f1 is not None:
            colour = f"C{number}" if name else "black"
            plot.ax.axvline(point.confidence, color=colour, linewidth=0.8)
            label = _label(name, f"F1 {point.f1:.3f} at confidence {point.confidence:.3g}")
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
    plot = _Plot(ax, "AP against IoU threshold", "IoU threshold", "AP")
    for name, result in _named(models).items():
        curve = curves.ap_by_iou(result)
        plot.line(
            curve.iou_thresholds, curve.ap, _label(name, f"AP {curve.ap.mean():.3f}"), marker="o"
        )
    plot.ax.autoscale(axis="x")
    return plot.finish("lower left")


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
    axes, rows = _axes(ax), sorted(errors.errors, key=lambda row: row["cost"])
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
    plot = _Plot(ax, "Reliability", "Mean score", "Precision")
    plot.line(np.arange(2), np.arange(2), "calibrated", color="#7f8c9a", linestyle="--")
    for name, errors in _named(models).items():
        if errors.calibration:
            score, precision = np.array(
                [[b["score"], b["precision"]] for b in errors.calibration["bins"]]
            ).T
            plot.line(
                score, precision, _label(name, f"ECE {errors.calibration['ece']:.3f}"), marker="o"
            )
    return plot.finish("upper left")


def confusion(errors: ErrorAnalysis, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of the classes with the most errors, shaded by share of the row.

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
    >>> axes = confusion(detmap.find_errors(gt, dt))
    """
    axes, (names, counts) = _axes(ax), errors._busiest_confusion()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts).tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=7
        )
    labels = [_label(name, "").removesuffix(": ") for name in names]
    axes.set_xticks(range(len(names)), labels, parse_math=False, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), labels, parse_math=False)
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
    axes = _axes(ax)
    values = {(p.agnostic_nms, p.max_per_image, p.nms_iou): p.value for p in tuning.surface}
    rows = list(dict.fromkeys(key[:2] for key in values))
    ious = list(dict.fromkeys(key[2] for key in values))[::-1]
    cells = [
        [values[across and iou is not None, limit, iou] for iou in ious] for across, limit in rows
    ]
    grid = np.array(cells, float)
    known = grid[~np.isnan(grid)] if not np.isnan(grid).all() else np.zeros(1)
    # The worst settings are far worse, and would leave all the good ones one colour.
    image = axes.imshow(grid, aspect="auto", vmin=np.quantile(known, 0.3), vmax=known.max())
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


def save_all(
    models: Result | Mapping[str, Result] | ErrorAnalysis | Tuning, folder: str | os.PathLike[str]
) -> list[Path]:
    """Write every plot that applies as a PNG file.

    Parameters
    ----------
    models
        A `Result`, several as a dict by name, or what `find_errors` or `tune` gave.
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
    drawings: list[Callable[..., Axes]] = [precision_recall, by_confidence, froc, ap_by_iou]
    if hasattr(models, "surface"):
        drawings = [tuning_surface]
    elif not isinstance(models, Result | Mapping):
        drawings = [error_costs, reliability, confusion]
    elif any("MR" in result.metrics for result in _named(models).values()):
        drawings.append(miss_rate)
    paths = [Path(folder, f"{draw.__name__}.png") for draw in drawings]
    for draw, path in zip(drawings, paths, strict=True):
        figure = import_extra("matplotlib.figure", "plot").Figure(
            figsize=(6.4, 4.8), layout="constrained"
        )
        draw(models, figure.subplots())
        with replacing(path) as file:
            figure.savefig(file, format="png", dpi=150)
    return paths


def _axes(ax: Axes | None) -> Axes:
    return import_extra("matplotlib.pyplot", "plot").subplots()[1] if ax is None else ax


def _named(models: Model | Mapping[str, Model]) -> Mapping[str, Model]:
    return models if isinstance(models, Mapping) else {"": models}


def _label(name: object, figure: str) -> str:
    text = printable(str(name))
    return f"{text if len(text) <= 32 else text[:31] + '…'}: {figure}" if text else figure


class _Plot:
    def __init__(self, ax: Axes | None, title: str, across: str, up: str) -> None:
        self.ax = _axes(ax)
        self.ax.set(title=title, xlabel=across, ylabel=up, xlim=_UNIT, ylim=_UNIT)
        self.ax.grid(True, color="#e5e5e5")
        self.ax.set_axisbelow(True)

    def line(self, x: Array, y: Array, label: str, **style: Any) -> None:
        # A legend skips labels that start with an underscore.
        self.ax.plot(x, y, label=f"\u200b{label}" if label.startswith("_") else label, **style)

    def classes(self, x: Array, rows: Array, labels: list[str]) -> None:
        if len(labels) > _MOST_CLASSES_NAMED:
            lines = self.ax.plot(x, rows.T, color="#7f8c9a", alpha=0.3, linewidth=0.6)
            lines[0].set_label(f"each of {len(labels):,} classes")
        else:
            for row, label in zip(rows, labels, strict=True):
                self.line(x, row, label, linewidth=1.3)

    def target(self, *bounds: tuple[float | None, float | None]) -> None:
        if all(bound is None for pair in bounds for bound in pair):
            return
        x, y = (
            [edge if bound is None else bound for bound, edge in zip(pair, edges, strict=True)]
            for pair, edges in zip(bounds, (self.ax.get_xlim(), self.ax.get_ylim()), strict=True)
        )
        self.ax.fill_between(
            x, y[0], y[1], color="#009e73", alpha=0.15, linewidth=0, label="target"
        )

    def finish(self, corner: Any) -> Axes:
        for text in self.ax.legend(loc=corner, fontsize="small", framealpha=0.9).get_texts():
            text.set_parse_math(False)  # users' names stay text
        return self.ax
