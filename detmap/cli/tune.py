"""`detmap tune`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit, say
from detmap.errors import import_extra


@click.command("tune", cls=Command)
@options.files
@click.option(
    "--metric",
    metavar="NAME",
    help="What to raise: F1, AP, AP50 and so on. Default: the targets, or AP.",
)
@options.goal
@click.option(
    "--calibrate", is_flag=True, help="Put the calibration of the scores in the settings."
)
@click.option(
    "-o", "--save", metavar="FILE", help="Save the settings, for any command's --settings."
)
@click.option(
    "--plots", metavar="DIR", help="Draw the figure at every setting tried, as a PNG file."
)
@options.bootstrap(1000)
@options.as_json
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(
    gt: str, dt: str, as_json: bool, save: str | None, plots: str | None, **settings: Any
) -> None:
    """Find the best NMS settings to deploy with.

    It searches the NMS IoU, the limit per image and the confidence threshold.
    Save DT with loose NMS or none. A gain is claimed only if it holds on images left out.
    """
    from detmap.analysis.tuning import tune

    if plots:
        import_extra("matplotlib", "plot")
    tuning = tune(gt, dt, **settings)
    if save:
        tuning.save(save)
    if plots:
        from detmap.plots import save_all

        save_all(tuning, plots)
    emit(as_json, tuning.to_dict(), tuning.__str__)
    if not tuning.met:
        say("failed", "no settings meet the targets. The closest are shown.")
        raise click.exceptions.Exit(CHECK_FAILED)
