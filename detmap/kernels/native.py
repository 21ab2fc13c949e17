"""Keeping a kernel's machine code on disk, and calling it without importing Numba.

Importing Numba and loading its own cache costs more than scoring COCO. So a kernel is compiled
once, to a self-contained C function, and later runs only link that.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable, Sequence
from importlib.util import source_hash
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import DetmapError
from detmap.kernels import elf, shipped, sources
from detmap.kernels.signatures import parameters, symbol
from detmap.support.atomic import write_bytes

# The hash that guards .pyc files. Importing hashlib would cost 3 ms and 3 MB on every run.
_DIGEST_BYTES = len(source_hash(b""))
# An array's address follows its object header, by NumPy's ABI. `.ctypes.data` is ten times slower,
# which a training loop would feel.
_DATA_OFFSET, _word_at = object.__basicsize__, ctypes.c_size_t.from_address
_SLOT_CODES = {"int64": "q", "float64": "d"}
_fresh: dict[str, bytes] = {}  # compiled in this run, whether or not the cache took them


def cache_folder() -> Path:
    if chosen := os.environ.get("DETMAP_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "detmap")


def is_cached(function: Callable[..., Any]) -> bool:
    return (shipped.read(symbol(function)) or _read(symbol(function))) is not None


def load(
    function: Callable[..., Any], companions: Sequence[Callable[..., Any]]
) -> Callable[..., Any] | None:
    """Load a kernel, or give None. If it must be compiled, so are the `companions` not cached."""
    name = symbol(function)
    if (code := shipped.read(name)) is not None:
        return _caller(function, _link(code, name))
    if _build_key() is None:
        say("the kernels' sources cannot be read, so they are not cached, and each run compiles.")
        return None
    if name not in _fresh and (code := _read(name)) is not None:
        return _caller(function, _link(code, name))
    if name not in _fresh:
        from detmap.kernels import build

        say(f"compiling kernels into {cache_folder()}. Later runs skip this.")
        others = (other for other in companions if symbol(other) not in (name, *_fresh))
        missing = [function, *(other for other in others if not is_cached(other))]
        built = build.in_other_processes(missing, say)
        if name not in built and (code := build.here(function, say)):
            built[name] = code
        for other, code in built.items():
            _write(other, code)
        _fresh.update(built)
    return _caller(function, _link(_fresh[name], name)) if name in _fresh else None


def _link(code: bytes, name: str) -> int:
    if elf.APPLIES and (address := elf.link(code, name)):
        return address
    from detmap.kernels import machine

    return machine.link(code, name)


@functools.cache
def say(message: str) -> None:
    print(f"detmap: {message}", file=sys.stderr)


@functools.cache
def _build_key() -> str | None:
    """Name everything the machine code depends on. None if a source cannot be read."""
    import llvmlite

    processor: object = elf.processor() if elf.APPLIES else None
    if processor is None:
        from detmap.kernels import machine

        processor = machine.description()
    parts = [repr((sys.version_info[:2], llvmlite.__version__, processor)).encode()]
    try:
        parts += [sources.data("numba", "_version.py"), sources.of_kernels()]
    except OSError:
        return None
    return source_hash(b"".join(parts)).hex()


def _checksum(name: str, code: bytes) -> bytes:
    return source_hash(f"{_build_key()}/{name}".encode() + code)


def _read(name: str) -> bytes | None:
    try:
        with open(f"{cache_folder()}/{_build_key()}/{name}", "rb", buffering=0) as file:
            stored = file.read()
    except OSError:
        return None
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(name, code) else None


def _write(name: str, code: bytes) -> None:
    try:
        write_bytes(cache_folder() / f"{_build_key()}/{name}", _checksum(name, code) + code)
    except DetmapError:
        say(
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
                slots += (_word_at(id(argument) + _DATA_OFFSET).value, *argument.shape)
            else:
                raise TypeError(f"{function.__name__} takes a contiguous {ndim}-D {dtype} array")
        return entry(pack(*slots))

    return call
