"""What an `Evaluation` keeps, so that the next question needs no reading and no matching."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.data import Remarks
from detmap.errors import InputError, show
from detmap.evaluation.confidence import default_choice
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.sources import FedBatches, NoShapes, ReadInput, Source
from detmap.io.load import Loaded
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches, operating_threshold
from detmap.protocols import Protocol
from detmap.scoring.operating_point import Choice
from detmap.support.spelling import NOT_FOUND, Lookup

if TYPE_CHECKING:
    from detmap.evaluation.outcomes.overlaps import Overlaps


@dataclass(eq=False, repr=False)
class Basis:
    """The input, its matches, and the user's choices."""

    source: Source
    protocol: Protocol  # as it was asked for
    matches: Matches
    remarks: Remarks  # with flags in their advice, and none that is about the confidence
    is_aligned: bool = True  # False if `matches` number their records within each image
    given: Choice | None = None  # the user's confidence
    doubts_of_given: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # all but those about intervals and slices
    attributes: Any = None  # the user's table of them, as columns
    slice_by: Any = None
    group_by: str | None = None
    threads: int | None = None
    seconds_per_image: float | None = None  # the model's, if `predict` ran it

    @property
    def has_shapes(self) -> bool:
        return not isinstance(self.source, NoShapes)

    @cached_property
    def loaded(self) -> Loaded:
        source = self.source
        if isinstance(source, ReadInput):
            return Loaded.of(source.written, source.written.options)
        return source.loaded(self.protocol, {})

    def changed(self, **changes: Any) -> Basis:
        """It shares whatever has been worked out from the shapes."""
        basis = replace(self, **changes)
        shared = {"loaded", "_overlaps"} | (set() if "given" in changes else {"point"})
        vars(basis).update({name: vars(self)[name] for name in vars(self).keys() & shared})
        return basis

    @cached_property
    def point(self) -> Outcomes:
        """The counts at the operating point."""
        iou = self.given.iou if self.given else None
        matches, threshold = self.matches_at(iou)
        return Outcomes(matches, threshold, self.given or default_choice(matches, threshold))

    def matches_at(self, iou: float | None) -> tuple[Matches, int]:
        """Also give that IoU's position in them."""
        matches = self.matches
        if iou is None:
            return matches, operating_threshold(matches.protocol)
        rules = self._at_one(iou)
        if (position := matches.protocol._position(iou)) is not None:
            return matches, position
        if isinstance(self.source, NoShapes):
            raise self.source.refusal(f"it cannot be matched at IoU {iou:g}")
        return find_matches(self.loaded.truths, self.loaded.detections, rules), 0

    def counted(self, choice: Choice | None = None, iou: float | None = None) -> Outcomes:
        """Enough for counts by class and by image. What is not given is as at the operating point."""
        iou = choice.iou if iou is None and choice else iou
        if iou is None or self._at_one(iou)._position(self.point.iou) is not None:
            point = self.point
            return point if choice is None else Outcomes(point.matches, point.threshold, choice)
        matches, threshold = self.matches_at(iou)
        choice = choice or self.given or default_choice(matches, threshold)
        return Outcomes(matches, threshold, choice)

    def outcomes(self, choice: Choice | None = None, iou: float | None = None) -> Outcomes:
        """With a row for each box, if there are shapes. Those at the operating point are kept."""
        counted = self.counted(choice, iou)
        return self._at_point if counted is self.point else self._with_shapes(counted)

    def forget(self) -> None:
        """Free the memory that another IoU took."""
        vars(self)["_overlaps"] = {self.point.iou: self._at_point.overlaps}

    def storable(self) -> Basis:
        source = self.source
        if isinstance(source, FedBatches):
            source = ReadInput(self.loaded.written, None)
        return replace(
            self,
            source=source.storable() if isinstance(source, ReadInput) else source,
            threads=None,
            seconds_per_image=None,
        )

    @cached_property
    def _at_point(self) -> Outcomes:
        return self._with_shapes(self.point)

    @cached_property
    def _overlaps(self) -> dict[float, Overlaps]:
        """At the operating IoU, and at the last other one."""
        return {}

    def _with_shapes(self, counted: Outcomes) -> Outcomes:
        counted = replace(counted, source=self.source, attributes=self.attributes)
        if not self.has_shapes:
            return counted
        overlaps = self._overlaps.get(counted.iou)
        if overlaps is None:
            for other in self._overlaps.keys() - {self.point.iou}:
                self._overlaps.pop(other, None)
            overlaps = self._overlaps[counted.iou] = self._overlaps_for(counted)
        every = overlaps.matches.classes
        chosen = None
        if len(every) > len(asked := counted.matches.classes):
            chosen = np.array(Lookup(asked.ids).each(every.ids)) != NOT_FOUND
        return replace(
            counted,
            matches=overlaps.matches,
            threshold=overlaps.threshold,
            shapes=overlaps,
            chosen=chosen,
        )

    def _overlaps_for(self, counted: Outcomes) -> Overlaps:
        """With the classes that were left out, since a detection may lie on one of those."""
        from detmap.evaluation.outcomes.overlaps import Overlaps

        loaded = self.loaded
        sides = loaded.truths, loaded.detections
        is_narrowed = len(loaded.every_class[0].classes) > len(loaded.truths.classes)
        if is_narrowed and not self.protocol.class_agnostic:
            sides = loaded.every_class
        elif self.is_aligned:
            at_point = self._overlaps.get(self.point.iou)
            if at_point and counted.matches is self.point.matches:
                return at_point.at(counted.threshold)
            return Overlaps.of(counted.matches, counted.threshold, sides)
        return Overlaps.of(find_matches(*sides, self._at_one(counted.iou)), 0, sides)

    def _at_one(self, iou: float) -> Protocol:
        if np.ndim(iou):
            raise InputError(f"iou is {show(iou)}. Give one number: counts are taken at one IoU.")
        rules = self.matches.protocol
        return rules.replace(iou_thresholds=iou, area_ranges=rules.area_ranges[:1])
