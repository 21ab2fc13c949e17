"""Opening what the user named."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from detmap.errors import InputError
from detmap.support.run_files import note_read

MAX_UNPACKED_BYTES = 16 << 30
MAX_PARSED_BYTES = 2 << 30  # for a file that is parsed whole, into Python objects
UNFINISHED = (
    b"An unfinished run of detmap predict, which cannot be scored. "  # how its journal starts
)
_SMALL_FILE = 1 << 16
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_GZIP = b"\x1f\x8b"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    note_read(path)
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        name = getattr(error, "filename", None) or path
        raise InputError(
            f"cannot read {name}: {cause}.\n"
            "Check the path, and that the file is whole and readable."
        ) from error


@contextmanager
def plain_file(path: Path) -> Iterator[Path]:
    """Yield a path that can be read at any offset: `path`, or a copy if it is gzipped or a pipe."""
    note_read(path)
    with open(path, "rb") as file:
        packed = file.peek(2).startswith(_GZIP)
        if path.is_file() and not packed:
            yield path
            return
        import gzip
        import tempfile

        stream = gzip.GzipFile(fileobj=file) if packed else file
        with _copying(path):
            folder = tempfile.TemporaryDirectory(prefix="detmap-")
        with folder:
            copy = Path(folder.name, path.name.removesuffix(".gz") or "input")
            with _copying(path), open(copy, "wb") as target:
                while block := _next_block(stream, path):
                    target.write(block)
                    check_size(str(path), target.tell(), MAX_UNPACKED_BYTES)
            yield copy


def _next_block(stream: BufferedIOBase, path: Path) -> bytes:
    with reading(path):
        return stream.read(1 << 20)


@contextmanager
def _copying(path: Path) -> Iterator[None]:
    """Blame the temporary folder, and not the file, for a failure to write."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot copy {path} to the temporary folder: {error.strerror or error}.\n"
            "Free some space there, set TMPDIR to another folder, or give a plain, unpacked file."
        ) from error


def check_size(source: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{source} is larger than the limit of {limit >> 20:,} MiB for this kind of input.\n"
            "Check that it is the right file. Plain COCO JSON with unquoted numbers has no limit."
        )


def start_of(path: str | Path, size: int, *, all_of_it: bool = False) -> bytes:
    """Up to `size` bytes. For thousands of small files, `open` would cost more than the reading."""
    note_read(path)
    file = os.open(path, _READ_BYTES)
    try:
        data = os.read(file, size)
        while all_of_it and len(data) < size and (more := os.read(file, size - len(data))):
            data += more
        return data
    finally:
        os.close(file)


def is_saved_matches(path: str | os.PathLike[str]) -> bool:
    """Whether it is an .npz that starts with a header. A pipe is left unread."""
    with suppress(OSError):
        head = start_of(os.fspath(path), 64) if os.path.isfile(path) else b""
        return head.startswith(b"PK\x03\x04") and b"header.npy" in head
    return False


def contents(path: str | Path, limit: int = MAX_PARSED_BYTES, source: str = "") -> bytes:
    if len(data := start_of(path, _SMALL_FILE, all_of_it=True)) < _SMALL_FILE <= limit:
        return data
    with open(path, "rb", buffering=0) as file:
        check_size(source or str(path), os.fstat(file.fileno()).st_size, limit)
        return file.read()


def text_of(path: Path, limit: int = MAX_PARSED_BYTES) -> str:
    try:
        return contents(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.\nSave it as UTF-8.") from error
