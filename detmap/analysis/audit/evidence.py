"""What one model's detections say of each label, and of each place that has none."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detmap.analysis.audit.overlaps import Overlaps, highest, winners
from detmap.data import Detections, Truths
from detmap.io.postprocessing import Postprocessing
from detmap.matching.matcher import find_matches
from detmap.protocols.standard import COCO
from detmap.scoring.calibration import fit_calibration
from detmap.support.dtypes import Array, Bools, Floats, Floats2D, Ints

NEAR, SAME = 0.1, 0.5  # IoU
_LEAST_CHANCE = 0.01  # for a detection to stand for a missing label
_PAIRS_PER_DETECTION = 8
_RULES = COCO.replace(iou_thresholds=SAME, area_ranges=[("all", 0, None)], max_detections=())


@dataclass(eq=False, repr=False)
class Witness:
    """A model's detections, with what their scores mean on this data."""

    found: Detections
    frames: Floats2D
    chance: Floats  # of being a true positive
    standing: Floats  # the share of the true positives that score lower
    precision: Floats  # per class, of the likely detections
    recall: Floats
    leads: Bools  # likely enough, and the best of those that overlap it

    @classmethod
    def of(cls, truths: Truths, found: Detections, frames: Floats2D) -> Witness:
        matches, classes = find_matches(truths, found, _RULES), len(truths.classes)
        hit, chance = np.zeros(len(found), bool), found.score
        hit[matches.record] = matches.hits[0] != 0
        if hit.any():
            chance = np.interp(found.score, *fit_calibration(found.score, hit).T)
        chance = np.clip(chance, 1e-4, 1)
        standing = np.searchsorted(np.sort(found.score[hit]), found.score) / max(hit.sum(), 1)
        likely = chance >= min(0.3, chance.max(initial=0))
        hits, kept = (
            np.bincount(found.label[rows], minlength=classes) for rows in (likely & hit, likely)
        )
        rates = (
            (hits + 5 * hits.sum() / max(n.sum(), 1)) / (n + 5) for n in (kept, matches.objects[0])
        )
        leads, possible = (
            np.zeros(len(found), bool),
            found.take(np.flatnonzero(chance >= _LEAST_CHANCE)),
        )
        best = Postprocessing(SAME).survivors(possible, possible.label, len(truths.images))
        leads[best.every_record()] = True
        return cls(found, frames, chance, standing, next(rates), next(rates), leads)

    def of_images(self, wanted: Bools) -> Witness:
        rows = np.flatnonzero(wanted[self.found.image])
        columns = {name: getattr(self, name)[rows] for name in ("chance", "standing", "leads")}
        return replace(self, found=replace(self.found.take(rows), origin=None), **columns)


