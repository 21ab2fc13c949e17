"""The `detmap` command. Each subcommand imports what it needs when it runs."""

from __future__ import annotations

import gc
import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from detmap.cli.base import CRASHED, Group
from detmap.version import __version__

_COMMANDS = (
    "audit compare convert diff errors eval explain fix merge predict rank report threshold tune "
    "view warmup"
)


class _Commands(UserDict[str, Any]):
    """Holds each command's module name, and imports the one that is asked for."""

    def __getitem__(self, name: str) -> Any:
        entry = self.data[name]
        return import_module(entry).command if isinstance(entry, str) else entry


@click.group(
    cls=Group,
    commands=_Commands(
        {name: f"detmap.cli.{'evaluate' if name == 'eval' else name}" for name in _COMMANDS.split()}
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="detmap")
def cli() -> None:
    """Score object detectors: mAP, precision and recall, and what to do next.

    Start with: detmap eval GT DT. GT is the ground truth, and DT the detections.

    Exit 0 with a result, 1 when a requested check fails, 2 for bad input or usage.
    """


def main() -> None:
    # Our matrices are too small to share out, and OpenBLAS's idle threads spin for a while at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # columns hold no cycles, and collecting slows imports and parsing
    try:
        cli(prog_name="detmap")
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(CRASHED)
    finally:
        gc.freeze()  # spares the collection at exit
