"""`detmap diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, say
from detmap.cli.results.styles import Style, style_options

if TYPE_CHECKING:
    from detmap.analysis.diff import Difference


@click.command("diff", cls=Command)
@click.argument("gt")
@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--metric",
    multiple=True,
    metavar="NAME",
    help="AP, AP50, MR, recall@P0.9 and so on. May be repeated. Default: the protocol's headline.",
)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit 1 if B is worse beyond chance, and by more than the tolerance, in the whole or in any "
    "class or slice.",
)
@click.option(
    "--tolerance", type=float, metavar="X", help="The drop to allow, as in 0.005. Default: 0."
)
@click.option("--whole-only", is_flag=True, help="Let only the whole fail that check.")
@options.slices
@options.bootstrap(1000)
@options.confidence
@options.top
@style_options
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(
    gt: str,
    a: str,
    b: str | None,
    fail_on_regression: bool,
    tolerance: float | None,
    whole_only: bool,
    **settings: Any,
) -> None:
    """Tell whether the detections B are really better than A.

    Two files of saved matches need no GT.
    """
    from detmap.analysis.diff import diff
    from detmap.protocols.kinds import kind_named, kind_of_metric
    from detmap.support.checks import check_share

    style = Style.taken_from(settings)
    if (tolerance is not None or whole_only) and not fail_on_regression:
        flag = "--whole-only" if whole_only else "--tolerance"
        raise click.UsageError(f"{flag} is for --fail-on-regression. Pass both.")
    tolerance = tolerance or 0.0
    kinds = [kind_named(kind_of_metric(name)) for name in settings["metric"] or ["AP"]]
    if not 1 < tolerance < min(kind.highest for kind in kinds):
        check_share(tolerance, "--tolerance")
    difference = diff(gt, a, b, **settings)
    if fail_on_regression:
        _gate(difference, style, tolerance, whole_only=whole_only)
    else:
        style.show(difference)


def _gate(difference: Difference, style: Style, tolerance: float, *, whole_only: bool) -> None:
    regressions = difference.regressions(tolerance, whole_only=whole_only)
    failures = [own.sentence() for own in regressions]
    verdict = (
        f"Failed: {'; '.join(failures)}." if failures else "Passed: no regression beyond chance."
    )
    style.show(
        difference, verdict, regression=bool(failures), regressions=regressions, tolerance=tolerance
    )
    beyond = f"more than the tolerance of {tolerance:g}"
    for failure in failures:
        say("failed", f"{failure}, {beyond}.")
    if failures:
        raise click.exceptions.Exit(CHECK_FAILED)
    for change in difference._changes():
        if change.loss(change.delta) > tolerance + 1e-12:
            verb = "fell" if change.delta < 0 else "rose"
            say(
                "warning",
                f"{change.metric} {verb} by {abs(change.delta):.6f}, {beyond}, but chance could "
                "explain it, so the check passes. Score more images to tell.",
            )
