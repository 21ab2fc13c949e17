"""`diff`: whether one model is really better than another, on the same resamples of the images."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detmap.analysis.outcomes import Outcomes
from detmap.api.evaluate import Evaluation, announce, choose_protocol
from detmap.data import in_id_order
from detmap.errors import InputError, show
from detmap.io.options import InputOptions
from detmap.io.spelling import Lookup
from detmap.protocols import Protocol
from detmap.scoring.confidence import Confidence
from detmap.scoring.result import FORMAT_VERSION
from detmap.scoring.rows import Row
from detmap.scoring.summarize import Scope, ap_scopes
from detmap.support import display
from detmap.support.checks import check_count
from detmap.support.parallel import using_threads
from detmap.uncertainty.bootstrap import Draws, Replicates, replicate
from detmap.uncertainty.intervals import LEVEL, Estimate, Support, step_warnings
from detmap.version import __version__

_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False)
class Difference(display.Printed):
    """B against A. docs/uncertainty.md describes each field."""

    protocol: str
    metric: str
    a: float
    b: float
    delta: float
    interval: list[float] | None
    verdict: str
    per_class: list[Row]
    worse_images: list[Row]
    images: dict[str, int]
    bootstrap: Row
    deviations: list[str]
    warnings: list[str]

    @classmethod
    def of(
        cls,
        runs: Sequence[Evaluation],
        resampled: Sequence[Replicates],
        metric: str,
        draws: Draws,
        top: int,
    ) -> Difference:
        """The first metric of `resampled` is the one compared."""
        first = runs[0].result
        a, b = (run.result.metrics[metric] for run in runs)
        if a is None or b is None:
            raise InputError(f"no object counts towards {metric}.\nChoose another metric or split.")
        support = Support.of(first._matches, _scope(runs[0], metric).area)
        deltas = resampled[1].metrics[metric] - resampled[0].metrics[metric]
        estimate = Estimate.of(b - a, deltas, support.images)
        interval = estimate.interval(-1) if estimate else None
        verdict = "no clear difference"
        if abs(b - a) < _ROUNDING and not (np.abs(deltas.draws) > _ROUNDING).any():
            verdict = "no difference"
        elif interval and (interval[0] > 0 or interval[1] < 0):
            verdict = "better" if b > a else "worse"
        notes = [
            attributed({"A": getattr(runs[0].result, kind), "B": getattr(runs[1].result, kind)})
            for kind in ("deviations", "warnings")
        ]
        return cls(
            first.protocol,
            metric,
            a,
            b,
            b - a,
            interval,
            verdict,
            _classes(runs, resampled, metric, support),
            *_images(runs, top),
            Row(replicates=int(draws.replicates), seed=int(draws.seed), level=LEVEL),
            notes[0],
            list(dict.fromkeys([*notes[1], *support.warnings(), *step_warnings(deltas)])),
        )

    def is_regression(self, tolerance: float = 0.0) -> bool:
        """Whether B is worse beyond chance, and by more than `tolerance`."""
        return self.verdict == "worse" and -self.delta > tolerance

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap diff --json` prints."""
        return {
            "format_version": FORMAT_VERSION,
            **copy.deepcopy(vars(self)),
            "detmap_version": __version__,
        }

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
            f"B, with {self.bootstrap['replicates']:,} paired resamples of the images.",
            *(f"Differs from the standard: {deviation}" for deviation in self.deviations),
            *self._details(),
        ]

    def _details(self) -> list[display.Block]:
        judged = [row for row in self.per_class if row["p_value"] is not None]
        moved = [
            [
                row["name"],
                f"{row['objects']:,}",
                f"{row['a']:.3f}",
                f"{row['b']:.3f}",
                f"{row['delta']:+.3f}",
                display.span(row["interval"], "+.3f"),
            ]
            for row in sorted(judged, key=lambda row: row["delta"])
            if row["moved"]
        ]
        thin = len(self.per_class) - len(judged)
        worse = [
            [row["file_name"], f"{row['a']:,}", f"{row['b']:,}", f"{row['delta']:+,}"]
            for row in self.worse_images
        ]
        return [
            f"Classes that moved by more than chance, allowing for their number: {len(moved):,} of "
            f"{len(judged):,}." + (f" Too thin to judge: {thin:,} more." if thin else ""),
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


def _scope(run: Evaluation, metric: str) -> Scope:
    matches = run.result._matches
    scopes = {
        name: own for name, own in ap_scopes(matches.protocol, matches.classes).items() if own
    }
    if metric not in scopes:
        raise InputError(f"metric is {show(metric)}. Choose from {', '.join(scopes)}.")
    return scopes[metric]


def paired(
    runs: Sequence[Evaluation], scopes: Sequence[Mapping[str, Scope]], draws: Draws
) -> list[Replicates]:
    """Resample alike. A model may have brought images of its own, but only ones without objects."""
    every = [run.result._matches for run in runs]
    held = [{own.images.ids[at] for at in np.unique(own.object_image).tolist()} for own in every]
    if odd := set.union(*held) - set.intersection(*held):
        raise InputError(
            f"image {show(in_id_order(odd)[0])} is scored for one model and not for another.\n"
            "Leave out --only-detected-images, and choose the images with --image-ids."
        )
    pool = in_id_order({image for own in every for image in own.images.ids})
    return [
        replicate(own, wanted, draws, np.array(Lookup(own.images.ids).each(pool), np.int32))
        for own, wanted in zip(every, scopes, strict=True)
    ]


def _classes(
    runs: Sequence[Evaluation], resampled: Sequence[Replicates], metric: str, support: Support
) -> list[Row]:
    classes, scope = [run.result._matches.classes for run in runs], _scope(runs[0], metric)
    a, b = (
        run.result._accumulated.by_area[scope.area].ap[:, scope.thresholds].mean(axis=1)
        for run in runs
    )
    labels = np.flatnonzero((support.objects > 0) & scope.classes).tolist()
    places, rows = Lookup(classes[1].ids).each(classes[0].ids), []
    for label, thin in zip(labels, support.thin[labels].tolist(), strict=True):
        before, after = float(a[label]), float(b[places[label]])
        deltas = resampled[1].per_class[places[label]] - resampled[0].per_class[label]
        own = (
            None if thin else Estimate.of(after - before, deltas, int(support.class_images[label]))
        )
        row = Row(
            id=classes[0].ids[label],
            name=classes[0].names[label],
            objects=int(support.objects[label]),
        )
        row.update(a=before, b=after, delta=after - before, thin=thin, moved=False)
        rows.append(Row(row, interval=own and own.interval(-1), p_value=own and own.p_value()))
    # Holm's correction: the chance that any class is named in error stays at 5%.
    judged = sorted((r for r in rows if r["p_value"] is not None), key=lambda r: r["p_value"])
    adjusted = 0.0
    for rank, row in enumerate(judged):
        adjusted = min(max(adjusted, (len(judged) - rank) * row["p_value"]), 1.0)
        row.update(p_value=adjusted, moved=adjusted < 1 - LEVEL and abs(row["delta"]) > _ROUNDING)
    return rows


def _images(runs: Sequence[Evaluation], top: int) -> tuple[list[Row], dict[str, int]]:
    per_image = [Outcomes.of(run).per_image for run in runs]
    names = {
        k: n
        for columns in per_image
        for k, n in zip(columns["image_id"], columns["file_name"], strict=True)
    }
    a, b = (
        np.append(columns["errors"], 0)[Lookup(columns["image_id"].tolist()).each(list(names))]
        for columns in per_image
    )
    worst = np.argsort(a - b, kind="stable")[: min(top, (b > a).sum())].tolist()
    images = list(names.items())
    rows = [
        Row(
            image_id=images[at][0],
            file_name=images[at][1],
            a=int(a[at]),
            b=int(b[at]),
            delta=int(b[at] - a[at]),
        )
        for at in worst
    ]
    return rows, {
        "worse": int((b > a).sum()),
        "better": int((b < a).sum()),
        "same": int((b == a).sum()),
    }


def diff(
    gt: Any,
    a: Any,
    b: Any,
    *,
    metric: str = "AP",
    bootstrap: int = 1000,
    seed: int = 0,
    confidence: Any = None,
    top: int = 10,
    protocol: str | Protocol = "coco",
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    threads: int | None = None,
    **input_options: Any,
) -> Difference:
    """Compare the detections `b` with `a` by a paired bootstrap. `delta` is B's figure less A's."""
    check_count(top, "top", least=1)
    draws, given = Draws(bootstrap, seed), None if confidence is None else Confidence.of(confidence)
    rules = choose_protocol(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    with using_threads(threads):
        runs = Evaluation.of_each(gt, [a, b], InputOptions(protocol=rules, **input_options), given)
        metric = {name.lower(): name for name in runs[0].result.metrics}.get(
            str(metric).lower(), metric
        )
        resampled = paired(runs, [{metric: _scope(run, metric)} for run in runs], draws)
        difference = Difference.of(runs, resampled, metric, draws, top)
    announce(difference.warnings)
    return difference
