"""Trying every NMS and limit, on all the images and with each fold of them left out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from detmap.analysis.tuning.objectives import Objective, Trial
from detmap.io.load import Loaded
from detmap.io.postprocessing import Postprocessing, kept_by_nms
from detmap.kernels import grouping
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints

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

    @cached_property
    def _every_nms(self) -> dict[Postprocessing, Bools]:
        """The detections that each keeps, from the mildest to the strictest."""
        found = self.loaded.written.detections
        kept = {UNCHANGED: np.ones(len(found), bool)}
        for agnostic in [False, True] if np.ptp(self._classes) else [False]:
            bits = kept_by_nms(found, None if agnostic else self._classes, NMS_IOUS)
            for place, iou in enumerate(NMS_IOUS):
                kept[Postprocessing(iou, agnostic)] = bits & np.uint64(1 << place) > 0
        return kept

    @cached_property
    def _by_image(self) -> tuple[Indices, Ints]:
        """The detections, image by image and by falling score."""
        written = self.loaded.written
        found = written.detections
        return grouping.rank(found.image, len(written.truths.images), found.score)[:2]

    def _places(self, kept: Bools) -> Indices:
        """Each detection's place among its image's kept ones."""
        order, starts = self._by_image
        before = np.append(np.int32(0), np.cumsum(kept[order], dtype=np.int32))
        places = np.empty(len(kept), np.int32)
        places[order] = before[:-1] - before[starts[:-1]].repeat(np.diff(starts))
        return places

    def _kept(self, settings: Postprocessing) -> Bools:
        kept = self._every_nms[settings._replace(max_per_image=None)]
        limit = settings.max_per_image
        return kept if limit is None else kept & (self._places(kept) < limit)

    def _matched(self, kept: Bools) -> Matches:
        written = self.loaded.written
        written = written._replace(detections=written.detections.take(kept))
        found = Loaded.of(written, written.options).detections
        return find_matches(self.loaded.truths, found, self.protocol)

    def matches(self, settings: Postprocessing) -> Matches:
        return self._matched(self._kept(settings))

    def run(self) -> tuple[dict[Postprocessing, list[Trial]], dict[Postprocessing, int]]:
        """Trials, a fold's at its number and all images' last. And how many boxes each NMS removes."""
        most = np.diff(self._by_image[1]).max()
        limits = [None, *(limit for limit in LIMITS if limit < most)]
        # On detections that have had NMS already, many settings keep the same ones.
        keys = {nms: np.packbits(kept).tobytes() for nms, kept in self._every_nms.items()}
        distinct = {key: self._every_nms[nms] for nms, key in keys.items()}
        work = partial(self._try_limits, limits)
        outcomes = parallel.stream(work, list(distinct.values()), "searching")
        by_key = dict(zip(distinct, outcomes, strict=True))
        trials = {
            nms._replace(max_per_image=limit): own
            for nms, key in keys.items()
            for limit, own in zip(limits, by_key[key], strict=True)
        }
        return trials, {nms: int((~kept).sum()) for nms, kept in self._every_nms.items()}

    def _try_limits(self, limits: list[int | None], kept: Bools) -> list[list[Trial]]:
        """A limit drops an image's lowest scores, which frees no object for another, so match once."""
        written = self.loaded.written
        with parallel.using_threads(1):
            matches = self._matched(kept)
            by_record = np.zeros(len(written.codes), np.int32)
            by_record[written.detections.every_record()] = self._places(kept)
            place = grouping.take(by_record, matches.record)
            most = int(place.max(initial=0)) + 1
            acting = [min(limit or most, most) for limit in limits]  # a higher one removes nothing
            masks = {limit: place < limit for limit in acting}
            searched = [self.fold != left_out for left_out in range(FOLDS + 1)]
            trials = self.objective.trials(matches, list(masks.values()), searched)
        by_limit = dict(zip(masks, trials, strict=True))
        return [by_limit[limit] for limit in acting]

    def held_out(self, chosen: list[tuple[Postprocessing, Trial]]) -> tuple[Matches, Floats]:
        """Treat each fold as the search without it chose. Also give each image's confidence."""
        folds = self.fold[self.loaded.written.detections.image]
        kept = np.zeros(len(folds), bool)
        for fold, (settings, _) in enumerate(chosen):
            kept |= self._kept(settings) & (folds == fold)
        confidences = np.array([trial.confidence for _, trial in chosen])
        return self._matched(kept), confidences[self.fold]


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
