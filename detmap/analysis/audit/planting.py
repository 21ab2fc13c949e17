"""Errors planted in a copy of the labels, from which to learn how they look to one model."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detmap.analysis.audit.flagged import MISPLACED, MISSING, SPURIOUS, WRONG_CLASS
from detmap.data import Truths
from detmap.support.dtypes import Floats2D, Ints

SHARE = 0.24  # of the labels, in each copy
SOUND = -1


class Planted(NamedTuple):
    truths: Truths
    kind: Ints  # per object
    removed: Truths


def plant(truths: Truths, frames: Floats2D, rng: np.random.Generator) -> Planted:
    # Some mistakes are made per box and some per image, so a box in a crowded image is less at risk.
    single = np.flatnonzero(~truths.crowd)
    per_image = 1 / np.bincount(truths.image[single])[truths.image[single]]
    weight = 1 + per_image / per_image.mean()
    rows = single[rng.random(len(single)) < SHARE * weight / weight.mean()]
    classes = np.unique(truths.label[single])
    kinds = [MISPLACED, SPURIOUS, MISSING] + ([WRONG_CLASS] if len(classes) > 1 else [])
    kind = np.full(len(truths), SOUND)
    kind[rows] = rng.choice(kinds, len(rows))

    # A spurious label is a copy of another, which is then put in some other place.
    sources = np.flatnonzero(kind == SPURIOUS)
    kept = np.flatnonzero(kind != MISSING)
    copy = truths.take(np.concatenate([kept, sources]))
    removed = truths.take(np.flatnonzero(kind == MISSING))
    kind = np.concatenate([np.where(kind == SPURIOUS, SOUND, kind)[kept], kind[sources]])

    rows = np.flatnonzero(kind == WRONG_CLASS)
    steps = rng.integers(1, max(len(classes), 2), len(rows))
    copy.label[rows] = classes[(np.searchsorted(classes, copy.label[rows]) + steps) % len(classes)]
    rows = np.flatnonzero(kind == MISPLACED)
    copy.boxes[rows] = _nudged(copy.boxes[rows], frames[copy.image[rows]], rng)
    rows = np.flatnonzero(kind == SPURIOUS)
    _scatter(copy, rows, truths.take(rng.choice(single, len(rows))), frames, rng)
    return Planted(replace(copy, origin=None), kind, removed)


def _nudged(boxes: Floats2D, frames: Floats2D, rng: np.random.Generator) -> Floats2D:
    """Moved, resized or both. Half are then cut to the image, as a labelling tool would."""
    count, (corner, size) = len(boxes), np.hsplit(boxes, 2)
    way = rng.integers(3, size=(count, 1))
    angle = rng.uniform(0, 2 * np.pi, (count, 1))
    shift = rng.uniform(0.2, 0.7, (count, 1)) * np.hstack([np.cos(angle), np.sin(angle)])
    growth = rng.choice([-1, 1], (count, 1)) * rng.uniform(0.15, 0.6, (count, 2))
    centre = corner + size * (0.5 + shift * (way != 0))
    size = size * np.exp(growth * (way == 0) + rng.normal(0, 0.25, (count, 2)) * (way == 1))
    start, end = centre - size / 2, centre + size / 2
    cut = rng.random((count, 1)) < 0.5
    start, end = (np.where(cut, np.clip(edge, 0, frames), edge) for edge in (start, end))
    return np.hstack([start, end - start])


def _scatter(
    copy: Truths, rows: Ints, others: Truths, frames: Floats2D, rng: np.random.Generator
) -> None:
    """Sizes and classes are drawn from the image itself, from any image, or from nowhere."""
    frame, way = frames[copy.image[rows]], rng.integers(3, size=len(rows))
    sizes = [
        copy.boxes[rows, 2:],
        others.boxes[:, 2:],
        rng.uniform(0.05, 0.5, (len(rows), 2)) * frame,
    ]
    size = np.minimum(np.choose(way[:, None], sizes), frame)
    copy.boxes[rows] = np.hstack([rng.random((len(rows), 2)) * (frame - size), size])
    classes = [copy.label[rows], others.label, rng.choice(np.unique(copy.label), len(rows))]
    copy.label[rows] = np.choose(way, classes)
    copy.difficult[rows] = False
