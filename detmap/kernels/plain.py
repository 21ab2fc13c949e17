"""Compiling a kernel with ordinary `numba.njit`, through Numba's public interface alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np

from detmap.kernels.signatures import parameters


def signature(function: Any) -> tuple[Any, ...]:
    scalars = [(numba.from_dtype(np.dtype(dtype)), ndim) for dtype, ndim in parameters(function)]
    return tuple(numba.types.Array(item, ndim, "C") if ndim else item for item, ndim in scalars)


def linked(function: Any, compile_callee: Callable[[Any], Any]) -> FunctionType:
    """Copy a function so that the functions it names are their compiled forms."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), FunctionType):
            scope[name] = compile_callee(scope[name])
    return FunctionType(function.__code__, scope, function.__name__)


@functools.cache
def _compiled(function: Any) -> Any:
    jit = numba.njit(signature(function), nogil=True, error_model="numpy")
    return jit(linked(function, _compiled))


def load(function: Any) -> Callable[..., Any]:
    compiled = _compiled(function)

    def call(*args: Any) -> Any:
        # Numba types a read-only array apart, and a kernel never writes to its input.
        return compiled(*(a.copy() if _read_only(a) else a for a in args))

    return call


def _read_only(argument: object) -> bool:
    return isinstance(argument, np.ndarray) and not argument.flags.writeable
