"""The numbers behind a report's charts and its slider. Their size does not follow the detections'."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap import curves
from detmap.matching.matches import operating_threshold
from detmap.reporting.model import Model
from detmap.scoring import accumulate

_SLIDER_STEPS = 1000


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
            {"name": name, "precision": precision}
            for name, precision in zip(
                drawn.names, drawn.precision[:, at].round(3).tolist(), strict=True
            )
        ],
        "byIou": {
            "iou": by_iou.iou_thresholds.round(6).tolist(),
            "ap": by_iou.ap.round(4).tolist(),
        },
        "slider": _slider(model),
        "errors": errors.errors,
        "bins": errors.calibration["bins"] if errors.calibration else [],
        "confusion": {"labels": labels, "matrix": matrix.tolist()},
    }


def _slider(model: Model) -> dict[str, Any]:
    """True pooled counts at round confidences, and at the operating point itself."""
    matches, chosen = model.cutoff.matches, model.errors.operating_point.confidence
    threshold = model.cutoff.threshold
    low, high = accumulate.confidence_grid(matches.score)[[0, -1]]
    share = np.arange(_SLIDER_STEPS + 1) / _SLIDER_STEPS
    chosen = (low / 2 + high / 2) if chosen is None else chosen
    grid = np.unique(np.append(low * (1 - share) + high * share, chosen))
    counted = matches.ranking.against_confidence(
        matches.layout.bit(threshold), matches.objects[0], grid
    )
    return {
        "confidence": grid.tolist(),
        "hits": counted.hits.sum(axis=0).tolist(),
        "kept": counted.detections.sum(axis=0).tolist(),
        "objects": int(matches.objects[0].sum()),
        "chosen": chosen,
    }
