"""The table of flags that matching makes and scoring reads."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from detmap.ap.envelope import Bits, Ranking, flag
from detmap.data import Classes, Images, beyond_limit
from detmap.kernels import grouping
from detmap.kernels.curves import count_objects
from detmap.protocols import Protocol
from detmap.protocols.values import NO_LIMIT
from detmap.support.dtypes import Array, Bools, Floats, Indices, Ints, Ints2D, Words, Words2D

_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"


@dataclass(eq=False, repr=False)
class FlagLayout:
    """Where a protocol's flags lie. A word holds `width` thresholds for every area range and subset."""

    areas: int
    thresholds: int

    @classmethod
    def of(cls, protocol: Protocol) -> FlagLayout:
        return cls(len(protocol.area_ranges) + len(protocol.subsets), len(protocol.iou_thresholds))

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
    rank: Indices  # among its image's detections of the class, or NO_LIMIT if past another limit
    hits: Words2D
    ignored: Words2D  # neither a hit nor a false positive
    partner: Indices  # the record of the object matched at the operating threshold, or -1

    object_record: Indices
    object_image: Indices
    object_label: Indices
    object_uncounted: Words  # flags for the area ranges in which it does not count
    overlap: Floats | None = None  # with the partner, if a metric needs it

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

    def images_scored(self, area: int = 0) -> Bools:
        """All of them, unless a subset chooses some."""
        if not self.protocol.subsets:
            return np.ones(len(self.images), bool)
        from detmap.matching.conditions import images_in

        return images_in(area, self.protocol, self.images)

    def of_images(self, wanted: Bools) -> Matches:
        """Only some of the images, as if the others had never been given."""
        places = np.cumsum(wanted, dtype=np.int32) - np.int32(1)
        chosen = np.flatnonzero(wanted).astype(np.int32)
        starts, ends = (np.searchsorted(self.image, chosen, side) for side in _SIDES)
        found = grouping.ranges(starts, ends - starts)
        objects = np.flatnonzero(wanted[self.object_image])
        columns = self._columns(found, objects)
        columns |= {name: places[columns[name]] for name in ("image", "object_image")}
        return replace(self, images=self.images.keeping(wanted), **columns)

    def with_objects_of(self, images: Bools) -> Matches:
        """The objects of the other images no longer count. It shares the ranking."""
        dropped = np.where(images[self.object_image], np.uint64(0), ~np.uint64(0))
        part = replace(self, object_uncounted=self.object_uncounted | dropped)
        vars(part)["ranking"] = self.ranking
        return part

    def in_units(self, unit: Indices, object_unit: Indices) -> Matches:
        """Only for resampling, with other units in the images' place. It shares the ranking."""
        part = replace(self, image=unit, object_image=object_unit)
        vars(part)["ranking"] = self.ranking
        return part

    def of_classes(self, wanted: Bools) -> Matches:
        places = np.cumsum(wanted, dtype=np.int32) - np.int32(1)
        columns = self._columns(
            np.flatnonzero(wanted[self.label]), np.flatnonzero(wanted[self.object_label])
        )
        columns |= {name: places[columns[name]] for name in ("label", "object_label")}
        return replace(self, classes=self.classes.keeping(wanted), **columns)

    def _columns(self, detections: Array, objects: Array) -> dict[str, Any]:
        return {
            name: column.take(objects if name.startswith("object_") else detections, axis=-1)
            for name in (field.name for field in fields(self))
            if isinstance(column := getattr(self, name), np.ndarray)
        }

    def hits_by_record(self) -> Array:
        """True-positive flags by threshold, for a source whose records were all matched."""
        words, bits = np.divmod(np.arange(self.layout.thresholds), self.layout.width)
        masks = np.uint64(1) << bits.astype(np.uint64)
        in_order = np.empty_like(self.hits.T)
        in_order[self.record] = self.hits.T
        return np.asarray((in_order if self.layout.words == 1 else in_order[:, words]) & masks != 0)

    def narrowed(self, protocol: Protocol) -> Matches:
        """Only the flags of a protocol that has some of the thresholds and the first area ranges."""
        areas = [
            *range(len(protocol.area_ranges)),
            *range(len(self.protocol.area_ranges), self.layout.areas),
        ]
        return self.relaid(protocol, [(self, area) for area in areas])

    def relaid(self, protocol: Protocol, columns: list[tuple[Matches, int]]) -> Matches:
        """Take each area's flags from an area of some matches of the same rows."""
        layout = FlagLayout.of(protocol)
        hits, ignored = np.zeros((2, layout.words, len(self.score)), np.uint64)
        uncounted = np.zeros_like(self.object_uncounted)
        for area, (given, own) in enumerate(columns):
            uncounted |= ~given.counted(own) * np.uint64(1 << layout.bit(0, area).first_bit)
            for place, iou in enumerate(protocol.iou_thresholds):
                source = given.layout.bit(given.protocol._position(iou) or 0, own)
                target = layout.bit(place, area)
                for words, flags in (hits, given.hits), (ignored, given.ignored):
                    words[target.word] |= flag(flags, source) * np.uint64(1 << target.first_bit)
        changed: dict[str, Any] = {"hits": hits, "ignored": ignored, "object_uncounted": uncounted}
        if (
            len(
                {
                    rules.iou_thresholds[operating_threshold(rules)]
                    for rules in (protocol, self.protocol)
                }
            )
            > 1
        ):
            changed["overlap"] = None
        return replace(self, protocol=protocol, **changed)

    def within_class_limit(self, *, of_one_source: bool = False) -> Matches:
        """For matches that were made in parts. Cutting a class's lowest scores changes no other flag.

        If the parts are of one source, its order settles ties.
        """
        if self.protocol.max_per_class is None:
            return self
        score = np.where(self.rank == NO_LIMIT, np.finfo(float).min, self.score)
        order = self.record.argsort() if of_one_source else slice(None)
        past = np.empty(len(score), bool)
        past[order] = beyond_limit(
            self.label[order], len(self.classes), score[order], self.protocol.max_per_class
        )
        return replace(self, rank=np.where(past, np.int32(NO_LIMIT), self.rank))

    @cached_property
    def class_weights(self) -> Ints | None:
        """In the mean over classes, unless they all weigh the same."""
        if self.protocol.classes_averaged != "by-images":
            return None
        pairs = self.object_image.astype(np.int64) * len(self.classes) + self.object_label
        return np.bincount(
            np.unique(pairs[self.counted()]) % len(self.classes), minlength=len(self.classes)
        )

    @cached_property
    def past_limit(self) -> Array:
        """The rows that AP leaves out."""
        return np.flatnonzero(self.rank >= self.protocol._limit)

    @cached_property
    def unlimited_ranking(self) -> Ranking:
        """By score, with the detections past the limit, as a deployed model emits them."""
        return Ranking.of(self.label, len(self.classes), self.score, self.hits, self.ignored)

    @cached_property
    def ranking(self) -> Ranking:
        """As AP takes them."""
        if self.protocol.order == "score":
            ranking = self.unlimited_ranking
        else:
            score = self._highest_from_here_on()
            ranking = Ranking.of(self.label, len(self.classes), score, self.hits, self.ignored)
        if len(self.past_limit):
            ranking = ranking.without(self.rank >= self.protocol._limit)
        if self.protocol.interpolation == "1000-cuts":
            ranking = replace(ranking, span=(self.score.min(initial=1), self.score.max(initial=0)))
        return ranking

    def _highest_from_here_on(self) -> Floats:
        """In the file's order, a confidence takes an image's rows up to the last that reaches it."""
        levels, places = np.unique(self.score, return_inverse=True)
        later_first = -self.image.astype(np.int64) * len(levels)
        return np.asarray(
            levels[np.maximum.accumulate((later_first + places)[::-1])[::-1] - later_first]
        )
