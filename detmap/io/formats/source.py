"""A file or folder, as each format's reader is given it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from detmap.io.folders import relative_names
from detmap.io.options import InputOptions
from detmap.io.records import Records, Role

if TYPE_CHECKING:
    from detmap.io.parsing.text_lines import Lines


@dataclass(eq=False, repr=False)
class Source:
    name: str  # how messages name it
    given: Path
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
    def is_folder(self) -> bool:
        return self.form.endswith("/")

    def shown(self, paths: list[str]) -> list[str]:
        """How messages name some of its files."""
        return paths if self.is_folder else [self.name]

    @cached_property
    def file_names(self) -> list[str]:
        return relative_names(self.folder, self.paths)

    @cached_property
    def lines(self) -> Lines:
        from detmap.io.parsing.text_lines import read_lines

        return read_lines(self.paths, self.name)
