"""WIDER FACE's results: a file per image, of its name, a count, and then `x y w h score`."""

from __future__ import annotations

import re

from detmap.data import Keys
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import ONE_CLASS, Records

_OPENING = re.compile(rb"\A\s*[^\r\n]*[A-Za-z_][^\r\n]*[\r\n]\s*(\d+)[ \t,;]*(?=[\r\n]|\Z)")


def recognises(source: Source) -> bool:
    return bool(_OPENING.match(source.head.lstrip("\ufeff").encode(errors="replace")))


def read(source: Source) -> Records:
    lines = read_lines(source.paths, source.name, _without_opening)
    records = line_records.of_boxes(source, lines, lines.columns(0, 4), "widerface")
    line_records.refuse_lines(records, lines, lines.count != 5, "x y w h score")
    records.label, records.labels_are = Keys.same(len(lines), ONE_CLASS), "absent"
    records.box_format, records.numbers["score"] = "xywh", lines.columns(4, 1)[:, 0]
    return line_records.with_file_per_image(records, source)


def _without_opening(text: bytes) -> bytes:
    """As in its scripts, the count plays no part."""
    return line_records.as_numbers_alone(_OPENING.sub(b"", text))
