"""`detmap errors`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit
from detmap.errors import import_extra


@click.command("errors", cls=Command)
@options.files
@click.option(
    "--iou", type=float, metavar="T", help="The IoU that a true positive needs. Default: 0.5."
)
@options.confidence
@options.top
@click.option("--csv", metavar="DIR", help="Write a table each of images, detections and misses.")
@click.option(
    "--plots", metavar="DIR", help="Draw the costs, confusions and reliability as PNG files."
)
@options.as_json
@options.protocol
@options.limits
@options.inputs
@options.threads
def command(
    gt: str, dt: str, as_json: bool, csv: str | None, plots: str | None, **settings: Any
) -> None:
    """Show which kinds of error cost the most mAP.

    It also lists confused classes, possible label errors and the worst images.
    """
    from detmap.analysis.errors import find_errors

    if plots:
        import_extra("matplotlib", "plot")
    analysis = find_errors(gt, dt, **settings)
    if csv:
        analysis.to_csv(csv)
    if plots:
        from detmap.plots import save_all

        save_all(analysis, plots)
    emit(as_json, analysis.to_dict(), analysis.__str__)
