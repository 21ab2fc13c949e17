"""Ground truth that was read once, from which any images can be drawn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from detmap.data import Id, Images, Remarks, Truths
from detmap.diagnostics import truth_signs
from detmap.io.checks import check_split
from detmap.io.image_sizes import known_frames
from detmap.io.join.images import ImageFinder
from detmap.io.load import read_truth, truths_of
from detmap.io.options import InputOptions
from detmap.io.records import Header
from detmap.kernels import grouping
from detmap.matching.ignore_rules import note_empty
from detmap.streaming.shards import truth_fingerprints
from detmap.support.dtypes import Floats2D, Indices, Ints, Words


def never_fed(count: int, images: int) -> list[str]:
    warning = (
        f"{count:,} of the ground truth's {images:,} images were never fed, so their objects count "
        "as missed. Feed every image, also those with no detections, and merge every process."
    )
    return [warning] if count else []


@dataclass(frozen=True, eq=False, repr=False)
class KnownTruth:
    header: Header
    truths: Truths
    remarks: Remarks

    @classmethod
    def read(cls, gt: Any, options: InputOptions) -> tuple[KnownTruth, InputOptions]:
        """Also give the options, with any sigmas that the ground truth states."""
        (truth, options), remarks = read_truth(gt, options), Remarks()
        check_split(options, truth)
        truths = truths_of(truth, options, remarks)
        note_empty(truths, options.protocol, remarks)
        truth_signs.note_all(truths, options, remarks)
        return cls(truth.header, truths, remarks), options

    @cached_property
    def find(self) -> ImageFinder:
        return ImageFinder(self.truths.images)

    @cached_property
    def hashes(self) -> Words:
        return truth_fingerprints(self.truths)

    @cached_property
    def frames(self) -> Floats2D:
        """With a last row for an image that is not found."""
        return np.vstack([known_frames(self.truths), [np.nan, np.nan]])

    @cached_property
    def _by_image(self) -> tuple[Indices, Ints]:
        return grouping.group(self.truths.image, len(self.truths.images))

    def of_images(self, ids: list[Id]) -> Truths:
        (order, starts), places = self._by_image, np.array(self.find.by_id.each(ids), np.intp)
        counts = starts[places + 1] - starts[places]
        objects = self.truths.take(order[grouping.ranges(starts[places], counts)])
        images = Images(ids, [self.truths.images.details[place] for place in places.tolist()])
        return replace(
            objects, image=np.arange(len(ids), dtype=np.int32).repeat(counts), images=images
        )
