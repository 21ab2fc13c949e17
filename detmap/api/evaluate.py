"""`evaluate`: from the user's input to a `Result`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from detmap.diagnostics.signs import suspicions
from detmap.errors import DetmapWarning, InputError
from detmap.io.load import Loaded, load_each
from detmap.io.options import InputOptions
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol, get_protocol
from detmap.protocols.standard import for_geometry
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.confidence import Confidence
from detmap.scoring.result import Result
from detmap.scoring.summarize import score
from detmap.support.parallel import using_threads
from detmap.uncertainty.extras import Extras


def evaluate(
    gt: Any,
    dt: Any,
    *,
    protocol: str | Protocol = "coco",
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    save_matches: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    **input_options: Any,
) -> Result:
    """Score detections against ground truth. Each is a path, parsed JSON, or columns.

    `geometry` is bbox, segm, keypoints (with `sigmas`, unless they are COCO's 17) or obb.
    `iou`, `max_detections` and `class_agnostic` replace the protocol's own rules. `confidence`
    fixes the operating point: a number, or a choice from `threshold` or its file.
    `bootstrap` adds intervals, from that many resamples. `slice_by` adds AP by image attribute.
    docs/usage.md lists the options that describe or narrow the input.

    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}
    >>> round(evaluate([box], [box | {"score": 0.9}]).metrics["AP"], 6)
    1.0
    """
    rules = choose_protocol(protocol, iou, max_detections, class_agnostic, geometry, sigmas)
    given = None if confidence is None else Confidence.of(confidence)
    extras = Extras.of(bootstrap, seed, slice_by, attributes)
    with using_threads(threads):
        [run] = Evaluation.of_each(gt, [dt], InputOptions(protocol=rules, **input_options), given)
        result, loaded = extras.added_to(run.result, run.cutoff), run.loaded
        if save_matches is not None:
            from detmap.streaming import shard_file, shards

            shard = shards.Shard.of(
                loaded.truths, loaded.detections, result._matches, loaded.remarks
            )
            shard_file.save(shard, save_matches)
    announce(result.warnings)
    return result


class Evaluation(NamedTuple):
    """One model's result, with the input behind it."""

    loaded: Loaded
    result: Result
    cutoff: Cutoff  # the operating point

    @classmethod
    def of_each(
        cls, gt: Any, models: Sequence[Any], options: InputOptions, given: Confidence | None
    ) -> list[Evaluation]:
        runs, rules = [], options.protocol
        for loaded in load_each(gt, models, options):
            sides = loaded.truths, loaded.detections
            matches = at_iou = find_matches(*sides, rules)
            if given and given.iou is not None and rules._position(given.iou) is None:
                at_iou = find_matches(*sides, rules.replace(iou_thresholds=given.iou))
            cutoff = given.cutoff(at_iou, loaded.remarks) if given else None
            result = checked_result(loaded, matches, cutoff)
            runs.append(cls(loaded, result, operating_cutoff(result, cutoff)))
        return runs


def operating_cutoff(result: Result, given: Cutoff | None) -> Cutoff:
    matches, confidence = result._matches, result.operating_point["confidence"]
    return given or Cutoff(matches, operating_threshold(matches.protocol), confidence)


def checked_result(loaded: Loaded, matches: Matches, cutoff: Cutoff | None = None) -> Result:
    """Score, and add a warning for whatever makes the input look like a mistake."""
    result = score(matches, loaded.remarks, cutoff)
    ap50 = result.metrics.get("AP50")
    result.warnings.extend(
        suspicions(loaded, matches, result.metrics["AP"] if ap50 is None else ap50)
    )
    return result


def choose_protocol(
    protocol: str | Protocol,
    iou: Any = None,
    max_detections: Any = None,
    class_agnostic: bool | None = None,
    geometry: str | None = None,
    sigmas: Any = None,
) -> Protocol:
    chosen = get_protocol(protocol)
    chosen = for_geometry(chosen, chosen.geometry if geometry is None else geometry)
    if sigmas is not None and chosen.geometry != "keypoints":
        raise InputError("sigmas are for keypoints. Pass --geometry keypoints, or leave them out.")
    rules = {
        "iou_thresholds": iou,
        "max_detections": max_detections,
        "class_agnostic": class_agnostic,
        "sigmas": sigmas,
    }
    return chosen.replace(**{rule: value for rule, value in rules.items() if value is not None})


def announce(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, DetmapWarning, stacklevel=3)
