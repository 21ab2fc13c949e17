"""Listing the files of a folder, and naming images after them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.support.spelling import canonical, stem, without_extension

MAX_FOLDER_DEPTH = 16
NAME_FILES = "classes.txt", "labels.txt", "obj.names"


def files_under(folder: str | Path) -> list[str]:
    """Every file in a folder and below, in order, but for hidden ones such as macOS leaves."""
    found: list[str] = []
    seen: set[str] = set()
    pending = [(os.fspath(folder), 0)]
    while pending:
        current, depth = pending.pop()
        if (real := os.path.realpath(current)) in seen:
            continue
        seen.add(real)
        if depth > MAX_FOLDER_DEPTH:
            raise InputError(
                f"{folder} nests folders more than {MAX_FOLDER_DEPTH} deep, which is the limit.\n"
                "Give the folder that holds the files."
            )
        with os.scandir(current) as entries:
            for entry in entries:
                if entry.name.startswith((".", "__MACOSX")):
                    continue
                if entry.is_dir():
                    pending.append((entry.path, depth + 1))
                else:
                    found.append(entry.path)
    return sorted(found)


def ending_in(paths: Sequence[str], *suffixes: str) -> list[str]:
    return [path for path in paths if path.lower().endswith(suffixes)]


def label_files(paths: Sequence[str]) -> list[str]:
    """Labelling tools leave their list of classes among the labels."""
    texts = ending_in(paths, ".txt")
    names = [path.rpartition(os.sep)[2].lower() for path in texts]
    others = {*NAME_FILES, "readme.txt", "readme.dataset.txt", "readme.roboflow.txt"}
    if ending_in(paths, "obj.data"):  # darknet's lists of images
        others |= {"train.txt", "val.txt", "valid.txt", "test.txt"}
    return [path for path, name in zip(texts, names, strict=True) if name not in others]


def relative_names(folder: str | Path, paths: Sequence[str]) -> list[str]:
    prefix = os.path.join(folder, "")
    return [path.removeprefix(prefix).replace(os.sep, "/") for path in paths]


def image_entries(file_names: Sequence[str]) -> list[dict[str, Any]]:
    """Give images ids as ultralytics does: the stems, as numbers if all are. Longer if they clash."""
    stems = list(map(stem, file_names))
    numbers = list(map(canonical, stems))
    ids: Sequence[Any] = numbers if str not in set(map(type, numbers)) else stems
    for longer in stem, without_extension, str:
        if len(set(ids)) < len(ids):
            ids = list(map(longer, file_names))
    return [{"id": image, "file_name": name} for image, name in zip(ids, file_names, strict=True)]
