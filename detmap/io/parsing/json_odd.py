"""Putting the records that the library read among those that the scanner took."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.data import Keys
from detmap.io.records import Fault, Records
from detmap.support.dtypes import Array, Ints


def interleaved(plain: Records, odd: Records, before: Ints) -> Records:
    """`before` says, for each odd record, how many plain ones come before it."""
    if not len(plain):
        return odd
    rows = before + np.arange(len(before))

    def column(ours: Array | None, theirs: Array | None) -> Array:
        ours = np.full(len(plain), np.nan) if ours is None else ours
        return np.insert(ours, before, np.nan if theirs is None else theirs, axis=0)

    def keys(ours: Keys, theirs: Keys) -> Keys:
        places = Keys.of([*ours.values, *theirs.values])
        codes = column(places.codes[ours.codes], places.codes[theirs.codes + len(ours.values)])
        used = Keys.of(codes)  # in the order of the file
        return Keys(used.codes, [places.values[code] for code in used.values])

    def moved(fault: Fault) -> Fault:
        return Fault(
            rows[fault.rows], lambda row: fault.problem(int(rows.searchsorted(row))), fault.remedy
        )

    whole = replace(plain, boxes=column(plain.boxes, odd.boxes))
    whole.image, whole.label = keys(plain.image, odd.image), keys(plain.label, odd.label)
    whole.numbers = {
        name: column(plain.numbers.get(name), odd.numbers.get(name))
        for name in plain.numbers | odd.numbers
    }
    whole.faults = list(map(moved, odd.faults))
    if plain.unscored_area is not None:
        whole.unscored_area = column(plain.unscored_area, odd.unscored_area)
    # These are kept only if every record has them.
    whole.label_names = None
    if plain.label_names and odd.label_names:
        whole.label_names = keys(plain.label_names, odd.label_names)
    whole.file_name = plain.file_name and odd.file_name and keys(plain.file_name, odd.file_name)
    whole.ids = None
    if plain.ids is not None and odd.ids is not None:
        whole.ids = column(plain.ids.astype(object), odd.ids)
    if plain.outlines:
        outlines = plain.outlines.joined([plain.outlines, *filter(None, [odd.outlines])])
        theirs = outlines.table[len(plain) :] if odd.outlines else np.zeros(1, np.int64)
        whole.outlines = replace(outlines, table=column(outlines.table[: len(plain)], theirs))
    return whole
