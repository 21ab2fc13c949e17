"""What users pickle, as plain data with a format version, so that no pickle names a class.

A value of a kind in `HOMES` becomes its fields under the kind's name. Those names and the fields'
names are the format. A class that moves needs only its line changed. To rename a kind or a field,
raise the version and add a step in migrations/.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

from detmap.errors import InputError
from detmap.migrations.rules import with_later_rules

FORMAT_VERSION = 1
KIND = "__kind__"
_KINDS = {
    "analysis.audit.result": "Audit ClassSizes IfFixed ImageSuspicion Issue",
    "analysis.diff.result": "ClassChange Difference ImageChange MetricChange SliceChange",
    "analysis.errors.calibration": "Calibration ScoreBin",
    "analysis.errors.costs": "ErrorCost",
    "analysis.errors.result": "Confusion DetectionRow ErrorAnalysis ImageRow",
    "analysis.explain": "ClassDelta Explanation Step",
    "analysis.fix.changes": "Fixed",
    "analysis.rank.result": "DataSetRow Leaderboard RankedRun",
    "analysis.thresholds.result": "ClassMean ClassPoint Point ThresholdChoice",
    "analysis.tuning.calibration": "CalibrationError FittedCalibration",
    "analysis.tuning.result": "Settings SurfacePoint Tuning",
    "ap.envelope": "Envelopes",
    "data": "Classes Detections Images Notice Remarks Truths",
    "evaluation.basis": "Basis",
    "evaluation.outcomes.confusion": "ConfusionMatrix",
    "evaluation.evaluation": "Evaluation",
    "evaluation.evaluator": "Evaluator",
    "evaluation.sources": "ReadInput",
    "geometry.keypoints": "Keypoints",
    "geometry.masks": "Masks",
    "geometry.points": "Points",
    "geometry.rotated": "Quads",
    "io.join.classes": "ClassJoin",
    "io.join.labels": "Labels",
    "io.load": "Written",
    "io.options": "InputOptions",
    "io.postprocessing": "Postprocessing",
    "io.records": "Header",
    "io.shapes.measure": "Measured",
    "matching.matches": "Matches",
    "migrations.dense_envelopes": "DenseEnvelopes",
    "protocols.rules": "Protocol",
    "scoring.accumulate": "Accumulated",
    "scoring.operating_point": "Choice",
    "scoring.reading": "JoinReading Reading SideReading",
    "scoring.result": "Result",
    "scoring.rows": "Bootstrap ClassRow Counts CountsRow OperatingPoint Row SliceRow Unlabelled",
    "scoring.targets": "Targets",
    "streaming.batches": "Side",
    "streaming.chunks": "Batch",
    "streaming.kept": "Kept",
    "streaming.known_truth": "KnownTruth",
    "streaming.running": "RunningRemarks",
    "streaming.sample": "Doubts",
    "streaming.shards": "Shard",
}
HOMES = {kind: f"detmap.{home}" for home, kinds in _KINDS.items() for kind in kinds.split()}


def class_of(kind: str) -> Any:
    return getattr(import_module(HOMES[kind]), kind)


def restore(version: int, data: Any) -> Any:
    """Pickles name this function and `blank`, so both must stay where they are."""
    if version > FORMAT_VERSION:
        raise InputError("this result was pickled by a later detmap.\nUpgrade detmap.")
    return rebuilt(data)


def blank(kind: str) -> Any:
    return object.__new__(class_of(kind))


def plain(value: Any) -> Any:
    if type(value) is dict:
        return {key: plain(inner) for key, inner in value.items()}
    if type(value) is tuple:
        return tuple(map(plain, value))
    # Other lists may be long, and hold users' own data.
    if type(value) is list and value and _kind_of(value[0]):
        return {KIND: "list", "items": list(map(plain, value))}
    if (kind := _kind_of(value)) is None:
        return value
    if kind == "Protocol":
        return {KIND: kind, "name": value.name} | value._settings()
    if isinstance(value, dict):
        return {KIND: kind} | plain(dict(value))
    names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
    return {KIND: kind} | {name: plain(getattr(value, name)) for name in names}


def rebuilt(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(rebuilt, value))
    if type(value) is not dict:
        return value
    if value.get(KIND) == "list":
        return list(map(rebuilt, value["items"]))
    parts = {key: rebuilt(inner) for key, inner in value.items()}
    kind = parts.pop(KIND, None)
    if kind == "Protocol":
        parts = with_later_rules(parts)
    return parts if kind is None else class_of(kind)(**parts)


def _kind_of(value: Any) -> str | None:
    """A user's subclass is stored as the class of ours that it extends."""
    ours = (kind for kind in type(value).__mro__ if HOMES.get(kind.__name__) == kind.__module__)
    return next((kind.__name__ for kind in ours), None)
