"""`detmap predict`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit
from detmap.support.advice import command_line

_RUNNING = "out", "device", "batch_size", "size", "class_map", "threads"


def _pairs(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} has no value. Write it as in iou=0.6.")
        try:
            pairs[name] = json.loads(value.lower() if value in ("True", "False") else value)
        except (ValueError, RecursionError):
            pairs[name] = value
    return pairs


@click.command("predict", cls=Command)
@click.argument("model")
@click.argument("gt")
@click.option("-o", "--out", required=True, metavar="FILE", help="Write the detections here.")
@click.option("--device", metavar="NAME", help="As the library takes it: cpu, cuda, 0 or mps.")
@click.option(
    "--batch-size", type=int, default=1, metavar="N", help="How many images at once. Default: 1."
)
@click.option(
    "--size",
    "--imgsz",
    "--input-size",
    type=int,
    metavar="N",
    help="The model's input size, in pixels. Default: its own.",
)
@click.option(
    "--option",
    "model_options",
    multiple=True,
    callback=_pairs,
    metavar="NAME=VALUE",
    help="Pass this on to ultralytics' predict, or to from_pretrained. May be repeated.",
)
@options.as_json
@options.protocol
@options.rules
@options.chosen
@options.class_map
@options.labels
@options.threads
def command(model: str, gt: str, as_json: bool, **settings: Any) -> None:
    """Run MODEL on the images of the ground truth GT, write its detections, and score them.

    MODEL is whatever ultralytics loads, or a Hugging Face name or folder. Your own install of that
    library loads the weights and runs them, so give only weights that you trust. A run that was
    stopped goes on from where it was.
    """
    from detmap.predicting import predict

    with redirect_stdout(sys.stderr):  # whatever the library prints
        result = predict(model, gt, **settings)
    emit(as_json, result.to_dict(), result.__str__)
    seconds = result.basis.seconds_per_image
    speed = "" if seconds is None else f" The model took {1000 * seconds:,.0f} ms per image."
    scoring = {name: value for name, value in settings.items() if name not in _RUNNING}
    scoring["geometry"] = scoring["geometry"] or (result.settings["geometry"] == "obb" and "obb")
    view = command_line(["view", gt, settings["out"]], scoring)
    click.echo(f"\nWrote {settings['out']}.{speed} To see its mistakes:\n{view}", err=as_json)
