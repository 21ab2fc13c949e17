"""Results that were pickled as objects, up to fe674c2. Their figures stay as they were stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap import stored
from detmap.data import Remarks
from detmap.evaluation.basis import Basis
from detmap.evaluation.outcomes.confusion import BACKGROUND, ConfusionMatrix
from detmap.evaluation.sources import NoShapes
from detmap.geometry.boxes import as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.migrations.rules import of_unmatched_past_limit
from detmap.protocols.standard import deviations
from detmap.scoring.operating_point import AS_GIVEN, Choice
from detmap.scoring.rows import ClassRow, Counts, OperatingPoint, SliceRow

_RENAMED = {
    "_accumulated": "accumulated",
    "_tallies": "accumulated",
    "_flags": "flags",
    "_ledger": "_outcomes",
    "_top": "top",
    "_places": "places",
}
_KINDS = "class", "localisation", "both", "duplicate", "background"
_OF_DETECTIONS = np.array([*_KINDS, "missed", "hit", "ignored"], object)
_OF_MISSES = np.array([*_KINDS, "unseen", "low score", "past limit"], object)


def upgrade(answer: Any, state: dict[str, Any]) -> None:
    state = {_RENAMED.get(name, name): value for name, value in state.items()}
    if point := state.get("operating_point"):
        state["operating_point"] = OperatingPoint(point, pooled=Counts(point["pooled"]))
    if "accumulated" in state:
        state["per_class"] = list(map(ClassRow, state["per_class"]))
        state["slices"] = state.get("slices") and list(map(SliceRow, state["slices"]))
        object.__setattr__(answer, "__class__", stored.class_of("Evaluation"))
        state["basis"] = _basis_of(state)
    elif "_outcomes" in state:
        state |= _of_errors(*map(state.pop, ("_outcomes", "_kinds", "_cells")))
    vars(answer).update(state)


def _basis_of(result: dict[str, Any]) -> Basis:
    protocol = result["accumulated"].protocol
    flags = result["flags"]
    point = result["operating_point"]
    warnings = result["warnings"] + (of_unmatched_past_limit(flags) if flags else [])
    of_rules = deviations(protocol)
    remarks = Remarks(warnings, [text for text in result["deviations"] if text not in of_rules])
    source = NoShapes("a result of an earlier detmap", "Evaluate its files again")
    basis = Basis(source, protocol, flags, remarks, is_aligned=False)
    if point.chosen_by == AS_GIVEN and point.confidence is not None:
        basis.given = Choice(point.confidence)
    return basis


def _of_errors(old: Any, kinds: Any, cells: Any) -> dict[str, Any]:
    classes = old.matches.classes
    asked = getattr(old, "asked", np.ones(len(classes), bool))
    rows = np.argsort(old.matches.record)
    members = np.flatnonzero(old.missed & asked[old.objects.label])
    tables = {
        "images": old.per_image,
        "detections": _detections(old, kinds, rows[asked[old.found.label[rows]]]),
        "missed": _missed(old, kinds, members[np.argsort(old.object_record[members])]),
    }
    return {
        "matrix": ConfusionMatrix([*classes.names, BACKGROUND], cells),
        "tables": tables,
        "overlap": old.matches.protocol._spec.overlap,
        "sized": old.objects.sized,
    }


def _detections(old: Any, kinds: Any, rows: Any) -> dict[str, Any]:
    names = np.array([*old.matches.classes.names, None], object)
    near = np.where(old.ignored[rows], -1, kinds.near[rows])
    return {
        "detection": old.matches.record[rows],
        **old.matches.images.columns(old.found.image[rows]),
        "class": names[old.found.label[rows]],
        "score": old.found.score[rows],
        **_boxes(old, old.found, rows),
        "outcome": _OF_DETECTIONS[np.where(old.ignored, -1, kinds.kind.astype(int))[rows]],
        "deployed": old.kept[rows],
        "object": np.append(old.object_record, -1)[near],
        "object_class": names[np.append(old.objects.label, -1)[near]],
        "iou": np.where(near < 0, np.nan, kinds.overlap[rows]),
    }


def _missed(old: Any, kinds: Any, rows: Any) -> dict[str, Any]:
    closest = kinds.claimant.copy()
    closest[old.partner[old.hit]] = np.flatnonzero(old.hit)
    crowded_out = kinds.past_limit >= 0
    closest = np.where(crowded_out, kinds.past_limit, closest)[rows]
    reason = np.where(crowded_out[rows], -1, np.append(kinds.kind, len(_KINDS))[closest])
    return {
        "object": old.object_record[rows],
        **old.matches.images.columns(old.objects.image[rows]),
        "class": np.array(old.matches.classes.names, object)[old.objects.label[rows]],
        **_boxes(old, old.objects, rows),
        "area": old.objects.area[rows] * (1 if old.objects.sized else np.nan),
        "reason": _OF_MISSES[reason],
        "detection": np.append(old.matches.record, -1)[closest],
        "score": np.append(old.found.score, np.nan)[closest],
    }


def _boxes(old: Any, side: Any, rows: Any) -> dict[str, Any]:
    boxes = as_xywh(side.boxes[rows], side.box_format) / (1 if old.objects.sized else NOMINAL_SIDE)
    return dict(zip("xywh", boxes.T, strict=True))
