"""Renumbering or renaming the detections' classes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from detmap.errors import InputError, show
from detmap.support.scalars import as_id
from detmap.support.spelling import canonical, folded

ClassMap = Callable[[Any], Any]

COCO_VOC = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}
UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS = [number for number in range(1, 91) if number not in UNUSED_COCO_IDS]
_TABLES = {
    "coco80": dict(enumerate(_COCO_IDS)),
    "coco91": {number: place for place, number in enumerate(_COCO_IDS)},
}
_STEP = re.compile(r"[+-]?\d{1,18}|coco80|coco91")
_PAIR = re.compile(r"\s*(?:->|=>|[,;:=\t])\s*")
_HEADERS = {"from", "source", "src", "old", "dt", "pred", "prediction", "detection", "model"}


def is_arithmetic(given: Any) -> bool:
    return all(_STEP.fullmatch(step.strip()) for step in str(given).lower().split(","))


def resolved(given: Any) -> Any:
    """The same map as plain data, which needs no file."""
    return given if given is None or is_arithmetic(given) else table_of(given)


def parse(given: Any) -> ClassMap:
    """An offset, `coco80`, `coco91`, several of those joined by commas, a dict, or a file."""
    if is_arithmetic(given):
        steps = [step.strip() for step in str(given).lower().split(",")]
        return lambda label: reduce(_apply, steps, canonical(label))
    table = {folded(key): value for key, value in table_of(given).items()}
    return lambda label: table.get(folded(canonical(label)), label)


def table_of(given: Any) -> dict[Any, Any]:
    if str(given).lower() == "coco-voc":
        return COCO_VOC
    if isinstance(given, Mapping):
        return _from_pairs(list(given.items()), "class_map")
    if not (isinstance(given, str | os.PathLike) and os.path.exists(given)):
        raise InputError(
            f"the class map {show(given)} is not a file. Give +1, -1, coco80, coco91, coco-voc or a file."
        )
    from detmap.io.names import read_structure

    content, source = read_structure(given), os.fspath(given)
    if isinstance(content, dict):
        return _from_pairs(list(content.items()), source)
    if not isinstance(content, list) or not content:
        raise InputError(
            f"{source} holds no class map.\n"
            "Write a pair per line: the detections' class, then the ground truth's."
        )
    rows = [_split(line) for line in content if not str(line).startswith("#")]
    rows = [row for row in rows if any(cell != "" for cell in row)]
    if all(len(row) == 1 for row in rows):  # line n says what class n is
        rows = [[number, *row] for number, row in enumerate(rows)]
    return _from_pairs(rows[bool(rows) and str(rows[0][0]).lower() in _HEADERS :], source)


def _split(line: Any) -> list[Any]:
    if not isinstance(line, str):
        return line if isinstance(line, list) else [line]
    cells = _PAIR.split(line, maxsplit=1)
    if len(cells) == 1 and re.match(r"\d+\s", line):
        cells = line.split(maxsplit=1)
    return [cell.strip("\"', ;") for cell in cells]


def _from_pairs(pairs: list[Any], source: str) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for pair in pairs:
        keys = [canonical(as_id(cell)) for cell in pair]
        is_pair = len(keys) == 2 and None not in keys and "" not in keys
        if not is_pair or table.setdefault(keys[0], keys[1]) != keys[1]:
            raise InputError(
                f"{source}: {show(list(pair))} is not a usable pair.\n"
                "Give each of the detections' classes once, then a comma and the ground truth's "
                "class."
            )
    return table


def _apply(label: Any, step: str) -> Any:
    if not isinstance(label, int):
        return label
    if step in _TABLES:  # a number outside the table must not land on a real class
        return _TABLES[step].get(label, f"{label} (not in {step})")
    return label + int(step)
