"""Cheap signs that valid input is a mistake. Sound data pays for these checks and no more."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from detmap.data import Images, Truths
from detmap.errors import counted
from detmap.io.image_sizes import frames_of
from detmap.io.join.subsets import keep_images
from detmap.io.load import Loaded
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.scoring.result import Result
from detmap.support.dtypes import Bools, Ints

_LOW_AP = 0.45  # a fix must double the score to be named
_OBJECTS_CHECKED = 200


def suspicions(loaded: Loaded, result: Result) -> Iterator[str]:
    written, matches, protocol = loaded.written, result._matches, result._matches.protocol
    ap50 = result.metrics["AP"] if result.metrics.get("AP50") is None else result.metrics["AP50"]
    yield from _of_ground_truth(loaded.truths, written.options.protocol)
    if ap50 is None or not len(written.detections):
        return
    has_objects, is_detected = matches.objects[0] > 0, np.diff(matches.ranking.starts) > 0
    strays = len(written.detections) > len(loaded.detections) and not written.options.classes
    renamed = (has_objects & ~is_detected).any() and (strays or (is_detected & ~has_objects).any())
    detected = detected_part(matches)
    if not (ap50 < _LOW_AP or renamed or detected is not None):
        return
    from detmap.diagnostics import rescoring

    finding = rescoring.misreading(written, protocol) if ap50 < _LOW_AP else None
    if finding := finding or (rescoring.misnamed_classes(written, protocol) if renamed else None):
        yield finding
    elif detected is not None:
        trial = rescoring.trial(*keep_images(loaded.truths, loaded.detections, detected), protocol)
        yield (
            f"{written.labels.source} has detections for only {detected.sum():,} of {len(detected):,} "
            "images, and the objects in the rest count as missed. If the model ran on part of the "
            f"set: with --only-detected-images, AP50 would be {trial.ap:.2f}."
        )


def detected_part(matches: Matches) -> Bools | None:
    """The images with detections, if the others are too many to be the model's own misses."""
    counts: Ints = np.diff(
        np.searchsorted(matches.image, np.arange(len(matches.images) + 1, dtype=np.int32))
    )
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


def _of_ground_truth(truths: Truths, protocol: Protocol) -> Iterator[str]:
    if not len(truths):
        return
    if not truths.sized and len(protocol.area_ranges) > 1:
        yield (
            "the boxes are fractions of images whose sizes are not known, so AP by object size is "
            "left undefined. Pass --images with the folder of the images."
        )
    if protocol.difficult == "counted" and truths.difficult.any():
        yield (
            f"the ground truth marks {counted(int(truths.difficult.sum()), 'object')} as "
            f"difficult, but {protocol.name} counts them like any other. Pass --protocol voc, or "
            "--rule difficult=ignored."
        )
    _, low, high = protocol.area_ranges[0]
    if low == 0 and high >= 1e10 and (huge := int((truths.area > high).sum())):
        yield (
            f"{counted(huge, 'object')} with an area above {high:g} do not count under "
            f"{protocol.name}. Check the units."
        )

    rows = np.arange(0, len(truths), len(truths) // _OBJECTS_CHECKED + 1)
    boxes = truths.boxes[rows]
    frames = frames_of(
        Images([], [truths.images.details[image] for image in truths.image[rows].tolist()])
    )
    if boxes.max() <= 1 and len(rows) >= 3 and (boxes != boxes.round()).any():
        yield (
            "the ground truth's boxes all lie within one pixel, so they seem to be fractions of "
            "the image. Pass --gt-normalized, and --normalized if the detections are too."
        )
    elif truths.box_format == "xywh" and not truths.shapes:
        start, end = boxes[:, :2], boxes[:, 2:]
        outside = (start + end > 1.05 * frames).any(axis=1)
        if (
            outside.sum() >= max(3, len(rows) / 5)
            and ((start <= end) & (end <= 1.01 * frames)).all()
        ):
            yield (
                f"read as a corner and a size, {outside.mean():.0%} of the ground truth's boxes "
                "leave their image; as two corners none does. Pass --gt-box-format xyxy, and "
                "--box-format xyxy if the detections are alike."
            )
