"""What the ground truth shows by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np

from detmap.analysis.audit import flagged
from detmap.analysis.audit.flagged import Flagged
from detmap.analysis.audit.overlaps import Overlaps, winners
from detmap.data import Truths, frames_of
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.support.dtypes import Bools, Floats2D, Ints

_SAME_BOX = 0.9  # IoU
_OUTSIDE = 0.05  # of a box's area. Less than that comes from rounding
_RARE, _RARE_SHARE = 10, 0.1  # objects, and their share of a typical class's
_ALIKE, _TYPO_SHARE = 0.8, 0.2


def check_labels(truths: Truths) -> Iterator[Flagged]:
    counts = np.bincount(truths.label, minlength=len(truths.classes))
    yield from _repeated(truths)
    has_size = (truths.boxes[:, 2] > 0) & (truths.boxes[:, 3] > 0)
    yield Flagged.of(truths, np.flatnonzero(~has_size), flagged.NO_SIZE, 1.0)
    yield _outside(truths, has_size)
    meant = meant_classes(truths.classes.names, counts)[truths.label]
    rows = np.flatnonzero(meant >= 0)
    yield Flagged.of(truths, rows, flagged.MISSPELT_CLASS, 0.8, new_label=meant[rows])
    rows = np.flatnonzero(rare(counts)[truths.label] & (meant < 0))
    yield Flagged.of(truths, rows, flagged.RARE_CLASS, 0.1)


def frames_around(truths: Truths) -> Floats2D:
    """Each image's width and height, or NaN."""
    return (
        frames_of(truths.images) if truths.sized else np.full((len(truths.images), 2), NOMINAL_SIDE)
    )


def _repeated(truths: Truths) -> Iterator[Flagged]:
    """The later of two boxes is the one flagged."""
    pairs = Overlaps.of(truths, truths, _SAME_BOX, most=4)
    pairs = pairs.take(
        (pairs.member < pairs.found) & ~truths.crowd[pairs.member] & ~truths.crowd[pairs.found]
    )
    same = truths.label[pairs.member] == truths.label[pairs.found]
    for kind, among in (flagged.DUPLICATE, same), (flagged.TWO_CLASSES, ~same):
        best = winners(pairs.found, pairs.iou * among, len(truths))
        own = pairs.take(best[best >= 0])
        other = truths.label[own.member] if kind == flagged.TWO_CLASSES else -1
        # Two objects, one behind the other, may nearly share a box. They hardly ever share it exactly.
        suspicion = np.interp(own.iou, [_SAME_BOX, 1], [0.3, 1])
        yield Flagged.of(truths, own.found, kind, suspicion, new_label=other)


def _outside(truths: Truths, has_size: Bools) -> Flagged:
    frames = np.nan_to_num(frames_around(truths), nan=np.inf)[truths.image]
    corner, size = np.hsplit(truths.boxes, 2)
    start, end = np.clip(corner, 0, frames), np.clip(corner + size, 0, frames)
    with np.errstate(all="ignore"):
        share = 1 - (end - start).prod(axis=1) / size.prod(axis=1)
    by_pixels = (size - (end - start)).max(axis=1) > 1
    rows = np.flatnonzero(has_size & by_pixels & (share > _OUTSIDE))
    clipped = np.where(share[rows, None] < 1, np.hstack([start, end - start])[rows], np.nan)
    return Flagged.of(truths, rows, flagged.OUTSIDE_IMAGE, share[rows], new_box=clipped)


def rare(counts: Ints) -> Bools:
    typical = np.median(counts[counts > 0]) if counts.any() else 0
    return (counts > 0) & (counts < min(_RARE, _RARE_SHARE * typical))


def meant_classes(names: list[str], counts: Ints) -> Ints:
    """Per class, the commoner one whose name it seems to misspell, or -1."""
    keys = [re.sub(r"[\W_]+", "", name.casefold()) for name in names]
    meant, by_shortening = np.full(len(names), -1), dict[str, int]()
    for label in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        key = keys[label]
        # Names one slip apart have a letter whose loss makes them equal.
        forms = [key, *(key[:at] + key[at + 1 :] for at in range(len(key) if len(key) < 40 else 0))]
        for other in (by_shortening[form] for form in forms if form in by_shortening):
            if meant[label] < 0 and _is_slip(key, keys[other], counts[label] / counts[other]):
                meant[label] = other
        for form in forms if meant[label] < 0 else []:
            by_shortening.setdefault(form, label)
    return meant


def _is_slip(key: str, common: str, share: float) -> bool:
    """Cat and car, or horse and house, are different words. So a slip must be rare as well as close."""
    if not key or re.sub(r"\D", "", key) != re.sub(r"\D", "", common) or key.isdigit():
        return False
    if common in (key, key + "s", key.removesuffix("s")):
        return True
    return (
        share <= _TYPO_SHARE
        and len(common) >= 5
        and SequenceMatcher(None, key, common).ratio() >= _ALIKE
    )
