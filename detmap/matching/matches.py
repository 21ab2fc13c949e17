"""The table of flags that matching makes and scoring reads."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from detmap.ap.envelope import Bits, Ranking
from detmap.data import Classes, Images
from detmap.kernels import grouping
from detmap.kernels.curves import count_objects
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints2D, Words, Words2D

_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"


@dataclass(eq=False, repr=False)
class FlagLayout:
    """Where a protocol's flags lie. A word holds `width` thresholds for every area range."""

    areas: int
    thresholds: int

    @classmethod
    def of(cls, protocol: Protocol) -> FlagLayout:
        return cls(len(protocol.area_ranges), len(protocol.iou_thresholds))

    @property
    def width(self) -> int:
        return min(self.thresholds, 64 // self.areas)

    @property
    def words(self) -> int:
        return -(-self.thresholds // self.width)

    def runs(self, area: int) -> list[Bits]:
        return [
            Bits(word, area * self.width, min(self.width, self.thresholds - word * self.width))
            for word in range(self.words)
        ]

    def bit(self, threshold: int, area: int = 0) -> Bits:
        word, offset = divmod(threshold, self.width)
        return Bits(word, area * self.width + offset, 1)


def operating_threshold(protocol: Protocol) -> int:
    """The threshold at which precision, recall and F1 are taken: 0.5, or else the lowest."""
    return protocol._position(0.5) or 0


def flag(words: Words2D, at: Bits) -> Bools:
    return np.asarray(words[at.word] & np.uint64(1 << at.first_bit) != 0)


@dataclass(eq=False, repr=False)
class Matches:
    """Every detection's flags, image by image and by falling score, and every object. No boxes."""

    protocol: Protocol
    images: Images
    classes: Classes

    record: Indices  # the detection's place in its source
    image: Indices
    label: Indices
    score: Floats
    rank: Indices  # among its image's detections of the class
    hits: Words2D
    ignored: Words2D  # neither a hit nor a false positive
    partner: Indices  # the record of the object matched at the operating threshold, or -1

    object_record: Indices
    object_image: Indices
    object_label: Indices
    object_uncounted: Words  # flags for the area ranges in which it does not count

    @property
    def layout(self) -> FlagLayout:
        return FlagLayout.of(self.protocol)

    def counted(self, area: int = 0) -> Bools:
        """Which objects count in an area range."""
        return ~flag(self.object_uncounted[None], self.layout.bit(0, area))

    @cached_property
    def objects(self) -> Ints2D:
        """How many objects count, per area range and class."""
        counts = np.zeros((self.layout.areas, len(self.classes)), np.int64)
        count_objects(self.object_label, self.object_uncounted, self.layout.width, counts)
        return counts

    def of_images(self, wanted: Bools) -> Matches:
        """Only some of the images, as if the others had never been given."""
        places = np.cumsum(wanted, dtype=np.int32) - np.int32(1)
        chosen = np.flatnonzero(wanted).astype(np.int32)
        starts, ends = (np.searchsorted(self.image, chosen, side) for side in _SIDES)
        found = grouping.ranges(starts, ends - starts)
        objects = np.flatnonzero(wanted[self.object_image])
        columns: dict[str, Any] = {
            name: column.take(objects if name.startswith("object_") else found, axis=-1)
            for name in (field.name for field in fields(self))
            if isinstance(column := getattr(self, name), np.ndarray)
        }
        columns |= {name: places[columns[name]] for name in ("image", "object_image")}
        return replace(self, images=self.images.keeping(wanted), **columns)

    def hits_by_record(self) -> Array:
        """True-positive flags by threshold, for a source whose records were all matched."""
        words, bits = np.divmod(np.arange(self.layout.thresholds), self.layout.width)
        masks = np.uint64(1) << bits.astype(np.uint64)
        in_order = np.empty_like(self.hits.T)
        in_order[self.record] = self.hits.T
        return np.asarray((in_order if self.layout.words == 1 else in_order[:, words]) & masks != 0)

    def narrowed(self, protocol: Protocol) -> Matches:
        """Only the flags of a protocol that has some of the thresholds and the first area ranges."""
        old, new = self.layout, FlagLayout.of(protocol)
        hits, ignored = np.zeros((2, new.words, len(self.score)), np.uint64)
        uncounted = np.zeros_like(self.object_uncounted)
        for area in range(new.areas):
            uncounted |= ~self.counted(area) * np.uint64(1 << new.bit(0, area).first_bit)
            for place, iou in enumerate(protocol.iou_thresholds):
                source, target = (
                    old.bit(self.protocol._position(iou) or 0, area),
                    new.bit(place, area),
                )
                for words, given in (hits, self.hits), (ignored, self.ignored):
                    words[target.word] |= flag(given, source) * np.uint64(1 << target.first_bit)
        flags: dict[str, Any] = {"hits": hits, "ignored": ignored, "object_uncounted": uncounted}
        return replace(self, protocol=protocol, **flags)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.label, len(self.classes), self.score, self.hits, self.ignored)
