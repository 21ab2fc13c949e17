"""From flagged boxes to the rows of an `Audit`."""

from __future__ import annotations

import numpy as np

from detmap.analysis.audit import fixes, label_checks
from detmap.analysis.audit.flagged import KINDS, Flagged
from detmap.analysis.audit.result import ClassSizes, ImageSuspicion, Issue
from detmap.data import Truths
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.support.dtypes import Array, Bools, Floats, Indices


def image_suspicion(truths: Truths, flagged: Flagged) -> Floats:
    """One strong doubt outweighs many slight ones, which any crowded image gathers."""
    images = len(truths.images)
    doubt = np.minimum(flagged.suspicion, 0.99)
    total = np.bincount(flagged.image, (doubt / (1 - doubt)) ** 1.5, images)
    labels = np.bincount(truths.image, minlength=images)
    usual = len(truths) / np.count_nonzero(labels) if len(truths) else 1.0
    odds = (total / np.sqrt((1 + labels / usual) / 2)) ** (1 / 1.5)
    return np.asarray(odds / (1 + odds))


def issue_rows(truths: Truths, records: Indices, listed: Flagged) -> list[Issue]:
    names, unit = (
        np.array([*truths.classes.names, None], object),
        1 if truths.sized else NOMINAL_SIDE,
    )
    columns = {
        "kind": np.array(KINDS, object)[listed.kind],
        "suspicion": listed.suspicion,
        **truths.images.columns(listed.image),
        "object": np.append(records, -1)[listed.member],
        "class": names[listed.label],
        **dict(zip("xywh", listed.box.T / unit, strict=True)),
        "fix": np.array(fixes.IN_WORDS, object)[listed.kind],
        "new_class": names[listed.new_label],
        **{f"new_{side}": own for side, own in zip("xywh", listed.new_box.T / unit, strict=True)},
    }
    return Issue.from_arrays(columns)


def image_rows(truths: Truths, every: Flagged, listed: Flagged) -> list[ImageSuspicion]:
    suspicion = image_suspicion(truths, every)
    order = np.argsort(-suspicion, kind="stable")
    issues = np.bincount(listed.image, minlength=len(order))
    figures = {"suspicion": suspicion[order], "issues": issues[order]}
    return ImageSuspicion.from_arrays(truths.images.columns(order) | figures)


def class_rows(truths: Truths, shown: Bools) -> list[ClassSizes]:
    classes = truths.classes
    counts = np.bincount(truths.label, minlength=len(classes))
    size = np.sqrt(np.maximum(truths.boxes[:, 2:], 0).prod(axis=1)) / (
        1 if truths.sized else NOMINAL_SIDE
    )
    size = np.append(size[np.lexsort((size, truths.label))], np.nan)
    first = np.cumsum(counts) - counts

    def size_at(offset: Array | int) -> Floats:
        return np.asarray(size[np.where(counts > 0, first + offset, -1)])

    pairs = np.unique(truths.image.astype(np.int64) * len(classes) + truths.label)
    meant = label_checks.meant_classes(classes.names, counts)
    columns = {
        "id": np.array(classes.ids, object),
        "name": np.array(classes.names, object),
        "objects": counts,
        "images": np.bincount(pairs % max(len(classes), 1), minlength=len(classes)),
        "smallest": size_at(0),
        "median": (size_at((counts - 1) // 2) + size_at(counts // 2)) / 2,
        "largest": size_at(counts - 1),
        "rare": label_checks.rare(counts),
        "looks_like": np.array([*classes.names, None], object)[meant],
    }
    return ClassSizes.from_arrays({name: column[shown] for name, column in columns.items()})
