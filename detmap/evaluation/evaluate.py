"""`evaluate`: from the user's input to a `Result`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from detmap.evaluation.inputs import BY_DEFAULT, Inputs
from detmap.evaluation.pipeline import pipeline
from detmap.io.options import InputKeywords, Unpack
from detmap.protocols import Protocol
from detmap.scoring.result import Result
from detmap.uncertainty.extras import Extras


def evaluate(
    gt: Any,
    dt: Any = None,
    *,
    protocol: str | Protocol = BY_DEFAULT,
    geometry: str | None = None,
    sigmas: Sequence[float] | None = None,
    iou: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    class_agnostic: bool | None = None,
    metrics: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    group_by: str | None = None,
    save_matches: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    **input_options: Unpack[InputKeywords],
) -> Result:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt
        The ground truth and the detections. Each is a path, parsed JSON, a data frame or a dict
        of columns. An `Evaluator` that keeps its shapes stands for both.
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
        By default they are COCO's, or an `Evaluator`'s own.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    iou, max_detections, class_agnostic
        Each replaces the protocol's own rule.
    metrics
        More figures to give: any of "MR", "FROC" and "oLRP".
    ignore
        A condition on the objects that need not be found, such as "height < 20 or occluded".
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where F1 is best.
    bootstrap, seed
        Add 95% intervals, from that many resamples of the images.
    slice_by, attributes
        Add AP for each value of these image attributes. `attributes` is a table of them.
    group_by
        Resample images in groups, such as videos: an image attribute, or "folder".
    save_matches
        A file to write the matches to, for `merge`.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **input_options
        How to read or narrow the input, such as `box_format`, `names` or `classes`.
        docs/formats.md lists them.

    Returns
    -------
    Result
        `metrics["AP"]` is the mAP, and `headline` names the benchmark's own figure.
        docs/results.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> round(evaluate(gt, dt).metrics["AP"], 6)
    1.0
    """
    inputs = Inputs.of(gt, [dt], 1)
    rules = inputs.rules(
        protocol,
        iou,
        max_detections,
        class_agnostic,
        geometry,
        sigmas,
        metrics=metrics,
        ignore=ignore,
    )
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by)
    with pipeline(rules, threads, input_options, confidence) as steps:
        [run] = steps.evaluate_each(inputs)
        loaded, result = run.loaded, run.result
        if save_matches is not None:
            from detmap.streaming import shard_file, shards

            shard = shards.Shard.of(
                loaded.truths, loaded.detections, result._matches, loaded.remarks
            )
            shard_file.save(shard, save_matches)
        return steps.deliver(extras.added_to(result, run.cutoff))
