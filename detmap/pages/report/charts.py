"""The numbers behind a report's charts and its slider. Their size has a limit."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap import curves
from detmap.analysis.diff import Difference
from detmap.analysis.errors import ErrorAnalysis
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.outcomes import Outcomes
from detmap.matching.matches import operating_threshold
from detmap.pages.shared.matrix import matrix_of
from detmap.scoring.result import NO_VALUE
from detmap.scoring.sweep import Sweep, confidence_grid
from detmap.uncertainty.intervals import Support

_ROUND_STEPS, MOST_SCORES = 1000, 50_000


def data_of(name: str, result: Evaluation, errors: ErrorAnalysis) -> dict[str, Any]:
    protocol = result.matches.protocol
    return {
        "name": name,
        "overlap": protocol._spec.overlap,
        "metric": errors.metric,
        "errors": errors.errors,
        "confusion": matrix_of(errors.matrix, errors.matrix.labels),
        **({} if protocol.no_scores else _of_scores(result, errors)),
    }


def _of_scores(result: Evaluation, errors: ErrorAnalysis) -> dict[str, Any]:
    matches = result.matches
    at, drawn = operating_threshold(matches.protocol), curves.class_curves(result)
    by_iou = curves.ap_by_iou(result)
    return {
        "curveIou": float(drawn.iou_thresholds[at]),
        "meanPrecision": drawn.precision[:, at].mean(axis=0).round(4).tolist(),
        "classes": [
            {"name": name, "precision": precision.round(3).tolist(), "ap": ap.round(4).tolist()}
            for name, precision, ap in zip(
                drawn.names, drawn.precision[:, at], drawn.ap, strict=True
            )
        ],
        "byIou": {
            "iou": by_iou.iou_thresholds.round(6).tolist(),
            "ap": by_iou.ap.round(4).tolist(),
        },
        "slider": _slider(result.basis.point),
        "bins": errors.calibration["bins"] if errors.calibration else [],
    }


def _slider(point: Outcomes) -> dict[str, Any]:
    """True pooled counts at every score. With too many, at round numbers and at the hits' scores.

    A target is always best met at a hit's score.
    """
    matches = point.matches
    chosen = point.confidence
    sweep = Sweep.of_matches(matches, point.threshold)
    low, high = confidence_grid(matches.score)[[0, -1]]
    chosen = (low / 2 + high / 2) if chosen is None else chosen
    levels, every_score = sweep.confidence, len(sweep.confidence) <= MOST_SCORES
    if not every_score:
        of_hits = levels[np.diff(sweep.tp, prepend=0) > 0]
        share = np.arange(_ROUND_STEPS + 1) / _ROUND_STEPS
        levels = np.append(
            of_hits[:: len(of_hits) // MOST_SCORES + 1], low * (1 - share) + high * share
        )
    levels = np.unique(np.append(levels, chosen))
    points = sweep.points_kept(levels)
    return {
        "confidence": levels.tolist(),
        "hits": np.append(0, sweep.tp)[points].tolist(),
        "kept": np.append(0, sweep.tp + sweep.fp)[points].tolist(),
        "objects": int(matches.objects[0].sum()),
        "chosen": chosen,
        "range": [low, high],
        "everyScore": every_score,
    }


def thin_classes(result: Evaluation) -> list[bool]:
    return list(Support.of(result.matches).thin.tolist())


def compared_slices(models: dict[str, Evaluation]) -> list[dict[str, Any]]:
    """Each slice's AP under every model."""
    usual = next(iter(models.values())).basis.protocol._usual_metric
    by_key = [
        {(row.attribute, row.value): row.figure(usual) for row in model.slices or ()}
        for model in models.values()
    ]
    return [
        {"name": f"{row.attribute}: {row.value or NO_VALUE}", "objects": row.objects, "thin": False}
        | {"AP": [own.get((row.attribute, row.value)) for own in by_key], "moved": None}
        for row in next(iter(models.values())).slices or ()
        if row.figure(usual) is not None
    ]


def compared_classes(
    models: dict[str, Evaluation], differences: dict[str, Difference]
) -> list[dict[str, Any]]:
    """Each class's AP under every model, and whether it moved from the first by more than chance."""
    first, *_ = models.values()
    usual = first.basis.protocol._usual_metric
    by_id = [{row.id: row.figure(usual) for row in model.per_class} for model in models.values()]
    moved = [
        {row.id for row in differences[name].per_class if row.moved}
        if name in differences
        else set()
        for name in models
    ]
    return [
        {"name": row.name, "objects": row.objects, "thin": few}
        | {"AP": [own.get(row.id) for own in by_id], "moved": [row.id in own for own in moved]}
        for row, few in zip(first.per_class, thin_classes(first), strict=True)
        if row.figure(usual) is not None
    ]
