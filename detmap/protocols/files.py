"""A protocol as a small YAML or JSON file. docs/rules.md gives the format."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from detmap.errors import InputError, show
from detmap.protocols.rules import Protocol
from detmap.support.atomic import write_text

FORMAT_VERSION = 1
MAX_BYTES, MAX_NESTING = 1 << 20, 8
_SUFFIXES = ".yaml", ".yml", ".json"


class _File(BaseModel):
    """The rules' values are checked by `Protocol` itself, so that they are checked one way."""

    model_config = ConfigDict(extra="forbid", strict=True)

    kind: Literal["protocol"] = "protocol"
    format_version: int = FORMAT_VERSION
    name: str | None = None
    based_on: str = "coco"
    rules: dict[Literal[tuple(rule.name for rule in fields(Protocol))[1:]], Any] = {}  # type: ignore[valid-type]


def save(protocol: Protocol, path: str | os.PathLike[str]) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(
            f"cannot save a protocol as {os.fspath(path)}.\nEnd the name in .yaml or .json."
        )
    document = _File(name=protocol.name, rules=protocol._settings()).model_dump(
        exclude={"based_on"}
    )
    as_yaml = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)
    write_text(path, json.dumps(document, indent=1) + "\n" if suffix == ".json" else as_yaml)


def load(path: str | os.PathLike[str], named: Callable[[str], Protocol]) -> Protocol:
    source, document = os.fspath(path), parsed(Path(path), "the protocol")
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, from a later detmap.\nUpgrade detmap."
        )
    try:
        file = _File.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{source}: {place_of(error)} is not right ({show(first['input'])}). {first['msg']}.\n"
            "Give name, based_on and rules, as docs/rules.md shows."
        ) from error
    try:
        if file.based_on.strip().lower().endswith(_SUFFIXES):
            raise InputError(
                f"based_on is {show(file.based_on)}. Give a protocol's name, not a file."
            )
        return named(file.based_on).replace(name=file.name or Path(path).stem, **file.rules)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def place_of(error: ValidationError) -> str:
    """Where in the document its first fault lies."""
    parts = (str(part) for part in error.errors()[0]["loc"] if part != "[key]")
    return ".".join(parts) or "its content"


def parsed(path: Path, noun: str) -> Any:
    """A small YAML or JSON file."""
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        if path.suffix.lower() == ".json":
            return json.loads(text)
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                event, yaml.CollectionEndEvent
            )
            if depth > MAX_NESTING or isinstance(event, yaml.AliasEvent):
                raise ValueError(f"it has an alias, or nests more than {MAX_NESTING} deep")
        return yaml.safe_load(text)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(
            f"cannot read {noun} {path}: {cause}.\nCheck the path and the file."
        ) from error
