"""A row per detection, and a row per missed object."""

from __future__ import annotations

import numpy as np

from detmap.analysis.error_kinds import IGNORED, KINDS, MISSED, Kinds
from detmap.analysis.outcomes import Ledger
from detmap.scoring.rows import Figures
from detmap.support import export
from detmap.support.dtypes import Array

_OUTCOMES = np.array([*KINDS, "hit", "ignored"], object)


def as_rows(sheet: export.Sheet) -> list[Figures]:
    """NaN becomes None, as JSON needs."""
    rows = zip(*(column.tolist() for column in sheet.values()), strict=True)
    return [
        Figures(zip(sheet, (None if cell != cell else cell for cell in row), strict=True))
        for row in rows
    ]


def detections(ledger: Ledger, kinds: Kinds, rows: Array) -> dict[str, Array]:
    found, ignored = ledger.found, ledger.ignored[rows]
    near = np.where(ignored, -1, kinds.near[rows])
    return {
        "detection": ledger.matches.record[rows],
        **ledger.image_columns(found.image[rows]),
        "class": ledger.class_names(found.label[rows]),
        "score": found.score[rows],
        **ledger.box_columns(found, rows),
        "outcome": _OUTCOMES[np.where(ignored, IGNORED, kinds.kind[rows])],
        "deployed": ledger.kept[rows],
        "object": np.append(ledger.object_record, -1)[near],
        "object_class": ledger.class_names(np.append(ledger.objects.label, -1)[near]),
        "iou": np.where(near < 0, np.nan, kinds.overlap[rows]),
    }


def missed(ledger: Ledger, kinds: Kinds) -> dict[str, Array]:
    rows, closest, crowded_out = (
        np.flatnonzero(ledger.missed),
        kinds.claimant.copy(),
        kinds.past_limit >= 0,
    )
    closest[ledger.partner[ledger.hit]] = np.flatnonzero(ledger.hit)
    closest[crowded_out] = kinds.past_limit[crowded_out]
    rows = rows[np.argsort(ledger.object_record[rows])]
    reasons = np.array([*KINDS[:MISSED], "unseen", "low score", "past limit"], object)
    return {
        "object": ledger.object_record[rows],
        **ledger.image_columns(ledger.objects.image[rows]),
        "class": ledger.class_names(ledger.objects.label[rows]),
        **ledger.box_columns(ledger.objects, rows),
        "area": ledger.objects.area[rows] if ledger.objects.sized else np.full(len(rows), np.nan),
        "reason": reasons[
            np.where(crowded_out, IGNORED, np.append(kinds.kind, MISSED)[closest])[rows]
        ],
        "detection": np.append(ledger.matches.record, -1)[closest[rows]],
        "score": np.append(ledger.found.score, np.nan)[closest[rows]],
    }
