"""What a `COCO` object holds until someone asks for its dicts."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.io.formats import coco, columns
from detmap.io.parsing import json_parse
from detmap.io.records import Records, Role
from detmap.io.sources import plain_file, reading
from detmap.support import parallel
from detmap.support.dtypes import Bytes
from detmap.support.scalars import plain

_READ_AT_ONCE = 8 << 20
_HEAD_BYTES = 1 << 16


class Source:
    """A file's bytes, a list of results, or an array of them. Each geometry is read once."""

    def __init__(self, given: Any, role: Role) -> None:
        self.role, self.name = role, "the results"
        self.text: Bytes | None = None
        self.results: Any = None
        self.read: dict[str, Records] = {}
        if isinstance(given, str | os.PathLike):
            # Callers often delete or rewrite the file before they evaluate.
            self.name, self.text = os.fspath(given), _bytes_of(Path(given))
        elif isinstance(given, list | tuple | np.ndarray):
            self.results = given.copy() if isinstance(given, np.ndarray) else list(given)
        else:
            raise InputError(f"cannot load {show(given)}.\nGive a path, a list or an array.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"read": {}}

    def records(self, geometry: str) -> Records:
        if geometry not in self.read:
            if self.text is not None:
                records = coco.from_file(self.text, self.name, self.role, geometry)
            elif isinstance(self.results, np.ndarray):
                records = columns.from_array(self.results, self.name, self.role)
            else:
                records = coco.from_parsed(self.results, self.name, self.role, geometry)
            self.read[geometry] = records
        return self.read[geometry].copy()

    def parsed(self) -> Any:
        if self.text is not None:
            return json_parse.parse(self.text, self.name)
        return as_results(self.results) if isinstance(self.results, np.ndarray) else self.results

    @cached_property
    def first_fields(self) -> set[str]:
        """The first result's fields that hold something. They decide what kind all are."""
        if self.text is None:
            first = self.results[:1]
            first = as_results(first) if isinstance(first, np.ndarray) else first
        else:
            head = self.text[:_HEAD_BYTES].tobytes().decode(errors="replace")
            try:
                first = [json.JSONDecoder().raw_decode(head, head.index("{"))[0]]
            except (ValueError, RecursionError):
                first = None
            if not first or "image_id" not in first[0]:
                first = results_in(self.parsed(), self.name)
        return fields_of(first[0]) if first else {"bbox"}


def fields_of(result: Any) -> set[str]:
    items = result.items() if isinstance(result, Mapping) else ()
    return {key for key, value in items if plain(value) not in (None, [])}


def results_in(document: Any, source: str) -> list[Any]:
    if isinstance(document, Mapping):
        document = [document] if "image_id" in document else document.get("annotations", document)
    if not isinstance(document, list):
        raise InputError(f"{source} holds {show(document)}.\nGive a list of results.")
    return document


def as_results(table: Any) -> list[dict[str, Any]]:
    """Rows of image_id, x, y, w, h, score and category_id."""
    columns.from_array(table, "the results", "detection")  # refuses any other shape
    return [
        {"image_id": int(image), "bbox": box, "score": score, "category_id": int(label)}
        for image, *box, score, label in table.tolist()
    ]


def _bytes_of(path: Path) -> Bytes:
    os.stat(path)  # callers catch FileNotFoundError
    with reading(path), plain_file(path) as seekable:
        text = np.empty(seekable.stat().st_size, np.uint8)

        def read(start: int) -> None:
            with open(seekable, "rb") as file:
                file.seek(start)
                if file.readinto((part := text[start : start + _READ_AT_ONCE]).data) < len(part):
                    raise EOFError("it grew shorter while it was read")

        parallel.run(read, range(0, len(text), _READ_AT_ONCE), "reading")
    return text
