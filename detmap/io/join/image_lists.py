"""Files that list images, for `image_ids`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detmap.errors import InputError
from detmap.io.parsing import json_parse
from detmap.io.sources import plain_file, reading, text_of
from detmap.support.spelling import IMAGE_SUFFIXES

_HEADER = re.compile(r"(image|img|file)?[_ ]?(id|name|path|file)?s?", re.IGNORECASE)


def with_files_read(keys: list[Any]) -> list[Any]:
    """Put in each list's place the images that it holds."""
    keys = [os.fspath(key) if isinstance(key, os.PathLike) else key for key in keys]
    return [image for key in keys for image in (_listed(Path(key)) if _is_list(key) else [key])]


def _is_list(key: Any) -> bool:
    """A photo is itself an image's name, and a bare word or number is an id."""
    if not isinstance(key, str) or key.lower().endswith(IMAGE_SUFFIXES):
        return False
    is_path = key.lower().endswith((".txt", ".json", ".csv", ".tsv", ".lst", ".list", ".gz"))
    return (is_path or key.startswith("/dev/")) and os.path.exists(key)


def _listed(path: Path) -> list[Any]:
    with reading(path), plain_file(path) as plain:
        text = text_of(plain)
        if text.lstrip().startswith(("[", "{")):
            return _in_json(json_parse.parse(plain, str(path)), path)
    lines = [line.strip() for line in text.splitlines() if not line.startswith("#")]
    if path.suffix.lower() in (".csv", ".tsv"):
        lines = [re.split(r"[,;\t]", line)[0].strip(' "') for line in lines]
    lines = list(filter(None, lines))
    return lines[1:] if lines and _HEADER.fullmatch(lines[0]) else lines


def _in_json(document: Any, path: Path) -> list[Any]:
    entries = document.get("images") if isinstance(document, Mapping) else document
    if not isinstance(entries, list):
        raise InputError(
            f"{path} holds no list of images.\nGive a list of ids or file names, or a COCO data set."
        )
    return [e.get("file_name", e.get("id")) if isinstance(e, Mapping) else e for e in entries]
