"""`Matches` in, `Result` out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import Envelopes
from detmap.ap.per_class import best_f1_point, f1_of
from detmap.data import Classes, Remarks
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.standard import deviations
from detmap.scoring.accumulate import Accumulated, Choices, Cutoff
from detmap.scoring.result import FREQUENCIES, Result
from detmap.scoring.rows import ClassRow, Counts, OperatingPoint
from detmap.support.dtypes import Array, Bools, Floats, Ints

_NAMED_IOUS = {"50": 0.5, "75": 0.75}


class Scope(NamedTuple):
    area: int = 0
    thresholds: slice = slice(None)
    classes: Bools | bool = True

    @classmethod
    def at(cls, threshold: int) -> Scope:
        return cls(thresholds=slice(threshold, threshold + 1))


_WHOLE = Scope()


class ClassRates(NamedTuple):
    precision: Floats
    recall: Floats
    f1: Floats


def score(matches: Matches, remarks: Remarks, cutoff: Cutoff | None = None) -> Result:
    return summarise(Accumulated.of(matches, cutoff), remarks, matches)


def summarise(accumulated: Accumulated, remarks: Remarks, matches: Matches | None) -> Result:
    protocol, objects, metrics = accumulated.protocol, accumulated.objects[0], _metrics(accumulated)
    point, rates = operating_point(accumulated.choices, objects, accumulated.images)
    warnings = list(remarks.warnings)
    if not objects.any():
        warnings.append(
            "the ground truth has no objects that count, so the scores are undefined. Check that "
            "it is the annotated split."
        )
    return Result(
        protocol=protocol.name,
        metrics=metrics,
        stats=_stats(protocol, metrics, point),
        per_class=_per_class(accumulated, rates),
        operating_point=point,
        settings=protocol._settings(),
        deviations=deviations(protocol) + remarks.deviations,
        warnings=warnings,
        _accumulated=accumulated,
        _flags=matches,
    )


def _per_class(accumulated: Accumulated, rates: ClassRates) -> list[ClassRow]:
    at_50 = accumulated.protocol._position(0.5)
    ap = accumulated.by_area[0].ap
    shown = _averaged(accumulated, 0)
    columns = {
        "AP": ap.mean(axis=1).tolist(),
        "AP50": [None] * len(ap) if at_50 is None else ap[:, at_50].tolist(),
        **{name: column.tolist() for name, column in rates._asdict().items()},
    }
    return [
        ClassRow(
            id=accumulated.classes.ids[label],
            name=accumulated.classes.names[label],
            objects=count,
            **{
                name: column[label] if count or (shown[label] and name.startswith("AP")) else None
                for name, column in columns.items()
            },
        )
        for label, count in enumerate(accumulated.objects[0].tolist())
    ]


def averaged(protocol: Protocol, objects: Array) -> Bools:
    """Which classes, along the last axis, the mean is over."""
    present: Bools = objects > 0
    every = present.any(axis=-1, keepdims=True) & (protocol.classes_averaged == "all")
    return present | every


def _averaged(scored: Matches | Accumulated, area: int) -> Bools:
    return averaged(scored.protocol, scored.objects[area])


def ap_scopes(protocol: Protocol, classes: Classes) -> dict[str, Scope | None]:
    """What each AP in a result's metrics is taken over. None if its threshold is not scored."""
    scopes: dict[str, Scope | None] = {"AP": Scope()}
    for name, iou in _NAMED_IOUS.items():
        at = protocol._position(iou)
        if at is not None or protocol.summary != "voc":
            scopes[f"AP{name}"] = None if at is None else Scope.at(at)
    for area, suffix in enumerate(protocol._area_suffixes(), start=1):
        scopes[f"AP{suffix}"] = Scope(area)
    if protocol.summary == "lvis":
        frequency = np.array(list(map(dict(classes.frequency).get, classes.ids)), object)
        scopes |= {f"AP{kind}": Scope(classes=frequency == kind) for kind in FREQUENCIES}
    return scopes


