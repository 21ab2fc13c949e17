"""The one place that writes. A reader sees all of a file or none of it, and no input is replaced."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from detmap.errors import DetmapError, InputError
from detmap.support import run_files

PathLike = str | os.PathLike[str]

# Each target with its finished temporary file.
_waiting: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("waiting", default=None)


@contextmanager
def together() -> Iterator[list[tuple[Path, Path]]]:
    """The files written in this block take their places at its end, and none does if it fails."""
    if (waiting := _waiting.get()) is not None:
        yield waiting
        return
    token = _waiting.set(waiting := [])
    try:
        yield waiting
        for target, partial in waiting:
            with _blaming(target):
                os.replace(partial, target)
    finally:
        _waiting.reset(token)
        for _, partial in waiting:
            partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block succeeds."""
    with _blaming(path), together() as waiting:
        run_files.refuse_inputs(path)
        if (stream := _as_stream(path)) is not None:
            with stream:
                yield stream
            return
        run_files.claim(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".detmap-{os.urandom(8).hex()}.partial")
        try:
            with _created_like(target, partial) as file:
                yield file
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        waiting.append((target, partial))


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path` once the block succeeds."""
    import shutil

    target = Path(os.path.realpath(path))
    with _blaming(path):
        run_files.refuse_inputs(path)
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise InputError(
                f"{os.fspath(path)} exists, and old labels must not mix with new ones.\n"
                "Name a new folder, or remove that one."
            )
        partial = target.with_name(f".detmap-{os.urandom(8).hex()}.partial")
        partial.mkdir(parents=True)
        try:
            yield partial
            if target.exists():
                target.rmdir()
            partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def link_or_copy(photo: Path, link: Path) -> None:
    """Within a `new_folder`. Windows lets few users make links."""
    import shutil

    link.parent.mkdir(parents=True, exist_ok=True)
    if os.name == "nt":
        shutil.copyfile(photo, link)
    else:
        link.symlink_to(photo.resolve())


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetmapError(
            f"cannot write {os.fspath(path)}: {error.strerror or error}.\n"
            "Choose a path that you can write to, on a disk with room."
        ) from error


def _as_stream(path: PathLike) -> BinaryIO | None:
    """A device, a pipe, or a file that the shell has opened must be written to, not replaced."""
    if not os.path.exists(path):
        return None
    for descriptor in 1, 2:
        with suppress(OSError):  # it may be closed
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return open(descriptor, "wb", closefd=False)
    is_descriptor = os.path.abspath(path).startswith(("/dev/fd/", "/proc/"))
    return open(path, "ab") if is_descriptor or not os.path.isfile(path) else None


@contextmanager
def _created_like(target: Path, partial: Path) -> Iterator[BinaryIO]:
    """At no moment can anyone read the new file who could not read the old one."""
    exists = target.exists()
    if exists and not os.access(target, os.W_OK):  # a rename would pass over that
        raise PermissionError("it is read-only")
    mode = 0o600 if exists else 0o666
    with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        if exists:
            _copy_access(target, partial)
        yield file


def _copy_access(target: Path, partial: Path) -> None:
    import shutil

    old = target.stat()
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError, AttributeError):  # not every user may, nor every system
            os.chown(partial, owner, group)
    with suppress(OSError):  # some file systems have no modes
        if partial.stat().st_gid == old.st_gid:
            shutil.copystat(target, partial)  # with any access control list
            os.utime(partial)
        else:
            partial.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)
