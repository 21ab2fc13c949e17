"""The paths that unversioned pickles name. Importing one gives a module that finds today's classes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

_MODULES = {
    f"detmap.{name}"
    for name in (
        *("evaluator", "figures", "io.lookup", "matches", "ranking", "result", "shards"),
        *("tallies", "targets", "analysis.ledger"),
        *("analysis.confusion", "analysis.difference", "analysis.error_analysis"),
        *("analysis.error_kinds", "analysis.error_tables", "analysis.explanation"),
        *("analysis.outcomes", "analysis.threshold_choice", "api", "api.evaluator"),
        *("auditing", "auditing.result", "tuning", "tuning.calibration", "tuning.result"),
    )
}
_RENAMED = {"ClassFigures": "ClassRow", "Figures": "Row", "Tallies": "Accumulated"}
_STILL_PICKLED = {
    "Bits": "detmap.ap.envelope",
    "ClassScores": "detmap.ap.per_class",
    "Ranking": "detmap.ap.envelope",
}
# Only their fields are wanted, by results.py or evaluators.py.
_TAKEN_APART = "Kinds", "KnownTruth", "Ledger", "Lookup", "Outcomes", "Shard"
_UNUSED = "Choices", "ConfidenceCurves"


def forwarding(old: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that has lost classes."""

    def find(name: str) -> Any:
        kind = _RENAMED.get(name, name)
        if (old, kind) == ("detmap.ranking", "Envelopes"):
            kind = "DenseEnvelopes"
        if kind in _TAKEN_APART or (old == "detmap.io.lookup" and not kind.startswith("__")):
            return SimpleNamespace
        if kind in _UNUSED:
            return _Unused
        if kind in _STILL_PICKLED:
            return getattr(import_module(_STILL_PICKLED[kind]), kind)
        if old in _MODULES and kind in (stored := import_module("detmap.stored")).HOMES:
            return stored.class_of(kind)
        raise AttributeError(f"module {old!r} has no attribute {name!r}")

    return find


class _Unused:
    def __new__(cls, *_: Any) -> _Unused:
        return super().__new__(cls)


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def install() -> None:
    sys.meta_path.append(_Finder())
