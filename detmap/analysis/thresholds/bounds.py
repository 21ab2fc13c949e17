"""How far precision, recall and false positives per image could be from what was measured.

Images are the sample, not boxes: the errors in one image tend to come together. So each bound is
a score interval (Wilson's, or Poisson's) whose variance is widened by the spread between images.
"""

from __future__ import annotations

import numpy as np

from detmap.kernels import grouping
from detmap.scoring.figures import ratio
from detmap.scoring.sweep import Sweep
from detmap.scoring.targets import EXPECTED
from detmap.support.dtypes import Array, Floats, Indices

Rates = dict[str, Floats]  # by name, at each point of a sweep


def rates_of(sweep: Sweep, objects: int, images: int) -> Rates:
    return {
        "precision": ratio(sweep.tp, sweep.tp + sweep.fp),
        "recall": ratio(sweep.tp, objects),
        "fp_per_image": sweep.fp / images,
    }


class Sample:
    """A sweep's counts, and by how much sharing images inflates the variance of each rate."""

    def __init__(
        self,
        sweep: Sweep,
        image: Indices,
        object_image: Indices,
        unit: Indices,
        weights: Floats | None = None,
    ) -> None:
        """`unit` numbers each image's group. `weights` are the images' at another prevalence."""
        self.tp = sweep.tp
        self.fp = sweep.fp
        self.kept = sweep.tp + sweep.fp
        self.objects = len(object_image)
        self.images = len(unit)
        self.rates = rates_of(sweep, self.objects, self.images)
        self.inflation = self._inflation(sweep, unit[image], unit[object_image], unit)
        self._false_by_weight: dict[float, Array] = {}
        if weights is not None:
            self._hit_weight = weights[object_image[0]]
            for weight in np.unique(weights).tolist():
                is_false = ~sweep.hit & (weights[image[sweep.rows]] == weight)
                self._false_by_weight[weight] = self._running(is_false)
            self.rates |= self._expected(self.tp, 0.0)

    def _running(self, per_row: Array) -> Array:
        return np.asarray(np.append(0, np.cumsum(per_row))[self.kept])

    def _inflation(
        self, sweep: Sweep, group: Indices, object_group: Indices, unit: Indices
    ) -> Rates:
        """From sums over groups of squares and products, kept up to date as each detection joins."""
        sizes = np.bincount(unit).astype(np.float64)
        every, used = grouping.distinct(np.concatenate([group[sweep.rows], object_group]))
        codes = every[: len(sweep.rows)]
        objects = np.bincount(every[len(sweep.rows) :], minlength=len(used))
        hit = sweep.hit.astype(np.float64)
        hits_before = earlier_in_image(codes, len(used), hit)
        false_before = earlier_in_image(codes, len(used), 1 - hit)
        tp_tp = self._running(hit * (2 * hits_before + 1))
        fp_fp = self._running((1 - hit) * (2 * false_before + 1))
        tp_fp = self._running(hit * false_before + (1 - hit) * hits_before)
        tp_objects = self._running(hit * objects[codes])
        fp_sizes = self._running((1 - hit) * sizes[used][codes])
        objects_objects = float((objects**2).sum())
        precision, recall, per_image = map(np.nan_to_num, self.rates.values())
        spoilt = (tp_tp + 2 * tp_fp + fp_fp) / np.maximum(self.kept, 1)
        mixed = 2 * tp_fp * precision * (1 - precision)
        in_precision = tp_tp * (1 - precision) ** 2 - mixed + fp_fp * precision**2
        in_recall = tp_tp - 2 * recall * tp_objects + recall**2 * objects_objects
        in_false = fp_fp - 2 * per_image * fp_sizes + per_image**2 * (sizes**2).sum()
        per_object = objects_objects / max(self.objects, 1)
        return {
            "precision": _inflation(in_precision, self.kept * precision * (1 - precision), spoilt),
            "recall": _inflation(in_recall, self.objects * recall * (1 - recall), per_object),
            "fp_per_image": _inflation(in_false, self.fp, spoilt),
        }

    def bounds(self, z: float) -> Rates:
        """Each rate moved `z` standard errors the good way, or for negative `z` the bad way."""
        trials = {"precision": np.maximum(self.kept, 1), "recall": max(self.objects, 1)}
        bounds = {
            name: wilson(self.rates[name], count / self.inflation[name], z)
            for name, count in trials.items()
        }
        bounds["fp_per_image"] = self._poisson(self.fp, z) / self.images
        if self._false_by_weight:
            bounds |= self._expected(bounds["recall"] * self.objects, z)
        return bounds

    def _poisson(self, count: Array, z: float) -> Floats:
        spread = self.inflation["fp_per_image"] * z**2
        moved = count + spread / 2 - np.sign(z) * np.sqrt(spread * count + spread**2 / 4)
        return np.asarray(np.maximum(moved, 0))

    def _expected(self, tp: Array, z: float) -> Rates:
        """The false positives on empty images and on the others are bounded apart."""
        false = sum(weight * self._poisson(own, z) for weight, own in self._false_by_weight.items())
        hits = tp * self._hit_weight
        return {
            f"{EXPECTED}precision": ratio(hits, hits + false),
            f"{EXPECTED}fp_per_image": np.asarray(false / self.images),
        }


def earlier_in_image(image: Indices, images: int, values: Floats) -> Floats:
    order, starts = grouping.group(image, images)
    running = np.append(0, np.cumsum(values[order]))
    earlier = np.empty_like(values)
    earlier[order] = running[:-1] - np.repeat(running[starts[:-1]], np.diff(starts))
    return earlier


def _inflation(between_images: Array, if_independent: Array, at_worst: Array | float) -> Floats:
    """A few errors say little of how errors cluster, so add one that spoils a whole image."""
    return np.asarray(np.maximum((between_images + at_worst) / (if_independent + 1), 1))


def wilson(share: Floats, count: Floats | float, z: float) -> Floats:
    pull = z**2 / count
    reach = z * np.sqrt(share * (1 - share) / count + pull / (4 * count))
    return np.asarray(np.clip((share + pull / 2 + reach) / (1 + pull), 0, 1))
