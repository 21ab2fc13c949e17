"""A row per detection, and a row per missed object."""

from __future__ import annotations

import numpy as np

from detmap.analysis.errors.kinds import IGNORED, KINDS, MISSED, Kinds
from detmap.evaluation.outcomes import Outcomes
from detmap.scoring.rows import Kind, OnRequest, Row
from detmap.support import export
from detmap.support.dtypes import Array

_OUTCOMES = np.array([*KINDS, "hit", "ignored"], object)


class ImageRow(Row):
    image_id: int | str
    file_name: str
    objects: int
    tp: int
    fp: int
    fn: int
    errors: int  # fp + fn - unlabelled
    unlabelled: OnRequest[int]  # of the false positives, those in classes that have no objects


class DetectionRow(Row):
    """Its class is `row["class"]`, since that word cannot be an attribute."""

    detection: int
    image_id: int | str
    file_name: str
    score: float
    x: float
    y: float
    w: float
    h: float
    outcome: str
    deployed: bool
    object: int
    object_class: str | None
    iou: float | None


def as_rows(kind: type[Kind], columns: export.Columns) -> list[Kind]:
    return kind.from_columns({name: export.as_list(column) for name, column in columns.items()})


def detections(outcomes: Outcomes, kinds: Kinds, rows: Array) -> dict[str, Array]:
    found, ignored = outcomes.found, outcomes.ignored[rows]
    near = np.where(ignored, -1, kinds.near[rows])
    return {
        "detection": outcomes.matches.record[rows],
        **outcomes.image_columns(found.image[rows]),
        "class": outcomes.class_names(found.label[rows]),
        "score": found.score[rows],
        **outcomes.box_columns(found, rows),
        "outcome": _OUTCOMES[np.where(ignored, IGNORED, kinds.kind[rows])],
        "deployed": outcomes.kept[rows],
        "object": np.append(outcomes.object_record, -1)[near],
        "object_class": outcomes.class_names(np.append(outcomes.objects.label, -1)[near]),
        "iou": np.where(near < 0, np.nan, kinds.overlap[rows]),
    }


def missed(outcomes: Outcomes, kinds: Kinds) -> dict[str, Array]:
    rows = np.flatnonzero(outcomes.missed & outcomes.asked[outcomes.objects.label])
    closest, crowded_out = kinds.closest(outcomes), kinds.past_limit >= 0
    rows = rows[np.argsort(outcomes.object_record[rows])]
    reasons = np.array([*KINDS[:MISSED], "unseen", "low score", "past limit"], object)
    return {
        "object": outcomes.object_record[rows],
        **outcomes.image_columns(outcomes.objects.image[rows]),
        "class": outcomes.class_names(outcomes.objects.label[rows]),
        **outcomes.box_columns(outcomes.objects, rows),
        "area": outcomes.objects.area[rows]
        if outcomes.objects.sized
        else np.full(len(rows), np.nan),
        "reason": reasons[
            np.where(crowded_out, IGNORED, np.append(kinds.kind, MISSED)[closest])[rows]
        ],
        "detection": np.append(outcomes.matches.record, -1)[closest[rows]],
        "score": np.append(outcomes.found.score, np.nan)[closest[rows]],
    }
