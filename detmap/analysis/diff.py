"""`diff`: whether one model is really better than another, on the same resamples of the images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap.analysis.errors.tables import as_rows
from detmap.data import in_id_order
from detmap.errors import InputError, show
from detmap.evaluation.inputs import BY_DEFAULT, Inputs, Unchosen
from detmap.evaluation.outcomes import per_image
from detmap.evaluation.pipeline import Evaluation, pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.metrics import Metric
from detmap.protocols.values import EXTRA_METRICS
from detmap.scoring.answer import Answer
from detmap.scoring.measures import Scope, resampled_scopes
from detmap.scoring.rows import Bootstrap, Row
from detmap.support import display
from detmap.support.checks import check_choice, check_count
from detmap.support.spelling import Lookup
from detmap.uncertainty.bootstrap import LEVEL, Draws, Replicates, replicate
from detmap.uncertainty.groups import Groups
from detmap.uncertainty.intervals import Estimate, Support, step_warnings

_ROUNDING = 1e-12
_HEADLINE = Unchosen("AP")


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

    @classmethod
    def of(
        cls,
        runs: Sequence[Evaluation],
        resampled: Sequence[Replicates],
        metric: Metric,
        draws: Draws,
        top: int,
    ) -> Difference:
        """The first metric of `resampled` is the one compared."""
        first = runs[0].result
        a, b = (run.result.metrics[metric.name] for run in runs)
        if a is None or b is None:
            raise InputError(
                f"no object counts towards {metric.name}.\nChoose another metric or split."
            )
        support = Support.of(first._matches, metric.area, draws.groups)
        deltas = resampled[1].metrics[metric.name] - resampled[0].metrics[metric.name]
        estimate = Estimate.of(b - a, deltas, support.images)
        interval = estimate.interval(-1) if estimate else None
        verdict = "no clear difference"
        if abs(b - a) < _ROUNDING and not (np.abs(deltas.draws) > _ROUNDING).any():
            verdict = "no difference"
        elif interval and (interval[0] > 0 or interval[1] < 0):
            verdict = "better" if (b > a) == metric.higher_is_better else "worse"
        notes = [
            attributed({"A": getattr(runs[0].result, kind), "B": getattr(runs[1].result, kind)})
            for kind in ("deviations", "warnings")
        ]
        return cls(
            first.protocol,
            metric.name,
            a,
            b,
            b - a,
            interval,
            verdict,
            _classes(runs, resampled, metric, support) if metric.kind == "AP" else [],
            *_images(runs, top),
            draws.described(),
            notes[0],
            list(
                dict.fromkeys(
                    [
                        *notes[1],
                        *(draws.groups.warnings if draws.groups else []),
                        *support.warnings(),
                        *step_warnings(deltas),
                    ]
                )
            ),
        )

    def is_regression(self, tolerance: float = 0.0) -> bool:
        """Whether B is worse beyond chance, and by more than `tolerance`."""
        return self.verdict == "worse" and abs(self.delta) > tolerance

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


def attributed(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each model's notes. One that is not shared by all says whose it is."""
    named = (
        note if all(note in other for other in notes.values()) else f"for {model}, {note}"
        for model, own in notes.items()
        for note in own
    )
    return list(dict.fromkeys(named))


def _metric_named(name: str, matches: Matches) -> Metric:
    metrics = {metric.name: metric for metric in resampled_scopes(matches)}
    name = {known.lower(): known for known in metrics}.get(str(name).lower(), name)
    check_choice(name, metrics, "metric")
    return metrics[name]


def paired(
    runs: Sequence[Evaluation], scopes: Sequence[Mapping[str, Scope]], draws: Draws
) -> list[Replicates]:
    """Resample alike. A model may have brought images of its own, but only ones without objects."""
    every = [run.result._matches for run in runs]
    held = [{own.images.ids[at] for at in np.unique(own.object_image).tolist()} for own in every]
    present = [
        {own.classes.ids[at] for at in np.unique(own.object_label).tolist()} for own in every
    ]
    if odd := set.union(*present) - set.intersection(*present):
        raise InputError(
            f"class {show(in_id_order(odd)[0])} has objects for one model and not for another.\n"
            "Score all models against one ground truth."
        )
    if odd := set.union(*held) - set.intersection(*held):
        raise InputError(
            f"image {show(in_id_order(odd)[0])} is scored for one model and not for another.\n"
            "Leave out --only-detected-images, and choose the images with --image-ids."
        )
    counts = [
        dict(zip(own.images.ids, np.bincount(own.object_image).tolist(), strict=False))
        for own in every
    ]
    if odd := {key for key in held[0] for other in counts[1:] if other[key] != counts[0][key]}:
        raise InputError(
            f"image {show(in_id_order(odd)[0])} has other objects for one model than for another.\n"
            "Score all models against one ground truth."
        )
    pool = in_id_order({image for own in every for image in own.images.ids})
    return [replicate(own, wanted, draws, pool) for own, wanted in zip(every, scopes, strict=True)]


