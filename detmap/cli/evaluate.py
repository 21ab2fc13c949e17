"""`detmap eval`."""

from __future__ import annotations

from typing import Any

import click

from detmap.cli import options, results
from detmap.cli.base import Command


@click.command("eval", cls=Command)
@options.files
@options.protocol
@options.rules
@results.options
@options.inputs
@options.threads
@click.option("--dask", "on_dask", is_flag=True, help="Score on a local Dask cluster.")
@click.option("--scheduler", metavar="ADDRESS", help="Score on the Dask cluster at this address.")
@click.option("--save-protocol", metavar="FILE", help="Write the rules in force, as YAML or JSON.")
def command(
    gt: str,
    dt: str,
    save_protocol: str | None,
    on_dask: bool,
    scheduler: str | None,
    **settings: Any,
) -> None:
    """Give mAP, precision and recall.

    GT is the ground truth and DT the detections, each a file or folder in any known format.
    Under the default protocol, AP is mAP50-95 and AP50 is mAP50.
    """
    output = results.Output(settings)
    if on_dask or scheduler:
        from detmap import dask

        result = dask.evaluate(gt, dt, scheduler=scheduler, **settings)
    else:
        from detmap.evaluation.evaluate import evaluate

        result = evaluate(gt, dt, **settings)
    if save_protocol:  # only now is it known which files are inputs
        result.basis.protocol.save(save_protocol)
    output.deliver(result)
