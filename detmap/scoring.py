"""`Matches` in, `Result` out."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap import grouping
from detmap.ap import best_f1_point, f1_of
from detmap.data import Remarks
from detmap.figures import ClassFigures, Counts, OperatingPoint
from detmap.kernels.arrays import Array, Bools, Floats, Floats3D, Ints
from detmap.kernels.curves import count_hits
from detmap.matches import Matches, flag, operating_threshold
from detmap.protocols.standard import deviations
from detmap.ranking import CURVE_POINTS, Envelopes
from detmap.result import Result
from detmap.targets import Targets


class Cut(NamedTuple):
    """The confidence at which to report the operating point, per class or for all."""

    matches: Matches
    threshold: int  # the position of the IoU threshold
    confidence: float | Floats
    targets: Targets = Targets()


class ClassRates(NamedTuple):
    precision: Floats
    recall: Floats
    f1: Floats


def score(matches: Matches, remarks: Remarks, cut: Cut | None = None) -> Result:
    protocol, objects = matches.protocol, matches.objects
    by_area = envelopes(matches)
    metrics = _metrics(matches, by_area)
    point, rates = operating_point(matches, cut)

    at_50, ap = protocol._position(0.5), by_area[0].ap
    columns = {
        "AP": ap.mean(axis=1).tolist(),
        "AP50": [None] * len(ap) if at_50 is None else ap[:, at_50].tolist(),
        **{name: column.tolist() for name, column in rates._asdict().items()},
    }
    shown = averaged(matches, 0)
    per_class = [
        ClassFigures(
            id=matches.classes.ids[label],
            name=matches.classes.names[label],
            objects=count,
            **{
                name: column[label] if count or (shown[label] and name.startswith("AP")) else None
                for name, column in columns.items()
            },
        )
        for label, count in enumerate(objects[0].tolist())
    ]
    warnings = list(remarks.warnings)
    if not objects[0].any():
        warnings.append(
            "the ground truth has no objects that count, so the scores are undefined. "
            "Check that it is the annotated split."
        )
    return Result(
        protocol=protocol.name,
        metrics=metrics,
        stats=_stats(matches, metrics, point),
        per_class=per_class,
        operating_point=point,
        settings=protocol._settings(),
        deviations=deviations(protocol) + remarks.deviations,
        warnings=warnings,
        _matches=matches,
    )


def envelopes(matches: Matches, *, areas: int | None = None) -> list[Envelopes]:
    """The sampled curves of each area range, or of the first few, at the largest limit."""
    interpolation = matches.protocol.interpolation
    runs = [matches.layout.runs(area) for area in range(areas or matches.layout.areas)]
    epsilon = float(np.spacing(1)) if interpolation == "coco" else 0.0
    return matches.ranking.envelopes(runs, matches.objects, interpolation, epsilon=epsilon)


def averaged(matches: Matches, area: int) -> Bools:
    present: Bools = matches.objects[area] > 0
    return (
        np.full_like(present, present.any())
        if matches.protocol.classes_averaged == "all"
        else present
    )


def mean_ap(
    matches: Matches, curves: Envelopes, area: int = 0, threshold: int | None = None
) -> float | None:
    """Average in the reference's own order, since a pairwise sum's last bits depend on it."""
    classes = averaged(matches, area)
    chosen = slice(None) if threshold is None else slice(threshold, threshold + 1)
    if matches.protocol.interpolation == "coco":
        return _mean(np.moveaxis(curves.samples[classes, chosen], 0, -1))
    return _mean(curves.ap[classes, chosen])


def _mean(values: Array) -> float | None:
    return float(values.ravel().mean()) if values.size else None


def _metrics(matches: Matches, by_area: list[Envelopes]) -> dict[str, float | None]:
    protocol = matches.protocol
    metrics = {"AP": mean_ap(matches, by_area[0])}
    for name, iou in ("AP50", 0.5), ("AP75", 0.75):
        at = protocol._position(iou)
        if at is not None or protocol.summary != "voc":
            metrics[name] = None if at is None else mean_ap(matches, by_area[0], 0, at)
    suffixes = list(enumerate(protocol._area_suffixes(), start=1))
    for area, suffix in suffixes:
        metrics[f"AP{suffix}"] = mean_ap(matches, by_area[area], area)
    if protocol.summary == "coco":
        recalls = [*recall_within(matches, protocol.max_detections[:-1]), by_area[0].recall]
        for limit, recall in zip(protocol.max_detections or [""], recalls, strict=True):
            metrics[f"AR{limit}"] = _mean(recall[averaged(matches, 0)].T)
        for area, suffix in suffixes:
            metrics[f"AR{suffix}"] = _mean(by_area[area].recall[averaged(matches, area)].T)
    return metrics


def recall_within(matches: Matches, limits: tuple[int, ...], area: int = 0) -> Floats3D:
    """Recall by limit, class and threshold, from each image's best few detections of a class."""
    counts = []
    for word, first_bit, length in matches.layout.runs(area):
        counts.append(np.zeros((len(matches.classes), len(limits), length), np.int64))
        if limits:
            count_hits(
                matches.hits[word],
                matches.rank,
                matches.label,
                first_bit,
                np.array(limits, np.int64),
                counts[-1],
            )
    objects = np.maximum(matches.objects[area], 1)[:, None, None]
    return np.asarray(np.concatenate(counts, axis=-1) / objects).transpose(1, 0, 2)


