"""`Outcomes` as columns, for a data frame or a CSV file."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from detmap.evaluation.outcomes.vocabulary import NONE, Outcome, in_words
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.support.checks import check_choice
from detmap.support.dtypes import Array

if TYPE_CHECKING:
    from detmap.evaluation.outcomes import Outcomes


def columns_of(outcomes: Outcomes, table: str) -> dict[str, Array]:
    check_choice(table, ("detections", "objects", "missed", "images"), "table")
    if table == "images":
        return images(outcomes)
    matches = outcomes.matches
    if table == "detections":
        rows = np.argsort(matches.record)
        return detections(outcomes, rows[outcomes.asked[matches.label[rows]]])
    rows = outcomes.detections + np.argsort(matches.object_record)
    rows = rows[outcomes.asked[outcomes.label[rows]]]
    if table == "objects":
        return objects(outcomes, rows)
    columns = objects(outcomes, rows[outcomes.table.outcome[rows] == Outcome.MISSED])
    return {name: columns[name] for name in columns if name not in _NOT_OF_MISSES}


_NOT_OF_MISSES = "outcome", "detection_class", "iou"


def images(outcomes: Outcomes) -> dict[str, Array]:
    tally = outcomes.by_image
    named = outcomes.matches.images.columns(np.arange(len(tally.tp)))
    return named | tally._asdict() | {"fn": tally.fn, "errors": tally.errors}


def detections(outcomes: Outcomes, rows: Array) -> dict[str, Array]:
    outcome, _, partner, overlap = outcomes.table
    return {
        "detection": records(outcomes, rows),
        **outcomes.matches.images.columns(outcomes.image[rows]),
        "class": class_names(outcomes, rows),
        "score": outcomes.scores(rows),
        **box_columns(outcomes, rows),
        "outcome": in_words(outcome[rows]),
        "deployed": outcomes.confident[rows] & (outcome[rows] != Outcome.IGNORED),
        "object": records(outcomes, partner[rows]),
        "object_class": class_names(outcomes, partner[rows]),
        "iou": overlap[rows],
    }


def objects(outcomes: Outcomes, rows: Array) -> dict[str, Array]:
    outcome, reason, partner, overlap = outcomes.table
    truths = outcomes.overlaps.objects
    reasons = in_words(reason[rows])
    reasons[outcome[rows] != Outcome.MISSED] = None
    return {
        "object": records(outcomes, rows),
        **outcomes.matches.images.columns(outcomes.image[rows]),
        "class": class_names(outcomes, rows),
        **box_columns(outcomes, rows),
        "area": truths.area[rows - outcomes.detections] * (1 if truths.sized else np.nan),
        "outcome": in_words(outcome[rows]),
        "reason": reasons,
        "detection": records(outcomes, partner[rows]),
        "detection_class": class_names(outcomes, partner[rows]),
        "score": outcomes.scores(partner[rows]),
        "iou": overlap[rows],
    }


def records(outcomes: Outcomes, rows: Array) -> Array:
    """Each row's place in its source. NONE stays so."""
    matches = outcomes.matches
    return np.asarray(np.concatenate([matches.record, matches.object_record, [NONE]])[rows])


def class_names(outcomes: Outcomes, rows: Array) -> Array:
    """None for NONE."""
    names = np.array([*outcomes.class_names, None], object)
    return np.asarray(names[np.append(outcomes.label, NONE)[rows]])


def box_columns(outcomes: Outcomes, rows: Array) -> dict[str, Array]:
    unit = 1 if outcomes.overlaps.objects.sized else NOMINAL_SIDE
    return dict(zip("xywh", outcomes.boxes(rows).T / unit, strict=True))
