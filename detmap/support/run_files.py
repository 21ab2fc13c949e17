"""The files that the current run has read and written, so that no output replaces one of them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from detmap.errors import InputError


class RunFiles(NamedTuple):
    read: set[str]
    written: set[str]


_current: ContextVar[RunFiles | None] = ContextVar("run_files", default=None)


@contextmanager
def tracking(earlier: Iterable[str] = ()) -> Iterator[RunFiles]:
    """A run is a command, or a call of a public function. One inside another is part of it."""
    files = _current.get() or RunFiles(set(), set())
    files.read.update(earlier)
    token = _current.set(files)
    try:
        yield files
    finally:
        _current.reset(token)


def note_read(*paths: str | os.PathLike[str]) -> None:
    """This is called for each of thousands of label files, so it asks nothing of the disk."""
    if files := _current.get():
        files.read.update([os.fspath(path) for path in paths])


def read_so_far() -> frozenset[str]:
    """As absolute paths, which outlast a change of the working folder."""
    files = _current.get()
    here = ""
    with suppress(OSError):  # it may have been deleted
        here = os.path.join(os.getcwd(), "")
    paths = files.read if files else ()
    return frozenset(path if os.path.isabs(path) else here + path for path in paths)


def refuse_inputs(path: str | os.PathLike[str] | None) -> None:
    if path is not None and (files := _current.get()) and _is_among(path, files.read):
        raise InputError(
            f"{os.fspath(path)} is one of the inputs, and writing there would destroy it.\n"
            "Write elsewhere."
        )


def claim(path: str | os.PathLike[str]) -> None:
    """Just before writing."""
    refuse_inputs(path)
    if files := _current.get():
        if (real := os.path.realpath(path)) in files.written:
            raise InputError(f"two outputs would go to {os.fspath(path)}.\nGive each its own name.")
        files.written.add(real)


def _is_among(path: str | os.PathLike[str], others: Iterable[str]) -> bool:
    """By the file itself, since links and letter case give it many names."""
    if not os.path.isfile(path):
        return False
    target = os.stat(path)
    for other in others:
        with suppress(OSError, ValueError):  # some are temporary copies, or were never paths
            if os.path.samestat(target, os.stat(other)):
                return True
    return False
