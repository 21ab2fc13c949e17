"""How far precision, recall and false positives per image could be from what was measured.

Images are the sample, not boxes: the errors in one image tend to come together. So each bound is
a score interval (Wilson's, or Poisson's) whose variance is widened by the spread between images.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.kernels import grouping
from detmap.scoring.sweep import Sweep
from detmap.support.dtypes import Array, Floats, Indices


class Rates(NamedTuple):
    """At each point of a sweep."""

    precision: Floats
    recall: Floats
    fp_per_image: Floats


class Sample:
    """A sweep's counts, and by how much sharing images inflates the variance of each rate."""

    def __init__(self, sweep: Sweep, image: Indices, object_image: Indices, unit: Indices) -> None:
        """`unit` numbers each image's group. The sums below are then over groups."""
        images, sizes = len(unit), np.bincount(unit).astype(np.float64)
        image, object_image = unit[image], unit[object_image]
        self.tp, self.fp, self.kept = sweep.tp, sweep.fp, sweep.tp + sweep.fp
        self.objects, self.images = len(object_image), images
        self.rates = Rates(self.tp / self.kept, self.tp / self.objects, self.fp / images)

        # Sums over images of squares and products, kept up to date as each detection joins.
        codes, used = grouping.distinct(np.concatenate([image[sweep.rows], object_image]))
        codes, objects = (
            codes[: len(sweep.rows)],
            np.bincount(codes[len(sweep.rows) :], minlength=len(used)),
        )
        hit = sweep.hit.astype(np.float64)
        hits_before = _earlier_in_image(codes, len(used), hit)
        false_before = _earlier_in_image(codes, len(used), 1 - hit)
        tp_tp = np.cumsum(hit * (2 * hits_before + 1))[self.kept - 1]
        fp_fp = np.cumsum((1 - hit) * (2 * false_before + 1))[self.kept - 1]
        tp_fp = np.cumsum(hit * false_before + (1 - hit) * hits_before)[self.kept - 1]
        tp_objects = np.cumsum(hit * objects[codes])[self.kept - 1]
        fp_sizes = np.cumsum((1 - hit) * sizes[used][codes])[self.kept - 1]
        objects_objects = float((objects**2).sum())
        precision, recall, per_image = self.rates
        spoilt = (tp_tp + 2 * tp_fp + fp_fp) / self.kept
        mixed = 2 * tp_fp * precision * (1 - precision)
        in_precision = tp_tp * (1 - precision) ** 2 - mixed + fp_fp * precision**2
        in_recall = tp_tp - 2 * recall * tp_objects + recall**2 * objects_objects
        in_false = fp_fp - 2 * per_image * fp_sizes + per_image**2 * (sizes**2).sum()
        self.inflation = Rates(
            _inflation(in_precision, self.kept * precision * (1 - precision), spoilt),
            _inflation(
                in_recall, self.objects * recall * (1 - recall), objects_objects / self.objects
            ),
            _inflation(in_false, self.fp, spoilt),
        )

    def bounds(self, z: float) -> Rates:
        """Each rate moved `z` standard errors the good way, or for negative `z` the bad way."""
        spread = self.inflation.fp_per_image * z**2
        false = self.fp + spread / 2 - np.sign(z) * np.sqrt(spread * self.fp + spread**2 / 4)
        return Rates(
            _wilson(self.rates.precision, self.kept / self.inflation.precision, z),
            _wilson(self.rates.recall, self.objects / self.inflation.recall, z),
            np.maximum(false, 0) / self.images,
        )


def _earlier_in_image(image: Indices, images: int, values: Floats) -> Floats:
    order, starts = grouping.group(image, images)
    running = np.append(0, np.cumsum(values[order]))
    earlier = np.empty_like(values)
    earlier[order] = running[:-1] - np.repeat(running[starts[:-1]], np.diff(starts))
    return earlier


def _inflation(between_images: Array, if_independent: Array, at_worst: Array | float) -> Floats:
    """A few errors say little of how errors cluster, so add one that spoils a whole image."""
    return np.asarray(np.maximum((between_images + at_worst) / (if_independent + 1), 1))


def _wilson(share: Floats, count: Floats, z: float) -> Floats:
    pull = z**2 / count
    reach = z * np.sqrt(share * (1 - share) / count + pull / (4 * count))
    return np.asarray(np.clip((share + pull / 2 + reach) / (1 + pull), 0, 1))
