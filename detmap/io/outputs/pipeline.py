"""The rows of a Hugging Face pipeline for object detection."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from detmap.errors import InputError, show

OWNER = "a pipeline's"
_SIDES = "xmin", "ymin", "xmax", "ymax"


def recognises(output: Any) -> bool:
    """An empty list is an image with nothing found."""
    if not isinstance(output, list | tuple):
        return False
    return not output or (isinstance(output[0], Mapping) and _is_row(output[0]))


def _is_row(row: Mapping[str, Any]) -> bool:
    names_no_image = not row.keys() & {"image_id", "file_name", "image"}
    return names_no_image and "label" in row and isinstance(row.get("box"), Mapping)


def entry(output: Any, name: str) -> dict[str, Any]:
    try:
        boxes = [[row["box"][side] for side in _SIDES] for row in output]
        labels = [row["label"] for row in output]
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{name} has a row without {show(error.args[0])}.\n"
            f"Give each a label, a score, and a box of {', '.join(_SIDES)}."
        ) from error
    has_scores = all("score" in row for row in output)
    return {
        "boxes": boxes,
        "labels": labels,
        "scores": [row["score"] for row in output] if has_scores else None,
    }
