"""Results as the VOC and DOTA devkits take them: a file per class, with lines of `image score box`."""

from __future__ import annotations

import re

from detmap.data import Keys
from detmap.geometry.spec import spec_of
from detmap.io import catalogs
from detmap.io.file_names import FileNames
from detmap.io.formats import line_records
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.support.spelling import NOT_FOUND, Lookup, stem

_NAME = re.compile(r"(?:(?:comp\d.*?_)?det_[a-z]+\d*|Task[12])_(.+)")


def recognises(source: Source) -> bool:
    """By the devkit's names, or by names that are the ground truth's classes and not its images."""
    truth = source.truth
    if all(map(_NAME.fullmatch, map(stem, source.paths))):
        return bool(source.paths)
    if truth is None or truth.format == "yolo" or not source.is_folder:
        return False
    stems = list(map(stem, source.paths))
    as_class = Lookup.of_names(catalogs.classes_of(truth).names)
    if not any(not name.isdigit() and as_class(name) != NOT_FOUND for name in stems):
        return False
    as_image = FileNames(catalogs.images_of(truth).names)
    return all(as_image(name) == NOT_FOUND for name in stems)


def read(source: Source) -> Records:
    lines = source.lines
    cornered = (
        "poly" in spec_of(source.geometry).fields or (lines.count == 9).sum() > len(lines) / 2
    )
    if cornered:
        records = line_records.of_corners(source, lines, 1, lines.count == 9)
    else:
        records = line_records.of_boxes(source, lines, lines.columns(1, 4), "voc")
    records.image = records.file_name = lines.label
    records.label = Keys(lines.file, [_NAME.sub(r"\1", stem(path)) for path in source.paths])
    records.numbers["score"], records.labels_are = lines.columns(0, 1)[:, 0], "names"
    layout = "image score " + (line_records.CORNERS if cornered else "left top right bottom")
    line_records.refuse_lines(records, lines, lines.count != (9 if cornered else 5), layout)
    return records
