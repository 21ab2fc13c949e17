"""An issue of the audit as a picture, with why it is suspect."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.audit import flagged as kinds
from detmap.analysis.audit.flagged import Flagged
from detmap.data import Boxes, Detections, Truths
from detmap.kernels import grouping
from detmap.pages.shared.scenes import overlaps_with
from detmap.support.dtypes import Array, Floats

Mark = dict[str, Any]
_MOST_NEARBY = 6
_BY_THEMSELVES = {
    kinds.NO_SIZE: "Its width or height is 0 or less.",
    kinds.OUTSIDE_IMAGE: "A part of it lies outside the image.",
    kinds.MISSPELT_CLASS: "Its class is spelt nearly as a commoner one.",
    kinds.RARE_CLASS: "Its class has very few labels.",
}


class Suspects:
    """Boxes are the audit's: plain, and as xywh."""

    def __init__(self, truths: Truths, models: list[Detections], listed: Flagged) -> None:
        self.truths = truths
        self.models = models
        self.listed = listed
        self._by_image = [
            grouping.group(own.image, len(truths.images)) for own in (truths, *models)
        ]

    def drawn(self, issue: int) -> tuple[str, list[Mark], int]:
        """The reason and the marks. Also how many of those come first and must be in sight."""
        own = self.listed.take(np.array([issue]))
        kind, member, image, label, new_label = (
            int(column[0]) for column in (own.kind, own.member, own.image, own.label, own.new_label)
        )
        box, new_box = own.box[0], own.new_box[0]
        names = self.truths.classes.names
        others = self._rows(0, image)
        others = others[others != member]
        fits = overlaps_with(self.truths.boxes[others], box)
        nearby = np.argsort(-fits, kind="stable")[: min(_MOST_NEARBY, np.count_nonzero(fits))]
        marks = [] if kind == kinds.MISSING else [_mark("doubted", names[label], box)]
        context = [
            _mark("label", names[self.truths.label[row]], self.truths.boxes[row])
            for row in others[nearby]
        ]
        if kind in _BY_THEMSELVES:
            reason = _BY_THEMSELVES[kind]
            if not np.isnan(new_box[0]):
                marks.append(_mark("suggested", names[label], new_box))
        elif kind in (kinds.DUPLICATE, kinds.TWO_CLASSES):
            twin = label if kind == kinds.DUPLICATE else new_label
            fit = fits[self.truths.label[others] == twin].max(initial=0)
            reason = f"A labelled {names[twin]} has nearly the same box, with IoU {fit:.2f}."
        elif kind == kinds.SPURIOUS:
            fit, score, found = self._closest(image, label, box)
            reason = f"No model has a detection of {names[label]} that overlaps it."
            if fit > 0:
                reason = (
                    f"No confident detection counts for it. The closest {names[label]} has IoU "
                    f"{fit:.2f} and score {score:.3g}."
                )
                context.insert(0, _mark("detected", names[label], found, score))
        else:
            wanted = new_label if kind == kinds.WRONG_CLASS else label
            fit, score, found = self._closest(
                image, wanted, new_box if kind == kinds.MISPLACED else box
            )
            marks.append(_mark("suggested", names[wanted], found, score))
            seen = f"A model detects {names[wanted]} here, with score {score:.3g}"
            if kind == kinds.MISSING:
                best = fits[self.truths.label[others] == label].max(initial=0)
                near = (
                    f"The closest such label has IoU {best:.2f}."
                    if best
                    else "No such label overlaps it."
                )
                reason = f"{seen}. {near}"
                alike = others[(self.truths.label[others] == label) & (fits == best) & (best > 0)]
                closest = [
                    _mark("label", names[label], self.truths.boxes[row]) for row in alike[:1]
                ]
                context = closest + [mark for mark in context if mark not in closest]
            else:
                fit = overlaps_with(found[None], box)[0]
                reason = f"{seen}. That overlaps this {names[label]} with IoU {fit:.2f}."
        every = [mark | {"id": at} for at, mark in enumerate([*marks, *context])]
        return reason, every, len(marks)

    def _rows(self, side: int, image: int) -> Array:
        order, starts = self._by_image[side]
        return order[starts[image] : starts[image + 1]]

    def _closest(self, image: int, label: int, box: Floats) -> tuple[float, float, Floats]:
        """Of any model's detections of the class: the IoU, the score and the box."""
        best = 0.0, 0.0, box
        for side, found in enumerate(self.models, start=1):
            rows = _of_class(found, self._rows(side, image), label)
            for fit, row in zip(overlaps_with(found.boxes[rows], box).tolist(), rows, strict=True):
                if fit > 0 and (fit, found.score[row]) > best[:2]:
                    best = fit, float(found.score[row]), found.boxes[row]
        return best


def _of_class(side: Boxes, rows: Array, label: int) -> Array:
    return np.asarray(rows[side.label[rows] == label])


def _mark(layer: str, name: str, box: Floats, score: float | None = None) -> Mark:
    return {
        "layer": layer,
        "class": name,
        "box": box.round(2).tolist(),
        "score": score,
        "reason": "",
    }
