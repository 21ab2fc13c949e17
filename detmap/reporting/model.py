"""All that a report knows of one model."""

from __future__ import annotations

from typing import NamedTuple

from detmap.analysis.difference import Difference
from detmap.analysis.error_analysis import ErrorAnalysis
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
        return [*self.result.warnings, *self.errors.warnings, *self.doubts]
