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
    help="The folder for gt.json and dt.json. For GT alone, it may be a .json file.",
)
@options.as_json
@options.inputs
@options.threads
def command(gt: str, dt: str | None, as_json: bool, **settings: Any) -> None:
    """Write the boxes of any format as COCO JSON."""
    from detmap.evaluation.convert import convert

    paths = list(map(str, convert(gt, dt, **settings)))
    emit(
        as_json,
        dict(zip(("gt", "dt"), paths, strict=False)),
        lambda: f"Wrote {' and '.join(paths)}.",
    )
