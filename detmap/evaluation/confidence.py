"""Turning a number, or a saved choice of threshold, into the cutoff that scoring applies."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from detmap.data import Classes, Remarks
from detmap.errors import InputError, show, show_some
from detmap.matching.matches import Matches, operating_threshold
from detmap.scoring.accumulate import Cutoff
from detmap.scoring.targets import Targets
from detmap.support.dtypes import Floats
from detmap.support.spelling import NOT_FOUND, Lookup

if TYPE_CHECKING:
    from detmap.io.saved.threshold_file import SavedThreshold


@dataclass(frozen=True, eq=False, repr=False)
class Confidence:
    """What the user gave as `confidence`, checked before any slow work."""

    value: float
    saved: SavedThreshold | None = None

    @classmethod
    def of(cls, given: Any) -> Confidence:
        if isinstance(given, Real) and math.isfinite(given):
            return cls(float(given))
        if not (isinstance(given, str | os.PathLike) or hasattr(given, "to_dict")):
            raise InputError(f"confidence is {show(given)}. Give a number, or a saved threshold.")
        from detmap.io.saved import threshold_file  # imports pydantic, which is slow

        saved = threshold_file.read(given)
        return cls(saved.confidence, saved)

    @property
    def iou(self) -> float | None:
        return self.saved.iou if self.saved else None

    def cutoff(self, matches: Matches, remarks: Remarks) -> Cutoff:
        saved, protocol = self.saved, matches.protocol
        if saved is None:
            return Cutoff(matches, operating_threshold(protocol), self.value)
        position = protocol._position(saved.iou)
        if position is None:
            raise InputError(
                f"the threshold was chosen at IoU {saved.iou:g}. Add that to the IoU thresholds."
            )
        if saved.protocol != protocol.name:
            remarks.warnings.append(
                f"the threshold was chosen under {saved.protocol} and is checked under "
                f"{protocol.name}. Pass the same --protocol to compare like with like."
            )
        if not saved.met:
            remarks.warnings.append(
                "the saved threshold missed its targets when it was chosen. Relax them."
            )
        confidence = self.value if saved.per_class is None else _per_class(saved, matches, remarks)
        return Cutoff(matches, position, confidence, Targets(**saved.targets.model_dump()))


def _per_class(saved: SavedThreshold, matches: Matches, remarks: Remarks) -> Floats:
    """Follow names, which outlast a renumbering. Ids decide only between classes of one name."""
    rows, classes = saved.per_class or [], matches.classes
    places = _places(Classes([row.id for row in rows], [row.name for row in rows]), classes)
    counts = zip(classes.names, places, matches.objects[0], strict=True)
    if unnamed := [name for name, place, objects in counts if place == NOT_FOUND and objects]:
        remarks.warnings.append(
            f"the saved threshold has no confidence for {show_some(unnamed)}, so its overall "
            f"{saved.confidence:g} is used. Choose it again on data that has these classes."
        )
    return np.array(
        [saved.confidence if place == NOT_FOUND else rows[place].confidence for place in places]
    )


def _places(saved: Classes, classes: Classes) -> list[int]:
    exact = Lookup(list(zip(saved.ids, saved.names, strict=True)))
    by_name = Lookup.of_names(saved.names)
    pairs = zip(classes.ids, classes.names, strict=True)
    return [by_name(pair[1]) if (place := exact(pair)) == NOT_FOUND else place for pair in pairs]
