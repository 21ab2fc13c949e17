"""A text file per image, with lines of `class [score] a b c d`."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from detmap.data import Keys
from detmap.io import catalogs
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.support.spelling import folded


def recognises(source: Source) -> bool:
    return True  # whatever no other format claims


def read(source: Source) -> Records:
    scored = source.role == "detection"
    lines, doubt = _with_numbered_names(source, 4 + scored)
    values = lines.columns(0, 4 + scored)
    score_last = scored and len(lines) > 0 and values[:, 0].max() > 1 >= np.abs(values[:, 4]).max()
    boxes = np.ascontiguousarray(values[:, :4] if score_last else values[:, -4:])
    records = line_records.of_boxes(source, lines, boxes, "text")
    records.box_format, records.warnings = None, doubt
    if scored:
        records.numbers["score"] = values[:, 4 if score_last else 0].copy()
    layout = "class score a b c d" if scored else "class a b c d"
    line_records.refuse_lines(records, lines, lines.count != 4 + scored, layout)
    return line_records.with_file_per_image(records, source)


def _with_numbered_names(source: Source, width: int) -> tuple[Lines, list[str]]:
    """In `level 2 10 10 50 50`, the 2 belongs to the name. It could also be a number too many."""
    lines = source.lines
    extra, last = lines.columns(0, 1)[:, 0], lines.columns(width, 1)[:, 0]
    longer = (lines.count == width + 1) & (extra == extra.round()) & (extra >= 0) & (extra < 2**31)
    if not longer.any():
        return lines, []
    known = [entry["name"] for entry in source.options.categories or []]
    known += catalogs.classes_of(source.truth.copy()).names if source.truth is not None else []
    numbered = {
        folded(found[1]) for name in known if (found := re.fullmatch(r"(.+)[ _]\d+", str(name)))
    }
    moved, doubt = np.zeros(len(lines), bool), []
    for code in np.unique(lines.label.codes[longer]).tolist():
        word, rows = lines.label.values[code], lines.label.codes == code
        if known or not isinstance(word, str):
            moved |= rows & longer & (folded(word) in numbered)
        elif (
            longer[rows].all()
            and len({*extra[rows]}) <= len({*last[rows]})
            and last[rows].max() > 2
        ):
            moved |= rows
            row = int(rows.argmax())
            doubt = [
                f"{lines.locate(row)}: {lines.shown(row)} has a number more than a box, so its class "
                f"is taken to be '{word} {extra[row]:.0f}'. Pass --names to confirm that, or remove "
                "the number that is too many."
            ]
    pairs = Keys.of_rows(lines.label, Keys.of(np.where(moved, extra, -1).astype(np.int64)))
    label = Keys(pairs.codes, [name if n < 0 else f"{name} {n}" for name, n in pairs.values])
    return replace(lines, label=label, first=lines.first + moved, count=lines.count - moved), doubt
