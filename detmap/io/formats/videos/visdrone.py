"""VisDrone's text: a file per image, of `left,top,width,height,score,class,truncation,occlusion`.

A file per video has a frame and an id before those.
"""

from __future__ import annotations

import math

import numpy as np

from detmap.io.formats import line_records, regions
from detmap.io.formats.columns import keys_of
from detmap.io.formats.source import Source
from detmap.io.formats.videos import tracks
from detmap.io.parsing.text_lines import Lines, read_lines
from detmap.io.records import Records
from detmap.support.scalars import number

_NAMES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor others"
_LAYOUT = "left,top,width,height,score,class,truncation,occlusion"


def recognises(source: Source) -> bool:
    numbers = list(map(number, source.typical_cells))
    if len(numbers) not in (8, 10) or not all(map(math.isfinite, numbers)):
        return False
    if len(numbers) == 10:
        return _is_video(source, numbers)
    is_box = max(numbers[1:4]) > 1.5 and numbers[5].is_integer()
    return source.is_folder and is_box and set(numbers[6:]) <= {-1, 0, 1, 2}


def _is_video(source: Source, numbers: list[float]) -> bool:
    """Where MOT's lines have a place in the world or -1, these have a class and two grades."""
    if not (numbers[0].is_integer() and numbers[1].is_integer() and max(numbers[2:6]) > 1.5):
        return False
    if source.truth is not None:
        return source.truth.format == "visdrone"
    if numbers[7] not in range(12) or not set(numbers[8:]) <= {0, 1, 2}:
        return False
    lines = read_lines(source.paths, source.name, line_records.as_numbers_alone)
    label, truncation, occlusion = lines.columns(7, 3)[lines.count == 10].T
    is_graded = np.isin(truncation, (0, 1, 2)).all() and np.isin(occlusion, (0, 1, 2)).all()
    return bool(is_graded and np.isin(label, range(12)).all() and label.any())


def _add_sizes(records: Records, source: Source) -> None:
    """From the data set's `images`, which lies beside its `annotations`."""
    from detmap.io.image_files import complete

    if (folder := source.folder.absolute().with_name("images")).is_dir():
        complete(records, folder)


def read(source: Source) -> Records:
    if len(source.typical_cells) == 10 or not source.is_folder:
        records, lines = tracks.read(source, "visdrone", f"frame,id,{_LAYOUT}")
    else:
        records, lines = _read_images(source)
    if source.truth is None:
        truncation, occlusion = lines.columns(lines.count - 2, 2).T
        records.fields = {"truncation": truncation, "occlusion": occlusion}
        if "iscrowd" in records.numbers:
            records.numbers["ignore"] = records.numbers["iscrowd"].copy()
        ignored = records.label.spread([label == 0 for label in records.label.values]) == 1
        records = regions.with_regions(records, ignored, "ignored regions", source)
    names = dict(enumerate(_NAMES.split(), start=1))
    if not (records.categories or source.options.names) and {*records.label.values} <= {0, *names}:
        records.categories = [{"id": key, "name": name} for key, name in names.items()]
    return records


def _read_images(source: Source) -> tuple[Records, Lines]:
    lines = read_lines(source.paths, source.name, line_records.as_numbers_alone)
    records = line_records.of_boxes(source, lines, lines.columns(0, 4), "visdrone")
    sound = lines.count == 8
    score, label = lines.columns(4, 2).T.copy()
    line_records.refuse_lines(records, lines, ~sound, _LAYOUT)
    records.box_format = "xywh"
    records.labels_are = "ids"
    records.label = keys_of(np.where(sound, label, 1), "the class", records.faults)
    if source.role == "detection" or not np.isin(score[sound], (0, 1)).all():
        records.numbers["score"] = score
    else:  # the ground truth's score is 0 for what is ignored
        records.numbers["iscrowd"] = (score == 0).astype(np.float64)
    records = line_records.with_file_per_image(records, source)
    if source.truth is None and source.options.protocol.regions and source.options.images is None:
        _add_sizes(records, source)
    return records, lines
