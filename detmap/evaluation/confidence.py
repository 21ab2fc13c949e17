"""The confidence to count at: the one that the user gave, or else the best F1's."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

from detmap.data import Classes
from detmap.errors import InputError, show, show_some
from detmap.matching.matches import Matches
from detmap.scoring import smoothed_f1
from detmap.scoring.operating_point import Choice
from detmap.scoring.rows import NO_SCORES
from detmap.scoring.targets import Targets
from detmap.support.spelling import NOT_FOUND


class GivenConfidence(NamedTuple):
    """What the user gave as `confidence`, checked before any slow work."""

    choice: Choice
    protocol: str | None = None  # that a saved threshold was chosen under
    met: bool = True

    @classmethod
    def of(cls, given: Any) -> GivenConfidence:
        if isinstance(given, Real) and math.isfinite(given):
            return cls(Choice(float(given)))
        if not (isinstance(given, str | os.PathLike) or hasattr(given, "to_dict")):
            raise InputError(f"confidence is {show(given)}. Give a number, or a saved threshold.")
        from detmap.io.saved import threshold_file  # imports pydantic, which is slow

        saved = threshold_file.read(given)
        targets = Targets(**saved.targets.model_dump())
        choice = Choice(
            saved.confidence, iou=saved.iou, targets=targets, prevalence=saved.prevalence
        )
        if (rows := saved.per_class) is not None:
            classes = Classes([row.id for row in rows], [row.name for row in rows])
            choice = choice._replace(per_class=(classes, [row.confidence for row in rows]))
        return cls(choice, saved.protocol, saved.met)

    def check_iou(self, iou: float | None) -> None:
        if None not in (iou, self.choice.iou) and iou != self.choice.iou:
            raise InputError(
                f"the threshold was chosen at IoU {self.choice.iou:g}. Leave out --iou, or give a "
                "number."
            )

    def warnings(self, matches: Matches) -> Iterator[str]:
        if self.protocol not in (None, matches.protocol.name):
            yield (
                f"the threshold was chosen under {self.protocol} and is checked under "
                f"{matches.protocol.name}. Pass the same --protocol to compare like with like."
            )
        if not self.met:
            yield "the saved threshold missed its targets when it was chosen. Relax them."
        if self.choice.per_class is None:
            return
        places = self.choice.places_of(matches.classes)
        rows = zip(matches.classes.names, places, matches.objects[0], strict=True)
        if unnamed := [name for name, place, objects in rows if place == NOT_FOUND and objects]:
            yield (
                f"the saved threshold has no confidence for {show_some(unnamed)}, so its overall "
                f"{self.choice.confidence:g} is used. Choose it again on data that has these classes."
            )


def default_choice(matches: Matches, threshold: int) -> Choice:
    if matches.protocol.no_scores:
        return Choice(1.0, NO_SCORES)
    at = matches.layout.bit(threshold)
    if matches.protocol.summary == "ultralytics":
        from detmap.scoring import ultralytics_point

        return Choice(ultralytics_point.best_confidence(matches, at), ultralytics_point.CHOSEN_BY)
    confidence, _ = smoothed_f1.best_point(matches.unlimited_ranking, at, matches.objects[0])
    return Choice(confidence, smoothed_f1.CHOSEN_BY)
