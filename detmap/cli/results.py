"""What `eval` and `merge` do with a result: print it, write it, and gate on it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import click

from detmap.cli.base import CHECK_FAILED, emit, say
from detmap.cli.options import as_json, bootstrap, confidence, slices, together
from detmap.errors import InputError, import_extra, show

if TYPE_CHECKING:
    from detmap.scoring.result import Result

options = together(
    confidence,
    bootstrap(None),
    slices,
    as_json,
    click.option("--csv", metavar="FILE", help="Write the per-class table."),
    click.option("--plots", metavar="DIR", help="Write the curves as PNG files."),
    click.option("--save-matches", metavar="FILE", help="Write the flags, for detmap merge."),
    click.option(
        "--fail-under",
        multiple=True,
        metavar="[METRIC=]X",
        help="Exit 1 if AP, or the named metric, is below X. May be repeated.",
    ),
)


class Output:
    def __init__(self, settings: dict[str, Any]) -> None:
        """Take its own options out of `settings`, and check them before any slow work."""
        self.as_json, self.csv, self.plots = map(settings.pop, ("as_json", "csv", "plots"))
        self.gates = list(map(_gate, settings.pop("fail_under")))
        if self.plots:
            import_extra("matplotlib", "plot")

    def deliver(self, result: Result) -> None:
        failures = [failure for gate in self.gates if (failure := _failure(result, *gate))]
        if self.csv:
            result.to_csv(self.csv)
        if self.plots:
            from detmap.plots import save_all

            save_all(result, self.plots)
        emit(self.as_json, result.to_dict(), result.__str__)
        for failure in failures:
            say("failed", failure)
        if failures:
            raise click.exceptions.Exit(CHECK_FAILED)


def _gate(text: str) -> tuple[str, float]:
    metric, _, number = text.rpartition("=")
    try:
        floor = float(number)
    except ValueError:
        floor = math.nan
    if not 0 <= floor <= 1:
        raise InputError(
            f"--fail-under is {show(text)}. Give a number from 0 to 1, as in 0.4 or AP50=0.6."
        )
    return metric.strip() or "AP", floor


def _failure(result: Result, metric: str, floor: float) -> str | None:
    point = {name: result.operating_point[name] for name in ("precision", "recall", "f1")}
    pooled = {
        f"pooled_{name}": result.operating_point.pooled[name] for name in ("precision", "recall")
    }
    figures = result.metrics | point | pooled
    name = next((name for name in figures if name.lower() == metric.lower()), None)
    if name is None:
        raise InputError(f"--fail-under names {show(metric)}. Choose from {', '.join(figures)}.")
    value = figures[name]
    if value is None:
        return f"{name} is undefined, so it cannot reach {floor:g}."
    # pycocotools' epsilon leaves a perfect score one bit short of 1.
    return f"{name} is {value:.6f}, under {floor:g}." if value < floor - 1e-12 else None
