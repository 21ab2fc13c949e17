"""Keeping a kernel's machine code on disk, and calling it without importing Numba.

Importing Numba and loading its own cache costs more than scoring COCO. So a kernel is compiled
once, to a self-contained C function, and later runs only link that.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from detmap.errors import DetmapError
from detmap.kernels import elf
from detmap.kernels.signatures import parameters, symbol
from detmap.support.atomic import write_bytes

_DIGEST_BYTES = hashlib.sha256().digest_size
_SLOT_CODES = {"int64": "q", "float64": "d"}
_fresh: dict[str, bytes] = {}  # compiled in this run, whether or not the cache took them
_kept_alive: list[object] = []


def cache_folder() -> Path:
    if chosen := os.environ.get("DETMAP_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "detmap")


def is_cached(function: Callable[..., Any]) -> bool:
    return _read(symbol(function)) is not None


def load(
    function: Callable[..., Any], companions: Sequence[Callable[..., Any]]
) -> Callable[..., Any]:
    """Load a kernel. If it must be compiled, so are the `companions` that the cache lacks."""
    name = symbol(function)
    if name not in _fresh and (code := _read(name)) is not None:
        return _caller(function, _link(code, name))
    from detmap.kernels import build

    if name not in _fresh:
        _say(f"compiling kernels into {cache_folder()}. Later runs skip this.")
        others = (
            other for other in companions if other is not function and symbol(other) not in _fresh
        )
        missing = [function, *(other for other in others if not is_cached(other))]
        for built, code in build.in_other_processes(missing).items():
            _write(built, code)
            _fresh[built] = code
    if name not in _fresh:
        compiled, code = build.here(function)
        if code is None:
            _say("with this version of Numba the kernels cannot be cached, so each run compiles.")
            _kept_alive.append(compiled)
            return _caller(function, compiled.address)
        _write(name, code)
        _fresh[name] = code
    return _caller(function, _link(_fresh[name], name))


def _link(code: bytes, name: str) -> int:
    if elf.APPLIES and (address := elf.link(code, name)):
        return address
    from detmap.kernels import machine

    return machine.link(code, name)


@functools.cache
def _say(message: str) -> None:
    print(f"detmap: {message}", file=sys.stderr)


@functools.cache
def _build_key() -> str:
    """Name everything the machine code depends on. Each Numba release has its own llvmlite."""
    processor: object = elf.processor() if elf.APPLIES else None
    if processor is None:
        from detmap.kernels import machine

        processor = machine.description()
    digest = hashlib.sha256(repr((sys.version_info[:2], llvmlite.__version__, processor)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{_build_key()}/{name}".encode() + code).digest()


def _read(name: str) -> bytes | None:
    try:
        stored = (cache_folder() / _build_key() / name).read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(name, code) else None


def _write(name: str, code: bytes) -> None:
    try:
        write_bytes(cache_folder() / _build_key() / name, _checksum(name, code) + code)
    except DetmapError:
        _say(
            f"cannot write to {cache_folder()}, so the next run will compile again. Set "
            "DETMAP_CACHE_DIR to a folder you can write to."
        )


def _caller(function: Callable[..., Any], address: int) -> Callable[..., Any]:
    """Wrap the C function. ctypes releases the GIL for the call."""
    returned = None if function.__annotations__["return"] == "None" else ctypes.c_int64
    entry = ctypes.CFUNCTYPE(returned, ctypes.c_char_p)(address)
    declared = parameters(function)
    expected = [(np.dtype(dtype), ndim) for dtype, ndim in declared]
    layout = "".join("Q" + "q" * ndim if ndim else _SLOT_CODES[dtype] for dtype, ndim in declared)
    pack = struct.Struct(layout).pack

    def call(*args: Any) -> Any:
        slots = []
        for argument, (dtype, ndim) in zip(args, expected, strict=True):
            if not ndim:
                slots.append(argument)
            elif argument.dtype == dtype and argument.ndim == ndim and argument.flags.c_contiguous:
                slots += (argument.ctypes.data, *argument.shape)
            else:
                raise TypeError(f"{function.__name__} takes a contiguous {ndim}-D {dtype} array")
        return entry(pack(*slots))

    return call
