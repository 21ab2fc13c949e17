"""Trying every NMS and limit, on all the images and with each fold of them left out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detmap.analysis.tuning.objectives import Objective, Trial
from detmap.data import Detections
from detmap.io.load import Loaded
from detmap.io.postprocessing import Postprocessing
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Indices

FOLDS = 5
NMS_IOUS = [step / 20 for step in range(18, 5, -1)]  # from 0.9 down to 0.3
LIMITS = 300, 100, 30, 10, 3, 1
UNCHANGED = Postprocessing()
_WORTH_A_CHANGE = 0.0005  # of settings this close to the best, the mildest is taken
_CLIFF, _FEWEST_SUPPRESSED = 0.03, 30


@dataclass(eq=False, repr=False)
class Search:
    loaded: Loaded
    protocol: Protocol
    objective: Objective
    fold: Indices  # per image

    @cached_property
    def _classes(self) -> Indices:
        written = self.loaded.written
        return written.codes[written.detections.every_record()]

    def _survivors(self, settings: Postprocessing) -> Detections:
        written = self.loaded.written
        return settings.survivors(written.detections, self._classes, len(written.truths.images))

    def _scored_part(self, survivors: Detections) -> Detections:
        written = self.loaded.written._replace(detections=survivors)
        return Loaded.of(written, written.options).detections

    def matches(self, settings: Postprocessing) -> Matches:
        found = self._scored_part(self._survivors(settings))
        return find_matches(self.loaded.truths, found, self.protocol)

    def run(self) -> tuple[dict[Postprocessing, list[Trial]], dict[Postprocessing, int]]:
        """Trials, a fold's at its number and all images' last. And how many boxes each NMS removes."""
        every_nms = [UNCHANGED]
        for agnostic in [False, True] if np.ptp(self._classes) else [False]:
            every_nms += [Postprocessing(iou, agnostic) for iou in NMS_IOUS]
        trials: dict[Postprocessing, list[Trial]] = {}
        removed = {}
        outcomes = parallel.stream(self._try_limits, every_nms, "searching")
        for nms, (own, kept) in zip(every_nms, outcomes, strict=True):
            trials |= own
            removed[nms] = len(self._classes) - kept
        return trials, removed

    def _try_limits(self, nms: Postprocessing) -> tuple[dict[Postprocessing, list[Trial]], int]:
        """A limit drops an image's lowest scores, which frees no object for another, so match once."""
        with parallel.using_threads(1):
            survivors, images = self._survivors(nms), len(self.loaded.written.truths.images)
            matches = find_matches(self.loaded.truths, self._scored_part(survivors), self.protocol)
            most = np.bincount(self.loaded.written.detections.image).max()
            limits = [None, *(limit for limit in LIMITS if limit < most)]
            masks = []
            for limit in limits:
                within = np.ones(len(self.loaded.written.codes), bool)
                within[survivors.every_record()] = ~survivors.beyond(limit or most, images)
                masks.append(within[matches.record])
            by_fold = [
                self.objective.trials(matches, self.fold != left_out, masks)
                for left_out in range(FOLDS + 1)
            ]
        settings = (nms._replace(max_per_image=limit) for limit in limits)
        by_limit = (list(trials) for trials in zip(*by_fold, strict=True))
        return dict(zip(settings, by_limit, strict=True)), len(survivors)

    def held_out(self, chosen: list[tuple[Postprocessing, Trial]]) -> tuple[Matches, Floats]:
        """Treat each fold as the search without it chose. Also give each image's confidence."""
        written = self.loaded.written
        wanted: Bools = np.zeros(len(written.codes), bool)
        for fold, (settings, _) in enumerate(chosen):
            found = self._scored_part(self._survivors(settings))
            wanted[found.every_record()[self.fold[found.image] == fold]] = True
        found = self._scored_part(
            written.detections.take(wanted[written.detections.every_record()])
        )
        confidences = np.array([trial.confidence for _, trial in chosen])
        return find_matches(self.loaded.truths, found, self.protocol), confidences[self.fold]


def best(trials: dict[Postprocessing, list[Trial]], place: int) -> tuple[Postprocessing, Trial]:
    """The settings come from the mildest to the strictest."""
    least = min(own[place].shortfall for own in trials.values())
    closest = {s: own[place] for s, own in trials.items() if own[place].shortfall == least}
    highest = max(trial.value for trial in closest.values())
    return next(pair for pair in closest.items() if pair[1].value >= highest - _WORTH_A_CHANGE)


def folds_of(unit: Array, units: int, seed: int) -> Indices:
    return np.asarray(np.random.default_rng([seed, 2]).permutation(units)[unit] % FOLDS, np.int32)


def of_earlier_nms(removed: dict[Postprocessing, int]) -> Iterator[str]:
    """NMS leaves a cliff: hardly an overlap above its IoU, and many just below."""
    for iou, lower in zip(NMS_IOUS[-2::-1], NMS_IOUS[::-1], strict=False):
        above, below = removed[Postprocessing(iou)], removed[Postprocessing(lower)]
        if (
            below >= _FEWEST_SUPPRESSED
            and above <= _CLIFF * removed[Postprocessing(NMS_IOUS[-1])]
            and above <= below / 4
        ):
            yield (
                f"the detections have had NMS at an IoU of about {iou:g} already, so looser "
                "settings cannot be tried. To search those, save them again with NMS at 0.95 or none."
            )
            return