def _stats(
    matches: Matches, metrics: dict[str, float | None], point: OperatingPoint
) -> list[float]:
    """The reference tool's own list, with its -1 for undefined."""
    protocol = matches.protocol
    if protocol.summary == "voc":
        values = [metrics["AP"]]
    elif protocol.summary == "ultralytics":
        values = [point.precision, point.recall, metrics["AP50"], metrics["AP"]]
    else:
        # COCO's list has three places for limits. The largest always takes the last.
        *smaller, largest = protocol.max_detections or [""]
        limits = [*[None, None, *smaller[:2]][-2:], largest]
        names = [
            "AP",
            "AP50",
            "AP75",
            "APs",
            "APm",
            "APl",
            *(f"AR{n}" for n in limits),
            "ARs",
            "ARm",
            "ARl",
        ]
        values = [metrics.get(name) for name in names]
    return [-1.0 if value is None else value for value in values]


def confidence_grid(scores: Floats) -> Floats:
    """0 to 1, unless the scores are percentages or logits: then their own range."""
    low, high = (scores.min(), scores.max()) if len(scores) else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    return (
        np.linspace(low / 2, high / 2, CURVE_POINTS) * 2
    )  # halved so that the span cannot overflow


def _counts_at(cut: Cut) -> tuple[Ints, Ints]:
    """Per class, the hits and the detections scored at or above the confidence."""
    matches = cut.matches
    at = matches.layout.bit(cut.threshold)
    lowest = (
        grouping.take(cut.confidence, matches.label)
        if isinstance(cut.confidence, np.ndarray)
        else cut.confidence
    )
    scored = (matches.score >= lowest) & ~flag(matches.ignored, at)
    hits, detections = (
        np.bincount(matches.label[rows], minlength=len(matches.classes))
        for rows in (scored & flag(matches.hits, at), scored)
    )
    return hits, detections


def operating_point(matches: Matches, cut: Cut | None) -> tuple[OperatingPoint, ClassRates]:
    objects = matches.objects[0]
    present = objects > 0
    if cut is None:
        threshold, grid = operating_threshold(matches.protocol), confidence_grid(matches.score)
        curves = matches.ranking.against_confidence(matches.layout.bit(threshold), objects, grid)
        best = best_f1_point(f1_of(curves.precision[present], curves.recall[present]))
        confidence: float | None = float(grid[best])
        precision, recall = curves.precision[:, best], curves.recall[:, best]
        hits, detections = curves.hits[:, best], curves.detections[:, best]
    else:
        matches, threshold = cut.matches, cut.threshold
        confidence = None if isinstance(cut.confidence, np.ndarray) else cut.confidence
        hits, detections = _counts_at(cut)
        # As on the curves: precision is 1 above a class's top score, and 0 with no detections.
        has_any = _counts_at(cut._replace(confidence=-np.inf))[1] > 0
        precision = np.where(detections > 0, hits / np.maximum(detections, 1), has_any)
        recall = hits / np.maximum(objects, 1)
    rates = ClassRates(precision, recall, f1_of(precision, recall))
    point = OperatingPoint(
        confidence=confidence,
        **{name: _mean(rate[present]) for name, rate in rates._asdict().items()},
        pooled=Counts.of(hits.sum(), detections.sum(), objects.sum()),
        iou=matches.protocol.iou_thresholds[threshold],
        chosen_by="best smoothed F1" if cut is None else "as given",
    )
    if cut and cut.targets.given():
        counts = (hits[present], detections[present], objects[present])
        if confidence is not None:
            counts = (
                hits.sum(keepdims=True),
                detections.sum(keepdims=True),
                objects.sum(keepdims=True),
            )
        point.update(targets=cut.targets.given(), targets_met=_met(cut, *counts))
    return point, rates


def _met(cut: Cut, hits: Ints, detections: Ints, objects: Ints) -> bool:
    precision, recall = hits / np.maximum(detections, 1), hits / np.maximum(objects, 1)
    false = (detections - hits) / max(len(cut.matches.images), 1)
    return bool(objects.any() and (cut.targets.shortfall(precision, recall, false) <= 0).all())


def coco_arrays(matches: Matches) -> tuple[Array, Array]:
    """pycocotools' `eval["precision"]` and `eval["recall"]`, which cover every limit."""
    by_limit = []
    for limit in matches.protocol.max_detections:
        past = np.where(matches.rank >= limit, ~np.uint64(0), np.uint64(0))
        by_limit.append(
            envelopes(replace(matches, hits=matches.hits & ~past, ignored=matches.ignored | past))
        )
    precision = np.array([[area.samples for area in by_area] for by_area in by_limit])
    recall = np.array([[area.recall for area in by_area] for by_area in by_limit])
    precision[:, matches.objects == 0] = recall[:, matches.objects == 0] = -1
    return precision.transpose(3, 4, 2, 1, 0), recall.transpose(3, 2, 1, 0)
