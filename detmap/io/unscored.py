"""A second side with no scores. It may be in a format for detections, or in any for labels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Keys, Notice, Remarks
from detmap.errors import InputError
from detmap.io.formats import names_for
from detmap.io.options import InputOptions
from detmap.io.read import read
from detmap.io.records import Records
from detmap.support.dtypes import Bools


def read_either_way(given: Any, options: InputOptions, truth: Records) -> Records:
    """What has scores is read as detections. Otherwise the reading with the fewest faults counts."""
    readings: list[Records] = []
    errors: list[InputError] = []
    try:
        if options.dt_format in (None, *names_for("detection")):
            found = read(given, options, truth)
            if isinstance(given, Iterator) or not (found.faults or _may_be_labels(found)):
                return found
            readings.append(found)
    except InputError as error:
        errors.append(error)
    try:
        readings.insert(0, _as_labels(given, options))
    except InputError as error:
        errors.append(error)
    if not readings:
        raise errors[0]
    return min(readings, key=lambda own: sum(len(fault.rows) for fault in own.faults))


def _may_be_labels(found: Records) -> bool:
    scores = found.numbers.get("score", np.empty(0))
    if found.format in ("mot", "visdrone"):  # their labels have a flag where a score would be
        return bool(np.isin(scores, (0, 1)).all())
    return not np.isfinite(scores).any() and (found.images is not None or not len(found))


def _as_labels(given: Any, options: InputOptions) -> Records:
    name = "" if isinstance(given, str | os.PathLike) else "the detections"
    labels = read(given, replace(options, gt_format=options.dt_format), name=name)
    labels.role = "detection"
    labels.fields = None
    labels.numbers.pop("area", None)
    if labels.format != "coco" and labels.images is not None:  # such ids are detmap's own
        names = {entry["id"]: entry.get("file_name") for entry in labels.images}
        if None not in names.values():
            labels.file_name = Keys(labels.image.codes, list(map(names.get, labels.image.values)))
    return labels


def without_regions(found: Records, sound: Bools | None, remarks: Remarks) -> Bools:
    """A crowd or an ignored region claims no object."""
    is_region = found.numbers["iscrowd"] == 1
    if len(image := found.image.codes[is_region]):
        template = "left out {count} crowd{s} or ignored region{s} of the second set of labels"
        remarks.note(Notice("deviations", template, found.role, len(image), image), len(found))
    return np.asarray(~is_region if sound is None else sound & ~is_region)
