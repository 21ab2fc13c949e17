"""pycocotools' tables per image and class: made from the engine's flags, and read back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from detmap.ap.envelope import Bits, flag
from detmap.compat.loading import Inputs
from detmap.compat.params import listed, protocol_of
from detmap.data import Classes, Images
from detmap.errors import InputError, show
from detmap.kernels import grouping
from detmap.matching.matcher import find_every_partner, visit_overlaps
from detmap.matching.matches import FlagLayout, Matches
from detmap.protocols import Protocol
from detmap.support.dtypes import Array, Indices

_NO_ROWS = np.empty(0, np.intp)


class PerImage:
    def __init__(self, inputs: Inputs, params: Any) -> None:
        self.inputs, protocol = inputs, inputs.protocol
        self.matches, partners = find_every_partner(inputs.truths, inputs.detections, protocol)
        matches, layout = self.matches, self.matches.layout
        self.ranges = [tuple(bounds) for _, *bounds in protocol.area_ranges]
        bits = [
            [layout.bit(at, area) for at in threshold_places(protocol, params.iouThrs)]
            for area in range(layout.areas)
        ]
        # Rows go by image and class from here on, so that each table is a slice.
        scored = np.flatnonzero(matches.rank < protocol._limit)
        order, self.found = _grouped(matches, matches.image[scored], matches.label[scored])
        self.rows = rows = scored[order]
        self.members, self.objects = _grouped(matches, matches.object_image, matches.object_label)
        self.partners = [
            np.array([partners[b.word, rows, b.first_bit] for b in row]) for row in bits
        ]
        self.ignored = [np.array([flag(matches.ignored, b)[rows] for b in row]) for row in bits]
        self.uncounted = [~matches.counted(area)[self.members] for area in range(layout.areas)]
        self.scores = matches.score[rows].tolist()
        self.records = matches.record[rows], matches.object_record[self.members]
        object_ids, detection_ids = inputs.object_ids.tolist(), inputs.detection_ids.tolist()
        self.detection_ids = [detection_ids[record] for record in self.records[0].tolist()]
        self.object_ids = [object_ids[record] for record in self.records[1].tolist()]

        # Per area range and threshold, the id of each detection's object, and the other way round.
        by_record = np.append(as_numbers(object_ids), 0.0)
        self.row_ids = as_numbers(self.detection_ids)
        self.place = np.zeros(len(object_ids), np.intp)
        self.place[self.records[1]] = np.arange(len(self.members))
        self.detection_matches = [by_record[partner] for partner in self.partners]
        self.object_matches = [self._matched_by(area, slice(None)) for area in range(layout.areas)]

    def _matched_by(self, area: int, rows: slice) -> Array:
        """Per threshold and object, the id of its detection among `rows`. A crowd keeps its last."""
        partner = self.partners[area][:, rows]
        (threshold, row) = np.nonzero(partner >= 0)
        table = np.zeros((len(partner), len(self.members)))
        table[threshold, self.place[partner[threshold, row]]] = self.row_ids[rows][row]
        return table

    def entry(self, image: Any, label: Any, bounds: Any, limit: int) -> dict[str, Any] | None:
        """One item of `evalImgs`."""
        key = image, label
        if key not in self.found and key not in self.objects:
            return None
        if tuple(bounds) not in self.ranges:
            raise InputError(f"the area range {show(bounds)} is not in params.areaRng. Add it.")
        area, (first, end) = self.ranges.index(tuple(bounds)), self.found.get(key, (0, 0))
        rows = slice(first, min(end, first + limit))
        members = _NO_ROWS
        cut_short = end > first + limit
        if key in self.objects:
            first, end = self.objects[key]
            members = first + self.uncounted[area][first:end].argsort(kind="stable")
        matched = self.object_matches[area].take(members, axis=1)
        if cut_short:
            matched = self._matched_by(area, rows)[:, members]
        return {
            "image_id": image,
            "category_id": label,
            "aRng": bounds,
            "maxDet": limit,
            "dtIds": self.detection_ids[rows],
            "gtIds": [self.object_ids[member] for member in members.tolist()],
            "dtMatches": self.detection_matches[area][:, rows],
            "gtMatches": matched,
            "dtScores": self.scores[rows],
            "gtIgnore": self.uncounted[area][members].astype(int),
            "dtIgnore": self.ignored[area][:, rows],
        }

    def ious(self, image: Any, label: Any) -> Any:
        """The overlaps of the detections, by falling score, with the objects."""
        if (key := (image, label)) not in self.found or key not in self.objects:
            return []
        (first, end), (overlaps, starts) = self.found[key], self._overlaps
        return overlaps[starts[first] : starts[end]].reshape(end - first, -1)

    def matched_pairs(self) -> Iterator[tuple[Any, Any, float]]:
        """The ids and overlap of each pair that is matched at any threshold, in any area range."""
        partners = np.concatenate(self.partners)
        is_matched = partners >= 0
        pairs = np.nonzero(is_matched)[1] * len(self.members) + self.place[partners[is_matched]]
        rows, members = np.divmod(np.unique(pairs), max(len(self.members), 1))
        columns = np.zeros(len(self.members), np.intp)
        for first, end in self.objects.values():
            columns[first:end] = np.arange(end - first)
        overlaps, starts = self._overlaps
        return zip(
            (self.detection_ids[row] for row in rows.tolist()),
            (self.object_ids[member] for member in members.tolist()),
            overlaps[starts[rows] + columns[members]].tolist(),
            strict=True,
        )

    @cached_property
    def _overlaps(self) -> tuple[Array, Array]:
        truths, detections, protocol, *_ = self.inputs
        batches: list[tuple[Array, ...]] = [(_NO_ROWS, _NO_ROWS, np.empty(0))]
        every_pair = protocol.replace(iou_thresholds=0)
        visit_overlaps(truths, detections, every_pair, lambda *batch: batches.append(batch))
        *pairs, overlaps = map(np.concatenate, zip(*batches, strict=True))
        places = []
        for listed_records, records in zip(pairs, self.records, strict=True):
            place = np.zeros(records.max(initial=-1) + 1, np.intp)
            place[records] = np.arange(len(records))
            places.append(place[listed_records])
        counts = np.bincount(places[0], minlength=len(self.rows))
        overlaps = overlaps[np.lexsort(places[::-1])]
        overlaps.flags.writeable = False  # a change would not reach the matching
        return overlaps, np.append(0, np.cumsum(counts))


def threshold_places(protocol: Protocol, thresholds: Any) -> list[int]:
    return [protocol.iou_thresholds.index(threshold) for threshold in listed(thresholds)]


def _grouped(
    matches: Matches, image: Indices, label: Indices
) -> tuple[Array, dict[tuple[Any, Any], tuple[int, int]]]:
    """The rows in order, and where those of each image and class start and end."""
    keys = image.astype(np.int64) * len(matches.classes) + label
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    images = (matches.images.ids[at] for at in image[order[firsts]].tolist())
    labels = (matches.classes.ids[at] for at in label[order[firsts]].tolist())
    spans = zip(firsts.tolist(), [*firsts[1:].tolist(), len(keys)], strict=False)
    return order, dict(zip(zip(images, labels, strict=True), spans, strict=True))


def as_numbers(ids: list[Any]) -> Array:
    """0 means no match, so id 0 becomes -0.0: equal to it, but told apart by its sign."""
    try:
        numbers = np.array(ids, np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.arange(1.0, len(ids) + 1)
    return np.where(numbers == 0, -0.0, numbers)


def matches_of(entries: Sequence[Any], params: Any) -> Matches:
    """Read `evalImgs`, which goes by class, area range and image as `params` lists them."""
    protocol, images = protocol_of(params), listed(params.imgIds)
    classes = listed(params.catIds) if params.useCats else [-1]
    layout, entries = FlagLayout.of(protocol), list(np.ravel(np.asarray(entries, object)))
    if len(entries) != len(classes) * layout.areas * len(images):
        raise InputError(
            f"evalImgs has {len(entries):,} items, but _paramsEval has {len(classes):,} "
            f"categories, {layout.areas} area ranges and {len(images):,} images.\n"
            "Set both together."
        )
    by_area, owners = defaultdict(list), []
    for column in range(len(images)):
        for row, entry in enumerate(entries[column :: len(images)]):
            if entry is not None:
                by_area[row % layout.areas].append(entry)
                owners += [(column, row // layout.areas)] * (row % layout.areas == 0)

    def joined(area: int, key: str, *shape: int) -> Array:
        return np.concatenate([np.empty((*shape, 0)), *(e[key] for e in by_area[area])], axis=-1)

    found, objects = (
        np.array([len(entry[key]) for entry in by_area[0]], np.intp)
        for key in ("dtScores", "gtIgnore")
    )
    thresholds = threshold_places(protocol, params.iouThrs)
    hits, ignored = np.zeros((2, layout.words, found.sum()), np.uint64)
    uncounted = np.zeros((1, objects.sum()), np.uint64)
    for area in range(layout.areas):
        partner, skipped = (joined(area, key, len(thresholds)) for key in ("dtMatches", "dtIgnore"))
        spared = joined(area, "gtIgnore")
        if (partner.shape[1], len(spared)) != (found.sum(), objects.sum()):
            raise InputError("evalImgs differs in length between area ranges.\nGather all alike.")
        matched = (partner != 0) | np.signbit(partner)
        for row, threshold in enumerate(thresholds):
            _set(hits, layout.bit(threshold, area), matched[row] & (skipped[row] == 0))
            _set(ignored, layout.bit(threshold, area), skipped[row] != 0)
        _set(uncounted, layout.bit(0, area), spared != 0)
    image, label = np.array(owners, np.int32).reshape(-1, 2).T
    rows = np.arange(found.sum(), dtype=np.int32)
    matches = Matches(
        protocol,
        Images(images, [{}] * len(images)),
        Classes(classes, list(map(str, classes))),
        record=rows,
        image=image.repeat(found),
        label=label.repeat(found),
        score=joined(0, "dtScores"),
        rank=grouping.ranges(np.zeros_like(found), found).astype(np.int32),
        hits=hits,
        ignored=ignored,
        partner=np.full_like(rows, -1),
        object_record=np.arange(objects.sum(), dtype=np.int32),
        object_image=image.repeat(objects),
        object_label=label.repeat(objects),
        object_uncounted=uncounted[0],
    )
    for area, threshold in product(range(layout.areas), thresholds):
        hit = flag(hits, layout.bit(threshold, area))
        if (np.bincount(matches.label[hit], minlength=len(classes)) > matches.objects[area]).any():
            raise InputError(
                "evalImgs has more true positives than objects.\nLet each object match once."
            )
    return matches


def _set(words: Array, at: Bits, where: Array) -> None:
    words[at.word] |= where.astype(np.uint64) << np.uint64(at.first_bit)
