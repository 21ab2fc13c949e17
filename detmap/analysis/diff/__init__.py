"""`diff`: whether one model is really better than another, on the same resamples of the images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from detmap.analysis.diff.changes import compared
from detmap.analysis.diff.result import Difference
from detmap.evaluation.comparison import Comparison
from detmap.evaluation.entry import entry_point
from detmap.evaluation.extras import groups_of
from detmap.evaluation.options import ScoringOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.support.checks import check_count
from detmap.uncertainty.attributes import from_table
from detmap.uncertainty.bootstrap import Draws
from detmap.uncertainty.slices import slices_of

__all__ = ["Difference", "diff"]


@entry_point(ScoringOptions)
def diff(
    gt: Any,
    a: Any,
    b: Any = None,
    *,
    metric: str | Sequence[str] | None = None,
    slice_by: str | Sequence[str] | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
    group_by: str | None = None,
    attributes: Any = None,
    confidence: Any = None,
    top: int = 10,
    **options: Unpack[ScoringOptions],
) -> Difference:
    """Tell whether one model is really better than another, by a paired bootstrap.

    Parameters
    ----------
    gt, a, b
        The ground truth and each model's detections, as for `evaluate`. Two evaluations, evaluators
        or files of saved matches need no ground truth: `diff(a, b)`.
    metric
        One or several: any of the result's APs, or any that `metrics` can add. By default it is the
        protocol's headline.
    slice_by
        Also compare on each value of these image attributes.
    bootstrap, seed
        How often the images are resampled, and the seed for that.
    group_by, attributes
        Resample images in groups: an image attribute, "folder" or "none". By default videos are found
        and grouped. `attributes` is a table of attributes.
    top
        How many of the images that got worse are listed.
    confidence, **options
        As for `evaluate`.

    Returns
    -------
    Difference
        `delta` is B's figure less A's. docs/uncertainty.md describes each field.

    Examples
    --------
    >>> gt = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 50, 50]} for n in range(40)]
    >>> found = [box | {"score": 0.9} for box in gt]
    >>> diff(gt, [], found, bootstrap=20).verdict
    'better'
    """
    check_count(top, "top", least=1)
    draws = Draws(bootstrap, seed)
    pipeline = Pipeline(gt, [a, b], options, count=2, confidence=confidence)
    names = pipeline.score_for(metric)
    comparison = Comparison(dict(zip("AB", pipeline.evaluations(), strict=True)))
    images = comparison.images
    draws = replace(draws, groups=groups_of(group_by, attributes, comparison.evaluations, images))

    basis = comparison.evaluations[0].basis
    table = basis.attributes if attributes is None else attributes
    warnings: list[str] = []
    columns = {} if table is None else from_table(table, images, warnings)
    slices = list(slices_of(images, slice_by or basis.slice_by, columns, draws))
    difference = compared(comparison, names, draws, top, slices)
    return replace(difference, warnings=[*difference.warnings, *(warnings if slices else [])])
