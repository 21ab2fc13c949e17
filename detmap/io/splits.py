"""Telling a split from the name of a folder or a file, so that two are never read as one."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from detmap.errors import InputError, show
from detmap.io.folders import relative_names

# Hugging Face's words, each with the split that it means.
_MEANINGS = {
    word: words[0]
    for words in map(str.split, ("train training", "val valid validation dev", "test testing"))
    for word in words
}
_WORD = f"(?<![a-z])({'|'.join(_MEANINGS)})(?![a-z])"
_IN_FILE = re.compile(_WORD)
_IN_FOLDER = re.compile(rf"{_WORD}[-_ ]?\d*$")  # val, val2017 or split=val, but not train_station
_SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}")


def folder_of(parent: Path, split: str | None) -> Path:
    """The folder within `parent` that holds the split, or `parent` if it is not divided."""
    if split and (parent / split).is_dir():
        return parent / split
    with os.scandir(parent) as entries:
        names = sorted(entry.name for entry in entries if entry.is_dir())
    names = [name for name in names if _IN_FOLDER.search(name.lower()) and name[0] != "."]
    if split and len(fitting := _fitting(names, split)) == 1:
        return parent / fitting[0]
    if len(set(map(_meaning, names))) > 1:
        raise _refusal(parent, names, split)
    return parent


def files_of(
    folder: Path, paths: list[str], split: str | None, syntax: str
) -> tuple[list[str], bool]:
    """The files to read, and whether their paths show them to be of `split`."""
    groups = _by_folder(folder, paths)
    if len(set(map(_meaning, groups))) < 2 and syntax in ("json", "parquet"):
        groups = _by_file(paths, syntax) or groups
    elif len(set(map(_meaning, groups))) < 2:
        return paths, bool(split and _fitting(groups, split))
    if split and len(fitting := _fitting(groups, split)) == 1:
        return groups[fitting[0]], True
    if len(groups) > 1:
        raise _refusal(folder, groups, split)
    return paths, False


def is_named_after(path: Path, split: str) -> bool:
    """Whether a file or folder is that split, going by its own name."""
    name = path.name.lower()
    found = (_IN_FOLDER if path.is_dir() else _IN_FILE).search(name)
    stated = shard[1] if (shard := _SHARD.match(name)) else found[1] if found else name
    return name == split.lower() or bool(_fitting([stated], split))


def _by_folder(folder: Path, paths: list[str]) -> dict[str, list[str]]:
    inner = defaultdict(list)
    for path, name in zip(paths, relative_names(folder, paths), strict=True):
        inner[name.rpartition("/")[0]].append(path)
    groups: dict[str, list[str]] = defaultdict(list)
    for name, own in inner.items():
        if found := next(filter(None, map(_IN_FOLDER.search, name.lower().split("/"))), None):
            groups[found[1]] += own
    return groups


def _by_file(paths: list[str], syntax: str) -> dict[str, list[str]]:
    groups = defaultdict(list)
    shards = 0
    for path in paths:
        name = os.path.basename(path).lower()
        shards += bool(_SHARD.match(name))
        if found := _SHARD.match(name) or _IN_FILE.search(name):
            groups[found[1]].append(path)
    # JSON may be a file per image, and then train_01.json is named after its photo.
    if syntax == "json" and not shards and len(groups) < len(paths):
        return {}
    return groups


def _meaning(name: str) -> str:
    found = _IN_FOLDER.search(name.lower())
    return _MEANINGS[found[1]] if found else name.lower()


def _fitting(names: Collection[str], split: str) -> list[str]:
    same = [name for name in names if name.lower() == split.lower()]
    return same or [name for name in names if _meaning(name) == _MEANINGS.get(split.lower())]


def _refusal(folder: Path, names: Collection[str], split: str | None) -> InputError:
    lacking = f", and {show(split)} is not one of them" if split else ""
    return InputError(
        f"{folder} holds the splits {', '.join(names)}{lacking}.\n"
        "Give one split's own folder or file, or pass --split with its name."
    )
