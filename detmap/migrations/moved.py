"""The old paths that users' pickles name. Importing one gives a module that forwards to the new."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

# None stands for the insides of an unversioned Evaluator, which streaming/state.py takes apart.
_MODULES = {
    "detmap.analysis.confusion": "detmap.evaluation.confusion",
    "detmap.analysis.difference": "detmap.analysis.diff",
    "detmap.analysis.error_analysis": "detmap.analysis.errors.analysis",
    "detmap.analysis.error_kinds": "detmap.analysis.errors.kinds",
    "detmap.analysis.error_tables": "detmap.analysis.errors.tables",
    "detmap.analysis.explanation": "detmap.analysis.explain",
    "detmap.analysis.outcomes": "detmap.evaluation.outcomes",
    "detmap.analysis.threshold_choice": "detmap.analysis.thresholds.result",
    "detmap.api": None,
    "detmap.api.evaluator": "detmap.evaluation.evaluator",
    "detmap.auditing": None,
    "detmap.auditing.result": "detmap.analysis.audit.result",
    "detmap.tuning": None,
    "detmap.tuning.calibration": "detmap.analysis.tuning.calibration",
    "detmap.tuning.result": "detmap.analysis.tuning.result",
    "detmap.analysis.ledger": "detmap.evaluation.outcomes",
    "detmap.ap": "detmap.ap.per_class",
    "detmap.evaluator": "detmap.evaluation.evaluator",
    "detmap.figures": "detmap.scoring.rows",
    "detmap.io.lookup": None,
    "detmap.matches": "detmap.matching.matches",
    "detmap.ranking": "detmap.ap.envelope",
    "detmap.result": "detmap.scoring.result",
    "detmap.shards": None,
    "detmap.streaming": None,
    "detmap.tallies": "detmap.scoring.accumulate",
    "detmap.targets": "detmap.scoring.targets",
}
_NOW_PACKAGES = "detmap.ap", "detmap.streaming"  # lower-case names in them are their modules
_CLASSES = {
    "ClassFigures": "ClassRow",
    "Figures": "Row",
    "Ledger": "Outcomes",
    "Tallies": "Accumulated",
}
FIELDS = {"_ledger": "_outcomes", "_tallies": "_accumulated"}


def forwarding(old: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that moved."""

    def find(name: str) -> Any:
        if name.startswith("__") or (old in _NOW_PACKAGES and name.islower()):
            raise AttributeError(f"module {old!r} has no attribute {name!r}")
        new = "detmap.migrations.dense_envelopes" if name == "Envelopes" else _MODULES[old]
        return getattr(import_module(new), _CLASSES.get(name, name)) if new else SimpleNamespace

    return find


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def install() -> None:
    sys.meta_path.append(_Finder())
