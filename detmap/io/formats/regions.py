"""Boxes that are no objects, but excuse a detection: ignored regions and distractors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.data import Keys
from detmap.io.formats.source import Source
from detmap.io.records import Fault, Records
from detmap.protocols.values import DISTRACTOR
from detmap.support.dtypes import Array, Bools


def with_regions(records: Records, regions: Bools, what: str, source: Source) -> Records:
    """Score the regions that are ignored for every class as a crowd of each class."""
    if not regions.any():
        return records
    rows = np.flatnonzero(regions)
    classes = np.unique(records.label.codes[~regions])
    kept = np.concatenate([np.flatnonzero(~regions), rows.repeat(len(classes))])
    codes = np.concatenate([records.label.codes[~regions], np.tile(classes, len(rows))])
    taken = rows_of(records, kept, codes)
    _mark(taken, "region", regions[kept])
    if not source.options.protocol.regions:
        taken.deviations.append(f"{what} ({len(rows):,} here) are scored as crowds of every class")
    return taken


def mark_distractors(records: Records, distractors: Bools, what: str) -> None:
    """Each excuses one detection of its own class. As a crowd, it counts as an object nowhere."""
    if distractors.any():
        _mark(records, DISTRACTOR, distractors)
        records.deviations.append(
            f"{what} ({distractors.sum():,} here) need not be found, and each excuses one detection "
            "with an IoU of 0.5"
        )


def rows_of(records: Records, kept: Array, label_codes: Array) -> Records:
    """These rows, with these of the labels. A label that none of them has is forgotten."""
    used, codes = np.unique(label_codes, return_inverse=True)
    locate = records.locate

    def moved(fault: Fault) -> Fault:
        rows = np.flatnonzero(np.isin(kept, fault.rows))
        return Fault(rows, lambda row: fault.problem(kept[row]), fault.remedy)

    return replace(
        records,
        image=Keys(records.image.codes[kept], records.image.values),
        label=Keys(codes.astype(np.int32), [records.label.values[code] for code in used]),
        boxes=records.boxes[kept],
        numbers={name: column[kept] for name, column in records.numbers.items()},
        outlines=records.outlines and replace(records.outlines, table=records.outlines.table[kept]),
        fields={name: column[kept] for name, column in (records.fields or {}).items()},
        faults=[fault for fault in map(moved, records.faults) if len(fault.rows)],
        locator=lambda row: locate(kept[row]),
    )


def _mark(records: Records, field: str, rows: Bools) -> None:
    for flag in "iscrowd", "ignore":  # the second says that it is no crowd by mistake
        records.numbers[flag] = np.where(rows, 1.0, records.numbers.get(flag, 0.0))
    records.fields = (records.fields or {}) | {field: rows.astype(np.float64)}
