"""What the formats made of text lines share."""

from __future__ import annotations

import os
import re
from itertools import chain
from pathlib import Path

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError
from detmap.geometry.spec import spec_of
from detmap.io import names
from detmap.io.folders import NAME_FILES, image_entries
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import Lines
from detmap.io.records import Records
from detmap.support.dtypes import Array, Bools, Floats2D
from detmap.support.spelling import stem

CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"


def of_boxes(source: Source, lines: Lines, boxes: Floats2D, format: str) -> Records:
    records = Records(source.name, source.role, Keys(lines.file, []), lines.label, boxes)
    records.format, records.box_format, records.locator = format, "xyxy", lines.locate
    if lines.difficult.any():
        records.numbers["difficult"] = lines.difficult.astype(np.float64)
    return records


def of_corners(source: Source, lines: Lines, skip: int, sound: Bools) -> Records:
    corners = lines.columns(skip, 8).reshape(-1, 4, 2)
    records = of_boxes(source, lines, np.hstack([corners.min(axis=1), corners.max(axis=1)]), "dota")
    add_outlines(records, source, lines, skip, 8 * sound)
    return records


def add_outlines(records: Records, source: Source, lines: Lines, skip: int, count: Array) -> None:
    if spec_of(source.geometry).fields:
        from detmap.io.shapes.outlines import Outlines

        first = np.where(count > 0, lines.first + skip, 0)
        records.outlines = Outlines.of_lists(lines.numbers, first, count)


def with_file_per_image(records: Records, source: Source) -> Records:
    """Name the images after the files, and the classes after any list of them among the files."""
    file, files = records.image.codes, source.file_names
    if source.role == "annotation":
        records.images = image_entries(files)
        records.image = Keys(file, [image["id"] for image in records.images])
    else:
        records.image, records.file_name = Keys(file, list(map(stem, files))), Keys(file, files)
    add_names(records, source)
    return records


def beside(source: Source, *names: str) -> Path | None:
    """A file among the labels, in the folder above, or at the root of a data set with `labels`."""
    folder = source.folder.absolute()
    above = [folder.parent] if source.truth is None or folder.name == "labels" else []
    if folder.parent.name == "labels":
        above = [folder.parent, folder.parent.parent]
    among = (Path(path) for path in source.files if path.rpartition(os.sep)[2].lower() in names)
    outside = (
        parent / name
        for parent in [folder, *above]
        for name in names
        if parent == folder or name != "labels.txt"
    )
    return next(filter(Path.is_file, chain(among, outside)), None)


def add_names(records: Records, source: Source, first: int = 0) -> None:
    """Name numbered classes from a list beside the labels, whose first line is class `first`."""
    numbered = all(isinstance(label, int) for label in records.label.values)
    if numbered and source.options.names is None and (listing := beside(source, *NAME_FILES)):
        entries = names.read_categories(listing, [label - first for label in records.label.values])
        listed = [entry | {"id": entry["id"] + first} for entry in entries]
        if (
            listing.parent == source.folder.absolute()
            or max(records.label.values, default=0) <= listed[-1]["id"]
            or str(listing) in source.files
        ):
            records.categories = listed
        else:
            records.warnings.append(
                f"{listing} is not used, since it names only {len(listed):,} classes and "
                f"{source.name} has class {max(records.label.values)}. Complete it, or pass --names."
            )


def as_numbers_alone(text: bytes) -> bytes:
    """Give each line of numbers a word to start with, as `read_lines` expects."""
    if b";" not in text and not re.search(rb"\d,\d+[ \t]+\d", text):  # or they are decimal commas
        text = text.replace(b",", b" ")
    return re.sub(rb'(?<![^\r\n])(?=[ \t"]*[-+.\d])', b"_ ", text)


def refuse_lines(records: Records, lines: Lines, wrong: Bools, layout: str) -> None:
    remedy = f"Write each line as: {layout}"
    if records.format == "text" and (lines.count[wrong] >= 8).any():
        remedy += " (for corners and then a class number, pass the format dota)"
    count, lack = 5, "a number too many, as if it held scores"
    if records.role == "detection":
        count, lack = 4, "no scores"
    if len(lines) and wrong.all() and (lines.count == count).all():
        raise InputError(
            f"{lines.locate(0)}: {lines.shown(0)} has {lack}, and so has every line.\n"
            f"{remedy}. Check that the ground truth comes first; ultralytics writes scores only "
            "with save_conf=True." + " With no scores at all, pass --no-scores." * (count == 4)
        )
    records.refuse(
        wrong, lambda row: f"{lines.shown(row)} is not a label and the numbers of one box", remedy
    )
