"""`detmap compare`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import CHECK_FAILED, Command, emit


@click.command("compare", cls=Command)
@options.files
@options.geometry
@options.rules
@options.as_json
@options.threads
def command(gt: str, dt: str, as_json: bool, threads: int | None, **rules: Any) -> None:
    """Check the numbers against pycocotools.

    It runs both on the same COCO files, and exits 1 unless they agree.
    """
    from detmap.analysis.reference import compare
    from detmap.protocols.standard import choose_protocol

    comparison = compare(gt, dt, choose_protocol("coco", **rules), threads)
    emit(as_json, comparison.to_dict(), comparison.__str__)
    if not comparison.agree:
        raise click.exceptions.Exit(CHECK_FAILED)
