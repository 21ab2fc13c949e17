"""Cheap signs that valid input is a mistake. Sound data pays for these checks and no more."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from detmap.io.join.subsets import keep_images
from detmap.io.load import Loaded, Written
from detmap.matching.matches import Matches, flag, operating_threshold
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.reading import detections_per_image
from detmap.scoring.result import Result
from detmap.support.dtypes import Bools, Floats

_HIGH_CUT = 0.1  # validation runs keep scores down to between 0.001 and 0.05
_SAMPLE = 4001
_LOW_AP = 0.45  # a fix must double the score to be named
_NEAR_ZERO_AP = 0.01
_FEWEST_BOXES = 3  # on each side, for a score of zero to mean anything


def suspicions(loaded: Loaded, result: Result) -> Iterator[str]:
    written, matches = loaded.written, result._matches
    strays = len(written.detections) > len(loaded.detections) and not written.options.classes
    if finding := known_fix(written, result, strays=strays):
        yield finding
    elif headline := almost_nothing_matched(result):
        from detmap.diagnostics.evidence import evidence

        yield f"{headline} {evidence(written, matches.protocol)}"
    elif _ap50(result) is not None and (detected := detected_part(matches)) is not None:
        from detmap.diagnostics import rescoring

        sides = keep_images(loaded.truths, loaded.detections, detected)
        yield (
            f"{written.labels.source} has detections for only {detected.sum():,} of {len(detected):,} "
            "images, and the objects in the rest count as missed. If the model ran on part of the "
            "set: with --only-detected-images, AP50 would be "
            f"{rescoring.trial(*sides, matches.protocol).ap:.2f}."
        )


def of_operating_point(cutoff: Cutoff) -> list[str]:
    """A sample says if most hits score within the tenth of the range that F1 is smoothed over."""
    matches = cutoff.matches
    every = slice(None, None, len(matches.score) // _SAMPLE + 1)
    scores = matches.score[every]
    of_hits = np.sort(scores[flag(matches.hits[:, every], matches.layout.bit(cutoff.threshold))])
    if not len(of_hits):
        return []
    low, high = min(scores.min(), 0), max(scores.max(), 1)
    if of_hits[len(of_hits) * 3 // 4] / 2 - of_hits[len(of_hits) // 4] / 2 > high / 20 - low / 20:
        return []
    from detmap.scoring.steady_f1 import of_poor_point

    return list(of_poor_point(cutoff))


def of_high_cut(scores: Floats) -> Iterator[str]:
    lowest, highest = scores.min(initial=np.inf), scores.max(initial=0)
    scale = 1 if highest <= 1 else 100
    if len(scores) and highest <= 100 and lowest >= _HIGH_CUT * scale:
        yield (
            f"the lowest score is {lowest:g}, so the detections seem to be cut at a confidence "
            "already. That lowers AP and hides every threshold below it. Save them again with a "
            "cut near 0.001."
        )


def _ap50(result: Result) -> float | None:
    return result.metrics["AP"] if result.metrics.get("AP50") is None else result.metrics["AP50"]


def is_low(result: Result) -> bool:
    return (ap50 := _ap50(result)) is not None and ap50 < _LOW_AP


def may_be_misnamed(matches: Matches, *, strays: bool) -> bool:
    """One class has objects and no detections, and another has detections and no objects."""
    has_objects, is_detected = matches.objects[0] > 0, np.diff(matches.ranking.starts) > 0
    return bool(
        (has_objects & ~is_detected).any() and (strays or (is_detected & ~has_objects).any())
    )


def known_fix(written: Written, result: Result, *, strays: bool) -> str | None:
    """`strays` says if some detections are of classes that the ground truth lacks."""
    low, misnamed = is_low(result), may_be_misnamed(result._matches, strays=strays)
    if not (len(written.detections) and (low or misnamed)):
        return None
    from detmap.diagnostics import rescoring

    protocol = result._matches.protocol
    finding = rescoring.misreading(written, protocol) if low else None
    return finding or (rescoring.misnamed_classes(written, protocol) if misnamed else None)


def almost_nothing_matched(result: Result) -> str | None:
    ap50, counted = _ap50(result), result._accumulated
    if ap50 is None or ap50 >= _NEAR_ZERO_AP:
        return None
    objects, at = counted.objects[0], operating_threshold(counted.protocol)
    hits = round(float(np.nansum(counted.by_area[0].recall[:, at] * objects)))
    iou = counted.protocol.iou_thresholds[at]
    if (
        min(objects.sum(), counted.detections) < _FEWEST_BOXES
        or hits > 0.05 * counted.detections
        or iou > 0.5
    ):
        return None
    return (
        f"almost nothing matched: {hits:,} of {counted.detections:,} detections found one of the "
        f"{objects.sum():,} objects at {counted.protocol._spec.overlap} {iou:g}."
    )


def without_boxes(result: Result) -> list[str]:
    """For a caller that no longer has the boxes."""
    advice = " To see why, score some of the images with detmap eval."
    return [headline + advice] if (headline := almost_nothing_matched(result)) else []


def detected_part(matches: Matches) -> Bools | None:
    """The images with detections, if the others are too many to be the model's own misses."""
    counts = detections_per_image(matches)
    if counts.all() or not counts.any():
        return None
    is_detected = np.diff(matches.ranking.starts) > 0
    expected = np.zeros(len(counts), bool)
    expected[matches.object_image[matches.counted() & is_detected[matches.object_label]]] = True
    seen = counts[expected] > 0
    missed = len(seen) - int(seen.sum())
    # How many a model would leave empty by itself: a generous form of Chao's estimate, from the
    # images with one detection and with two; or, if those are rare, a geometric tail.
    ones, twos, typical = (counts == 1).sum(), (counts == 2).sum(), np.median(counts[counts > 0])
    natural = 3 * (ones + 1) ** 2 / (2 * (twos + 1))
    if typical >= 4:
        natural = min(natural, 2 * seen.sum() * (2 ** (1 / typical) - 1))
    too_many = missed >= max(0.02 * len(seen), natural + 3 * math.sqrt(natural))
    # A run that stopped early leaves one block, which chance all but never does.
    one_block = (
        np.count_nonzero(np.diff(seen)) == 1
        and math.comb(len(seen), min(missed, len(seen) - missed, 20)) > 5000
    )
    return counts > 0 if too_many or (one_block and missed >= 3) else None
