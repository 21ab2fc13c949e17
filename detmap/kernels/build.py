"""Compiling kernels to object code, in worker processes where that is possible.

Workers use every core, keep Numba out of the caller's process, and can switch off Numba's own
optimiser, which would otherwise go over each inlined function several times.
"""

from __future__ import annotations

import gc
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from detmap.kernels import jit, shipped, sources
from detmap.kernels.signatures import symbol
from detmap.support.atomic import write_bytes
from detmap.support.parallel import thread_count

_MOST_WORKERS = 4


def here(function: Any, say: Callable[[str], None], *, portable: bool = False) -> bytes | None:
    """A kernel's object code. None if this release of Numba or llvmlite cannot give it."""
    try:
        from detmap.kernels import compiler, machine

        compiled = compiler.as_c_function(function)
        names = compiled.native_name, symbol(function)
        return machine.object_code(compiled.inspect_llvm(), *names, portable=portable)
    except Exception as error:  # their internals may change in any way, and njit can take over
        say(f"the kernels cannot be cached, so each run compiles: {type(error).__name__}: {error}")
        return None


def for_wheel(folder: str) -> None:
    """Write every kernel, for any processor of this kind."""
    sources.import_every_kernel()
    functions = [kernel.function for kernel in jit.IMPORTED]
    built = in_other_processes(functions, sys.exit, portable=True)
    for function in functions:
        name = symbol(function)
        code = built.get(name) or here(function, sys.exit, portable=True)
        write_bytes(Path(folder, name), shipped.sealed(name, code or b""))


def in_other_processes(
    functions: Sequence[Any], say: Callable[[str], None], *, portable: bool = False
) -> dict[str, bytes]:
    """Return the object code that workers could make. The caller compiles the rest itself."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if getattr(sys, "frozen", False) or not is_python:
        return {}  # a frozen or embedding program would start itself again
    longest_first = sorted(functions, key=lambda function: -len(function.__code__.co_code))
    modules = [function.__module__ for function in longest_first]
    names = [symbol(f) for f in sorted(functions, key=lambda f: modules.index(f.__module__))]
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    settings = {"NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": search_path}
    if portable:
        settings["NUMBA_CPU_NAME"] = "generic"
    try:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="detmap-")))
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            command = [sys.executable, "-m", __name__, "portable" if portable else "host", *names]
            streams: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": log,
            }
            start = partial(subprocess.Popen, command, cwd=folder, env=os.environ | settings)
            count = min(thread_count(), _MOST_WORKERS, len(names))
            workers = [stack.enter_context(start(**streams)) for _ in range(count)]
            for worker in workers:
                worker.communicate()
            if code := max((worker.returncode for worker in workers), key=abs):
                log.seek(0)
                say(f"a compiling worker failed, with exit code {code}. {log.read()[-2000:]}")
            return {path.stem: path.read_bytes() for path in folder.glob("*.o")}
    except OSError as error:
        say(f"cannot compile in worker processes: {error}")
        return {}


def _work(target: str, *names: str) -> None:
    """Claim a module at a time, so that the functions its kernels share are compiled once."""
    claimed = set()
    for name in names:
        module, _, function = name.partition("__")
        with suppress(FileExistsError):
            Path(module).touch(exist_ok=False)
            claimed.add(module)
        if module in claimed:
            kernel = getattr(importlib.import_module(f"detmap.kernels.{module}"), function)
            if code := here(kernel.function, sys.exit, portable=target == "portable"):
                write_bytes(f"{name}.o", code)


def _end_with_parent() -> None:
    """The pipe breaks when the parent dies, however it dies.

    Waiting on stdin would do, but on Windows that hangs another thread's import of SciPy.
    """
    with suppress(OSError):
        while os.write(1, b"."):
            time.sleep(0.1)
    with suppress(OSError):
        shutil.rmtree(os.getcwd())
    os._exit(1)


if __name__ == "__main__":
    gc.disable()  # collecting takes a fifth of the time, and this process is short-lived
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _work(*sys.argv[1:])
    os._exit(0)
