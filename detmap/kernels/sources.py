"""What the kernels' machine code is made from, in a folder or a zip file alike."""

from __future__ import annotations

import functools
import os
import pkgutil
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from detmap import kernels

_WITHOUT_KERNELS = "compiler", "machine", "plain"  # and slow to import


def data(package: str, name: str) -> bytes:
    """A file of a package, which is not imported for this."""
    spec: Any = find_spec(package)
    try:
        return bytes(spec.loader.get_data(os.path.join(os.path.dirname(spec.origin), name)))
    except (AttributeError, TypeError) as error:  # a frozen program may have no files
        raise OSError(f"{package} has no {name}") from error


@functools.cache
def of_kernels() -> bytes:
    if not (modules := _modules()):
        raise OSError("the kernels have no files")
    return b"".join(data(kernels.__name__, f"{module}.py") for module in modules)


def system() -> str:
    machine = os.uname().machine if hasattr(os, "uname") else ""
    return f"{sys.platform} {machine} {sys.maxsize}"


def import_every_kernel() -> None:
    for module in _modules():
        if module not in _WITHOUT_KERNELS:
            import_module(f"{kernels.__name__}.{module}")


def _modules() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(kernels.__path__))
