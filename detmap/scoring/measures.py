"""A metric's value: from the accumulated curves, or by way of figures.py."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detmap.ap.envelope import Envelopes
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.metrics import Metric, summary_of
from detmap.scoring.accumulate import Accumulated, envelopes
from detmap.scoring.operating_point import Choice, mean
from detmap.support.dtypes import Array, Bools, Floats

if TYPE_CHECKING:
    from detmap.scoring.figures import Asked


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

    def asked(self, matches: Matches, choice: Choice) -> Asked:
        from detmap.scoring.figures import Asked

        return Asked(self.kind, matches, self.area, self.thresholds, choice)


_WHOLE = Scope()


def averaged(protocol: Protocol, objects: Array) -> Bools:
    """Which classes, along the last axis, the mean is over."""
    present: Bools = objects > 0
    every = present.any(axis=-1, keepdims=True) & (protocol.classes_averaged == "all")
    return present | every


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


def measure(scored: Accumulated, metric: Metric) -> float | None:
    """Any but AP and AR needs `with_figures` first."""
    if (scope := Scope.of(metric, scored)) is None:
        return None
    if metric.is_of_curves:
        return _of_curves(scored, metric, scope)
    return (scored.figures or {})[metric.name]


def measure_classes(scored: Accumulated, metric: Metric) -> Floats | None:
    """None for a metric that only pools the classes."""
    if metric.kind == "AP" and (scope := Scope.of(metric, scored)):
        return np.asarray(scored.by_area[scope.area].ap[:, scope.thresholds].mean(axis=1))
    return (scored.class_figures or {}).get(metric.name)


def figures_of_class(scored: Accumulated, label: int) -> dict[str, float | None]:
    """Each AP and AR, over this class alone."""
    figures = {}
    for metric in summary_of(scored.protocol).metrics:
        if metric.is_of_curves and (scope := Scope.of(metric, scored)):
            alone = scope._replace(
                classes=(np.arange(len(scored.classes)) == label) & scope.classes
            )
            figures[metric.name] = _of_curves(scored, metric, alone)
    return figures


def _of_curves(scored: Accumulated, metric: Metric, scope: Scope) -> float | None:
    if metric.kind == "AP":
        return mean_ap(scored, scored.by_area[scope.area], scope)
    return _average_recall(scored, metric, scope)


def with_figures(scored: Accumulated, matches: Matches, choice: Choice) -> Accumulated:
    """Add the metrics that are not read from its curves. Many depend on the confidence."""
    scopes = {m: own for m, own in resampled_scopes(matches).items() if not m.is_of_curves}
    if not scopes:
        return scored
    from detmap.scoring.figures import figure_of
    from detmap.scoring.pooled import warnings_on

    figures = {m.name: figure_of(scope.asked(matches, choice)) for m, scope in scopes.items()}
    return replace(
        scored,
        figures={name: None if np.isnan(f.whole) else f.whole for name, f in figures.items()},
        class_figures={name: f.by_class for name, f in figures.items() if f.by_class is not None},
        warnings=warnings_on(matches),
    )


def value_of(matches: Matches, scope: Scope, choice: Choice) -> float | None:
    """One metric alone, such as on a slice."""
    if scope.kind == "AP":
        return mean_ap(matches, envelopes(matches, areas=scope.area + 1)[-1], scope)
    from detmap.scoring.figures import figure_of

    value = figure_of(scope.asked(matches, choice)).whole
    return None if np.isnan(value) else value


def usual_at(matches: Matches, threshold: int | None) -> float | None:
    """AP, or with no scores F1: at one threshold, or over all."""
    scope = _WHOLE if threshold is None else Scope.at(threshold)
    return value_of(matches, scope._replace(kind=matches.protocol._usual_metric), Choice(-np.inf))


def resampled_scopes(matches: Matches) -> dict[Metric, Scope]:
    """The metrics that can be resampled, if their thresholds were scored."""
    metrics = (metric for metric in summary_of(matches.protocol).metrics if metric.kind != "AR")
    return {metric: scope for metric in metrics if (scope := Scope.of(metric, matches))}
