"""Lends these checks the modules of benchmarks/: `from borrowed import harness`."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

sys.path.append(str(Path(__file__).resolve().parent.parent / "benchmarks"))


def __getattr__(name: str) -> ModuleType:
    if name not in ("harness", "ultralytics_check", "workloads"):
        raise AttributeError(name)
    return import_module(name)
