"""Checking a saved document against its model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from detmap.errors import InputError, show
from detmap.io.parsing import json_parse
from detmap.io.sources import reading

Model = TypeVar("Model", bound=BaseModel)


class Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


def opened(given: Any, option: str, model: type[Model], latest: int, remedy: str) -> Model:
    """`given` is a path, or the answer that would write the file."""
    if isinstance(given, str | os.PathLike):
        source = os.fspath(given)
        with reading(Path(given)):
            document = json_parse.parse(Path(given), source)
    else:
        source, document = option, given.to_dict() if hasattr(given, "to_dict") else given
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > latest:
        raise InputError(
            f"{source} has format version {version}, from a later detmap.\nUpgrade detmap."
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the content"
        value = (
            "missing" if first["type"] == "missing" else f"{show(first['input'])} ({first['msg']})"
        )
        raise InputError(f"{source}: {field} is {value}.\n{remedy}.") from error
