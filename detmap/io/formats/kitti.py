"""KITTI's labels: a file per image, whose lines hold a class and fourteen numbers, then any score."""

from __future__ import annotations

import math

from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.scalars import number

_NUMBERS = 14
_LAYOUT = "class truncated occluded alpha left top right bottom h w l x y z rotation"


def recognises(source: Source) -> bool:
    numbers = [cell for cell in source.typical_cells if math.isfinite(number(cell))]
    return len(numbers) in (_NUMBERS, _NUMBERS + 1) and len(numbers) < len(source.typical_cells)


def read(source: Source) -> Records:
    lines, scored = source.lines, source.role == "detection"
    records = line_records.of_boxes(source, lines, lines.columns(3, 4), "kitti")
    records.labels_are, last = "names", lines.columns(_NUMBERS, 1)[:, 0]
    has_score = lines.count == _NUMBERS + 1
    sound = has_score if scored else (lines.count == _NUMBERS) | (has_score & (last == 1))
    if len(lines) and not sound.any():  # so check_roles can tell that the two are swapped
        sound, scored = has_score | (lines.count == _NUMBERS), not scored
    if scored:
        records.numbers["score"] = last
    line_records.refuse_lines(records, lines, ~sound, _LAYOUT + (" score" if scored else ""))
    records.fields = dict(
        zip(("truncated", "occluded", "alpha"), lines.columns(0, 3).T, strict=True)
    )
    records = line_records.with_file_per_image(records, source)
    records.complete = source.labels_all_of("image_2")
    ignored = lines.label.spread([str(name).lower() == "dontcare" for name in lines.label.values])
    return line_records.with_regions(
        records, (ignored == 1) & (source.truth is None), "DontCare regions", source
    )
