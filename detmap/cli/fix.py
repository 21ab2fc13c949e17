"""`detmap fix`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit


@click.command("fix", cls=Command)
@click.argument("gt")
@click.argument("review")
@click.option(
    "-o",
    "--out",
    required=True,
    metavar="PATH",
    help="The file to write, or for YOLO and VOC a new folder.",
)
@options.as_json
@options.labels
def command(gt: str, review: str, as_json: bool, **settings: Any) -> None:
    """Write a copy of the labels GT, with the accepted fixes made.

    REVIEW is the list from audit --csv or the viewer's Labels page, with accept or reject in its
    column decision. GT is COCO, YOLO or VOC, and is never changed.
    """
    from detmap.analysis.fix import fix

    answer = fix(gt, review, **settings)
    emit(as_json, answer.to_dict(), answer.__str__)
