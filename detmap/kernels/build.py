"""Compiling kernels to object code, in worker processes where that is possible.

Workers use every core, keep Numba out of the caller's process, and can switch off Numba's own
optimiser, which would otherwise go over each inlined function several times.
"""

from __future__ import annotations

import gc
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from detmap.kernels.signatures import symbol
from detmap.support.atomic import write_bytes
from detmap.support.parallel import thread_count

_MOST_WORKERS = 4


def here(function: Any) -> tuple[Any, bytes | None]:
    """Return Numba's C function, and its object code unless that needs Numba's runtime."""
    from detmap.kernels import machine
    from detmap.kernels.compiler import as_c_function

    compiled = as_c_function(function)
    try:
        return compiled, machine.object_code(
            compiled.inspect_llvm(), compiled.native_name, symbol(function)
        )
    except (
        AttributeError,
        TypeError,
        RuntimeError,
    ):  # llvmlite's interface changes between releases
        return compiled, None


def in_other_processes(functions: Sequence[Any]) -> dict[str, bytes]:
    """Return the object code that workers could make. The caller compiles the rest itself."""
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith(
        "python"
    ):
        return {}  # a frozen or embedding program would start itself again
    longest_first = sorted(functions, key=lambda function: -len(function.__code__.co_code))
    modules = [function.__module__ for function in longest_first]
    names = [symbol(f) for f in sorted(functions, key=lambda f: modules.index(f.__module__))]
    settings = {
        "NUMBA_OPT": "0",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with suppress(OSError), tempfile.TemporaryDirectory(prefix="detmap-") as folder:
        with ExitStack() as workers:
            for _ in range(min(thread_count(), _MOST_WORKERS, len(names))):
                command = [sys.executable, "-m", __name__, *names]
                quiet: dict[str, Any] = dict.fromkeys(
                    ["stdin", "stdout", "stderr"], subprocess.DEVNULL
                )
                workers.enter_context(
                    subprocess.Popen(command, cwd=folder, env=os.environ | settings, **quiet)
                )
        return {path.stem: path.read_bytes() for path in Path(folder).glob("*.o")}
    return {}


def _work(names: Sequence[str]) -> None:
    """Claim a module at a time, so that the functions its kernels share are compiled once."""
    claimed = set()
    for name in names:
        module, _, function = name.partition("__")
        with suppress(FileExistsError):
            Path(module).touch(exist_ok=False)
            claimed.add(module)
        if module in claimed:
            _, code = here(
                getattr(importlib.import_module(f"detmap.kernels.{module}"), function).function
            )
            if code is not None:
                write_bytes(f"{name}.o", code)


if __name__ == "__main__":
    gc.disable()  # collecting takes a fifth of the time, and this process is short-lived
    _work(sys.argv[1:])
    os._exit(0)
