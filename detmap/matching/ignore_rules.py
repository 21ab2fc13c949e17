"""The detections that a protocol does not hold against a model, settled before any matching."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from detmap.data import (
    ABSENT,
    ALWAYS,
    IF_UNMATCHED,
    PARTIAL,
    PAST_LIMIT,
    PRESENT,
    Detections,
    Truths,
)
from detmap.errors import InputError, counted, show
from detmap.geometry.boxes import areas
from detmap.io.spelling import Lookup
from detmap.io.values import as_id, plain
from detmap.protocols import Protocol
from detmap.support.dtypes import Bools, Bytes, Ints


def applied(truths: Truths, detections: Detections, protocol: Protocol) -> Bytes | None:
    rules = protocol.labels, protocol.empty_shapes, protocol.max_per_image
    if rules == ("complete", "counted", None):
        return None
    ignore_rule = np.zeros(len(detections), np.uint8)
    if protocol.labels == "federated":
        pairs = _pairs(truths, detections)
        checked = [_pairs(truths, truths), _listed(truths, ABSENT), _listed(truths, PRESENT)]
        ignore_rule[_among(pairs, _listed(truths, PARTIAL))] = IF_UNMATCHED
        ignore_rule[~_among(pairs, np.concatenate(checked))] = ALWAYS
    if protocol.empty_shapes != "counted":
        ignore_rule[is_empty(detections)] = ALWAYS
    if protocol.max_per_image:
        if detections.ignore_rule is not None:
            ignore_rule[detections.ignore_rule == PAST_LIMIT] = PAST_LIMIT
        ignore_rule[detections.beyond(protocol.max_per_image, len(truths.images))] = PAST_LIMIT
    return ignore_rule


def warnings(truths: Truths, detections: Detections, protocol: Protocol) -> Iterator[str]:
    """What LVIS's and Open Images' rules leave out, where that is not their whole point."""
    if protocol.labels == "federated" and len(truths.images):
        if not any(ABSENT in details for details in truths.images.details):
            yield (
                f"no image lists the classes checked and found absent, so {protocol.name} ignores "
                "every detection of a class that has no object in its image. That raises the "
                f"score. Give the images {ABSENT}, pass --image-labels, or use another protocol."
            )
    elif any(ABSENT in details for details in truths.images.details[:1]):
        yield (
            f"the images list {ABSENT}, as LVIS does, but {protocol.name} takes every class as "
            "labelled in every image. Pass --protocol lvis."
        )
    sides: dict[str, list[Truths | Detections]] = {
        "dropped": [truths, detections],
        "detections-dropped": [detections],
    }
    for side in sides.get(protocol.empty_shapes, []):
        if empty := int(is_empty(side).sum()):
            yield (
                f"{protocol.name} leaves out what has no area: "
                f"{counted(empty, 'object' if side is truths else 'detection')} here. To score "
                "them, pass --rule empty_shapes=counted."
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
