"""The errors that one model makes and another does not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.data import Classes, Detections, Truths
from detmap.evaluation.comparison import places_in
from detmap.evaluation.outcomes.vocabulary import FALSE_POSITIVES, Outcome, among
from detmap.matching.matcher import find_matches
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import Query
from detmap.protocols.standard import COCO
from detmap.support.dtypes import Array, Floats2D

# False positives are often loose, so two of them need not overlap much to be the same mistake.
_SAME_PLACE = COCO.replace(
    iou_thresholds=0.25,
    area_ranges=[("all", 0, None)],
    max_detections=(),
    malformed_shapes="expected",
)
Parts = dict[int, Array]  # some rows of each model's outcomes


class Places(NamedTuple):
    image: Array  # in the comparison
    label: Array
    boxes: Floats2D
    score: Array

    @classmethod
    def of(cls, content: Content, model: int, query: Query, rows: Array) -> Places:
        outcomes = content.outcomes(model, query)
        image = content.comparison.image_places[model][outcomes.image[rows]]
        label = _class_codes(content, outcomes.matches.classes)[outcomes.label[rows]]
        return cls(image, label, outcomes.boxes(rows), outcomes.scores(rows))


def _class_codes(content: Content, classes: Classes) -> Array:
    """The same for every model. It is 0 for a class that was not asked about."""
    return places_in(content.comparison.classes.ids, classes.ids) + 1


def _same_places(content: Content, one: Places, other: Places) -> tuple[Array, Array]:
    """The positions in each of the boxes that coincide, one to one."""
    count = int(max(one.label.max(initial=0), other.label.max(initial=0))) + 1
    classes, no = Classes(list(range(count)), [""] * count), np.zeros(len(one.image), bool)
    truths = Truths(
        one.image,
        one.label,
        one.boxes,
        "xywh",
        no + 1.0,
        no,
        no,
        content.comparison.images,
        classes,
    )
    matches = find_matches(
        truths, Detections(other.image, other.label, other.boxes, "xywh", other.score), _SAME_PLACE
    )
    hit = matches.hits[0] != 0
    return matches.partner[hit], matches.record[hit]


def changes(content: Content, query: Query, before: int, after: int) -> dict[str, Parts]:
    """Fixed: objects newly found, and false positives that are gone. Broken: the reverse."""
    old = content.outcomes(before, query)
    new = content.outcomes(after, query)
    false = [
        own.listed[among(own.table.outcome[own.listed], FALSE_POSITIVES)] for own in (old, new)
    ]
    places = (
        Places.of(content, model, query, rows)
        for model, rows in zip((before, after), false, strict=True)
    )
    gone, added = map(np.delete, false, _same_places(content, *places))

    _, was, now = np.intersect1d(
        old.matches.object_record,
        new.matches.object_record,
        assume_unique=True,
        return_indices=True,
    )
    was += old.detections
    now += new.detections
    asked = new.asked[new.label[now]]
    was_missed = (old.table.outcome[was] == Outcome.MISSED) & asked
    is_missed = (new.table.outcome[now] == Outcome.MISSED) & asked
    found = new.table.partner[now[was_missed & ~is_missed]]
    lost = now[is_missed & ~was_missed]
    return {
        "fixed": {after: np.sort(found), before: gone},
        "broken": {after: np.sort(np.append(added, lost))},
    }
