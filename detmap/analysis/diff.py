"""`diff`: whether one model is really better than another, on the same resamples of the images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import detmap
from detmap.errors import InputError
from detmap.evaluation.comparison import Comparison, places_in
from detmap.evaluation.entry import entry_point
from detmap.evaluation.extras import check_grouping, groups_of
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.matching.matches import Matches
from detmap.protocols.metrics import Metric
from detmap.scoring.answer import Answer
from detmap.scoring.measures import Scope, resampled_scopes
from detmap.scoring.rows import Bootstrap, Row
from detmap.support import display, export
from detmap.support.checks import check_choice, check_count
from detmap.uncertainty.bootstrap import LEVEL, Draws, Replicates, replicate
from detmap.uncertainty.intervals import Estimate, Support, step_warnings

_ROUNDING = 1e-12


class ClassChange(Row):
    id: int | str
    name: str
    objects: int
    a: float
    b: float
    delta: float
    thin: bool
    moved: bool
    interval: list[float] | None
    p_value: float | None


class ImageChange(Row):
    image_id: int | str
    file_name: str
    a: int
    b: int
    delta: int


@dataclass(frozen=True, repr=False)
class Difference(Answer):
    """B against A. docs/uncertainty.md describes each field."""

    protocol: str
    metric: str
    a: float
    b: float
    delta: float
    interval: list[float] | None
    verdict: str
    per_class: list[ClassChange]
    worse_images: list[ImageChange]
    images: dict[str, int]
    bootstrap: Bootstrap
    deviations: list[str]
    warnings: list[str]

    def is_regression(self, tolerance: float = 0.0) -> bool:
        """Whether B is worse beyond chance, and by more than `tolerance`."""
        return self.verdict == "worse" and abs(self.delta) > tolerance

    def to_frame(self, table: str = "classes") -> Any:
        """A pandas frame of the changes in the `classes`, or of the `images` that got worse."""
        check_choice(table, ("classes", "images"), "table")
        if table == "images":
            return export.as_frame(
                export.of_rows(self.worse_images, list(ImageChange.__annotations__))
            )
        return export.as_frame(export.of_rows(self.per_class, list(ClassChange.__annotations__)))

    def plot(self, ax: Any = None) -> Any:
        """Draw the change overall and in each class, with its interval, and return the Axes."""
        return detmap.plots.changes(self, ax)

    def _sentence(self, a: str = "A", b: str = "B") -> str:
        if self.verdict == "no difference":
            return f"There is no difference in {self.metric} between {a} and {b}."
        change = (
            f"{self.metric} {self.delta:+.4f}, 95% interval {display.span(self.interval, '+.4f')}"
        )
        if self.interval is None:
            return (
                f"There are too few images to tell {b} from {a}: {self.metric} {self.delta:+.4f}."
            )
        if self.verdict == "no clear difference":
            return (
                f"There is no clear difference from {a} to {b}: {change}. Chance could explain it."
            )
        return f"{b} is {self.verdict} than {a}: {change}."

    def _blocks(self) -> list[display.Block]:
        return [
            self._sentence(),
            f"Protocol {self.protocol}: {self.metric} is {self.a:.6f} for A and {self.b:.6f} for "
            f"B, with {self.bootstrap['replicates']:,} paired resamples of the "
            f"{Bootstrap(self.bootstrap).units}.",
            *self._deviation_lines(),
            *self._details(),
        ]

    def _details(self) -> list[display.Block]:
        judged = [row for row in self.per_class if row["p_value"] is not None]
        moved = []
        for row in sorted((row for row in judged if row.moved), key=lambda row: row.delta):
            change = f"{row.delta:+.3f}", display.span(row.interval, "+.3f")
            moved.append([row.name, f"{row.objects:,}", f"{row.a:.3f}", f"{row.b:.3f}", *change])
        thin = len(self.per_class) - len(judged)
        worse = [
            [row["file_name"], f"{row['a']:,}", f"{row['b']:,}", f"{row['delta']:+,}"]
            for row in self.worse_images
        ]
        of_classes = (
            f"Classes that moved by more than chance: {len(moved):,} of "
            f"{len(judged):,}." + (f" {thin:,} more had too few objects to judge." if thin else "")
        )
        return [
            *([of_classes] if self.per_class else []),
            display.Table(["Class", "Objects", "A", "B", "Change", "95% interval"], moved),
            "Images with more errors under B, each model at its operating point: "
            f"{self.images['worse']:,} of {sum(self.images.values()):,}. With fewer: "
            f"{self.images['better']:,}.",
            display.Table(["Image", "Errors of A", "Errors of B", "Change"], worse),
        ]


@entry_point(ScoringOptions)
def diff(
    gt: Any,
    a: Any,
    b: Any = None,
    *,
    metric: str | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
    group_by: str | None = None,
    attributes: Any = None,
    confidence: Any = None,
    top: int = 10,
    **options: Unpack[ScoringOptions],
) -> Difference:
    """Tell whether one model is really better than another, by a paired bootstrap.

    Parameters
    ----------
    gt, a, b
        The ground truth and each model's detections, as for `evaluate`. Two evaluations, evaluators
        or files of saved matches need no ground truth: `diff(a, b)`.
    metric
        Any of the result's APs, "MR", "FROC" or "oLRP". By default it is the protocol's headline.
    bootstrap, seed
        How often the images are resampled, and the seed for that.
    group_by, attributes
        Resample images in groups, such as videos: an image attribute, or "folder". `attributes`
        is a table of them.
    top
        How many of the images that got worse are listed.
    confidence, **options
        As for `evaluate`.

    Returns
    -------
    Difference
        `delta` is B's figure less A's. docs/uncertainty.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(40)]
    >>> found = [box | {"score": 0.9} for box in gt]
    >>> diff(gt, [], found, bootstrap=20).verdict
    'better'
    """
    check_count(top, "top", least=1)
    check_grouping(group_by, attributes)
    draws = Draws(bootstrap, seed)
    pipeline = Pipeline(gt, [a, b], options, count=2, confidence=confidence)
    name = pipeline.score_for(metric)
    comparison = Comparison(dict(zip("AB", pipeline.evaluations(), strict=True)))
    groups = groups_of(group_by, attributes, comparison.evaluations[0], comparison.images)
    draws = replace(draws, groups=groups)
    return compared(comparison, name, draws, top)


def compared(comparison: Comparison, name: str | None, draws: Draws, top: int) -> Difference:
    """The second of two models against the first, by default on the protocol's headline."""
    metric = _metric_named(name or comparison.evaluations[0].headline, comparison.matches[0])
    scopes = [{metric.name: resampled_scopes(own)[metric]} for own in comparison.matches]
    return difference(comparison, 1, paired(comparison, scopes, draws), metric, draws, top)


