"""A list of images whose ids are known, and whose other fields are parsed only if they are needed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from detmap.kernels.decimals import REFUSED
from detmap.kernels.json_text import MAX_NESTING, OPEN_LIST
from detmap.support.dtypes import Bytes, Ints, Ints2D


class Entries(Sequence[dict[str, Any]]):
    def __init__(self, text: bytes, table: Ints2D) -> None:
        self._text, self._table = text, table

    @classmethod
    def scanned(cls, text: Bytes, end: int) -> Entries | None:
        """From valid JSON. None unless it is a list of objects, each with a whole number as its id."""
        from detmap.kernels import json_records as kernels  # a first run compiles what it imports

        if text[0] != OPEN_LIST:
            return None
        leads = np.zeros((kernels.REMEMBERED_LEADS, 8), np.uint64)
        table = np.empty((end // len('{"id":1}'), 3), np.int64)
        count = kernels.scan_ids(text, MAX_NESTING, leads, table)
        if count == REFUSED:
            return None
        (kept := text[:end].tobytes()).decode()  # raises unless it is UTF-8
        return cls(kept, table[:count].copy())

    @property
    def ids(self) -> Ints:
        return self._table[:, 2]

    def in_id_order(self) -> Entries:
        return Entries(self._text, self._table[self.ids.argsort()])

    @cached_property
    def _all(self) -> list[dict[str, Any]]:
        in_file_order = json.loads(self._text)
        return [in_file_order[at] for at in self._table[:, 0].argsort().argsort().tolist()]

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._all)

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, slice):
            return self._all[at]
        return [json.loads(self._text[start:end]) for start, end, _ in self._table[at].tolist()]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._all,)
