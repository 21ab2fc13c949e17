"""Files that name classes, or map one class to another."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from detmap.errors import InputError, show
from detmap.io.parsing import json_parse
from detmap.io.sources import check_size, reading, text_of
from detmap.kernels.json_text import MAX_NESTING
from detmap.support.scalars import as_id, plain
from detmap.support.spelling import canonical

MAX_SETTINGS_BYTES = 4 << 20
_STRUCTURED = ".yaml", ".yml", ".json"
_PAIR = re.compile(r"[,;:=>\t]|^\d+\s")


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so a class may be called `no`, and no tag builds an object."""
    import yaml

    text = text_of(path, MAX_SETTINGS_BYTES)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                event, yaml.CollectionEndEvent
            )
            if depth > MAX_NESTING:
                raise InputError(
                    f"{path} nests more than {MAX_NESTING} deep, the limit.\nFlatten it."
                )
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}.\nCorrect it there."
        ) from error


def read_structure(given: str | os.PathLike[str]) -> Any:
    """A JSON or YAML file's content, or any other file's lines that are not blank."""
    content = _content_of(path := Path(given))
    if path.suffix.lower() in _STRUCTURED:
        return content
    if not any(map(_PAIR.search, content)):  # then each line's place is its class
        _refuse_blank_lines(content, path)
    return list(filter(None, content))


def _content_of(path: Path) -> Any:
    with reading(path):
        if path.suffix.lower() in (".yaml", ".yml"):
            return read_yaml(path)
        if path.suffix.lower() == ".json":
            check_size(str(path), path.stat().st_size, MAX_SETTINGS_BYTES)
            return json_parse.parse(path, str(path))
        # Text with Windows' line ends that is written again on Windows has two returns.
        text = text_of(path, MAX_SETTINGS_BYTES).replace("\r\r\n", "\n")
        return [line.strip() for line in text.rstrip().splitlines()]


def read_categories(given: Any, used: Collection[int] = ()) -> list[dict[str, Any]]:
    """`used` are class numbers that are known to have names. They may show what a blank line is."""
    if not isinstance(given, str | os.PathLike):
        return as_categories(given, "names")
    content = _content_of(path := Path(given))
    if path.suffix.lower() not in _STRUCTURED and "" in content:
        content = _without_blank_lines(content, used, path)
    named = content.get("names", content) if isinstance(content, dict) else content
    return as_categories(named, os.fspath(given))


def _without_blank_lines(lines: list[str], used: Collection[int], path: Path) -> dict[int, str]:
    by_line = {number: name for number, name in enumerate(lines) if name}
    closed_up = dict(enumerate(by_line.values()))
    fitting = [names for names in (by_line, closed_up) if names.keys() >= set(used)]
    if len(fitting) != 1:
        _refuse_blank_lines(lines, path)
    return fitting[0]


def _refuse_blank_lines(lines: list[str], path: Path) -> None:
    if "" in lines:
        raise InputError(
            f"{path}, line {lines.index('') + 1}: a blank line may hold the place of an unused "
            "class number, or mean nothing, and every later class depends on which.\n"
            "Write any name on it, such as unused, or remove it."
        )


def as_categories(names: Any, source: str) -> list[dict[str, Any]]:
    """From names in the order of their numbers, counted from 0, or by number."""
    names = plain(names)
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    pairs = names.items() if isinstance(names, Mapping) else ()
    categories = [{"id": canonical(as_id(key)), "name": as_id(name)} for key, name in pairs]
    if not categories or not all(
        isinstance(c["id"], int) and c["name"] is not None for c in categories
    ):
        raise InputError(
            f"{source}: the names are {show(names)}.\nGive a list of names, or a name per number."
        )
    return categories
