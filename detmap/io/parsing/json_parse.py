"""The library reader for JSON and JSON Lines. It alone decides what is valid."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.io.sources import MAX_PARSED_BYTES, check_size
from detmap.kernels.json_text import MAX_NESTING, first_too_deep
from detmap.support.dtypes import Bytes
from detmap.support.run_files import note_read

_SPACE = re.compile(r"[ \t\r\n]*")


def parse(file: Path | Bytes, source: str) -> Any:
    """Parse one JSON value, or the list of those that follow one another as in JSON Lines."""
    check_size(
        source, file.stat().st_size if isinstance(file, Path) else len(file), MAX_PARSED_BYTES
    )
    if isinstance(file, Path):
        note_read(file)
    data = file.read_bytes() if isinstance(file, Path) else file.tobytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source}, byte {error.start}: this is not UTF-8 text.\nSave the file as UTF-8 JSON."
        ) from error
    del data
    if first_too_deep(np.frombuffer(text.encode(), np.uint8)) >= 0:
        raise InputError(
            f"{source} nests brackets more than {MAX_NESTING} deep, which is the limit.\n"
            "Check that this is the right file: COCO JSON needs five levels."
        )
    decoder, values = json.JSONDecoder(), []
    at = _skip_space(text, 0)
    if at == len(text):
        raise InputError(
            f"{source} is empty.\nWrite it again. A run with no detections is written []."
        )
    try:
        while at < len(text):
            value, end = decoder.raw_decode(text, at)
            values.append(value)
            at = _skip_space(text, end)
    except json.JSONDecodeError as error:
        raise _syntax_error(source, error) from error
    except ValueError as error:
        raise InputError(
            f"{source} holds a number with thousands of digits.\nShorten it."
        ) from error
    if len(values) == 1:
        return values[0]
    if all(isinstance(value, list) for value in values):  # a line per image or per batch
        return [record for value in values for record in value]
    return values


def _skip_space(text: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(text, at)) else at


def _syntax_error(source: str, error: json.JSONDecodeError) -> InputError:
    place = f"{source}, line {error.lineno}, column {error.colno}"
    rest = error.doc[error.pos : error.pos + 40]
    if error.msg.startswith("Unterminated string") or re.fullmatch(r"[\w.+\\-]{0,8}\s*", rest):
        return InputError(
            f"{place}: the file ends in the middle of the JSON, so it seems to be cut off.\n"
            "Write or copy it again, and check that the disk is not full."
        )
    return InputError(
        f"{place}: this is not valid JSON. {error.msg.removesuffix(' at')} at {show(rest)}.\n"
        "Correct it there, or write the file again with a JSON library."
    )
