"""Kaggle's submissions: a row per image, whose PredictionString is `[class] score box` over and over."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from detmap.errors import InputError, show
from detmap.io.formats import table
from detmap.io.formats.box_layout import proven_format
from detmap.io.formats.source import Source
from detmap.io.parsing.table_layout import fields_of
from detmap.io.records import Records
from detmap.support.dtypes import Array, Floats2D

_COLUMN = re.compile(r"prediction[ _-]?string", re.IGNORECASE)


def recognises(source: Source) -> bool:
    names = getattr(source.given, "column_names", None) or getattr(source.given, "columns", [])
    return bool(_COLUMN.search(source.head[:2000] + " ".join(map(str, names))))


def read(source: Source) -> Records:
    from detmap.io.parsing.table_cells import Numbers, is_missing, pa, pc, tidy
    from detmap.io.parsing.table_rows import as_records

    rows, locate = table.opened(source)
    header = rows.column_names
    strings = [at for at, name in enumerate(header) if _COLUMN.search(name)]
    others = [at for at in range(len(header)) if at not in strings]
    if not strings or not others:
        raise InputError(
            f"{source.name} has the columns {show(header)}.\nGive image_id and PredictionString."
        )
    fields = fields_of(header, source.name)
    image = rows.column(
        fields.get(
            "image", fields.get("file_name", others[-1] if "named" in header[0] else others[0])
        )
    )
    text = tidy(rows.column(strings[0]), "PredictionString", source.name).cast(pa.large_string())
    filled = np.flatnonzero(
        ~is_missing(text) & ~np.asarray(pc.equal(text, header[strings[0]]).fill_null(False))
    )
    words = pc.utf8_split_whitespace(text.take(filled))
    counts, flat = np.asarray(pc.list_value_length(words)), pc.list_flatten(words)
    numbers = Numbers([flat], []).column(flat, "")
    width = _width(counts, numbers)
    if (ragged := counts % width != 0).any():
        row = int(filled[ragged.argmax()])
        raise InputError(
            f"{locate(row)}: {show(text[row].as_py())} is not a run of boxes.\n"
            f"Give each box as: {'class ' if width == 6 else ''}score and four numbers."
        )
    scores = numbers[width - 5 :: width]
    if width == 5 and (scores > 1).sum() > len(scores) / 2 and (numbers[4::5] <= 1).all():
        raise InputError(
            f"{locate(int(filled[0]))}: {show(text[int(filled[0])].as_py())} has each score after "
            "its box.\nGive each box as: score and four numbers."
        )
    owner = filled.repeat(counts // width)
    names = ["class", "score", "x1", "y1", "x2", "y2"][-width:]
    columns: dict[str, Any] = {
        name: flat.take(np.arange(at, len(flat), width)) for at, name in enumerate(names)
    }
    boxes = pa.table({"image_id": image.take(owner)} | columns)
    records = as_records(boxes, lambda row: locate(int(owner[row])), source.name, "detection", None)
    records.format = "kaggle"
    records.normalized = bool(len(records)) and bool(np.nanmax(records.boxes, initial=0) <= 1.5)
    if source.truth is not None and source.options.box_format is None and len(records):
        records.box_format = proven_format(records, source.truth, source.options)
        if records.box_format is None and width == 5 and _has_sizes(records.boxes):
            records.box_format = "xywh"  # the custom where there are no classes
    return records


def _width(counts: Array, numbers: Array) -> int:
    """Six words to a box with a class, and five without. In the right reading, scores are at most 1."""

    def fit(width: int) -> tuple[float, float]:
        whole = counts % width == 0
        scores = numbers[whole.repeat(counts)][width - 5 :: width]
        return float(whole.sum()), float(
            ((scores >= 0) & (scores <= 1)).sum() / max(len(scores), 1)
        )

    return max((6, 5), key=fit)


def _has_sizes(boxes: Floats2D) -> bool:
    """Whether too many boxes end before they start for the numbers to be corners."""
    return bool((boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.1)
