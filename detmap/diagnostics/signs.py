"""Cheap signs that valid input is a mistake. Sound data pays for these checks and no more."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from detmap.data import Detections, Id
from detmap.geometry.boxes import sizes
from detmap.io.load import Loaded, Written
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.protocols.metrics import name_at_50
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import Scope, mean_ap, usual_at
from detmap.scoring.reading import detections_per_image
from detmap.support.dtypes import Bools, Floats, Ints
from detmap.support.spelling import NOT_FOUND

_HIGH_CUT = 0.1  # validation runs keep scores down to between 0.001 and 0.05
_LOW_AP = 0.45  # a fix must double the score to be named
_NEAR_ZERO_AP = 0.01
_FEWEST_BOXES = 3  # on each side, for a score of zero to mean anything
_ROWS_COMPARED = 2000
_MANY_CROWDS = 0.1  # of COCO's objects, 0.01 are crowds
_STATING_CROWDS = "coco", "columns", "table", "huggingface", "batches"  # others mark what to ignore


def suspicions(loaded: Loaded, matches: Matches, scored: Accumulated) -> Iterator[str]:
    written = loaded.written
    strays = len(written.detections) > len(loaded.detections) and not written.options.classes
    yield from mistakes_in(written, matches.protocol, _tied_images(matches))
    if finding := known_fix(written, matches, scored, strays=strays):
        yield finding
    elif headline := almost_nothing_matched(scored):
        from detmap.diagnostics.evidence import evidence

        yield f"{headline} {evidence(written, matches.protocol)}"
    elif _ap50(scored) is not None and (detected := detected_part(matches)) is not None:
        yield (
            f"{written.labels.source} has detections for only {detected.sum():,} of {len(detected):,} "
            "images, and the objects in the rest count as missed. Check that the model ran on them "
            "all. If it ran on part of the set: with --only-detected-images, "
            f"{_figure_on(detected, matches)}."
        )


def _figure_on(detected: Bools, matches: Matches) -> str:
    """Images without detections add only objects, so nothing is matched or ranked again."""
    part = matches.with_objects_of(detected)
    at = matches.protocol._position(0.5)
    name = matches.protocol._usual_metric if at is None else name_at_50(matches.protocol)
    return f"{name} would be {usual_at(part, at) or 0:.2f}"


def mistakes_in(written: Written, protocol: Protocol, tied: set[Id] | None = None) -> list[str]:
    """Repeats, copied labels and false crowds. `tied` are the only images that may have repeats."""
    truths = written.truths
    detections = written.detections
    if not (len(truths) and len(detections)):
        return []
    top = detections.score.max()
    certain = np.count_nonzero(detections.score == top) if top in (1, 100) else 0
    may_be_copies = max(5, len(truths) / 4) <= certain < len(detections)
    has_many_crowds = (
        np.count_nonzero(truths.crowd) >= max(3, _MANY_CROWDS * len(truths))
        and written.truth.format in _STATING_CROWDS
        and protocol.crowds in ("region", "ignored", "dropped")
    )
    has_repeats = _has_repeats(written, tied)
    if not (has_repeats or may_be_copies or has_many_crowds):
        return []
    from detmap.diagnostics import mistakes

    findings = (
        has_repeats and mistakes.repeated(written, protocol, _repeats(detections)),
        may_be_copies and mistakes.copied_labels(written, protocol),
        has_many_crowds and mistakes.false_crowds(written, protocol),
    )
    return [finding for finding in findings if finding]


def _tied_images(matches: Matches) -> set[Id]:
    """Some of those whose best two detections have one score. Of many, those whose last two do too."""
    counts = detections_per_image(matches)
    images = np.flatnonzero(counts > 1)
    ends = np.cumsum(counts)[images]
    starts = ends - counts[images]
    at_top = matches.score[starts] == matches.score[starts + 1]
    at_both = at_top & (matches.score[ends - 1] == matches.score[ends - 2])
    chosen: set[Id] = set()
    for own in images[at_top], images[at_both]:
        step = 2 * int(counts[own].sum()) // _ROWS_COMPARED + 1
        chosen.update(matches.images.ids[at] for at in own[::step].tolist())
    return chosen


def _has_repeats(written: Written, tied: set[Id] | None) -> bool:
    """With rounded numbers and no NMS, a few detections are alike by chance."""
    detections = written.detections
    if tied is not None:
        if not tied:
            return False
        wanted = np.array([key in tied for key in written.truths.images.ids])
        detections = detections.take(np.flatnonzero(wanted.take(detections.image)))
    rows = _repeats(detections)
    repeated = np.column_stack([detections.image[rows], detections.boxes[rows]])
    if (repeated == repeated[:1]).all():  # a second run would repeat more than one box
        return False
    repeats = np.bincount(detections.image, rows)
    doubled = (repeats > 0) & (2 * repeats >= np.bincount(detections.image))
    return bool(repeats[doubled].sum() >= 2 or repeats.sum() >= max(3, len(detections) / 10))


def _repeats(detections: Detections) -> Bools:
    """The rows that equal an earlier one. Padding, which has no area, is not counted."""
    columns = [*detections.boxes.T, detections.score, detections.label, detections.image]
    if detections.area is not None:
        columns.insert(0, detections.area)
    # Equal rows have one blend, and sorting by that is several times faster than by each column.
    blend = np.sum([own * math.pi ** (at / 3) for at, own in enumerate(columns)], axis=0)
    order: Ints = np.argsort(blend, kind="stable")
    repeats = np.zeros(len(detections), bool)
    repeats[order[1:]] = np.all([own[order[1:]] == own[order[:-1]] for own in columns], axis=0)
    width, height = sizes(detections.boxes, detections.box_format)
    repeats &= (width > 0) & (height > 0) & (detections.label != NOT_FOUND)
    return repeats


def of_high_cut(scores: Floats) -> Iterator[str]:
    lowest, highest = scores.min(initial=np.inf), scores.max(initial=0)
    scale = 1 if highest <= 1 else 100
    if (
        len(scores)
        and (lowest, highest) != (1, 1)
        and highest <= 100
        and lowest >= _HIGH_CUT * scale
    ):
        yield (
            f"the lowest score is {lowest:g}, so the detections seem to be cut at a confidence "
            "already. That lowers AP and hides every threshold below it. Save them again with a "
            "cut near 0.001."
        )


def _ap50(scored: Accumulated) -> float | None:
    """Or the AP over all thresholds, if 0.5 is not among them."""
    at = scored.protocol._position(0.5)
    return mean_ap(scored, scored.by_area[0], Scope() if at is None else Scope.at(at))


def is_low(scored: Accumulated) -> bool:
    return (ap50 := _ap50(scored)) is not None and ap50 < _LOW_AP


def may_be_misnamed(matches: Matches, *, strays: bool) -> bool:
    """One class has objects and no detections, and another has detections and no objects."""
    has_objects, is_detected = matches.objects[0] > 0, np.diff(matches.ranking.starts) > 0
    return bool(
        (has_objects & ~is_detected).any() and (strays or (is_detected & ~has_objects).any())
    )


def known_fix(
    written: Written, matches: Matches, scored: Accumulated, *, strays: bool
) -> str | None:
    """`strays` says if some detections are of classes that the ground truth lacks."""
    low, misnamed = is_low(scored), may_be_misnamed(matches, strays=strays)
    is_one_class = len(written.labels.written) == 1 and np.count_nonzero(matches.objects[0]) > 1
    protocol = matches.protocol
    misnamed &= not written.options.merge_classes
    if is_one_class and len(written.detections):
        from detmap.diagnostics.mistakes import single_class_run

        if finding := single_class_run(written, protocol):
            return finding
    if not (len(written.detections) and (low or misnamed)):
        return None
    from detmap.diagnostics import rescoring

    finding = rescoring.misreading(written, protocol) if low else None
    return finding or (rescoring.misnamed_classes(written, protocol) if misnamed else None)


def almost_nothing_matched(scored: Accumulated) -> str | None:
    ap50 = _ap50(scored)
    if ap50 is None or ap50 >= _NEAR_ZERO_AP:
        return None
    objects, at = scored.objects[0], operating_threshold(scored.protocol)
    hits = round(float(np.nansum(scored.by_area[0].recall[:, at] * objects)))
    iou = scored.protocol.iou_thresholds[at]
    if (
        min(objects.sum(), scored.detections) < _FEWEST_BOXES
        or hits > 0.05 * scored.detections
        or iou > 0.5
    ):
        return None
    return (
        f"almost nothing matched: {hits:,} of {scored.detections:,} detections found one of the "
        f"{objects.sum():,} objects at {scored.protocol._spec.overlap} {iou:g}."
    )


def without_boxes(scored: Accumulated) -> list[str]:
    """For a caller that no longer has the boxes."""
    advice = " To see why, score some of the images with detmap eval."
    return [headline + advice] if (headline := almost_nothing_matched(scored)) else []


def of_missing_shards(matches: Matches) -> list[str]:
    if (detected := detected_part(matches)) is None:
        return []
    return [
        f"only {detected.sum():,} of {len(detected):,} images have detections, and the objects in "
        "the rest count as missed. Check that no shard is missing."
    ]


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