def mean_ap(
    scored: Matches | Accumulated, curves: Envelopes, scope: Scope = _WHOLE
) -> float | None:
    """Average in the reference's own order, since a pairwise sum's last bits depend on it."""
    classes = _averaged(scored, scope.area) & scope.classes
    if scored.protocol.interpolation == "coco":
        return _mean(np.moveaxis(curves.samples[classes, scope.thresholds], 0, -1))
    return _mean(curves.ap[classes, scope.thresholds])


def _mean(values: Array) -> float | None:
    return float(values.ravel().mean()) if values.size else None


def _metrics(accumulated: Accumulated) -> dict[str, float | None]:
    protocol, by_area = accumulated.protocol, accumulated.by_area
    metrics = {
        name: None if scope is None else mean_ap(accumulated, by_area[scope.area], scope)
        for name, scope in ap_scopes(protocol, accumulated.classes).items()
    }
    if protocol.summary in ("coco", "lvis"):
        recalls = [
            recall[_averaged(accumulated, 0)].T
            for recall in (*accumulated.recalls, by_area[0].recall)
        ]
        metrics |= dict(zip(_recall_names(protocol), map(_mean, recalls), strict=True))
        for name, iou in _NAMED_IOUS.items() if protocol._as_for_keypoints else ():
            at = protocol._position(iou)
            metrics[f"AR{name}"] = None if at is None else _mean(recalls[-1][at])
        for area, suffix in enumerate(protocol._area_suffixes(), start=1):
            metrics[f"AR{suffix}"] = _mean(by_area[area].recall[_averaged(accumulated, area)].T)
    return metrics


def _recall_names(protocol: Protocol) -> list[str]:
    """One per limit. For keypoints, AR50 is taken: it means IoU 0.5."""
    if protocol._as_for_keypoints:
        return [*(f"AR@{limit}" for limit in protocol.max_detections[:-1]), "AR"]
    return [f"AR{limit}" for limit in protocol.max_detections or [protocol.max_per_image or ""]]


def _stats(
    protocol: Protocol, metrics: dict[str, float | None], point: OperatingPoint
) -> list[float]:
    """The reference tool's own list, with its -1 for undefined."""
    if protocol.summary == "voc":
        values = [metrics["AP"]]
    elif protocol.summary == "ultralytics":
        values = [point.precision, point.recall, metrics["AP50"], metrics["AP"]]
    else:
        *smaller, largest = _recall_names(protocol)
        # COCO's list has three places for limits. The largest always takes the last.
        middle = [*["", "", *smaller[:2]][-2:], largest]
        if protocol.summary == "lvis":
            middle = [*(f"AP{kind}" for kind in FREQUENCIES), largest]
        names = ["AP", "AP50", "AP75", "APs", "APm", "APl", *middle, "ARs", "ARm", "ARl"]
        if protocol._as_for_keypoints:
            names = [kind + part for kind in ("AP", "AR") for part in ("", "50", "75", "m", "l")]
        values = [metrics.get(name) for name in names]
    return [-1.0 if value is None else value for value in values]


def operating_point(
    choices: Choices, objects: Ints, images: int
) -> tuple[OperatingPoint, ClassRates]:
    curves, present, best, confidence = choices.curves, objects > 0, 0, choices.given
    if choices.grid is not None:
        best = best_f1_point(f1_of(curves.precision[present], curves.recall[present]))
        confidence = float(choices.grid[best])
    precision, recall = curves.precision[:, best], curves.recall[:, best]
    rates = ClassRates(precision, recall, f1_of(precision, recall))
    counts = np.array([curves.hits[:, best], curves.detections[:, best], objects])
    point = OperatingPoint(
        confidence=confidence,
        **{name: _mean(rate[present]) for name, rate in rates._asdict().items()},
        pooled=Counts.of(*counts.sum(axis=1)),
        iou=choices.iou,
        chosen_by="as given" if choices.grid is None else "best smoothed F1",
    )
    if choices.targets.given():
        hits, kept, objects = counts[:, present] if confidence is None else counts.sum(axis=1)
        reached = (
            hits / np.maximum(kept, 1),
            hits / np.maximum(objects, 1),
            (kept - hits) / max(images, 1),
        )
        met = present.any() and (choices.targets.shortfall(*reached) <= 0).all()
        point.update(targets=choices.targets.given(), targets_met=bool(met))
    return point, rates
