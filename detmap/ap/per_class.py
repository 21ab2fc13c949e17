"""Average precision and the operating point, from true-positive flags."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from detmap.ap.envelope import CURVE_POINTS, RECALL_POINTS, Bits, Interpolation, Ranking, area_under
from detmap.errors import DetmapWarning, InputError, show
from detmap.kernels import grouping
from detmap.kernels.curves import pack_flags
from detmap.support.checks import as_array, as_column, check_choice, finite_column
from detmap.support.dtypes import Array, Floats, Floats2D, Indices, Words2D

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_EPSILON = 1e-16
_PLOT_OPTIONS = {"plot", "on_plot", "save_dir", "names", "prefix"}


class ClassScores(NamedTuple):
    """One row per class in `unique_classes`. The first five are taken at `confidence`."""

    tp: Floats
    fp: Floats
    p: Floats
    r: Floats
    f1: Floats
    ap: Floats2D
    unique_classes: Array
    p_curve: Floats2D
    r_curve: Floats2D
    f1_curve: Floats2D
    x: Floats
    prec_values: Floats2D

    @property
    def confidence(self) -> float:
        """The operating point: where the smoothed mean F1 first peaks."""
        return float(self.x[best_f1_point([self.f1_curve])])


def smooth(y: ArrayLike, f: float = 0.05) -> Floats:
    """Average over a sliding window, with the ends repeated.

    Parameters
    ----------
    y
        The values.
    f
        The window's width, as a fraction of their number.

    Returns
    -------
    array
        The smoothed values.

    Examples
    --------
    >>> smooth([0, 0, 3, 0, 0], 0.4).tolist()
    [0.0, 1.0, 1.0, 1.0, 0.0]
    """
    values = finite_column(y, "y")
    if not len(values) or not 0 <= f <= 1:
        raise InputError("smooth needs at least one value, and a fraction f from 0 to 1.")
    width = round(len(values) * f * 2) // 2 + 1
    return np.convolve(np.pad(values, width // 2, mode="edge"), np.full(width, 1 / width), "valid")


def f1_of(precision: Array, recall: Array) -> Array:
    return np.asarray(2 * precision * recall / (precision + recall + _EPSILON))


def best_f1_point(blocks: Iterable[Floats2D]) -> int:
    """From the classes' F1 curves. They are added in order, so the blocks' size changes no bit."""
    total, classes = None, 0
    for curves in blocks:
        total = (curves if total is None else np.vstack([total, curves])).sum(0)
        classes += len(curves)
    return int(smooth(total / classes, 0.1).argmax()) if total is not None and classes else 0


def compute_ap(
    recall: ArrayLike, precision: ArrayLike, *, interpolation: Interpolation = "trapezoid"
) -> tuple[float, Floats, Floats]:
    """Integrate one precision-recall curve.

    Parameters
    ----------
    recall, precision
        The curve, by falling confidence.
    interpolation
        "trapezoid", "trapezoid-cut", "coco", "continuous" or "11-point". docs/protocols.md
        explains each.

    Returns
    -------
    tuple
        AP, the precision envelope, and the recalls that it stands at.

    Examples
    --------
    >>> round(compute_ap([0.5, 1.0], [1.0, 1.0])[0], 3)
    0.995
    """
    check_choice(interpolation, RECALL_POINTS, "interpolation")
    recalls = finite_column(recall, "recall")
    precisions = finite_column(precision, "precision", len(recalls))
    if (np.diff(recalls, prepend=0, append=1) < 0).any():
        raise InputError("recall must rise from 0 to 1. Order the curve by falling confidence.")
    if interpolation == "trapezoid-cut":
        recalls = np.append(recalls, recalls[-1] if len(recalls) else 1)
        precisions = np.append(precisions, 0)
    stepped = interpolation in ("coco", "11-point")
    if not stepped:
        recalls, precisions = np.r_[0, recalls, 1], np.r_[1, precisions, 0]
    envelope = np.maximum.accumulate(precisions[::-1])[::-1]
    if interpolation == "continuous":
        return float((np.diff(recalls) * envelope[1:]).sum()), envelope, recalls
    grid = np.linspace(0, 1, RECALL_POINTS[interpolation])
    if stepped:
        samples = np.append(envelope, 0)[np.searchsorted(recalls, grid)]
    else:
        samples = np.interp(grid, recalls, envelope)
    return float(area_under(samples, grid, interpolation)), envelope, recalls


def ap_per_class(
    tp: ArrayLike,
    conf: ArrayLike,
    pred_cls: ArrayLike,
    target_cls: ArrayLike,
    *,
    interpolation: Interpolation = "trapezoid",
    **plot_options: Any,
) -> ClassScores:
    """Score each class from the detections' true-positive flags.

    Parameters
    ----------
    tp
        The flags: (n,) or (n, thresholds).
    conf, pred_cls
        Each detection's confidence and class.
    target_cls
        Each object's class. Only these classes are scored.
    interpolation
        "trapezoid", "trapezoid-cut", "coco", "continuous" or "11-point". docs/protocols.md
        explains each.
    **plot_options
        Accepted so that this can take the place of ultralytics' function. Nothing is drawn.

    Returns
    -------
    ClassScores
        A named tuple that unpacks as ultralytics' result does.

    Examples
    --------
    >>> classes = ["1", "1", "1", "2", "2"]
    >>> ap_per_class([1, 0, 1, 1, 0], [1, 1, 1, 1, 1], classes, classes).ap.round(4).tolist()
    [[0.6672], [0.6225]]
    """
    check_choice(interpolation, RECALL_POINTS, "interpolation")
    if unknown := plot_options.keys() - _PLOT_OPTIONS:
        raise TypeError(f"ap_per_class() got an unexpected keyword argument {min(unknown)!r}")
    if plot_options.get("plot"):
        warnings.warn("ap_per_class draws no plots. Pass plot=False.", DetmapWarning, stacklevel=2)
    hits, thresholds = _packed(tp)
    scores = finite_column(conf, "conf", hits.shape[1])
    if len(scores) and not (scores.min() >= 0 and scores.max() <= 1):
        message = (
            f"conf runs from {scores.min():g} to {scores.max():g}, but the curves and the operating "
            "point cover only 0 to 1. AP is right. Rescale conf, or use detmap.evaluate."
        )
        warnings.warn(message, DetmapWarning, stacklevel=2)
    classes, objects = np.unique(_class_column(target_cls, "target_cls"), return_counts=True)
    label = _positions(_class_column(pred_cls, "pred_cls", len(scores)), classes)

    # Detections of any other class gather in one extra class, which has no objects.
    ranking = Ranking.of(label, len(classes) + 1, scores, hits, None)
    counts = np.append(objects, 0).astype(np.int64)[None]
    runs = [Bits(word, 0, min(64, thresholds - 64 * word)) for word in range(len(hits))]
    [envelopes] = ranking.envelopes([runs], counts, interpolation)
    if (excess := envelopes.recall.max(axis=1) > 1).any():
        raise InputError(
            f"class {show(classes[excess.argmax()].item())} has more true positives than objects "
            "in target_cls. Let each object match once, and list every object's class."
        )
    outline = ranking.outline([Bits(0, 0, 1)], counts[0], interpolation, CURVE_POINTS)
    x = np.linspace(0, 1, CURVE_POINTS)
    p_curve, r_curve = (curve[:-1] for curve in ranking.against_confidence(runs[0], counts[0], x))
    f1_curve = f1_of(p_curve, r_curve)
    best = best_f1_point([f1_curve])
    p, r, f1 = p_curve[:, best], r_curve[:, best], f1_curve[:, best]
    found = (r * objects).round()
    false = (found / (p + _EPSILON) - found).round()
    if classes.dtype.kind == "f" and (classes == classes.round()).all():
        classes = classes.astype(np.int64)
    drawn = p_curve, r_curve, f1_curve, x, outline[:-1, 0]
    return ClassScores(found, false, p, r, f1, envelopes.ap[:-1], classes, *drawn)


def _packed(tp: ArrayLike) -> tuple[Words2D, int]:
    given = as_array(tp, "tp")
    if given.ndim == 1:
        given = given[:, None]
    if given.ndim != 2 or not given.shape[1]:
        raise InputError(f"tp has shape {given.shape}. Give (n,) or (n, thresholds).")
    flags = np.ascontiguousarray(given == 1 if given.dtype != bool else given)
    if given.dtype != bool and (wrong := ~flags & (given != 0)).any():
        raise InputError(
            f"tp holds {show(given[wrong][:1].tolist()[0])}. Give only 0 and 1, or bools."
        )
    words = np.empty((-(-flags.shape[1] // 64), len(flags)), np.uint64)
    pack_flags(flags.view(np.uint8), words)
    return words, flags.shape[1]


def _class_column(values: ArrayLike, name: str, length: int | None = None) -> Array:
    column = as_column(values, name, length)
    if column.dtype == object:
        column = np.array(column.tolist())
    if column.dtype == object or (column.dtype.kind == "f" and not np.isfinite(column).all()):
        raise InputError(
            f"{name} holds a value that is no class. Give integers, floats or strings."
        )
    return column


def _positions(predicted: Array, classes: Array) -> Indices:
    if (
        len(predicted)
        and len(classes)
        and (predicted.dtype.kind in "US") != (classes.dtype.kind in "US")
    ):
        raise InputError(
            f"pred_cls holds {predicted.dtype} and target_cls holds {classes.dtype}, so no class "
            "could match. Give both as numbers or both as strings."
        )
    codes, values = grouping.distinct(predicted)
    places = {value: place for place, value in enumerate(classes.tolist())}
    lookup = np.array([places.get(value, len(classes)) for value in values.tolist()], np.int32)
    return grouping.take(lookup, codes)
