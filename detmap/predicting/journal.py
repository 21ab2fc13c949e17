"""A run's batches, kept on disk as they are done. Only a whole run becomes a file that can be scored."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from detmap.errors import DetmapError, InputError
from detmap.io.sources import UNFINISHED
from detmap.predicting.photos import Photo
from detmap.predicting.rows import Batch
from detmap.support.atomic import replacing
from detmap.support.run_files import refuse_inputs


class Journal:
    """Its first line says which run it is of. Each other is a batch: its classes, a tab and its rows."""

    def __init__(self, out: str | os.PathLike[str], run: Any) -> None:
        self.out = out
        self.path = Path(f"{os.fspath(out)}.unfinished")
        refuse_inputs(self.path)
        self._heading = (
            UNFINISHED + hashlib.sha256(ascii(run).encode()).hexdigest().encode() + b"\n"
        )

    def resume(self) -> int:
        """Give the number of batches that are done. One that was cut off is dropped."""
        if not self.path.exists():
            return self.restart()
        with self._opened("r+b") as file:
            heading = file.readline()
            if not heading.startswith(UNFINISHED) and not UNFINISHED.startswith(heading):
                raise InputError(f"{self.path} is in the way.\nMove it, or write elsewhere.")
            lengths = [len(line) for line in file if line.endswith(b"\n")]
            if heading != self._heading and lengths:
                raise InputError(
                    f"{self.path} is an unfinished run of another model, or with other options or "
                    "images.\nRun that again to finish it, or remove the file."
                )
            file.truncate(len(heading) + sum(lengths))
        return len(lengths) or self.restart()

    def restart(self) -> int:
        with self._opened("wb") as file:
            file.write(self._heading)
        return 0

    def add(self, batch: Batch) -> None:
        with self._opened("ab") as file:
            file.write(f"{json.dumps(batch.classes)}\t{batch.rows}\n".encode())

    def batches(self) -> Iterator[Batch]:
        with self._opened("rb") as file:
            file.readline()
            for line in file:
                classes, _, rows = line.decode().rstrip("\n").partition("\t")
                yield Batch(json.loads(classes), rows)

    def finish(self, info: dict[str, Any], photos: list[Photo], named: list[Any] | None) -> None:
        """`named` has the names that the user gave to numbered classes."""
        names = {label: name for batch in self.batches() for label, name in batch.classes}
        names = names or {entry["id"]: entry["name"] for entry in named or ()}
        sections = {"info": info, "images": [_entry(photo) for photo in photos]}
        if names:
            sections["categories"] = [
                {"id": key, "name": names[key]} for key in sorted(names, key=_in_order)
            ]
        with replacing(self.out) as file:
            file.write(json.dumps(sections, default=str)[:-1].encode() + b', "annotations": [')
            for at, rows in enumerate(batch.rows for batch in self.batches() if batch.rows):
                file.write((",\n" * bool(at) + rows).encode())
            file.write(b"]}\n")
        self.path.unlink()

    @contextmanager
    def _opened(self, mode: str) -> Iterator[BinaryIO]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, mode) as file:
                yield file  # type: ignore[misc]
        except OSError as error:
            raise DetmapError(
                f"cannot write {self.path}: {error.strerror or error}.\n"
                "Choose a path that you can write to, on a disk with room."
            ) from error


def _in_order(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def _entry(photo: Photo) -> dict[str, Any]:
    size = dict(zip(("width", "height"), photo.frame or (), strict=False))
    return {"id": photo.number, "file_name": photo.name} | size
