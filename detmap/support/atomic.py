"""Writing a file so that a reader sees all of it or none of it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from detmap.errors import DetmapError, InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block succeeds."""
    try:
        if (stream := _as_stream(path)) is not None:
            with stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".detmap-{os.urandom(8).hex()}.partial")
        try:
            with open(partial, "xb") as file:
                yield file
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetmapError(
            f"cannot write {os.fspath(path)}: {error.strerror or error}.\n"
            "Choose a path that you can write to."
        ) from error


def _as_stream(path: str | os.PathLike[str]) -> BinaryIO | None:
    """A device, a pipe, or a file that the shell has opened must be written to, not replaced."""
    if not os.path.exists(path):
        return None
    for descriptor in 1, 2:
        with suppress(OSError):  # it may be closed
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return open(descriptor, "wb", closefd=False)
    is_descriptor = os.path.abspath(path).startswith(("/dev/fd/", "/proc/"))
    return open(path, "ab") if is_descriptor or not os.path.isfile(path) else None


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def refuse_inputs(out: str | os.PathLike[str] | None, sources: Iterable[object]) -> None:
    """Before any slow work, see that the file to write is not one of those to read."""
    paths = (source for source in sources if isinstance(source, str | os.PathLike))
    if out is not None and os.path.realpath(out) in map(os.path.realpath, paths):
        raise InputError(f"{os.fspath(out)} is one of the inputs. Write elsewhere.")
