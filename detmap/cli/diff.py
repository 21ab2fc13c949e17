"""`detmap diff`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit, say


@click.command("diff", cls=Command)
@click.argument("gt")
@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--metric",
    metavar="NAME",
    help="AP, AP50, APs, MR and so on. Default: the protocol's headline.",
)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 if B is worse beyond chance, and by more than the tolerance.",
)
@click.option(
    "--tolerance", type=float, metavar="X", help="The drop to allow, as in 0.005. Default: 0."
)
@options.bootstrap(1000)
@options.confidence
@options.top
@options.as_json
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(
    gt: str,
    a: str,
    b: str | None,
    as_json: bool,
    fail_on_regression: bool,
    tolerance: float | None,
    **settings: Any,
) -> None:
    """Tell whether the detections B are really better than A.

    Two files of saved matches need no GT.
    """
    from detmap.analysis.diff import diff
    from detmap.support.checks import check_share

    if tolerance is not None and not fail_on_regression:
        raise click.UsageError("--tolerance is for --fail-on-regression. Pass both.")
    check_share(tolerance := tolerance or 0.0, "--tolerance")
    difference = diff(gt, a, b, **settings)
    failed = fail_on_regression and difference.is_regression(tolerance)
    gate = {"regression": failed, "tolerance": tolerance} if fail_on_regression else {}
    emit(as_json, difference.to_dict() | gate, difference.__str__)
    higher_is_better = not difference.metric.startswith(("MR", "oLRP"))
    loss, verb = (-difference.delta, "fell") if higher_is_better else (difference.delta, "rose")
    drop = f"{difference.metric} {verb} by {loss:.6f}, more than the tolerance of {tolerance:g}"
    if failed:
        say("failed", f"{drop}.")
        raise click.exceptions.Exit(CHECK_FAILED)
    if fail_on_regression and loss > tolerance + 1e-12:
        say(
            "warning",
            f"{drop}, but chance could explain it, so the check passes. Score more images to tell.",
        )
