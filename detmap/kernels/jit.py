"""The one decorator behind which all Numba code stands.

A kernel runs in the first of these ways that is possible and not switched off:

- as cached machine code, which does not import Numba;
- through ordinary `numba.njit`, which compiles on each run;
- as plain Python.
"""

from __future__ import annotations

import functools
import mmap
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from detmap.kernels import elf, native

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

IMPORTED: list[kernel[..., Any]] = []

# Neither Numba nor LLVM may be entered twice at once, or forked halfway through.
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire,
        after_in_parent=_loading.release,
        after_in_child=_loading._at_fork_reinit,  # type: ignore[attr-defined]
    )


class kernel(Generic[Arguments, Returned]):  # noqa: N801
    """Compile a function on its first call. It runs without the GIL and may return one int."""

    def __init__(self, function: Callable[Arguments, Returned]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._runnable: Callable[..., Returned] | None = None
        IMPORTED.append(self)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        return (self._runnable or self.load())(*args, **kwargs)

    def load(self) -> Callable[..., Returned]:
        with _loading:
            if self._runnable is None:
                self._runnable = _prepare(self.function)
            return self._runnable


def _switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def _prepare(function: Callable[..., Any]) -> Callable[..., Any]:
    if _switched_on("NUMBA_DISABLE_JIT") or not _may_run_machine_code():
        return functools.partial(_interpret, function)
    cached = not (_switched_on("DETMAP_PLAIN_NUMBA") or _switched_on("NUMBA_BOUNDSCHECK"))
    if cached and (loaded := native.load(function, [other.function for other in IMPORTED])):
        return loaded
    from detmap.kernels import plain

    return plain.load(function)


@functools.cache
def _may_run_machine_code() -> bool:
    """Where a policy forbids executable memory, LLVM does not notice, and the process crashes."""
    if sys.platform != "linux" or elf.make_executable(mmap.mmap(-1, 1, mmap.MAP_PRIVATE)):
        return True
    native.say(
        "this process may not make memory executable, so the kernels run as plain Python, "
        "hundreds of times slower. Allow it, as with systemd's MemoryDenyWriteExecute=no."
    )
    return False


def _interpret(function: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):  # machine words wrap around silently
        returned = function(*args)
    return None if returned is None else int(returned)
