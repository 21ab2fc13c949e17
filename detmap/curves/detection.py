"""Curves from a detection `Result`. Each covers the classes that have objects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from detmap.ap.envelope import Bits
from detmap.ap.per_class import f1_of
from detmap.errors import InputError
from detmap.matching.matches import Matches
from detmap.scoring import measures
from detmap.scoring.result import Result
from detmap.scoring.sweep import Sweep, confidence_grid, threshold_position
from detmap.support.dtypes import Bools, Floats, Floats2D, Floats3D, Ints


@dataclass(frozen=True, eq=False)
class ClassCurves:
    """The precision envelope as the result's protocol draws it."""

    names: list[str]
    iou_thresholds: Floats
    recall: Floats  # 101 points from 0 to 1
    precision: Floats3D  # class, IoU threshold, recall
    ap: Floats2D  # class, IoU threshold


@dataclass(frozen=True, eq=False)
class ApByIou:
    iou_thresholds: Floats
    ap: Floats  # the mean over classes


@dataclass(frozen=True, eq=False)
class Froc:
    """Pooled recall against false positives per image, at thresholds falling from infinity."""

    fp_per_image: Floats
    recall: Floats
    thresholds: Floats
    iou: float


@dataclass(frozen=True, eq=False)
class ByConfidence:
    """Per class, at 1,000 confidences. Precision is 1 above a class's top score.

    They are true counts, but under `ultralytics`, which interpolates.
    """

    names: list[str]
    confidence: Floats
    precision: Floats2D
    recall: Floats2D
    f1: Floats2D
    iou: float


def class_curves(result: Result) -> ClassCurves:
    """The precision-recall curve of each class at each IoU threshold.

    Parameters
    ----------
    result
        What `detmap.evaluate` or an `Evaluator` gave.

    Returns
    -------
    ClassCurves
        Its `precision` is by class, IoU threshold and recall.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> class_curves(result).precision.shape
    (1, 10, 101)
    """
    matches, (present, names) = result.matches, _classes(result)
    drawn = matches.ranking.outline(
        matches.layout.runs(0), matches.objects[0], matches.protocol.interpolation, 101
    )
    ap = result.accumulated.by_area[0].ap
    thresholds = np.array(matches.protocol.iou_thresholds)
    return ClassCurves(names, thresholds, np.linspace(0, 1, 101), drawn[present], ap[present])


def ap_by_iou(result: Result) -> ApByIou:
    """Mean AP at each IoU threshold.

    Parameters
    ----------
    result
        What `detmap.evaluate` or an `Evaluator` gave.

    Returns
    -------
    ApByIou
        The thresholds, and the AP at each.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> len(ap_by_iou(result).ap)
    10
    """
    _classes(result)
    matches, thresholds = result.matches, np.array(result.matches.protocol.iou_thresholds)
    envelopes = result.accumulated.by_area[0]
    scopes = map(measures.Scope.at, range(len(thresholds)))
    return ApByIou(thresholds, np.array([measures.mean_ap(matches, envelopes, s) for s in scopes]))


def froc(result: Result, *, iou: float | None = None) -> Froc:
    """Detection's counterpart to ROC, which would need true negatives.

    Parameters
    ----------
    result
        What `detmap.evaluate` or an `Evaluator` gave.
    iou
        One of the result's IoU thresholds; 0.5 by default.

    Returns
    -------
    Froc
        Pooled recall against false positives per image.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> froc(result).recall.tolist()
    [0.0, 1.0]
    """
    _classes(result)
    matches = result.matches
    position = threshold_position(matches.protocol, iou)
    sweep = Sweep.of_matches(matches, position)
    return Froc(
        np.append(0, sweep.fp / len(matches.images)),
        np.append(0, sweep.tp / matches.objects[0].sum()),
        np.append(np.inf, sweep.confidence),
        matches.protocol.iou_thresholds[position],
    )


def by_confidence(result: Result, *, iou: float | None = None) -> ByConfidence:
    """Precision, recall and F1 against the confidence threshold.

    Parameters
    ----------
    result
        What `detmap.evaluate` or an `Evaluator` gave.
    iou
        One of the result's IoU thresholds; 0.5 by default.

    Returns
    -------
    ByConfidence
        Each is by class and confidence.

    Examples
    --------
    >>> import detmap
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> result = detmap.evaluate(gt, dt)
    >>> by_confidence(result).f1.shape
    (1, 1000)
    """
    matches, (present, names) = result.matches, _classes(result)
    position = threshold_position(matches.protocol, iou)
    grid = confidence_grid(matches.score)
    at = matches.layout.bit(position)
    labels = np.flatnonzero(present)
    if matches.protocol.summary == "ultralytics":
        precision, recall = matches.ranking.against_confidence(at, matches.objects[0], grid, labels)
    else:
        precision, recall = _counted_along(matches, at, grid, labels)
    iou = matches.protocol.iou_thresholds[position]
    return ByConfidence(names, grid, precision, recall, f1_of(precision, recall), iou)


def _counted_along(matches: Matches, at: Bits, grid: Floats, labels: Ints) -> Floats3D:
    """Each class's precision, and its recall."""
    ranking = matches.unlimited_ranking
    hit, scored = ranking.at(at)
    curves = np.empty((2, len(labels), len(grid)))
    for place, label in enumerate(labels.tolist()):
        rows = np.arange(*ranking.starts[label : label + 2])
        sweep = Sweep.of(ranking.score, hit, rows[scored[rows]])
        points = sweep.points_kept(grid)
        curves[0, place] = np.append(len(sweep.rows) > 0, sweep.tp / (sweep.tp + sweep.fp))[points]
        curves[1, place] = np.append(0, sweep.tp)[points] / matches.objects[0, label]
    return curves


def _classes(result: Result) -> tuple[Bools, list[str]]:
    result.matches.protocol._check_has_scores("a curve")
    present = result.matches.objects[0] > 0
    if not present.any():
        raise InputError(
            "the ground truth has no objects, so there is no curve. Use an annotated split."
        )
    return present, [row.name for row in result.per_class if row.objects]
