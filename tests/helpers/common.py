"""Where things are, and the command line as a function."""

import os
from pathlib import Path

from click.testing import CliRunner

from detmap.cli import cli

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
WAREHOUSE = ROOT / "fixtures/warehouse/gt.json", ROOT / "fixtures/warehouse/dt.json"
CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT") == "1"


def run(*words):
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
