"""The kernels' machine code as the wheel holds it, so that a first run compiles nothing.

It needs nothing from Python, Numba or NumPy. It is used only if it was compiled from these very
sources, for a baseline that this processor meets.
"""

from __future__ import annotations

import functools
import os
import zlib

from detmap import kernels
from detmap.kernels import elf, sources

FOLDER = "compiled"
# What x86-64-v2 adds, as Linux and as LLVM name it. Every other baseline is its system's own.
_X86_FLAGS = {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"}
_X86_FEATURES = {"+cx16", "+sahf", "+popcnt", "+sse4.1", "+sse4.2", "+ssse3"}
_CHECKSUM_BYTES = 4


def sealed(name: str, code: bytes) -> bytes:
    """With a checksum that is the same under every version of Python."""
    checksum = zlib.crc32(name.encode() + code, _checksum_of_sources())
    return checksum.to_bytes(_CHECKSUM_BYTES, "little") + code


def read(name: str) -> bytes | None:
    try:
        stored = sources.data(kernels.__name__, os.path.join(FOLDER, name))
        code = stored[_CHECKSUM_BYTES:]
        return code if stored == sealed(name, code) and _meets_baseline() else None
    except OSError:
        return None


@functools.cache
def _checksum_of_sources() -> int:
    return zlib.crc32(sources.of_kernels() + sources.system().encode())


@functools.cache
def _meets_baseline() -> bool:
    if elf.APPLIES and (processor := elf.processor()):
        return set(processor.split()) >= _X86_FLAGS
    from detmap.kernels import machine

    triple, _, features = machine.description()
    return not triple.startswith("x86_64") or set(features.split(",")) >= _X86_FEATURES
