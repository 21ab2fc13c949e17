"""`detmap merge`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options, results
from detmap.cli.base import Command


@click.command("merge", cls=Command)
@click.argument("files", nargs=-1, required=True)
@results.options
@options.threads
def command(files: tuple[str, ...], **settings: Any) -> None:
    """Score files from --save-matches as one data set."""
    from detmap.evaluation.merge import merge

    output = results.Output(settings)
    output.deliver(merge(files, **settings))
