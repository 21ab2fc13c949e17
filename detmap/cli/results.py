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

_GATED = {"under": "AP", "over": "MR"}  # by default

options = together(
    confidence,
    bootstrap(None),
    slices,
    as_json,
    click.option("--csv", metavar="FILE", help="Write the per-class table."),
    click.option("--plots", metavar="DIR", help="Write the curves as PNG files."),
    click.option("--save-matches", metavar="FILE", help="Save the matches, for detmap merge."),
    click.option(
        "--fail-under",
        multiple=True,
        metavar="[METRIC=]X",
        help="Exit 1 if AP, or the named metric, is below X. May be repeated.",
    ),
    click.option(
        "--fail-over",
        multiple=True,
        metavar="[METRIC=]X",
        help="Exit 1 if MR, or the named metric, is above X. May be repeated.",
    ),
)


class Output:
    def __init__(self, settings: dict[str, Any]) -> None:
        """Take its own options out of `settings`, and check them before any slow work."""
        self.as_json, self.csv, self.plots = map(settings.pop, ("as_json", "csv", "plots"))
        self.gates = [_gate(side, text) for side in _GATED for text in settings.pop(f"fail_{side}")]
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


def _gate(side: str, text: str) -> tuple[str, str, float]:
    metric, _, number = text.rpartition("=")
    try:
        bound = float(number)
    except ValueError:
        bound = math.nan
    if not 0 <= bound <= 1:
        raise InputError(
            f"--fail-{side} is {show(text)}. Give a number from 0 to 1, as in 0.4 or AP50=0.6."
        )
    return side, metric.strip() or _GATED[side], bound


def _failure(result: Result, side: str, metric: str, bound: float) -> str | None:
    point = {name: result.operating_point[name] for name in ("precision", "recall", "f1")}
    pooled = {
        f"pooled_{name}": result.operating_point.pooled[name] for name in ("precision", "recall")
    }
    figures = result.metrics | point | pooled
    name = next((name for name in figures if name.lower() == metric.lower()), None)
    if name is None:
        raise InputError(
            f"--fail-{side} names {show(metric)}. Choose from {', '.join(figures)}, or add it with --metrics."
        )
    value = figures[name]
    if value is None:
        return f"{name} is undefined, so it cannot {'reach' if side == 'under' else 'stay within'} {bound:g}."
    # pycocotools' epsilon leaves a perfect score one bit short of 1.
    shortfall = bound - value if side == "under" else value - bound
    return f"{name} is {value:.6f}, {side} {bound:g}." if shortfall > 1e-12 else None
