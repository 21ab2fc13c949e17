"""NWPU-Crowd's text. A line is an image: its id, its count, and then its points."""

from __future__ import annotations

import re

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import Lines, read_lines
from detmap.io.records import ONE_CLASS, Records
from detmap.kernels import grouping
from detmap.support.dtypes import Ints

_LAYOUTS = {"annotation": "x y small large level", "detection": "x y"}
_LINE = re.compile(r"[\s\ufeff]*\d+[\s,;]+\d+(?:[\s,;]+[-+\d.e]+)*[\s,;]*")


def recognises(source: Source) -> bool:
    """Rows of numbers could be anything. So points must be asked for, and the counts must fit."""
    if source.geometry != "point" or re.search(
        r"(?i)\b(x|cx|xmin|x1|left|bbox)\b|_x\b", source.head
    ):
        return False
    rows = [
        re.findall(r"[^\s,;]+", own) for own in source.head.splitlines() if _LINE.fullmatch(own)
    ]
    width = len(_LAYOUTS[source.role].split())
    whole = rows[:-1] if len(source.head) > 1 << 13 else rows  # the last may be cut short
    fits = all(len(row) == 2 + width * float(row[1]) for row in whole)
    return bool(rows) and (fits or source.options.protocol.summary == "nwpu")


def read(source: Source) -> Records:
    lines = read_lines(source.paths, source.name, _spaced)
    layout = _LAYOUTS[source.role]
    width = len(layout.split())
    counts = _checked_counts(lines, layout)
    starts = grouping.ranges(lines.first + 1, counts * width)[::width]
    x, y, *rest = (lines.numbers[starts + at] for at in range(width))
    line = np.arange(len(lines), dtype=np.int32).repeat(counts)
    image = Keys(lines.label.codes[line], lines.label.values)
    boxes = np.column_stack([x, y, 0 * x, 0 * y])
    records = Records(source.name, source.role, image, Keys.same(len(x), ONE_CLASS), boxes)
    records.format = "nwpu"
    records.labels_are = "absent"
    records.locator = lambda row: (
        f"{lines.locate(line[row])}, point {row - np.searchsorted(line, line[row]) + 1}"
    )
    if rest:
        records.numbers["inner_radius"], records.numbers["radius"], level = rest
        records.fields = {"level": level}
        records.images = [{"id": key} for key in lines.label.values]
    return records


def _spaced(text: bytes) -> bytes:
    return text.replace(b",", b" ").replace(b";", b" ")


def _checked_counts(lines: Lines, layout: str) -> Ints:
    counts = lines.columns(0, 1)[:, 0]
    wrong = (
        (lines.count < 1) | (lines.count != 1 + counts * len(layout.split())) | (counts % 1 != 0)
    )
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{lines.locate(row)}: {lines.shown(row)} does not have as many points as its count says.\n"
            f"Write the image's id, its count, and then for each point: {layout}. Check that the "
            "ground truth comes first."
        )
    repeats = np.bincount(lines.label.codes)[lines.label.codes] > 1
    if repeats.any():
        row = int(np.flatnonzero(repeats)[-1])
        raise InputError(
            f"{lines.locate(row)}: image {lines.label.at(row)} has a line already.\nGive each image one."
        )
    return counts.astype(np.int64)
