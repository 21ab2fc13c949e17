"""The file in which `detmap threshold` saves its choice."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from detmap.errors import InputError, show
from detmap.io.parsing import json_parse
from detmap.io.sources import reading

FORMAT_VERSION = 1


class _Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class SavedClass(_Checked):
    id: int | str
    name: str
    confidence: float


class SavedTargets(_Checked):
    min_precision: float | None = Field(None, ge=0, le=1)
    min_recall: float | None = Field(None, ge=0, le=1)
    max_fp_per_image: float | None = Field(None, ge=0)


class SavedThreshold(_Checked):
    """The fields that are read back. The rest of the file is a record of how it was chosen."""

    kind: Literal["threshold"]
    format_version: Literal[1]
    protocol: str
    iou: float = Field(ge=0, le=1)
    confidence: float
    met: bool
    targets: SavedTargets
    per_class: list[SavedClass] | None


def read(path: str | os.PathLike[str]) -> SavedThreshold:
    with reading(Path(path)):
        return check(json_parse.parse(Path(path), os.fspath(path)), os.fspath(path))


def check(document: Any, source: str) -> SavedThreshold:
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, from a later detmap.\nUpgrade detmap."
        )
    try:
        return SavedThreshold.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the content"
        value = (
            "missing" if first["type"] == "missing" else f"{show(first['input'])} ({first['msg']})"
        )
        raise InputError(
            f"{source}: {field} is {value}.\n"
            "Give a number, or a file that detmap threshold --save wrote."
        ) from error
