"""`detmap explain`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit


@click.command("explain", cls=Command)
@options.files
@click.option(
    "--from",
    "from_protocol",
    metavar="PROTOCOL",
    help="The protocol to start from. Default: coco.",
)
@click.option(
    "--to",
    "to_protocol",
    default="ultralytics",
    metavar="PROTOCOL",
    help="The protocol to end at. Default: ultralytics.",
)
@options.geometry
@options.as_json
@options.inputs
@options.threads
def command(gt: str, dt: str, as_json: bool, **settings: Any) -> None:
    """Show why two protocols give different mAPs.

    It changes one rule at a time, and gives the effect of each.
    """
    from detmap.analysis.explain import explain

    explanation = explain(gt, dt, **settings)
    emit(as_json, explanation.to_dict(), explanation.__str__)
