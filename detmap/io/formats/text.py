"""A text file per image, with lines of `class [score] a b c d`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Keys, Records


def recognises(source: Source) -> bool:
    return True  # whatever no other format claims


def read(source: Source) -> Records:
    scored = source.role == "detection"
    lines = _with_numbered_names(source.lines, 4 + scored)
    values = lines.columns(0, 4 + scored)
    score_last = scored and len(lines) > 0 and values[:, 0].max() > 1 >= np.abs(values[:, 4]).max()
    boxes = np.ascontiguousarray(values[:, :4] if score_last else values[:, -4:])
    records = line_records.of_boxes(source, lines, boxes, "text")
    records.box_format = None
    if scored:
        records.numbers["score"] = values[:, 4 if score_last else 0].copy()
    layout = "class score a b c d" if scored else "class a b c d"
    line_records.refuse_lines(records, lines, lines.count != 4 + scored, layout)
    return line_records.with_file_per_image(records, source)


def _with_numbered_names(lines: Lines, width: int) -> Lines:
    """In `level 2 10 10 50 50`, the 2 belongs to the name."""
    extra = lines.columns(0, 1)[:, 0]
    named = np.array([isinstance(label, str) for label in lines.label.values], bool)[
        lines.label.codes
    ]
    whole = (extra == extra.round()) & (extra >= 0) & (extra < 2**31)
    moved = named & (lines.count == width + 1) & whole
    if not moved.any():
        return lines
    pairs = Keys.of(
        lines.label.codes.astype(np.int64) << 32 | np.where(moved, extra + 1, 0).astype(np.int64)
    )
    parts = [(lines.label.values[pair >> 32], pair & 0xFFFFFFFF) for pair in pairs.values]
    label = Keys(
        pairs.codes, [f"{name} {number - 1}" if number else name for name, number in parts]
    )
    return replace(lines, label=label, first=lines.first + moved, count=lines.count - moved)
