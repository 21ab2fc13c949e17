"""How two models differ on the same resamples: in the whole, each class, each slice and each image."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from detmap.analysis.diff.result import (
    ClassChange,
    Difference,
    ImageChange,
    MetricChange,
    PartChange,
    SliceChange,
)
from detmap.errors import InputError
from detmap.evaluation.comparison import Comparison, places_in
from detmap.matching.matches import Matches
from detmap.protocols.metrics import Metric
from detmap.scoring.measures import Scope, measure_classes, resampled_scopes, value_of
from detmap.support.checks import check_choice
from detmap.uncertainty.bootstrap import (
    FEWEST_IMAGES,
    FEWEST_OBJECTS,
    LEVEL,
    Draws,
    Replicates,
    Series,
    replicate,
)
from detmap.uncertainty.intervals import Estimate, Support, step_warnings
from detmap.uncertainty.slices import Slice

ROUNDING = 1e-12


def comparable(name: str, matches: Matches) -> Metric:
    metrics = {metric.name: metric for metric in resampled_scopes(matches)}
    name = {known.lower(): known for known in metrics}.get(str(name).lower(), name)
    check_choice(name, metrics, "metric")
    if metrics[name].higher_is_better is None:
        raise InputError(f"{name} is best at 0, and neither high nor low.\nCompare MAE.")
    return metrics[name]


def compared(
    comparison: Comparison,
    names: Sequence[str],
    draws: Draws,
    top: int,
    slices: Sequence[Slice] = (),
) -> Difference:
    """The second of two models against the first."""
    metrics = list(dict.fromkeys(comparable(name, comparison.matches[0]) for name in names))
    resampled = []
    for metric in metrics:
        scopes = [{metric.name: resampled_scopes(own)[metric]} for own in comparison.matches]
        resampled.append(paired(comparison, scopes, draws))
    return difference(comparison, 1, dict(zip(metrics, resampled, strict=True)), draws, top, slices)


def paired(
    comparison: Comparison, scopes: Sequence[Mapping[str, Scope]], draws: Draws
) -> list[Replicates]:
    """Resample every model alike."""
    comparison.check_same_objects()
    return [
        replicate(own.matches, wanted, draws, comparison.images.ids, own.basis.point.choice)
        for own, wanted in zip(comparison.evaluations, scopes, strict=True)
    ]


def difference(
    comparison: Comparison,
    model: int,
    resampled: Mapping[Metric, Sequence[Replicates]],
    draws: Draws,
    top: int,
    slices: Sequence[Slice] = (),
) -> Difference:
    """One model against the first. `resampled` has every model's, for each metric."""
    warnings = [
        *comparison.attributed([own.basis.warnings for own in comparison.evaluations]),
        *(draws.groups.warnings if draws.groups else []),
    ]
    changes = []
    for metric, every in resampled.items():
        pair = _Pair(comparison, model, metric, draws)
        deltas = every[model].metrics[metric.name] - every[0].metrics[metric.name]
        change = pair.whole(deltas)
        change["per_class"] = list(pair.classes(every[0].per_class, every[model].per_class))
        change["slices"] = [row for own in slices if (row := pair.on_slice(own))]
        changes.append(change)
        warnings += [*pair.support.warnings(), *step_warnings(deltas)]
    _correct([row for change in changes for _, row in change.parts])
    first, *others = changes
    fields: dict[str, Any] = first | {"slices": first.slices if slices else None}
    worse_images, images = _images(comparison, model, top)
    return Difference(
        protocol=comparison.evaluations[0].protocol,
        **fields,
        worse_images=worse_images,
        images=images,
        bootstrap=draws.described(),
        deviations=comparison.deviations,
        warnings=list(dict.fromkeys(warnings)),
        other_metrics=others or None,
    )


