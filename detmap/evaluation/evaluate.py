"""`evaluate`: from the user's input to an `Evaluation`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from detmap.evaluation.basis import Basis
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import Extras
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline, remarks_on
from detmap.io.load import Loaded
from detmap.io.options import Unpack
from detmap.matching.matcher import find_matches


@entry_point(ScoringOptions)
def evaluate(
    gt: Any,
    dt: Any = None,
    *,
    confidence: Any = None,
    bootstrap: int | None = None,
    seed: int = 0,
    slice_by: str | Sequence[str] | None = None,
    attributes: Any = None,
    group_by: str | None = None,
    counts_by: str | Sequence[str] | None = None,
    save_matches: str | os.PathLike[str] | None = None,
    **options: Unpack[ScoringOptions],
) -> Evaluation:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt
        The ground truth and the detections. Each is a path, parsed JSON, a data frame or a dict
        of columns. An `Evaluation` or an `Evaluator` stands for both.
    confidence
        The confidence threshold of the operating point: a number, or a choice from `threshold`
        or its file. By default it is where the smoothed F1 is best.
    bootstrap, seed
        Add 95% intervals, from that many resamples of the images.
    slice_by, attributes
        Add the figures for each value of these image attributes. `attributes` is a table of them.
    group_by
        Resample images in groups, such as videos: an image attribute, or "folder".
    counts_by
        Add precision and recall at the operating point by "size", "subset", "folder" or an attribute.
    save_matches
        A file to write the matches to, for `merge`.
    **options
        The rules and the reading, such as `protocol`, `ignore`, `box_format` or `classes`.
        docs/options.md lists them.

    Returns
    -------
    Evaluation
        `metrics["AP"]` is the mAP, and `headline` names the benchmark's own figure.
        docs/results.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> round(evaluate(gt, dt).metrics["AP"], 6)
    1.0
    """
    extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by, counts_by)
    evaluation = Pipeline(gt, [dt], options, count=1, confidence=confidence).evaluation()
    if save_matches is not None:
        _save(evaluation.basis, save_matches)
    return extras.added_to(evaluation)


def _save(basis: Basis, path: str | os.PathLike[str]) -> None:
    from detmap.streaming import shard_file, shards

    loaded = basis.loaded
    matches = basis.matches
    if (
        loaded.unjudged or not basis.is_aligned
    ):  # another shard may label the classes that this lacks
        loaded = Loaded.of(loaded.written, loaded.written.options, keep_unlisted=True)
        matches = find_matches(loaded.truths, loaded.detections, basis.protocol)
    remarks = remarks_on(loaded, matches)
    shard_file.save(shards.Shard.of(loaded.truths, loaded.detections, matches, remarks), path)
