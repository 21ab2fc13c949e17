"""KITTI's labels: a file per image, whose lines hold a class and fourteen numbers, then any score."""

from __future__ import annotations

import math

import numpy as np

from detmap.io.formats import line_records, regions
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.scalars import number
from detmap.support.spelling import folded

_NUMBERS = 14
_LAYOUT = "class truncated occluded alpha left top right bottom h w l x y z rotation"
_NEIGHBOURS = {"van": "car", "person sitting": "pedestrian"}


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
    if source.truth is not None:
        return records
    if (lines.columns(7, 3) > 0).any():  # other tools' labels, with any classes, have no 3D size
        records = _with_neighbours(records, source)
    ignored = records.label.spread([folded(name) == "dontcare" for name in records.label.values])
    return regions.with_regions(records, ignored == 1, "DontCare regions", source)


def _with_neighbours(records: Records, source: Source) -> Records:
    """As in KITTI's script, a van only excuses a car, unless the user names it as a class."""
    options = source.options
    asked = [*(options.classes or []), *(entry["name"] for entry in options.categories or [])]
    names = list(map(folded, records.label.values))
    codes = np.arange(len(names))
    for code, name in enumerate(names):
        if _NEIGHBOURS.get(name) in names and name not in map(folded, asked):
            codes[code] = names.index(_NEIGHBOURS[name])
    new_codes = codes[records.label.codes]
    distracts = new_codes != records.label.codes
    if not distracts.any():
        return records
    neighbours = [str(records.label.values[at]) for at in np.unique(records.label.codes[distracts])]
    what = (
        f"as in KITTI's script, and unless named with --classes, {' and '.join(neighbours)} boxes"
    )
    records = regions.rows_of(records, np.arange(len(records)), new_codes)
    regions.mark_distractors(records, distracts, what)
    return records
