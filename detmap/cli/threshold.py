"""`detmap threshold`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit, say


def _number(flag: str, metavar: str, help: str) -> options.Decorator:
    return click.option(flag, type=float, metavar=metavar, help=help)


@click.command("threshold", cls=Command)
@click.argument("gt")
@click.argument("dt", required=False)
@options.goal
@_number(
    "--min-sensitivity", "S", "The least share of the images with a class in which it is found."
)
@_number("--min-specificity", "S", "The least share of the images without a class that are passed.")
@_number("--max-false-alarms", "S", "The largest share of the empty images to have any detection.")
@click.option("--metric", metavar="NAME", help="Count best: take the least MAE, RMSE or bias.")
@_number("--prevalence", "S", "The share of images that will hold an object. Default: this data's.")
@_number("--miss-cost", "C", "The cost of missing a class in an image. Take the least cost.")
@_number("--false-alarm-cost", "C", "The cost of a false alarm in an image. Default: 1.")
@click.option(
    "--assurance",
    type=float,
    metavar="A",
    help="The chance that the targets hold on new data, such as 0.95.",
)
@click.option("--per-class", is_flag=True, help="Choose a threshold for each class.")
@click.option(
    "--iou",
    type=float,
    metavar="T",
    help="The IoU that a true positive needs. Default: 0.5.",
)
@click.option("-o", "--save", metavar="FILE", help="Save the choice for eval --confidence.")
@options.groups
@options.protocol
@options.limits
@options.as_json
@options.inputs
@options.threads
def command(gt: str, dt: str | None, as_json: bool, save: str | None, **settings: Any) -> None:
    """Choose the confidence threshold to deploy at.

    It takes the best F1, unless you give targets. A file of saved matches stands for both GT and DT.
    """
    from detmap.analysis.thresholds import threshold

    choice = threshold(gt, dt, **settings)
    if save:
        choice.save(save)
    emit(as_json, choice.to_dict(), choice.__str__)
    if not choice.met:
        say("failed", choice.shortfall)
        raise click.exceptions.Exit(CHECK_FAILED)
