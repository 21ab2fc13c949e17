"""MOTChallenge's text: a file per video, of `frame,id,left,top,width,height,confidence,...`."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Keys
from detmap.io.formats import line_records, regions
from detmap.io.formats.source import Source
from detmap.io.formats.videos import tracks
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.support.dtypes import Array, Bools
from detmap.support.scalars import number
from detmap.support.spelling import folded

_LAYOUT = "frame,id,left,top,width,height,confidence,class,visibility"
# The classes of MOT16 and later.
_PEDESTRIAN = 1
_DISTRACTORS = 2, 7, 8, 12  # a person on a vehicle, a static person, a distractor, a reflection
_VEHICLE = 6  # one with no motor is a distractor in MOT20
_CROWD = 13  # only MOT20 has these
_EDITION = re.compile(r"(?:MOT|CVPR)(1[5679]|20)(?!\d)", re.IGNORECASE)


def recognises(source: Source) -> bool:
    numbers = list(map(number, source.typical_cells))
    if not 7 <= len(numbers) <= 10 or not all(map(math.isfinite, numbers)):
        return False
    has_header = not source.is_folder and re.search(
        r"(?im)^.*\b(x_?min|x1|x|left|bbox|class|score|cx)\b.*$", source.head[:500]
    )
    is_track = numbers[1].is_integer() and (numbers[1] == -1 or max(numbers[2:6]) > 1.5)
    named = (
        not source.is_folder
        or numbers[1] == -1
        or any(p.endswith(("gt.txt", "det.txt")) for p in source.paths)
    )
    is_tracks = source.truth is not None and source.truth.format == "mot"
    return not has_header and numbers[0].is_integer() and is_track and (named or is_tracks)


def read(source: Source) -> Records:
    records, lines = tracks.read(source, "mot", _LAYOUT)
    if records.labels_are == "ids":
        line_records.add_names(records, source, first=1)
    if source.truth is not None or not len(records):
        return records
    unscored = records.numbers.pop("iscrowd") == 1
    if records.labels_are == "absent":  # as in MOT15, whose script just leaves such lines out
        return _without(records, unscored)
    if (lines.count == 9).any():
        records.fields = {"visibility": lines.columns(8, 1)[:, 0]}
    label = lines.columns(7, 1)[:, 0]
    editions = list(map(_edition_of, lines.paths))
    if not _has_mots_classes(records.categories, label[~unscored], editions):
        regions.mark_distractors(records, unscored, "the boxes with the confidence 0")
        return records
    return _as_its_script(records, lines, unscored, editions)


def _edition_of(path: str) -> int | None:
    """From the video's name, or else from the nearest folder that names one."""
    names = [tracks.sequence_info(path).get("name", ""), *Path(path).absolute().parts[::-1]]
    found = next(filter(None, map(_EDITION.match, names)), None)
    return int(found[1]) if found else None


def _has_mots_classes(
    categories: list[dict[str, Any]] | None, scored_labels: Array, editions: list[int | None]
) -> bool:
    """CVAT and others write this format with classes of their own."""
    if categories:
        names = {entry["id"]: folded(entry["name"]) for entry in categories}
        return names.get(7, "").startswith("static") or names.get(8) == "distractor"
    return all(editions) or bool((scored_labels == _PEDESTRIAN).all())


def _as_its_script(
    records: Records, lines: Lines, unscored: Bools, editions: list[int | None]
) -> Records:
    label = np.array(records.label.values)[records.label.codes]
    has_crowds = bool((label == _CROWD).any())
    is_mot20 = np.array([edition >= 19 if edition else has_crowds for edition in editions])
    distracts = np.isin(label, _DISTRACTORS) | ((label == _VEHICLE) & is_mot20[lines.file])
    if None in editions and ((label == _VEHICLE) & ~distracts).any():
        records.deviations.append(
            f"{records.source} names no edition, so class 6 is no distractor, as in MOT17; for "
            "MOT20's rule, start the name of the video's folder with MOT20"
        )
    records.label = Keys.of(np.where(distracts, _PEDESTRIAN, label))
    regions.mark_distractors(records, distracts, "MOT's distractors")
    records = _without(records, unscored & ~distracts)
    if records.categories:
        judged = {_PEDESTRIAN, *records.label.values}
        records.categories = [entry for entry in records.categories if entry["id"] in judged]
    return records


def _without(records: Records, unscored: Bools) -> Records:
    if not unscored.any():
        return records
    records.deviations.append(
        f"left out {unscored.sum():,} of the lines for their confidence of 0, as MOT's script does"
    )
    return regions.rows_of(records, np.flatnonzero(~unscored), records.label.codes[~unscored])
