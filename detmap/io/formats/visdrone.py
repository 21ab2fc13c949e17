"""VisDrone's text: a file per image, of `left,top,width,height,score,class,truncation,occlusion`."""

from __future__ import annotations

import math

import numpy as np

from detmap.io.formats import line_records
from detmap.io.formats.columns import keys_of
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Records
from detmap.support.scalars import number

_NAMES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor others"
_LAYOUT = "left,top,width,height,score,class,truncation,occlusion"


def recognises(source: Source) -> bool:
    numbers = list(map(number, source.typical_cells))
    if len(numbers) != 8 or not all(map(math.isfinite, numbers)):
        return False
    return max(numbers[1:4]) > 1.5 and numbers[5].is_integer() and set(numbers[6:]) <= {-1, 0, 1, 2}


def _add_sizes(records: Records, source: Source) -> None:
    """From the data set's `images`, which lies beside its `annotations`."""
    from detmap.io.image_files import complete

    if (folder := source.folder.absolute().with_name("images")).is_dir():
        complete(records, folder)


def read(source: Source) -> Records:
    lines = read_lines(source.paths, source.name, line_records.as_numbers_alone)
    records = line_records.of_boxes(source, lines, lines.columns(0, 4), "visdrone")
    sound, (score, label) = lines.count == 8, lines.columns(4, 2).T.copy()
    line_records.refuse_lines(records, lines, ~sound, _LAYOUT)
    records.box_format, records.labels_are = "xywh", "ids"
    records.label = keys_of(np.where(sound, label, 1), "the class", records.faults)
    if source.role == "detection" or not np.isin(score[sound], (0, 1)).all():
        records.numbers["score"] = score
    else:  # the ground truth's score is 0 for what is ignored
        records.numbers["iscrowd"] = (score == 0).astype(np.float64)
    records = line_records.with_file_per_image(records, source)
    if source.truth is None:
        records.fields = dict(zip(("truncation", "occlusion"), lines.columns(6, 2).T, strict=True))
        if source.options.protocol.regions and source.options.images is None:
            _add_sizes(records, source)
        records = line_records.with_regions(
            records, sound & (label == 0), "ignored regions", source
        )
    names = dict(enumerate(_NAMES.split(), start=1))
    if not (records.categories or source.options.names) and {*records.label.values} <= {0, *names}:
        records.categories = [{"id": key, "name": name} for key, name in names.items()]
    return records
