"""`detmap eval`."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit, say
from detmap.errors import InputError, import_extra, show

if TYPE_CHECKING:
    from detmap.result import Result


@click.command("eval", cls=Command)
@options.files
@options.protocol
@options.rules
@click.option(
    "--confidence",
    metavar="X|FILE",
    help="Report the operating point here, not at the best F1: a number, or a saved threshold.",
)
@options.as_json
@click.option("--csv", metavar="FILE", help="Write the per-class table.")
@click.option("--plots", metavar="DIR", help="Write the curves as PNG files.")
@click.option(
    "--fail-under",
    multiple=True,
    metavar="[METRIC=]X",
    help="Exit 1 if AP, or the named metric, is below X. May be repeated.",
)
@options.inputs
@options.threads
def command(
    gt: str,
    dt: str,
    as_json: bool,
    csv: str | None,
    plots: str | None,
    fail_under: tuple[str, ...],
    **settings: Any,
) -> None:
    """Score the detections DT against the ground truth GT."""
    from detmap.evaluation import evaluate

    gates = list(map(_gate, fail_under))
    if plots:
        import_extra("matplotlib", "plot")
    with suppress(TypeError, ValueError):
        settings["confidence"] = float(settings["confidence"])
    result = evaluate(gt, dt, **options.with_rules(settings))
    failures = [failure for gate in gates if (failure := _failure(result, *gate))]
    if csv:
        result.to_csv(csv)
    if plots:
        from detmap.plots import save_all

        save_all(result, plots)
    emit(as_json, result.to_dict(), result.__str__)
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
