"""The figures that add up over the detections that are kept: rates, counts, and how well hits fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.ap.envelope import flag
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring.figures import Asked, Figure, Scorer, mean_of_defined, ratio
from detmap.scoring.operating_point import Choice
from detmap.support.dtypes import Array, Bools, Indices


class Cells(NamedTuple):
    """The pairs of an image and a class that hold an object or a kept detection."""

    matches: Matches
    area: int
    rows: Array  # the kept detections
    cell: Array  # of each of those
    image: Indices
    label: Indices
    objects: Array

    @classmethod
    def of(cls, matches: Matches, area: int, choice: Choice) -> Cells:
        rows = np.flatnonzero(choice.reached_by(matches))
        counted = matches.counted(area)
        image = np.append(matches.image[rows], matches.object_image[counted]).astype(np.int64)
        label = np.append(matches.label[rows], matches.object_label[counted])
        keys, cell = np.unique(image << 32 | label, return_inverse=True)
        objects = np.bincount(cell[len(rows) :], minlength=len(keys))
        return cls(matches, area, rows, cell[: len(rows)], keys >> 32, keys & 0xFFFFFFFF, objects)

    def hit(self, threshold: int) -> Bools:
        return flag(self.matches.hits, self.matches.layout.bit(threshold, self.area))[self.rows]

    def scored(self, threshold: int) -> Bools:
        return ~flag(self.matches.ignored, self.matches.layout.bit(threshold, self.area))[self.rows]

    def summed(self, per_row: Array) -> Array:
        return np.bincount(self.cell, per_row, len(self.image))

    def by_class(self, per_cell: Array, weights: Array) -> Array:
        """With the sum of all classes after them."""
        sums = np.bincount(self.label, per_cell * weights[self.image], len(self.matches.classes))
        return np.append(sums, sums.sum())

    def by_image(self, per_cell: Array) -> Array:
        return np.bincount(self.image, per_cell, len(self.matches.images))


def scorer(asked: Asked) -> Scorer:
    cells = Cells.of(asked.matches, asked.area, asked.choice)
    if asked.kind in ("precision", "recall", "F1"):
        return _rate(asked, cells)
    return _fit(asked, cells) if asked.kind in ("mIoU", "Dice") else _count(asked, cells)


def _rate(asked: Asked, cells: Cells) -> Scorer:
    """Pooled over the classes at each threshold, and then the mean over those."""
    sums = []
    for threshold in range(asked.matches.layout.thresholds)[asked.thresholds]:
        kept = cells.summed(cells.scored(threshold))
        totals = {"precision": kept, "recall": cells.objects, "F1": (kept + cells.objects) / 2}
        sums.append((cells.summed(cells.hit(threshold)), totals[asked.kind]))

    def score(weights: Array) -> Figure:
        rates = np.array([ratio(*(cells.by_class(own, weights) for own in pair)) for pair in sums])
        return Figure(mean_of_defined(rates[:, -1]), rates[:, :-1].mean(axis=0))

    return score


def _fit(asked: Asked, cells: Cells) -> Scorer:
    overlap = asked.matches.overlap
    if overlap is None:
        return lambda _: Figure(np.nan)
    hit = cells.hit(operating_threshold(asked.matches.protocol))
    fit = overlap[cells.rows] * hit
    sums = cells.summed(2 * fit / (1 + fit) if asked.kind == "Dice" else fit), cells.summed(hit)

    def score(weights: Array) -> Figure:
        means = ratio(*(cells.by_class(own, weights) for own in sums))
        return Figure(float(means[-1]), means[:-1])

    return score


def counts_by_image(matches: Matches, choice: Choice) -> tuple[Array, Array]:
    """Of each scored image, the objects and the kept detections."""
    cells = Cells.of(matches, 0, choice)
    kept = cells.summed(cells.scored(operating_threshold(matches.protocol)))
    scored = matches.images_scored()
    return cells.by_image(cells.objects)[scored], cells.by_image(kept)[scored]


def _count(asked: Asked, cells: Cells) -> Scorer:
    """NAE is over the images that have objects, and the others over all."""
    kind = asked.kind

    def errors(excess: Array, objects: Array) -> Array:
        if kind == "NAE":
            return np.abs(excess) / np.maximum(objects, 1) * (objects > 0)
        return {"MAE": np.abs(excess), "RMSE": excess**2, "bias": excess}[kind]

    excess = cells.summed(cells.scored(operating_threshold(asked.matches.protocol))) - cells.objects
    objects = cells.by_image(cells.objects)
    of_cells = errors(excess, cells.objects)
    of_images = errors(cells.by_image(excess), objects)
    among = objects > 0 if kind == "NAE" else asked.matches.images_scored(asked.area)

    def score(weights: Array) -> Figure:
        images = (weights * among).sum()
        per_class = cells.by_class(cells.objects > 0, weights)[:-1] if kind == "NAE" else images
        by_class = ratio(cells.by_class(of_cells, weights)[:-1], per_class)
        means = np.append(by_class, ratio((of_images * weights).sum(), images))
        means = np.sqrt(means) if kind == "RMSE" else means
        return Figure(float(means[-1]), means[:-1])

    return score