def _classes(
    runs: Sequence[Evaluation], resampled: Sequence[Replicates], metric: Metric, support: Support
) -> list[ClassChange]:
    classes = [run.result._matches.classes for run in runs]
    scope = resampled_scopes(runs[0].result._matches)[metric]
    a, b = (
        run.result._accumulated.by_area[scope.area].ap[:, scope.thresholds].mean(axis=1)
        for run in runs
    )
    labels = np.flatnonzero((support.objects > 0) & scope.classes).tolist()
    places, rows = Lookup(classes[1].ids).each(classes[0].ids), []
    for label, thin in zip(labels, support.thin[labels].tolist(), strict=True):
        before, after = float(a[label]), float(b[places[label]])
        estimate = None
        if not thin:
            deltas = resampled[1].per_class[places[label]] - resampled[0].per_class[label]
            estimate = Estimate.of(after - before, deltas, int(support.class_images[label]))
        row = ClassChange(id=classes[0].ids[label], name=classes[0].names[label])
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


def _images(runs: Sequence[Evaluation], top: int) -> tuple[list[ImageChange], dict[str, int]]:
    tables = [per_image(run.cutoff) for run in runs]
    names = {
        k: n
        for columns in tables
        for k, n in zip(columns["image_id"], columns["file_name"], strict=True)
    }
    a, b = (
        np.append(columns["errors"], 0)[Lookup(columns["image_id"].tolist()).each(list(names))]
        for columns in tables
    )
    worst = np.argsort(a - b, kind="stable")[: min(top, (b > a).sum())]
    ids, files = (np.array(list(column), object)[worst] for column in (names, names.values()))
    changes = {"a": a[worst], "b": b[worst], "delta": (b - a)[worst]}
    counts = {
        "worse": int((b > a).sum()),
        "better": int((b < a).sum()),
        "same": int((b == a).sum()),
    }
    return as_rows(ImageChange, {"image_id": ids, "file_name": files} | changes), counts


def diff(
    gt: Any,
    a: Any,
    b: Any = None,
    *,
    metric: str = _HEADLINE,
    bootstrap: int = 1000,
    seed: int = 0,
    group_by: str | None = None,
    attributes: Any = None,
    confidence: Any = None,
    top: int = 10,
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> Difference:
    """Tell whether one model is really better than another, by a paired bootstrap.

    Parameters
    ----------
    gt, a, b
        The ground truth and each model's detections, as for `evaluate`. Two evaluators or files
        of saved matches need no ground truth: `diff(a, b)`.
    metric
        Any of the result's APs, "MR", "FROC" or "oLRP". By default it is the protocol's headline.
    bootstrap, seed
        How often the images are resampled, and the seed for that.
    group_by, attributes
        Resample images in groups, such as videos: an image attribute, or "folder". `attributes`
        is a table of them.
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where F1 is best.
    top
        How many of the images that got worse are listed.
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
        By default they are COCO's, or an `Evaluator`'s own.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    iou, max_detections, class_agnostic
        Each replaces the protocol's own rule.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **input_options
        How to read or narrow the input, such as `box_format`, `names` or `classes`.
        docs/formats.md lists them.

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
    draws = Draws(bootstrap, seed)
    inputs = Inputs.of(gt, [a, b], 2)
    rules = inputs.rules(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    metric = rules.headline if metric is None or metric is _HEADLINE else metric
    kinds = [
        kind for kind in EXTRA_METRICS if kind.lower() == str(metric).lower().partition("_")[0]
    ]
    rules = rules.replace(metrics=[*rules.metrics, *kinds])
    with pipeline(rules, threads, input_options, confidence) as steps:
        runs = steps.evaluate_each(inputs, flags_suffice=True)
        groups = Groups.of(group_by, attributes, *(run.result._matches.images for run in runs))
        draws = replace(draws, groups=groups)
        compared = _metric_named(metric, runs[0].result._matches)
        resampled = paired(
            runs,
            [{compared.name: resampled_scopes(run.result._matches)[compared]} for run in runs],
            draws,
        )
        return steps.deliver(Difference.of(runs, resampled, compared, draws, top))