class _Pair:
    """The first model and another, on one metric."""

    def __init__(self, comparison: Comparison, model: int, metric: Metric, draws: Draws) -> None:
        self.comparison = comparison
        self.models = 0, model
        self.sides = [comparison.evaluations[own] for own in self.models]
        self.scopes = [resampled_scopes(side.matches)[metric] for side in self.sides]
        self.metric = metric
        self.draws = draws
        self.support = Support.of(self.sides[0].matches, metric.area, draws.groups)

    def whole(self, deltas: Series) -> MetricChange:
        metric = self.metric
        a, b = (side.metrics[metric.name] for side in self.sides)
        if a is None or b is None:
            raise InputError(
                f"{metric.name} is undefined for a model, as when no object counts towards it.\n"
                "Choose another metric or split."
            )
        estimate = Estimate.of(b - a, deltas, self.support.behind(metric.kind))
        interval = estimate.of_change(metric.kind) if estimate else None
        verdict = "no clear difference"
        if abs(b - a) < ROUNDING and not (np.abs(deltas.draws) > ROUNDING).any():
            verdict = "no difference"
        elif interval and (interval[0] > 0 or interval[1] < 0):
            verdict = "better" if (b > a) == metric.higher_is_better else "worse"
        return MetricChange(
            metric=metric.name, a=a, b=b, delta=b - a, interval=interval, verdict=verdict
        )

    def classes(self, first: dict[int, Series], second: dict[int, Series]) -> Iterator[ClassChange]:
        a, b = (measure_classes(side.accumulated, self.metric) for side in self.sides)
        if a is None or b is None:
            return
        support = self.support
        thin = support.thin
        classes = self.sides[0].matches.classes
        places = places_in(self.sides[1].matches.classes.ids, classes.ids).tolist()
        for label in np.flatnonzero((support.objects > 0) & self.scopes[0].classes).tolist():
            before = float(a[label])
            after = float(b[places[label]])
            if not np.isnan(before + after):
                deltas = None if thin[label] else second[places[label]] - first[label]
                row = self._part(before, after, deltas, int(support.class_images[label]))
                named = {"id": classes.ids[label], "name": classes.names[label]}
                yield ClassChange(named, objects=int(support.objects[label]), **row)

    def on_slice(self, chosen: Slice) -> SliceChange | None:
        comparison = self.comparison
        parts = [
            (
                side.matches.of_images(chosen.images[comparison.image_places[model]]),
                scope,
                side.basis.point.choice,
            )
            for model, side, scope in zip(self.models, self.sides, self.scopes, strict=True)
        ]
        a, b = (value_of(*part) for part in parts)
        if a is None or b is None:
            return None
        support = Support.of(parts[0][0], self.metric.area, self.draws.groups)
        objects = int(support.objects.sum())
        units = support.behind(self.metric.kind)
        deltas = None
        if units >= FEWEST_IMAGES and (objects >= FEWEST_OBJECTS or units > support.images):
            among = comparison.images.keeping(chosen.images).ids
            before, after = (
                replicate(matches, {"": scope}, self.draws, among, choice).metrics[""]
                for matches, scope, choice in parts
            )
            deltas = after - before
        named = {
            "attribute": chosen.attribute,
            "value": chosen.value,
            "images": int(chosen.images.sum()),
        }
        return SliceChange(named, objects=objects, **self._part(a, b, deltas, units))

    def _part(self, a: float, b: float, deltas: Series | None, images: int) -> PartChange:
        estimate = None if deltas is None else Estimate.of(b - a, deltas, images)
        row = PartChange(a=a, b=b, delta=b - a, thin=deltas is None, moved=False)
        row["interval"] = estimate and estimate.of_change(self.metric.kind)
        row["p_value"] = estimate and estimate.p_value()
        return row


def _correct(rows: Sequence[PartChange]) -> None:
    """Holm's correction: the chance that any class or slice is named in error stays at 5%."""
    judged = sorted((r for r in rows if r["p_value"] is not None), key=lambda r: r["p_value"])
    adjusted = 0.0
    for rank, row in enumerate(judged):
        adjusted = min(max(adjusted, (len(judged) - rank) * row["p_value"]), 1.0)
        row.update(p_value=adjusted, moved=adjusted < 1 - LEVEL and abs(row["delta"]) > ROUNDING)


def _images(
    comparison: Comparison, model: int, top: int
) -> tuple[list[ImageChange], dict[str, int]]:
    a, b = (comparison.errors(own, comparison.evaluations[own].basis.point) for own in (0, model))
    worst = np.argsort(a - b, kind="stable")[: min(top, (b > a).sum())]
    changes = {"a": a[worst], "b": b[worst], "delta": (b - a)[worst]}
    counts = {
        "worse": int((b > a).sum()),
        "better": int((b < a).sum()),
        "same": int((b == a).sum()),
    }
    return ImageChange.from_arrays(comparison.images.columns(worst) | changes), counts
