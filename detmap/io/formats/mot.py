"""MOTChallenge's text: a file per video, of `frame,id,left,top,width,height,confidence,...`."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from detmap.data import GROUP, Keys
from detmap.errors import InputError
from detmap.io import catalogs
from detmap.io.formats import line_records
from detmap.io.formats.columns import keys_of
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import ONE_CLASS, Records
from detmap.io.sources import text_of
from detmap.support.dtypes import Array
from detmap.support.scalars import number

MAX_FRAMES = 10_000_000
_LAYOUT = "frame,id,left,top,width,height,confidence,class,visibility"
_DISTRACTORS = 2, 7, 8, 12  # MOT17's people that a detector is not blamed for finding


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
    own = [
        p for p in source.paths if Path(p).name == ("gt.txt" if source.truth is None else "det.txt")
    ]
    paths = own or source.paths
    lines = read_lines(paths, source.name, line_records.as_numbers_alone)
    records = line_records.of_boxes(source, lines, lines.columns(2, 4), "mot")
    # A line that has lost a cell would have the others in the wrong places.
    usual = np.bincount(lines.count, minlength=11)[7:11].argmax() + 7
    sound, records.box_format = lines.count == usual, "xywh"
    frame, confidence, label = (lines.columns(at, 1)[:, 0] for at in (0, 6, 7))
    sound &= (frame == frame.round()) & (frame >= 0) & (frame <= MAX_FRAMES)
    line_records.refuse_lines(records, lines, ~sound, _LAYOUT)
    frame = np.where(sound, frame, 1).astype(np.int64)
    # The eighth number is a class, unless it is -1 or a place in the world.
    has_classes = ((lines.count > 7) & (label >= 0) & (label == label.round()))[
        sound
    ].all() and label[sound].any()
    records.label, records.labels_are = Keys.same(len(lines), ONE_CLASS), "absent"
    if has_classes:
        records.label, records.labels_are = (
            keys_of(np.where(sound, label, 1), "the class", []),
            "ids",
        )
        line_records.add_names(records, source, first=1)
    videos = [_video(path) for path in paths]
    if source.truth is not None:
        records.numbers["score"], records.image = confidence, Keys.of(frame)
        records.file_name = Keys(records.image.codes, [f"{n:06}" for n in records.image.values])
        several = len(paths) > 1 or (
            source.truth.format == "mot"
            and len({image[GROUP] for image in source.truth.images or []}) > 1
        )
        records.group = Keys(lines.file, videos) if several else None
        return records
    if not np.isin(confidence[sound], (0, 1, -1)).all():
        raise InputError(
            f"{source.name} has scores, so it looks like detections.\nGive the ground truth first."
        )
    _list_frames(records, paths, videos, lines.file, frame)
    records.numbers["iscrowd"] = (confidence == 0).astype(np.float64)
    if has_classes and not records.categories:
        distracts = (confidence == 0) & np.isin(label, _DISTRACTORS)
        return line_records.with_regions(records, distracts, "MOT's distractors", source)
    return records


def _video(path: str) -> str:
    file = Path(path).absolute()
    if file.stem in ("gt", "det"):
        return file.parent.parent.name if file.parent.name == file.stem else file.parent.name
    return file.stem


def _list_frames(
    records: Records, paths: list[str], videos: list[str], file: Array, frame: Array
) -> None:
    """A video's frames run from 1 to the length in its seqinfo.ini, or else to its last object."""
    frames, sizes, stated = [], [], []
    for at, path in enumerate(paths):
        info = Path(path).absolute().parent.parent / "seqinfo.ini"
        facts = (
            dict(
                re.findall(
                    r"(?im)^(seqLength|imWidth|imHeight)\s*=\s*(\d{1,7})\s*$",
                    text_of(info, 1 << 20),
                )
            )
            if info.is_file()
            else {}
        )
        seen = frame[file == at]
        frames.append(
            range(seen.min(initial=1), max(seen.max(initial=0), int(facts.get("seqLength", 0))) + 1)
        )
        sizes.append(
            {
                side: int(facts[f"im{side.title()}"])
                for side in ("width", "height")
                if f"im{side.title()}" in facts
            }
        )
        stated.append("seqLength" in facts)
    owners = [at for at, span in enumerate(frames) for _ in span]
    numbers = [n for span in frames for n in span]
    entries = catalogs.grouped_images([videos[at] for at in owners], numbers)
    folders = [f"{video}/img1/" if len(paths) > 1 else "" for video in videos]
    records.images = [
        e | sizes[at] | {"file_name": f"{folders[at]}{n:06}"}
        for e, at, n in zip(entries, owners, numbers, strict=True)
    ]
    starts = np.cumsum([0, *map(len, frames)])[:-1] - [span.start for span in frames]
    records.image = Keys(
        (starts[file] + frame).astype(np.int32), [entry["id"] for entry in entries]
    )
    records.complete = all(stated)
