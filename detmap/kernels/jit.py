"""The one decorator behind which all Numba code stands.

A kernel runs in one of three ways:

- as cached machine code, which is the default and does not import Numba;
- through Numba with bounds checks, when NUMBA_BOUNDSCHECK=1;
- as plain Python, when NUMBA_DISABLE_JIT=1.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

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
    if _switched_on("NUMBA_DISABLE_JIT"):
        return functools.partial(_interpret, function)
    if _switched_on("NUMBA_BOUNDSCHECK"):
        from detmap.kernels.compiler import with_bounds_checks

        return with_bounds_checks(function)
    from detmap.kernels.native import load

    return load(function, [other.function for other in IMPORTED])


def _interpret(function: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):  # machine words wrap around silently
        returned = function(*args)
    return None if returned is None else int(returned)
