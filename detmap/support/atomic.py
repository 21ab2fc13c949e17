"""Writing a file so that a reader sees all of it or none of it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from detmap.errors import DetmapError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block succeeds."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:  # /dev/stdout or a pipe must not be renamed over
                yield device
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
    except OSError as error:
        raise DetmapError(
            f"cannot write {os.fspath(path)}: {error.strerror or error}.\n"
            "Choose a path that you can write to."
        ) from error


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))
