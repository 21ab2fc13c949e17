"""Noticing that Hugging Face's labels lie in another frame than the one that they are read in.

A label's `size` is the same whether its image was stretched or padded. It is read as stretched,
and only the boxes of a whole run can show that to be wrong.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detmap.errors import InputError
from detmap.geometry.boxes import as_xyxy
from detmap.io.formats.columns import as_boxes
from detmap.io.options import InputOptions
from detmap.streaming.targets import box_format_of, in_pixels, is_in_resized_pixels, size_of
from detmap.support.checks import as_array
from detmap.support.dtypes import Floats, Floats2D

_ENOUGH_OBJECTS = 2000
_MOST_PER_IMAGE = 300
_ROUNDING = 0.03  # of a side: some processors round it to a multiple of 16
_PLAINLY_UNFILLED = 0.85
_PLAINLY_BETTER = 0.02  # in IoU
_FEWEST_OBJECTS = 20  # that show padding by lying all to one side
_UNPAD = "Pass the labels through detmap.huggingface.unpadded(labels, image_processor)."


@dataclass
class Fit:
    """How many objects the best detections fit better, and worse, under another reading."""

    objects: int = 0
    better: int = 0
    worse: int = 0

    @classmethod
    def of(
        cls,
        pred: Mapping[str, Any],
        target: Mapping[str, Any],
        scale: Floats,
        options: InputOptions,
    ) -> Fit:
        """The other reading multiplies the objects' x and y by `scale`."""
        objects = _corners(target, options)[:_MOST_PER_IMAGE]
        found = as_xyxy(as_boxes(pred["boxes"], "boxes"), options.box_format or "xyxy")
        scores = as_array(pred.get("scores", np.zeros(len(found))), "scores").ravel()
        found = found[np.argsort(-scores, kind="stable")[: len(objects)]]
        ours = _best_overlaps(objects, found)
        other = _best_overlaps(objects * np.tile(scale, 2), found)
        gain = (other - ours)[np.maximum(ours, other) >= 0.5]
        return cls(
            len(objects), int((gain > _PLAINLY_BETTER).sum()), int((gain < -_PLAINLY_BETTER).sum())
        )

    def __add__(self, other: Fit) -> Fit:
        return Fit(
            self.objects + other.objects, self.better + other.better, self.worse + other.worse
        )

    @property
    def favours_the_other(self) -> bool:
        lead = self.better - self.worse
        is_no_chance = lead > 4 * math.sqrt(self.better + self.worse)
        return self.better > 3 * self.worse and (is_no_chance or 2 * lead > self.objects)


@dataclass
class FrameSigns:
    if_padded: Fit = field(default_factory=Fit)
    if_not_resized: Fit = field(default_factory=Fit)
    is_stretched: bool = False  # an object lies where the padding would be
    sizes: list[list[float]] = field(default_factory=list)  # up to two that differ

    @classmethod
    def of_plain(cls, data: Mapping[str, Any]) -> FrameSigns:
        fits = {name: Fit(**data[name]) for name in ("if_padded", "if_not_resized")}
        return cls(**{**data, **fits})

    def look_at(self, preds: list[Any], targets: list[Any], options: InputOptions) -> None:
        """The batch has been read, so it is sound."""
        if "class_labels" not in targets[0] or options.protocol.geometry != "bbox":
            return
        for pred, target in zip(preds, targets, strict=True):
            if "size" in target and "orig_size" in target:
                self._look_at_image(pred, target, options)

    def _look_at_image(self, pred: Any, target: Any, options: InputOptions) -> None:
        original = size_of(target, "orig_size", "a target")[::-1]
        size = size_of(target, "size", "a target")[::-1]
        scales = size / original
        if is_in_resized_pixels(target, options) and self.if_not_resized.objects < _ENOUGH_OBJECTS:
            self.if_not_resized += Fit.of(pred, target, scales, options)
        filled = scales.min() / scales  # of each side, had the image kept its shape
        is_unpadded = "padded_size" in target
        if self.is_stretched or is_unpadded or filled.min() > 1 - _ROUNDING:
            return
        ends = _corners(target, options)[:, 2:] / original
        self.is_stretched = bool((ends > filled + _ROUNDING).any())
        if filled.min() < _PLAINLY_UNFILLED:
            self._note_sizes([size.tolist()])
        if self.if_padded.objects < _ENOUGH_OBJECTS:
            self.if_padded += Fit.of(pred, target, 1 / filled, options)

    def _note_sizes(self, sizes: list[list[float]]) -> None:
        self.sizes = (self.sizes + [size for size in sizes if size not in self.sizes])[:2]

    def add(self, other: FrameSigns) -> None:
        self.if_padded += other.if_padded
        self.if_not_resized += other.if_not_resized
        self.is_stretched |= other.is_stretched
        self._note_sizes(other.sizes)

    def check(self) -> None:
        if self.if_not_resized.favours_the_other:
            raise InputError(
                "the targets' boxes were read in the pixels of their size, but the predictions fit "
                "them as they stand.\nDrop size from targets that are in the predictions' pixels."
            )
        if self.if_padded.favours_the_other and not self.is_stretched:
            raise InputError(
                "the targets' boxes are those of padded images, and the predictions are not. "
                f"The targets do not say how much is padding.\n{_UNPAD}"
            )

    def warnings(self) -> list[str]:
        """A processor that stretches gives all images one size."""
        if self.is_stretched or len(self.sizes) < 2 or self.if_padded.objects < _FEWEST_OBJECTS:
            return []
        return [
            "the targets seem to be those of padded images, which makes their objects count as "
            f"smaller. {_UNPAD} Give their padded_size as the predictions' target_sizes."
        ]


def _corners(target: Mapping[str, Any], options: InputOptions) -> Floats2D:
    boxes = as_boxes(in_pixels(target, "a target", options)["boxes"], "boxes")
    return as_xyxy(boxes, box_format_of(options))


def _best_overlaps(objects: Floats2D, found: Floats2D) -> Floats:
    low = np.maximum(objects[:, None, :2], found[:, :2])
    high = np.minimum(objects[:, None, 2:], found[:, 2:])
    shared = (high - low).clip(0).prod(axis=2)
    union = _areas(objects)[:, None] + _areas(found) - shared
    overlaps = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return np.asarray(overlaps.max(axis=1, initial=0))


def _areas(boxes: Floats2D) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
