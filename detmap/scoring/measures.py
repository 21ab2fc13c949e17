"""How each kind of metric is read from the accumulated curves."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import Envelopes
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.metrics import Metric, summary_of
from detmap.protocols.values import EXTRA_METRICS
from detmap.scoring.accumulate import Accumulated
from detmap.support.dtypes import Array, Bools


class Scope(NamedTuple):
    """The part of the curves that a metric is a mean over."""

    area: int = 0
    thresholds: slice = slice(None)
    classes: Bools | bool = True
    kind: str = "AP"

    @classmethod
    def at(cls, threshold: int) -> Scope:
        return cls(thresholds=slice(threshold, threshold + 1))

    @classmethod
    def of(cls, metric: Metric, scored: Matches | Accumulated) -> Scope | None:
        """None if the metric's IoU threshold was not scored."""
        scope = cls(metric.area, kind=metric.kind)
        if metric.frequency:
            marks = map(dict(scored.classes.frequency).get, scored.classes.ids)
            scope = scope._replace(classes=np.array(list(marks), object) == metric.frequency)
        if metric.iou is None:
            return scope
        at = scored.protocol._position(metric.iou)
        return None if at is None else scope._replace(thresholds=slice(at, at + 1))


_WHOLE = Scope()


def averaged(protocol: Protocol, objects: Array) -> Bools:
    """Which classes, along the last axis, the mean is over."""
    present: Bools = objects > 0
    every = present.any(axis=-1, keepdims=True) & (protocol.classes_averaged == "all")
    return present | every


def mean(values: Array) -> float | None:
    return float(values.ravel().mean()) if values.size else None


def _weighted(by_class: Array, weights: Array) -> float | None:
    return float(np.average(by_class.mean(axis=1), weights=weights)) if weights.any() else None


def mean_ap(
    scored: Matches | Accumulated, curves: Envelopes, scope: Scope = _WHOLE
) -> float | None:
    """Average in the reference's own order, since a pairwise sum's last bits depend on it."""
    classes = averaged(scored.protocol, scored.objects[scope.area]) & scope.classes
    if scored.class_weights is not None:
        return _weighted(curves.ap[classes, scope.thresholds], scored.class_weights[classes])
    if scored.protocol.interpolation == "coco":
        return mean(curves.in_coco_order(classes, scope.thresholds))
    return mean(curves.ap[classes, scope.thresholds])


def _average_recall(scored: Accumulated, metric: Metric, scope: Scope) -> float | None:
    recall = scored.by_area[scope.area].recall
    if metric.limit:
        recall = scored.recalls[scored.protocol.max_detections.index(metric.limit)]
    classes = averaged(scored.protocol, scored.objects[scope.area]) & scope.classes
    if scored.class_weights is not None:
        return _weighted(recall[classes, scope.thresholds], scored.class_weights[classes])
    return mean(recall[classes, scope.thresholds].T)


MEASURES: dict[str, Callable[[Accumulated, Metric, Scope], float | None]] = {
    "AP": lambda scored, _, scope: mean_ap(scored, scored.by_area[scope.area], scope),
    "AR": _average_recall,
    **dict.fromkeys(EXTRA_METRICS, lambda scored, metric, _: (scored.figures or {})[metric.name]),
}


def measure(scored: Accumulated, metric: Metric) -> float | None:
    scope = Scope.of(metric, scored)
    return None if scope is None else MEASURES[metric.kind](scored, metric, scope)


def resampled_scopes(matches: Matches) -> dict[Metric, Scope]:
    """The metrics that can be resampled, if their thresholds were scored."""
    kinds = "AP", *EXTRA_METRICS
    metrics = (metric for metric in summary_of(matches.protocol).metrics if metric.kind in kinds)
    return {metric: scope for metric in metrics if (scope := Scope.of(metric, matches))}
