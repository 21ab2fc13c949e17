"""KAIST's results: one text file of `image,x,y,w,h,score`, with images counted from 1."""

from __future__ import annotations

import numpy as np

from detmap.data import Keys
from detmap.io.formats import line_records
from detmap.io.formats.columns import keys_of
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Records

_PERSON = 1


def recognises(source: Source) -> bool:
    """Six numbers could be anything, so the protocol or the ground truth must name KAIST."""
    stated = str(source.truth.info if source.truth is not None else "")
    is_kaist = source.options.protocol.name == "kaist" or "KAIST" in stated
    return is_kaist and len(source.typical_cells) == 6 and "image" not in source.head[:200].lower()


def read(source: Source) -> Records:
    lines = read_lines(source.paths, source.name, line_records.as_numbers_alone)
    records = line_records.of_boxes(source, lines, lines.columns(1, 4), "kaist")
    sound = lines.count == 6
    line_records.refuse_lines(records, lines, ~sound, "image,x,y,w,h,score")
    from_zero = np.where(sound, lines.columns(0, 1)[:, 0] - 1, 0)  # as its annotations count
    records.image = keys_of(from_zero, "the image", records.faults)
    records.label, records.labels_are = Keys.same(len(lines), _PERSON), "ids"
    records.box_format, records.numbers["score"] = "xywh", lines.columns(5, 1)[:, 0]
    return records
