"""A text file per video, of `frame,id,left,top,width,height,score,class,...`: MOT's and VisDrone's."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import GROUP, Keys
from detmap.errors import InputError
from detmap.io import catalogs
from detmap.io.formats import line_records
from detmap.io.formats.columns import keys_of
from detmap.io.formats.source import Source
from detmap.io.formats.videos import frames
from detmap.io.parsing.text_lines import Lines, read_lines
from detmap.io.records import ONE_CLASS, Records
from detmap.io.sources import text_of
from detmap.support.dtypes import Array

_SETTING = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(\S+)")
_FRAME_NAMES = {"mot": ("img1/", 6), "visdrone": ("", 7)}  # the folder in a video's, and the digits


def read(source: Source, format: str, layout: str) -> tuple[Records, Lines]:
    """In the ground truth, a line with the score 0 is a crowd."""
    own_name = "gt.txt" if source.truth is None else "det.txt"
    paths = [path for path in source.paths if Path(path).name == own_name] or source.paths
    lines = read_lines(paths, source.name, line_records.as_numbers_alone)
    records = line_records.of_boxes(source, lines, lines.columns(2, 4), format)
    records.box_format = "xywh"
    frame, score, label = (lines.columns(at, 1)[:, 0] for at in (0, 6, 7))
    # A line that has lost a cell would have the others in the wrong places.
    usual = np.bincount(lines.count, minlength=11)[7:11].argmax() + 7
    sound = lines.count == usual
    sound &= (frame == frame.round()) & (frame >= 0) & (frame <= frames.LAST_FRAME)
    line_records.refuse_lines(records, lines, ~sound, layout)
    frame = np.where(sound, frame, 1).astype(np.int64)

    # The eighth number is a class, unless it is -1 or a place in the world.
    is_class = (label >= 0) & (label == label.round())
    if usual > 7 and is_class[sound].all() and (label[sound].any() or format == "visdrone"):
        records.label = keys_of(np.where(sound, label, 1), "the class", [])
        records.labels_are = "ids"
    else:
        records.label = Keys.same(len(lines), ONE_CLASS)
        records.labels_are = "absent"

    if source.truth is not None:
        records.numbers["score"] = score
        _name_frames(records, lines, frame, source.truth)
    elif np.isin(score[sound], (0, 1, -1)).all():
        records.numbers["iscrowd"] = (sound & (score == 0)).astype(np.float64)
        _list_frames(records, lines, frame, source)
    else:
        raise InputError(
            f"{source.name} has scores, so it looks like detections.\nGive the ground truth first."
        )
    return records, lines


def video_of(path: str) -> str:
    file = Path(path).absolute()
    if file.stem in ("gt", "det"):
        return file.parent.parent.name if file.parent.name == file.stem else file.parent.name
    return file.stem


def sequence_info(path: str) -> dict[str, str]:
    """The settings in the video's seqinfo.ini, by their names in lower case."""
    places = (folder / "seqinfo.ini" for folder in Path(path).absolute().parents[:2])
    info = next(filter(Path.is_file, places), None)
    text = text_of(info, 1 << 20) if info else ""
    return {name.lower(): value for name, value in _SETTING.findall(text)}


def _name_frames(found: Records, lines: Lines, frame: Array, truth: Records) -> None:
    found.image = Keys.of(frame)
    found.file_name = Keys(found.image.codes, [f"{n:06}" for n in found.image.values])
    is_tracks = truth.format in _FRAME_NAMES
    videos = {image.get(GROUP) for image in truth.images or []} if is_tracks else set()
    if len(lines.paths) > 1 or len(videos) > 1:
        found.group = Keys(lines.file, list(map(video_of, lines.paths)))
    elif not is_tracks:
        frames.count_from_one(found, truth)


def _list_frames(truth: Records, lines: Lines, frame: Array, source: Source) -> None:
    """A video's frames run from 1 to the length in its seqinfo.ini, or else to its last object."""
    infos = [_whole_numbers(sequence_info(path)) for path in lines.paths]
    by_video = np.split(frame, np.searchsorted(lines.file, np.arange(1, len(infos))))
    spans = [
        range(own.min(initial=1), own.max(initial=info.get("seqlength", 0)) + 1)
        for own, info in zip(by_video, infos, strict=False)
    ]
    used = [np.unique(own).tolist() for own in by_video]
    listed, left_out = frames.listed(spans, used, source)

    inner, digits = _FRAME_NAMES[truth.format]
    videos: list[str] = []
    details: list[dict[str, Any]] = []
    places = [np.empty(0, np.int64)]
    for path, info, numbers, own in zip(lines.paths, infos, listed, by_video, strict=False):
        video = video_of(path)
        folder = f"{video}/{inner}" if len(infos) > 1 else ""
        size = {side: info[f"im{side}"] for side in ("width", "height") if f"im{side}" in info}
        places.append(len(details) + np.searchsorted(numbers, own))
        videos += [video] * len(numbers)
        details += [size | {"file_name": f"{folder}{n:0{digits}}"} for n in numbers]
    entries = catalogs.grouped_images(videos, [n for numbers in listed for n in numbers])
    truth.images = [entry | own for entry, own in zip(entries, details, strict=True)]
    truth.image = Keys(np.concatenate(places).astype(np.int32), [entry["id"] for entry in entries])
    truth.complete = not left_out and all("seqlength" in info for info in infos)
    truth.deviations += left_out


def _whole_numbers(settings: dict[str, str]) -> dict[str, int]:
    return {name: int(text) for name, text in settings.items() if re.fullmatch(r"\d{1,15}", text)}
