"""ultralytics' `Results`."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.errors import InputError
from detmap.support.checks import as_array

OWNER = "ultralytics'"


def recognises(output: Any) -> bool:
    """Its `predict` gives a list, even for one image."""
    own = output[0] if isinstance(output, list) and len(output) == 1 else output
    return hasattr(own, "orig_shape") and hasattr(own, "names")


def entry(output: Any, name: str) -> dict[str, Any]:
    results = output[0] if isinstance(output, list) else output
    rotated = getattr(results, "obb", None)
    found = results.boxes if rotated is None else rotated
    if found is None:
        raise InputError(f"{name} has no boxes.\nGive the results of a model that detects objects.")
    labels = as_array(found.cls, name).astype(np.int64)
    height, width = results.orig_shape
    own = {
        "boxes": as_array(found.xyxy, name),
        "scores": as_array(found.conf, name),
        "labels": labels,
        "class_name": [results.names[label] for label in labels.tolist()],
        "file_name": str(results.path),
        "width": width,
        "height": height,
    }
    if rotated is not None:
        own["xyxyxyxy"] = as_array(rotated.xyxyxyxy, name)
    if (masks := getattr(results, "masks", None)) is not None:
        own["masks"] = _masks(masks, (height, width))
    if (keypoints := getattr(results, "keypoints", None)) is not None and len(labels):
        own["keypoints"] = as_array(keypoints.data, name)
    return own


def _masks(masks: Any, size: tuple[int, int]) -> Any:
    """Without retina_masks they are at the model's padded size, and only their outlines are scaled back."""
    if tuple(masks.data.shape[1:]) == size:
        return masks.data
    return [[own.ravel().tolist() if len(own) >= 3 else [0.0] * 6] for own in masks.xy]
