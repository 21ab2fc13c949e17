"""`detmap report`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit


@click.command("report", cls=Command)
@options.models
@click.option(
    "-o",
    "--out",
    default="report.html",
    metavar="FILE",
    help="The file to write. Default: report.html.",
)
@options.bootstrap(1000)
@options.slices
@options.confidence
@options.top
@options.as_json
@options.protocol
@options.rules
@options.inputs
@options.threads
def command(gt: str, dt: tuple[str, ...], out: str, as_json: bool, **settings: Any) -> None:
    """Write an HTML report on one model or several.

    With --images, it holds pictures of the worst images and the confusions.
    """
    from detmap.pages.report import report

    findings = report(gt, *dt, out=out, **settings)
    from detmap.support.display import as_text

    emit(
        as_json,
        {"path": out, "findings": findings},
        lambda: as_text([*findings, "", f"Wrote {out}."]),
    )