def paired(
    comparison: Comparison, scopes: Sequence[Mapping[str, Scope]], draws: Draws
) -> list[Replicates]:
    """Resample every model alike."""
    comparison.check_same_objects()
    pairs = zip(comparison.matches, scopes, strict=True)
    return [replicate(own, wanted, draws, comparison.images.ids) for own, wanted in pairs]


def difference(
    comparison: Comparison,
    model: int,
    resampled: Sequence[Replicates],
    metric: Metric,
    draws: Draws,
    top: int,
) -> Difference:
    """One model against the first. The first metric of `resampled` is the one compared by class."""
    first = comparison.evaluations[0]
    a = first.metrics[metric.name]
    b = comparison.evaluations[model].metrics[metric.name]
    if a is None or b is None:
        raise InputError(
            f"no object counts towards {metric.name}.\nChoose another metric or split."
        )
    support = Support.of(first.matches, metric.area, draws.groups)
    deltas = resampled[model].metrics[metric.name] - resampled[0].metrics[metric.name]
    estimate = Estimate.of(b - a, deltas, support.images)
    interval = estimate.interval(-1) if estimate else None
    verdict = "no clear difference"
    if abs(b - a) < _ROUNDING and not (np.abs(deltas.draws) > _ROUNDING).any():
        verdict = "no difference"
    elif interval and (interval[0] > 0 or interval[1] < 0):
        verdict = "better" if (b > a) == metric.higher_is_better else "worse"
    warnings = [
        *comparison.attributed([own.basis.warnings for own in comparison.evaluations]),
        *(draws.groups.warnings if draws.groups else []),
        *support.warnings(),
        *step_warnings(deltas),
    ]
    return Difference(
        first.protocol,
        metric.name,
        a,
        b,
        b - a,
        interval,
        verdict,
        _classes(comparison, model, resampled, metric, support) if metric.kind == "AP" else [],
        *_images(comparison, model, top),
        draws.described(),
        comparison.deviations,
        list(dict.fromkeys(warnings)),
    )


def _metric_named(name: str, matches: Matches) -> Metric:
    metrics = {metric.name: metric for metric in resampled_scopes(matches)}
    name = {known.lower(): known for known in metrics}.get(str(name).lower(), name)
    check_choice(name, metrics, "metric")
    return metrics[name]


def _classes(
    comparison: Comparison,
    model: int,
    resampled: Sequence[Replicates],
    metric: Metric,
    support: Support,
) -> list[ClassChange]:
    classes = comparison.matches[0].classes
    scope = resampled_scopes(comparison.matches[0])[metric]
    a, b = (
        comparison.evaluations[own]
        .accumulated.by_area[scope.area]
        .ap[:, scope.thresholds]
        .mean(axis=1)
        for own in (0, model)
    )
    labels = np.flatnonzero((support.objects > 0) & scope.classes).tolist()
    places = places_in(comparison.matches[model].classes.ids, classes.ids).tolist()
    rows = []
    for label, thin in zip(labels, support.thin[labels].tolist(), strict=True):
        before = float(a[label])
        after = float(b[places[label]])
        estimate = None
        if not thin:
            deltas = resampled[model].per_class[places[label]] - resampled[0].per_class[label]
            estimate = Estimate.of(after - before, deltas, int(support.class_images[label]))
        row = ClassChange(id=classes.ids[label], name=classes.names[label])
        row.update(objects=int(support.objects[label]), a=before, b=after, delta=after - before)
        row.update(thin=thin, moved=False, interval=estimate and estimate.interval(-1))
        rows.append(ClassChange(row, p_value=estimate and estimate.p_value()))
    # Holm's correction: the chance that any class is named in error stays at 5%.
    judged = sorted((r for r in rows if r["p_value"] is not None), key=lambda r: r["p_value"])
    adjusted = 0.0
    for rank, row in enumerate(judged):
        adjusted = min(max(adjusted, (len(judged) - rank) * row["p_value"]), 1.0)
        row.update(p_value=adjusted, moved=adjusted < 1 - LEVEL and abs(row["delta"]) > _ROUNDING)
    return rows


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
