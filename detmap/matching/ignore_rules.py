"""The detections that a protocol does not hold against a model, settled before any matching."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from detmap import data
from detmap.data import ABSENT, PARTIAL, PRESENT, Detections, Images, Notice, Remarks, Truths
from detmap.errors import InputError, show
from detmap.geometry.boxes import areas
from detmap.protocols import Protocol
from detmap.protocols.values import DISTRACTOR, UNLABELLED
from detmap.support.advice import Coded
from detmap.support.dtypes import Array, Bools, Bytes, Ints
from detmap.support.scalars import as_id, plain
from detmap.support.spelling import Lookup


def applied(truths: Truths, detections: Detections, protocol: Protocol) -> Bytes | None:
    rules = protocol.labels, protocol.empty_shapes, protocol.empty_images
    limits = protocol.max_per_image or protocol.max_per_class
    if rules == ("complete", "counted", "counted") and not limits and detections.skipped is None:
        return None
    ignore_rule = np.zeros(len(detections), np.uint8)
    if protocol.labels == "federated":
        pairs = _pairs(truths, detections)
        checked = [_pairs(truths, truths), _listed(truths, ABSENT), _listed(truths, PRESENT)]
        ignore_rule[_among(pairs, _listed(truths, PARTIAL))] = data.IF_UNMATCHED
        ignore_rule[~_among(pairs, np.concatenate(checked))] = data.ALWAYS
    if protocol.empty_shapes != "counted":
        ignore_rule[is_empty(detections)] = data.ALWAYS
    if protocol.empty_images == "skipped":
        has_objects = np.bincount(truths.image, minlength=len(truths.images)) > 0
        ignore_rule[~has_objects[detections.image]] = data.ALWAYS
    if detections.skipped is not None:
        ignore_rule[detections.skipped] = data.ALWAYS
    past = np.zeros(len(detections), bool)
    if protocol.max_per_class:
        by_class = detections.label, len(truths.classes), detections.score
        past |= data.beyond_limit(*by_class, protocol.max_per_class)
    if protocol.max_per_image:
        if detections.ignore_rule is not None:
            past |= detections.ignore_rule & data.PAST_LIMIT > 0
        past |= detections.beyond(protocol.max_per_image, len(truths.images))
    ignore_rule[past] |= data.PAST_LIMIT
    return ignore_rule


def without_unscored(
    truths: Truths, detections: Detections, protocol: Protocol
) -> tuple[Truths, Detections]:
    """Apply what the ground truth itself says is not to be scored."""
    if protocol.bad_labels == "dropped" and truths.repeated is not None:
        sound = _lacking(data.CORRUPT, truths.images)
        truths = truths.take(sound[truths.image] & ~truths.repeated)
        detections = detections.take(sound[detections.image])
    if isinstance(truths.images.details, list):  # COCO's are parsed on demand, and have no marks
        labelled = _lacking(UNLABELLED, truths.images)
        detections = detections if labelled.all() else detections.take(labelled[detections.image])
    if truths.fields and DISTRACTOR in truths.fields and len(detections):
        return _without_distractors(truths, detections, truths.fields[DISTRACTOR], protocol)
    return truths, detections


def _lacking(mark: str, images: Images) -> Bools:
    return np.array([mark not in details for details in images.details], bool)


def _without_distractors(
    truths: Truths, detections: Detections, by_record: Array, protocol: Protocol
) -> tuple[Truths, Detections]:
    from detmap.matching.distractors import excused

    distractors = truths.crowd & (by_record.take(truths.every_record(), mode="clip") == 1)
    if not distractors.any():
        return truths, detections
    skipped = excused(truths, detections, distractors, protocol)
    if detections.skipped is not None:
        skipped |= detections.skipped
    return truths.take(~distractors), replace(detections, skipped=skipped)


def warnings_on_lists(images: Images, protocol: Protocol) -> Iterator[str]:
    if protocol.labels == "federated" and len(images):
        if not any(ABSENT in details for details in images.details):
            yield Coded.of(
                "protocol",
                f"no image lists the classes checked and found absent, so {protocol.name} ignores "
                "every detection of a class that has no object in its image. That raises the "
                f"score. Give the images {ABSENT}, pass --image-labels, or use another protocol.",
            )
    elif any(ABSENT in details for details in images.details[:1]):
        yield Coded.of(
            "protocol",
            f"the images list {ABSENT}, as LVIS does, but {protocol.name} takes every class as "
            "labelled in every image. Pass --protocol lvis.",
        )


def note_empty(side: Truths | Detections, protocol: Protocol, remarks: Remarks) -> None:
    noun = "object" if isinstance(side, Truths) else "detection"
    is_dropped = protocol.empty_shapes in ("dropped", f"{noun}s-dropped")
    if is_dropped and len(image := side.image[is_empty(side)]):
        template = f"{{first}} leaves out what has no area: {{count}} {noun}{{s}} here. "
        template += "To score them, pass --rule empty_shapes=counted."
        remarks.note(
            Notice("warnings", template, noun, len(image), image, protocol.name), len(side)
        )


def is_empty(side: Truths | Detections) -> Bools:
    return np.asarray(areas(side.boxes, side.box_format, side.area) == 0)


def _pairs(truths: Truths, side: Truths | Detections) -> Ints:
    return side.image.astype(np.int64) * len(truths.classes) + side.label


def _among(keys: Ints, known: Ints) -> Bools:
    """np.isin, without its sort of the many keys."""
    known = np.append(np.sort(known), np.iinfo(np.int64).max)
    return np.asarray(known[np.searchsorted(known, keys)] == keys)


def _listed(truths: Truths, field: str) -> Ints:
    """The pairs of image and class that the images list under `field`."""
    lists: list[Any] = [plain(details.get(field)) or [] for details in truths.images.details]
    for image, listed in zip(truths.images.ids, lists, strict=True):
        if not isinstance(listed, list | tuple):
            raise InputError(
                f"image {show(image)}: {field} is {show(listed)}.\nGive a list of class ids."
            )
    ids = list(map(as_id, chain.from_iterable(lists)))
    labels = np.array(Lookup.of_ids(truths.classes.ids).each(ids), np.int64)
    images = np.arange(len(lists), dtype=np.int64).repeat(list(map(len, lists)))
    return np.asarray((images * len(truths.classes) + labels)[labels >= 0])
