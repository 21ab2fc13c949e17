"""What a model's library returns for one image. Each kind is known by its attributes, and never imported.

A module has `recognises(output)`, and `entry(output)`, which gives a dict as torchvision would: `boxes`
as corners, `scores` and `labels`, and any of `class_name`, `masks`, `keypoints`, `xyxyxyxy`,
`file_name`, `width` and `height`.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from detmap.errors import InputError, show
from detmap.io.outputs import pipeline, supervision, ultralytics

KINDS = ultralytics, supervision, pipeline
_TRIED = 50


def kind_of(output: Any) -> Any:
    return next((kind for kind in KINDS if kind.recognises(output)), None)


def as_entry(output: Any, name: str, box_format: str | None = "xyxy") -> Mapping[str, Any]:
    if type(output) is dict and "boxes" in output:
        return output
    if (kind := kind_of(output)) is None:
        if isinstance(output, Mapping):
            return output
        raise InputError(
            f"{name} is {show(output)}.\nGive a dict of boxes and labels per image, ultralytics' "
            "Results, supervision's Detections, or a pipeline's rows."
        )
    entry: Mapping[str, Any] = kind.entry(output, name)
    if box_format != "xyxy" and len(entry["labels"]):
        raise InputError(f"{name} is {kind.OWNER}, so its boxes are xyxy.\nSet box_format to that.")
    return entry


def is_run(given: Any) -> bool:
    """Whether it is a list of outputs, or a dict of them by image."""
    if not isinstance(given, Mapping | list | tuple):
        return kind_of(given) is not None
    outputs = list(islice(given.values() if isinstance(given, Mapping) else given, _TRIED))
    if isinstance(given, Mapping) and all(map(_is_empty_list, outputs)):
        return bool(outputs) and all("." in str(key) for key in islice(given, _TRIED))
    filled = [output for output in outputs if not _is_empty_list(output)]
    return bool(filled) and (all(map(_is_output, filled)) or pipeline.recognises(given))


def _is_empty_list(output: Any) -> bool:
    return isinstance(output, list | tuple) and not output


def _is_output(output: Any) -> bool:
    if isinstance(output, Mapping):
        return "labels" in output and bool(
            output.keys() & {"boxes", "masks", "keypoints", "points"}
        )
    return kind_of(output) is not None
