"""`detmap convert`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit


@click.command("convert", cls=Command)
@click.argument("gt")
@click.argument("dt", required=False)
@click.option(
    "-o",
    "--out",
    required=True,
    metavar="DIR",
    help="The folder to write. For COCO ground truth alone, it may be a .json file.",
)
@click.option(
    "--to",
    type=click.Choice(["coco", "yolo", "voc"], case_sensitive=False),
    default="coco",
    help="The format to write. Default: coco.",
)
@options.geometry
@options.as_json
@options.inputs
@options.threads
def command(gt: str, dt: str | None, as_json: bool, **settings: Any) -> None:
    """Write any format as COCO, YOLO or VOC, with all that it can hold."""
    from detmap.evaluation.convert import convert

    paths = list(map(str, convert(gt, dt, **settings)))
    emit(
        as_json,
        dict(zip(("gt", "dt"), paths, strict=False)),
        lambda: f"Wrote {' and '.join(paths)}.",
    )
