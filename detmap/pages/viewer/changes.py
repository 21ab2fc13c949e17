"""The errors that one model makes and another does not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.data import Classes, Detections, Truths
from detmap.matching.matcher import find_matches
from detmap.pages.shared.marks import FALSE, among
from detmap.pages.viewer.query import Query
from detmap.pages.viewer.study import Study
from detmap.protocols.standard import COCO
from detmap.support.dtypes import Array, Floats2D

# False positives are often loose, so two of them need not overlap much to be the same mistake.
_SAME_PLACE = COCO.replace(
    iou_thresholds=0.25,
    area_ranges=[("all", 0, None)],
    max_detections=(),
    malformed_shapes="expected",
)
Parts = dict[int, Array]  # some rows of each model's marks


class Places(NamedTuple):
    image: Array  # in the study
    name: Array  # of the class
    boxes: Floats2D
    score: Array

    @classmethod
    def of(cls, study: Study, model: int, query: Query, rows: Array) -> Places:
        marks, detector = study.marks(model, query), study.detectors[model]
        codes = study.class_codes(marks.outcomes.matches.classes.names)
        image = detector.shared_image[marks.image[rows]]
        return cls(image, codes[marks.label[rows]], marks.boxes(rows), marks.scores(rows))


def same_places(study: Study, one: Places, other: Places) -> tuple[Array, Array]:
    """The positions in each of the boxes that coincide, one to one."""
    count = int(max(one.name.max(initial=0), other.name.max(initial=0))) + 1
    classes, no = Classes(list(range(count)), [""] * count), np.zeros(len(one.image), bool)
    truths = Truths(one.image, one.name, one.boxes, "xywh", no + 1.0, no, no, study.images, classes)
    matches = find_matches(
        truths, Detections(other.image, other.name, other.boxes, "xywh", other.score), _SAME_PLACE
    )
    hit = matches.hits[0] != 0
    return matches.partner[hit], matches.record[hit]


def changes(study: Study, query: Query, before: int, after: int) -> dict[str, Parts]:
    """Fixed: objects newly found, and false positives that are gone. Broken: the reverse."""
    old, new = study.marks(before, query), study.marks(after, query)
    false = [
        own.listed[among(own.outcome[own.listed], FALSE) & own.is_labelled(own.listed)]
        for own in (old, new)
    ]
    places = (
        Places.of(study, m, query, rows) for m, rows in zip((before, after), false, strict=True)
    )
    gone, added = map(np.delete, false, same_places(study, *places))

    _, was, now = np.intersect1d(
        old.outcomes.object_record,
        new.outcomes.object_record,
        assume_unique=True,
        return_indices=True,
    )
    asked = new.outcomes.asked[new.outcomes.objects.label[now]]
    was_missed, is_missed = old.outcomes.missed[was] & asked, new.outcomes.missed[now] & asked
    found, lost = (
        new.closest[now[was_missed & ~is_missed]],
        new.counted[now[is_missed & ~was_missed]],
    )
    return {
        "fixed": {after: np.sort(found), before: gone},
        "broken": {after: np.sort(np.append(added, lost))},
    }
