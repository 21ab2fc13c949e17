"""All that a report or the viewer says of one model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from detmap.analysis.diff import Difference
from detmap.analysis.errors.analysis import ErrorAnalysis
from detmap.diagnostics.signs import of_high_cut
from detmap.errors import InputError
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.result import Result


class Model(NamedTuple):
    name: str
    result: Result
    cutoff: Cutoff  # the operating point
    errors: ErrorAnalysis
    difference: Difference | None  # from the first model
    doubts: list[str]  # about that difference

    @property
    def warnings(self) -> list[str]:
        cut = of_high_cut(self.cutoff.matches.score)
        return [*self.result.warnings, *self.errors.warnings, *cut, *self.doubts]


def model_names(models: Sequence[Any], labels: Sequence[str] | None) -> list[str]:
    names = _names(models) if labels is None else list(map(str, labels))
    if not models or len(set(names)) != len(models) or len(names) != len(models):
        raise InputError(
            "give the detections of at least one model, and a different label for each or for none."
        )
    return names


def file_name_of(source: Any) -> str | None:
    return Path(source).absolute().name if _is_path(source) else None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _names(models: Sequence[Any]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    paths = [
        Path(dt).absolute().parts if _is_path(dt) else (f"model {n + 1}",)
        for n, dt in enumerate(models)
    ]
    for length in range(1, max(map(len, paths), default=0) + 1):
        if len({parts[-length:] for parts in paths}) == len(set(paths)):
            names = ["/".join(parts[-length:]) for parts in paths]
            return [
                f"{name} ({n + 1})" if names.count(name) > 1 else name
                for n, name in enumerate(names)
            ]
    return []
