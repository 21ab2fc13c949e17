"""Each command's JSON document as a pydantic model, derived from the types that make it."""

from __future__ import annotations

import operator
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from detmap.analysis.audit import Audit
from detmap.analysis.audit.result import Issue
from detmap.analysis.diff import Difference
from detmap.analysis.diff.result import Regression
from detmap.analysis.errors import ErrorAnalysis
from detmap.analysis.errors.result import DetectionRow
from detmap.analysis.explain import Explanation
from detmap.analysis.fix import Fixed
from detmap.analysis.rank import Leaderboard
from detmap.analysis.reference import ReferenceCheck
from detmap.analysis.thresholds.result import ThresholdChoice
from detmap.analysis.tuning import Tuning
from detmap.protocols import Protocol
from detmap.protocols.conditions import Subset
from detmap.scoring.result import Result
from detmap.scoring.rows import OnRequest, Row

_EXACT = ConfigDict(extra="forbid", strict=True)


def _model(name: str, hints: dict[str, Any]) -> type[BaseModel]:
    described: dict[str, Any] = {
        key: (_described(hint), None if get_origin(hint) is Annotated else ...)
        for key, hint in hints.items()
    }
    return create_model(name, __config__=_EXACT, **described)


def _hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, localns={"Subset": Subset}, include_extras=True)
    internal = getattr(kind, "_INTERNAL", ())
    return {key: hint for key, hint in hints.items() if key[0] != "_" and key not in internal}


@cache
def _described(hint: Any) -> Any:
    """The same type, with a model in place of each kind of row."""
    origin = get_origin(hint)
    if origin in (UnionType, Union):
        return reduce(operator.or_, map(_described, get_args(hint)))
    if origin in (list, Annotated):
        inner = _described(get_args(hint)[0])
        return origin[inner] if origin is list else inner
    if origin is dict:
        key, value = get_args(hint)
        return origin[key, _described(value)]
    if origin is None and isinstance(hint, type) and issubclass(hint, Row):
        return _model(
            hint.__name__, _hints(hint) | ({"class": str} if hint in (DetectionRow, Issue) else {})
        )
    return hint


def _document(kind: type, /, **more: Any) -> type[BaseModel]:
    versions = {"format_version": Literal[1], "detmap_version": str}
    return _model(kind.__name__, versions | _hints(kind) | more)


_SUBSET: Any = _model("Subset", _hints(Subset))
_RULES = _hints(Protocol) | {
    "area_ranges": list[tuple[str, float, float | None]],
    "subsets": list[_SUBSET],
}
_SETTINGS = _model("Settings", {rule: hint for rule, hint in _RULES.items() if rule != "name"})
_MATRIX = {"labels": list[str], "matrix": list[list[int]] | None, "cells": list[list[int]]}
_RESULT = _document(Result, settings=_SETTINGS)

DOCUMENTS = {
    "audit": _document(Audit),
    "compare": _document(ReferenceCheck),
    "convert": _model("Converted", {"gt": str, "dt": OnRequest[str]}),
    "diff": _document(
        Difference,
        regression=OnRequest[bool],
        regressions=OnRequest[list[Regression]],
        tolerance=OnRequest[float],
    ),
    "errors": _document(ErrorAnalysis, confusion=_model("ConfusionMatrix", _MATRIX)),
    "eval": _RESULT,
    "explain": _document(Explanation, note=str),
    "fix": _document(Fixed),
    "merge": _RESULT,
    "predict": _RESULT,
    "rank": _document(Leaderboard),
    "report": _model("Report", {"path": str, "findings": list[str]}),
    "threshold": _document(ThresholdChoice, kind=Literal["threshold"]),
    "tune": _document(Tuning, kind=Literal["settings"]),
    "warmup": _model("Warmup", {"kernels": int, "cache": str, "seconds": float}),
}
