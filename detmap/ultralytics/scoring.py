"""Stand-ins for ultralytics' matcher and its `ap_per_class`. The overlaps stay its own."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from detmap.ap import per_class
from detmap.errors import InputError
from detmap.matching.table_matcher import TableMatcher
from detmap.protocols import Protocol, get_protocol
from detmap.support.checks import as_array
from detmap.support.dtypes import Array, Floats
from detmap.ultralytics.originals import is_released

_EPSILON = 1e-16
_CONFIDENCE_PLOTS = (
    ("F1", "F1", "f1_curve"),
    ("P", "Precision", "p_curve"),
    ("R", "Recall", "r_curve"),
)


def on_host(tensor: Any) -> Floats:
    return np.ascontiguousarray(as_array(tensor, "a tensor"), np.float64)


@lru_cache
def _matcher(protocol: str, thresholds: tuple[float, ...]) -> TableMatcher:
    return TableMatcher.of(get_protocol(protocol), thresholds)


def match_predictions(own: Callable[..., Any], protocol: Protocol) -> Callable[..., Any]:
    if not is_released(own, "match_predictions"):
        return own

    def match(
        self: Any, pred_classes: Any, true_classes: Any, iou: Any, use_scipy: bool = False
    ) -> Any:
        thresholds = self.iouv.tolist()
        overlaps = on_host(iou)
        # SciPy's is another matcher. At a threshold of 0, or with NaN, its own follows no rule.
        if use_scipy or min(thresholds) <= 0 or not np.isfinite(overlaps).all():
            return own(self, pred_classes, true_classes, iou, use_scipy)
        hits = _hits(protocol, thresholds, pred_classes, true_classes, overlaps)
        return import_module("torch").from_numpy(hits).to(pred_classes.device)

    return match


def _hits(
    protocol: Protocol, thresholds: list[float], pred_classes: Any, true_classes: Any, iou: Any
) -> Array:
    same_class = on_host(pred_classes)[:, None] == on_host(true_classes)
    table = np.ascontiguousarray(on_host(iou).T * same_class)
    return _matcher(protocol.name, tuple(thresholds)).partners(table) >= 0


def ap_per_class(own: Callable[..., Any], metrics: Any, protocol: Protocol) -> Callable[..., Any]:
    if not is_released(own, "ap_per_class"):
        return own

    def score(
        tp: Any,
        conf: Any,
        pred_cls: Any,
        target_cls: Any,
        plot: bool = False,
        on_plot: Any = None,
        save_dir: Any = Path(),
        names: Any = None,
        eps: float = _EPSILON,
        prefix: str = "",
    ) -> Any:
        columns = tp, conf, pred_cls, target_cls
        scores = None
        # The sample shows a changed constant, such as its recall points.
        if eps == _EPSILON and is_released(own, "ap_per_class") and _scores_alike(own, protocol):
            with suppress(InputError):  # a changed matcher may give an object several hits
                scores = per_class.ap_per_class(*columns, interpolation=protocol.interpolation)
        if scores is None:
            return own(*columns, plot, on_plot, save_dir, names or {}, eps, prefix)
        classes = scores.unique_classes.tolist()
        if plot and classes:
            legend = {row: (names or {}).get(key, str(key)) for row, key in enumerate(classes)}
            file = Path(save_dir, f"{prefix}PR_curve.png")
            metrics.plot_pr_curve(
                scores.x, scores.prec_values, scores.ap, file, legend, on_plot=on_plot
            )
            for short, label, curve in _CONFIDENCE_PLOTS:
                file, curves = Path(save_dir, f"{prefix}{short}_curve.png"), getattr(scores, curve)
                metrics.plot_mc_curve(scores.x, curves, file, legend, ylabel=label, on_plot=on_plot)
        return tuple(scores)

    return score


def agrees(protocol: Protocol, validator: Any, metrics: Any) -> bool:
    """Try the installed functions on a sample without ties, on which every era differs."""
    torch = import_module("torch")
    thresholds = torch.linspace(0.5, 0.95, 10)
    tensors = list(map(torch.from_numpy, _sample()))
    try:
        theirs = validator.match_predictions(SimpleNamespace(iouv=thresholds), *tensors).numpy()
    except Exception:  # a later release may have changed it in any way
        return False
    ours = _hits(protocol, thresholds.tolist(), *tensors)
    return np.array_equal(ours, theirs) and _scores_alike(metrics.ap_per_class, protocol)


def _sample() -> tuple[Array, Array, Array]:
    """The classes of some detections and objects, and their overlaps."""
    found = np.arange(60.0) % 3
    objects = np.arange(24.0) % 3
    return found, objects, np.random.default_rng(0).random((len(objects), len(found)), np.float32)


def _scores_alike(own: Callable[..., Any], protocol: Protocol) -> bool:
    found, objects, overlaps = _sample()
    hits = _hits(protocol, np.linspace(0.5, 0.95, 10).tolist(), found, objects, overlaps)
    columns = hits, np.linspace(0.99, 0.01, len(found)), found, np.tile(objects, 2)
    try:
        theirs = own(*columns, names={})
    except Exception:  # a later release may have changed it in any way
        return False
    ours = per_class.ap_per_class(*columns, interpolation=protocol.interpolation)
    pairs = zip(theirs[:-1], ours, strict=False)  # the oldest give the last only with plots
    return len(theirs) == len(ours) and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, 0, 1e-12) for a, b in pairs
    )
