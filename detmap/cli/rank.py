"""`detmap rank`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command
from detmap.cli.results.styles import Style, style_options
from detmap.errors import import_extra


@click.command("rank", cls=Command)
@click.argument("gt")
@click.argument("dt", nargs=-1)
@options.many("--labels", str, "NAME", "What to call each run. Default: its file.")
@click.option("--metric", metavar="NAME", help="What to rank by. Default: the protocol's headline.")
@click.option("--plots", metavar="DIR", help="Draw the runs, in the order given, as a PNG file.")
@options.bootstrap(1000)
@options.confidence
@style_options
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(gt: str, dt: tuple[str, ...], plots: str | None, **settings: Any) -> None:
    """Put runs in order, and say which cannot be told from the best.

    Each DT is a run's detections, or a quoted pattern such as 'runs/*.json'. Saved matches need no
    GT. For several data sets, give only their YAML file: docs/ranking.md.
    """
    from detmap.analysis.rank import rank

    style = Style.taken_from(settings)
    if plots:
        import_extra("matplotlib", "plot")
    board = rank(gt, *dt, **settings)
    if plots:
        from detmap.plots import save_all

        save_all(board, plots)
    style.show(board)
