"""Stand-ins for ultralytics' matcher and its `ap_per_class`. The overlaps stay its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from detmap.ap import per_class
from detmap.matching.table_matcher import TableMatcher
from detmap.protocols import Protocol, get_protocol
from detmap.support.checks import as_array
from detmap.support.dtypes import Floats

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
    torch = import_module("torch")

    def match(
        self: Any, pred_classes: Any, true_classes: Any, iou: Any, use_scipy: bool = False
    ) -> Any:
        if use_scipy:  # another matcher altogether
            return own(self, pred_classes, true_classes, iou, use_scipy)
        same_class = on_host(pred_classes)[:, None] == on_host(true_classes)
        table = np.ascontiguousarray(on_host(iou).T * same_class)
        partners = _matcher(protocol.name, tuple(self.iouv.tolist())).partners(table)
        return torch.from_numpy(partners >= 0).to(pred_classes.device)

    return match


def ap_per_class(metrics: Any, protocol: Protocol) -> Callable[..., Any]:
    def score(
        tp: Any,
        conf: Any,
        pred_cls: Any,
        target_cls: Any,
        plot: bool = False,
        on_plot: Any = None,
        save_dir: Any = "",
        names: Any = None,
        eps: float = 1e-16,
        prefix: str = "",
    ) -> tuple[Any, ...]:
        scores = per_class.ap_per_class(
            tp, conf, pred_cls, target_cls, interpolation=protocol.interpolation
        )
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
    torch, random = import_module("torch"), np.random.default_rng(0)
    found, objects = np.arange(60.0) % 3, np.arange(24.0) % 3
    overlaps = random.random((len(objects), len(found)), np.float32)
    settings = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))
    tensors = [torch.from_numpy(array) for array in (found, objects, overlaps)]
    try:
        theirs = validator.match_predictions(settings, *tensors).numpy()
        columns = theirs, np.linspace(0.99, 0.01, len(found)), found, np.tile(objects, 2)
        scores = metrics.ap_per_class(*columns, names={})
    except Exception:  # a later release may have changed them in any way
        return False
    ours = match_predictions(validator.match_predictions, protocol)(settings, *tensors).numpy()
    expected = ap_per_class(metrics, protocol)(*columns)
    pairs = zip(scores[:-1], expected, strict=False)  # the oldest give the last only with plots
    return (
        np.array_equal(ours, theirs)
        and len(scores) == len(expected)
        and all(np.shape(a) == np.shape(b) and np.allclose(a, b, 0, 1e-12) for a, b in pairs)
    )
