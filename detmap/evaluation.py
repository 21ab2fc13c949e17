"""`evaluate`: from the user's input to a `Result`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

from detmap.errors import DetmapWarning, InputError, show
from detmap.io.load import load
from detmap.io.options import InputOptions
from detmap.matches import operating_threshold
from detmap.matching import find_matches
from detmap.parallel import using_threads
from detmap.protocols import Protocol, get_protocol
from detmap.result import Result
from detmap.scoring import Cut, score


def evaluate(
    gt: Any,
    dt: Any,
    *,
    protocol: str | Protocol = "coco",
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    confidence: float | None = None,
    threads: int | None = None,
    **input_options: Any,
) -> Result:
    """Score detections against ground truth. Each is a path, parsed JSON, or columns.

    `iou`, `max_detections` and `class_agnostic` replace the protocol's own rules. `confidence`
    fixes the operating point. docs/usage.md lists the options that describe or narrow the input.

    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}
    >>> round(evaluate([box], [box | {"score": 0.9}]).metrics["AP"], 6)
    1.0
    """
    rules = choose_protocol(protocol, iou, max_detections, class_agnostic)
    if confidence is not None and not (isinstance(confidence, Real) and math.isfinite(confidence)):
        raise InputError(f"confidence is {show(confidence)}. Give a number.")
    with using_threads(threads):
        loaded = load(gt, dt, InputOptions(**input_options))
        matches, remarks = find_matches(loaded.truths, loaded.detections, rules), loaded.remarks
        del loaded  # scoring needs no boxes
        cut = None if confidence is None else Cut(float(confidence), operating_threshold(rules))
        result = score(matches, remarks, cut)
    announce(result.warnings)
    return result


def choose_protocol(
    protocol: str | Protocol,
    iou: Any = None,
    max_detections: Any = None,
    class_agnostic: bool | None = None,
) -> Protocol:
    rules = {
        "iou_thresholds": iou,
        "max_detections": max_detections,
        "class_agnostic": class_agnostic,
    }
    return get_protocol(protocol).replace(
        **{rule: value for rule, value in rules.items() if value is not None}
    )


def announce(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, DetmapWarning, stacklevel=3)
