"""`detmap audit`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options
from detmap.cli.base import Command, emit


@click.command("audit", cls=Command)
@click.argument("gt")
@click.argument("dt", nargs=-1)
@click.option("--csv", metavar="FILE", help="Write every issue, as a list to review.")
@options.top
@click.option("--seed", type=int, default=0, metavar="N", help="The random seed. Default: 0.")
@options.as_json
@options.inputs
@options.threads
def command(gt: str, dt: tuple[str, ...], csv: str | None, as_json: bool, **settings: Any) -> None:
    """Find wrong labels in the ground truth GT.

    With models' detections DT, it also ranks missing, misplaced, spurious and wrong-class labels.
    GT is never changed.
    """
    from detmap.analysis.audit import audit

    answer = audit(gt, *dt, **settings)
    if csv:
        answer.to_csv(csv)
    emit(as_json, answer.to_dict(), answer.__str__)
