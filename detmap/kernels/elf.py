"""Linking a kernel's object file without LLVM, on Linux x86-64.

Loading LLVM takes a tenth of a whole run and 40 MB. A kernel needs very little of a linker: its
sections side by side, and some absolute addresses. For anything more, this declines.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import struct
import sys
from typing import NamedTuple

APPLIES = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 2**32

# From the System V ABI and its AMD64 supplement.
_HEADER, _SECTION = struct.Struct("<40xQ12xH"), struct.Struct("<IIQQQQIIQQ")
_SYMBOL, _RELOCATION = struct.Struct("<I2xHQ8x"), struct.Struct("<QIIq")
_PROGBITS, _SYMTAB, _RELA, _UNWIND = 1, 2, 4, 0x70000001
_WRITE, _ALLOC, _ABSOLUTE_64 = 1, 2, 1
_mapped: list[mmap.mmap] = []


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


@functools.cache
def processor() -> str | None:
    """The first core's model and features, which say what machine code it can run."""
    try:
        with open("/proc/cpuinfo") as file:
            lines = file.read(1 << 13).partition("\n\n")[0].splitlines()
    except OSError:
        return None
    wanted = [
        line for line in lines if line.startswith(("vendor_id", "cpu family", "model", "flags"))
    ]
    return "\n".join(wanted) if any(line.startswith("flags") for line in wanted) else None


def link(code: bytes, name: str) -> int | None:
    """Return the address of the function `name`, or None if LLVM must do the linking."""
    table, count = _HEADER.unpack_from(code)
    sections = [
        _Section(*_SECTION.unpack_from(code, table + n * _SECTION.size)) for n in range(count)
    ]

    def content(section: _Section) -> bytes:
        return code[section.offset : section.offset + section.size]

    places, size = {}, 0
    for number, section in enumerate(sections):
        if section.flags & _ALLOC and section.kind != _UNWIND:
            if section.kind != _PROGBITS or section.flags & _WRITE:
                return None
            places[number] = size + -size % max(section.alignment, 1)
            size = places[number] + section.size
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    base, libc = _address(memory), _libc()
    for number, place in places.items():
        memory[place : place + sections[number].size] = content(sections[number])

    [symbols] = (section for section in sections if section.kind == _SYMTAB)
    texts, addresses, entry = content(sections[symbols.link]), [], None
    for start, home, value in _SYMBOL.iter_unpack(content(symbols)):
        symbol = texts[start : texts.index(0, start)].decode()
        if home in places:
            addresses.append(base + places[home] + value)
        elif symbol in ("memcpy", "memmove", "memset", "exp"):
            addresses.append(ctypes.cast(libc[symbol], ctypes.c_void_p).value)
        else:
            addresses.append(None)
        entry = addresses[-1] if symbol == name else entry
    for section in sections:
        if section.kind == _RELA and section.info in places:
            for offset, kind, target, addend in _RELOCATION.iter_unpack(content(section)):
                if kind != _ABSOLUTE_64 or addresses[target] is None:
                    return None
                struct.pack_into(
                    "<Q", memory, places[section.info] + offset, addresses[target] + addend
                )

    _mapped.append(memory)
    return entry if make_executable(memory) else None


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def make_executable(memory: mmap.mmap) -> bool:
    span = ctypes.c_void_p(_address(memory)), ctypes.c_size_t(len(memory))
    return not _libc().mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC)
