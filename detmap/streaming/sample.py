"""The first images that an `Evaluator` is fed. Their boxes are kept, so that it can doubt them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.data import Id
from detmap.diagnostics import signs, truth_signs
from detmap.io.join.classes import without_strays
from detmap.io.load import Written
from detmap.io.options import InputOptions
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.streaming.chunks import Batch, join_batches
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks

SAMPLE_BOXES = 1 << 14


class Doubts(NamedTuple):
    """What a sample showed, as text. This is all of it that is pickled."""

    images: int = 0
    of_targets: tuple[str, ...] = ()
    known_fix: str | None = None
    evidence: str | None = None
    mistakes: tuple[str, ...] = ()


class Sample:
    def __init__(self, options: InputOptions, known: KnownTruth | None) -> None:
        self._options, self._known = options, known
        self._batches: list[Batch] = []
        self._ids: set[Id] = set()
        self._boxes = 0
        self._inherited = Doubts()

    def add(self, batch: Batch) -> None:
        if self._boxes >= SAMPLE_BOXES:
            return
        sizes = batch.sizes
        if self._ids:
            sizes = sizes * np.array([key not in self._ids for key in batch.ids], bool)
        wanted = (self._boxes + np.cumsum(sizes) - sizes < SAMPLE_BOXES) & (sizes > 0)
        if wanted.any():
            self._batches.append(batch if wanted.all() else batch.keeping(wanted))
            self._ids.update(self._batches[-1].ids)
            self._boxes += int(sizes[wanted].sum())

    def absorb(self, other: Sample) -> None:
        for batch in [*other._batches]:
            self.add(batch)
        self.inherit(other._inherited)

    def inherit(self, doubts: Doubts) -> None:
        self._inherited = max(self._inherited, doubts, key=lambda each: each.images)

    def doubts(self, *, rescore: bool = True) -> Doubts:
        images = sum(len(batch.details) for batch in self._batches)
        if images <= self._inherited.images:
            return self._inherited
        ids = [key for batch in self._batches for key in batch.ids]
        written = join_batches(self._batches, self._options, self._known, RunningRemarks(ids=ids))
        of_targets = (
            () if self._known else tuple(truth_signs.of_boxes(written.truths, self._options))
        )
        fix, evidence = _findings(written) if rescore else (None, None)
        mistakes = tuple(signs.mistakes_in(written, self._options.protocol))
        return Doubts(images, of_targets, fix, evidence, mistakes)

    def warnings(self, matches: Matches, scored: Accumulated) -> list[str]:
        """For the result of all that was fed. Sound input is not scored again."""
        misnamed = signs.may_be_misnamed(matches, strays=True)
        is_doubtful = signs.is_low(scored) or misnamed
        doubts = self.doubts(rescore=is_doubtful)
        partly = (
            f"Going by the first {doubts.images:,} images: "
            if doubts.images < len(matches.images)
            else ""
        )
        always = [*doubts.of_targets, *(partly + mistake for mistake in doubts.mistakes)]
        if doubts.known_fix and is_doubtful:
            return [*always, partly + doubts.known_fix]
        if doubts.evidence and (headline := signs.almost_nothing_matched(scored)):
            return [*always, f"{headline} {partly}{doubts.evidence}"]
        return [*always, *signs.without_boxes(scored)]


def _findings(written: Written) -> tuple[str | None, str | None]:
    """A known fix, and the evidence for a score near zero."""
    truths, protocol = written.truths, written.options.protocol
    detections = without_strays(written.detections, written.options, truths)
    matches = find_matches(truths, detections, protocol)
    scored = Accumulated.of(matches)
    fix = signs.known_fix(
        written, matches, scored, strays=len(detections) < len(written.detections)
    )
    if fix or not (len(detections) and signs.is_low(scored)):
        return fix, None
    from detmap.diagnostics.evidence import evidence

    return None, evidence(written, protocol)