class Evidence:
    """Features for a classifier, with the plain rule that stands in where there is too little to learn from."""

    def __init__(self, truths: Truths, witness: Witness) -> None:
        self.truths, self.witness, found = truths, witness, witness.found
        pairs = Overlaps.of(truths, found, NEAR, _PAIRS_PER_DETECTION)
        in_crowd = truths.crowd[pairs.member]
        self.absorbed = highest(pairs.found, pairs.iou * in_crowd, len(found)) >= SAME
        self.pairs = pairs = pairs.take(~in_crowd)
        self.alike = truths.label[pairs.member] == found.label[pairs.found]
        self.own_iou = highest(pairs.found, pairs.iou * self.alike, len(found))
        # A detection that fits another label better says nothing of this one.
        elsewhere = self.own_iou[pairs.found]
        self.free = (elsewhere < SAME) | (self.alike & (pairs.iou == elsewhere))
        self.chance = witness.chance[pairs.found]
        self.labels_in_image = np.bincount(truths.image, minlength=len(truths.images))

    def _per_label(self, value: Array) -> Floats:
        return highest(self.pairs.member, value, len(self.truths))

    def _best_pair(self, value: Array) -> Ints:
        return winners(self.pairs.member, value, len(self.truths))

    def _at(self, pair: Ints, values: Array, otherwise: float = 0) -> Array:
        return np.append(values, otherwise)[pair]

    @cached_property
    def support(self) -> Floats:
        """Per label, the chance of the best detection that fits it."""
        return self._per_label(self.chance * self.alike * self.free * (self.pairs.iou >= SAME))

    @cached_property
    def nearby(self) -> Ints:
        """Per label, the pair with the detection of its class that it most likely belongs to."""
        return self._best_pair(self.alike * self.free * self.chance * self.pairs.iou**0.5)

    @cached_property
    def rival(self) -> Ints:
        """The same, for a detection of another class."""
        return self._best_pair(~self.alike * self.free * self.chance * self.pairs.iou**2)

    @cached_property
    def unexplained(self) -> Floats:
        """Per label, from 0 to 1, how little a neighbour explains that the model missed it.

        Objects that overlap often share one detection, or lose theirs to NMS.
        """
        shared = self._per_label(self.pairs.iou * self.alike * ~self.free)
        return np.asarray(np.interp(shared, [2 * NEAR, SAME], [1, 0.05]))

    def detection_in(self, pair: Ints) -> Ints:
        return self._at(pair, self.pairs.found, -1)

    def of_labels(self) -> Floats2D:
        truths, witness, iou = self.truths, self.witness, self.pairs.iou
        own = self.chance * self.alike * self.free
        columns = [
            np.sqrt(self._per_label(own * (iou >= level))) for level in (NEAR, 0.3, SAME, 0.7)
        ]
        columns += [np.log(self.support + 1e-4), self._per_label(iou * (own > 0))]
        columns.append(self._per_label(self.chance * iou * ~self.free))
        for pair in self.nearby, self.rival:
            row = self.detection_in(pair)
            columns += [
                self._at(pair, iou),
                self._at(row, witness.chance),
                self._at(row, witness.standing),
            ]
        box = np.vstack([witness.found.boxes, np.ones(4)])[self.detection_in(self.nearby)]
        size, other = np.maximum(truths.boxes[:, 2:], 1e-3), np.maximum(box[:, 2:], 1e-3)
        shift = np.abs(truths.boxes[:, :2] + size / 2 - box[:, :2] - other / 2) / other
        misfit = np.column_stack([shift.max(axis=1), shift.min(axis=1), np.log(size / other)])
        columns += list(np.clip(misfit, -2, 2).T * (self.nearby >= 0))
        columns += [witness.recall[truths.label], truths.difficult, self._class_seen(truths)]
        return np.column_stack([*columns, *self._setting(truths.boxes, truths.image)])

    def rule_for_labels(self) -> Floats2D:
        """The odds of a wrong class, a misplaced box and a spurious one."""
        chance, iou = (
            [self._at(pair, values) for pair in (self.rival, self.nearby)]
            for values in (self.chance, self.pairs.iou)
        )
        wrong_class = chance[0] * (iou[0] >= SAME)
        misplaced = chance[1] * np.clip((0.7 - iou[1]) / 0.3, 0, 1)
        spurious = 0.3 * (1 - np.maximum(wrong_class, chance[1]))
        doubt = np.column_stack([wrong_class, misplaced, spurious]) * (1 - self.support[:, None])
        return np.asarray(3 * doubt + 1e-4)

    @cached_property
    def unlabelled(self) -> Ints:
        """The detections that may stand for a missing label."""
        return np.flatnonzero(self.witness.leads & (self.own_iou < SAME) & ~self.absorbed)

    def _covered(self) -> list[Floats]:
        """Per such detection, its best IoU with labels: found or not, of its class or not."""
        unfound, count = 1 - self.support[self.pairs.member], len(self.own_iou)
        weights = (a * b for a in (self.alike, ~self.alike) for b in (unfound, 1 - unfound))
        return [
            highest(self.pairs.found, self.pairs.iou * w, count)[self.unlabelled] for w in weights
        ]

    def of_unlabelled(self) -> Floats2D:
        witness, rows = self.witness, self.unlabelled
        found, chance = witness.found.take(rows), witness.chance[rows]
        others = np.bincount(found.image, chance, len(self.labels_in_image))[found.image] - chance
        columns = [
            chance,
            np.log(chance),
            witness.standing[rows],
            -np.log(1.01 - witness.standing[rows]),
        ]
        columns += [
            self.own_iou[rows],
            *self._covered(),
            witness.precision[found.label],
            np.log1p(others),
        ]
        columns.append(self.labels_in_image[found.image] == 0)
        return np.column_stack([*columns, *self._setting(found.boxes, found.image)])

    def rule_for_unlabelled(self) -> Floats:
        return np.asarray(
            3 * self.witness.chance[self.unlabelled] * (1 - np.max(self._covered(), axis=0)) ** 3
            + 1e-4
        )

    def _class_seen(self, truths: Truths) -> Floats:
        """Per label, the best chance of any detection of its class in its image."""
        sides = truths, self.witness.found
        keys = [side.image.astype(np.int64) * len(truths.classes) + side.label for side in sides]
        used, codes = np.unique(keys[0], return_inverse=True)
        places = np.searchsorted(used, keys[1])
        present = np.append(used, -1)[places] == keys[1]
        return np.asarray(
            np.sqrt(highest(places[present], self.witness.chance[present], len(used)))[codes]
        )

    def _setting(self, boxes: Floats2D, image: Array) -> list[Floats]:
        """Small boxes, odd shapes and crowded images are hard for a model, whatever their labels."""
        frames, size = self.witness.frames[image], np.maximum(boxes[:, 2:], 1e-3)
        margin = np.minimum(boxes[:, :2], frames - boxes[:, :2] - size) / frames
        return [
            np.log(size / frames).mean(axis=1),
            np.log(size[:, 0] / size[:, 1]),
            np.log1p(self.labels_in_image[image]),
            np.clip(margin.min(axis=1), -0.1, 0.1),
        ]
