"""The numbers behind a report's charts and its slider. Their size has a limit."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap import curves
from detmap.matching.matches import operating_threshold
from detmap.pages.shared.model import Model
from detmap.scoring import accumulate
from detmap.scoring.sweep import Sweep
from detmap.support.display import shortened

_ROUND_STEPS, MOST_SCORES = 1000, 50_000


def data_of(model: Model) -> dict[str, Any]:
    result, errors, matches = model.result, model.errors, model.result._matches
    at, drawn = operating_threshold(matches.protocol), curves.class_curves(result)
    by_iou, (labels, matrix) = curves.ap_by_iou(result), errors._busiest_confusion()
    return {
        "name": model.name,
        "curveIou": float(drawn.iou_thresholds[at]),
        "overlap": matches.protocol._spec.overlap,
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
        "slider": _slider(model),
        "errors": errors.errors,
        "bins": errors.calibration["bins"] if errors.calibration else [],
        "confusion": {"labels": labels, "short": shortened(labels, 20), "matrix": matrix.tolist()},
    }


def _slider(model: Model) -> dict[str, Any]:
    """True pooled counts at every score. With too many, at round numbers and at the hits' scores.

    A target is always best met at a hit's score.
    """
    matches, chosen = model.cutoff.matches, model.errors.operating_point.confidence
    sweep = Sweep.of_matches(matches, model.cutoff.threshold)
    low, high = accumulate.confidence_grid(matches.score)[[0, -1]]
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


def compared_classes(models: list[Model]) -> list[dict[str, Any]]:
    """Each class's AP under every model, and whether it moved from the first by more than chance."""
    by_id = [{row.id: row.AP for row in model.result.per_class} for model in models]
    moved = [
        {row.id for row in model.difference.per_class if row.moved} if model.difference else set()
        for model in models
    ]
    return [
        {"name": row.name, "objects": row.objects}
        | {"AP": [own.get(row.id) for own in by_id], "moved": [row.id in own for own in moved]}
        for row in models[0].result.per_class
        if row.AP is not None
    ]
