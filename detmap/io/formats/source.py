"""A file or folder, as each format's reader is given it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detmap.io.folders import relative_names
from detmap.io.options import InputOptions
from detmap.io.parsing import json_parse
from detmap.io.records import Records, Role
from detmap.support.scalars import number
from detmap.support.spelling import without_extension

if TYPE_CHECKING:
    from detmap.io.parsing.text_lines import Lines

_FILES_TRIED = 1000
_LINES_TRIED = 9


@dataclass(eq=False, repr=False)
class Source:
    """What a reader is given."""

    name: str  # how messages name it
    given: Any  # a path, or JSON that is already parsed
    options: InputOptions
    truth: Records | None  # None while the ground truth itself is read
    form: str  # as the list of formats has it
    folder: Path  # the one that holds the files
    paths: list[str]  # the files to read
    head: str = ""  # how the first of them starts
    files: list[str] = field(default_factory=list)  # in a folder, every file of any kind

    @property
    def role(self) -> Role:
        return "annotation" if self.truth is None else "detection"

    @property
    def geometry(self) -> str:
        return self.options.protocol.geometry

    @property
    def wants_fields(self) -> bool:
        return self.truth is None and bool(self.options.protocol._conditions)

    @property
    def is_folder(self) -> bool:
        return self.form.endswith("/")

    def labels_all_of(self, images: str) -> bool:
        """False if a folder of that name lies beside the labels, and holds more images than they."""
        folder = Path(self.paths[0] if self.paths else "").absolute().parent.parent / images
        return not folder.is_dir() or len(os.listdir(folder)) <= len(self.paths)

    def file_of(self, image: str, suffix: str) -> str:
        """The file that an image's labels are in, or would be."""
        name = without_extension(image)
        return self._by_image.get(name, os.path.join(self.folder, name + suffix))

    @cached_property
    def _by_image(self) -> dict[str, str]:
        return dict(zip(map(without_extension, self.file_names), self.paths, strict=True))

    def shown(self, paths: list[str]) -> list[str]:
        """How messages name some of its files."""
        return paths if self.is_folder else [self.name]

    @cached_property
    def file_names(self) -> list[str]:
        return relative_names(self.folder, self.paths)

    @cached_property
    def parsed(self) -> Any:
        """As JSON."""
        return json_parse.parse(Path(self.paths[0]), self.name) if self.paths else self.given

    @cached_property
    def typical_cells(self) -> list[str]:
        """The usual kind of line among the first that hold a box, so that one odd line decides nothing."""
        lines = list(islice(self._first_lines(), _LINES_TRIED))
        kinds = [(_count_numbers(cells), -len(cells)) for cells in lines]
        usual = max(kinds, key=lambda kind: (kinds.count(kind), kind), default=None)
        return lines[kinds.index(usual)] if usual else []

    def _first_lines(self) -> Iterator[list[str]]:
        for path in self.paths[:_FILES_TRIED]:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                lines = file.read(1 << 12).splitlines()
            for line in lines:
                commas_part = ";" not in line and ("." in line or not re.search(r"\d\s+\S", line))
                cells = re.findall(r'[^\s,;"]+' if commas_part else r'[^\s;"]+', line)
                cells = [cell.strip(",").replace(",", ".") for cell in cells if cell.strip(",")]
                if _count_numbers(cells) >= 4:
                    yield cells

    @cached_property
    def lines(self) -> Lines:
        from detmap.io.parsing.text_lines import read_lines

        return read_lines(self.paths, self.name)


def _count_numbers(cells: list[str]) -> int:
    return sum(math.isfinite(number(cell)) for cell in cells)
