"""supervision's `Detections`, and its `DetectionDataset`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

OWNER = "supervision's"


def recognises(output: Any) -> bool:
    return hasattr(output, "xyxy") and hasattr(output, "class_id")


def entry(output: Any, name: str) -> dict[str, Any]:
    labels = output.data.get("class_name") if output.class_id is None else output.class_id
    mask = getattr(output, "mask", None)
    own = {"boxes": output.xyxy, "labels": labels, "scores": output.confidence}
    own["masks"] = None if mask is None else np.asarray(mask)
    if labels is None:  # as from SAM
        own["labels"] = np.zeros(len(output.xyxy), np.int64)
    return {**getattr(output, "metadata", {}), **output.data, **own}


def is_data_set(given: Any) -> bool:
    return hasattr(given, "classes") and isinstance(getattr(given, "annotations", None), Mapping)
