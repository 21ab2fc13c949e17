"""All that an `Evaluator` has been fed: batches that wait, and the shards that were matched."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from detmap.data import Classes, Detections, Id, Images, Remarks, Truths
from detmap.errors import InputError
from detmap.io.join.classes import with_merged_classes
from detmap.io.join.labels import supplied_classes
from detmap.io.options import InputOptions
from detmap.matching.ignore_rules import warnings_on_lists
from detmap.matching.matcher import find_matches
from detmap.scoring.reading import Method, SideReading
from detmap.streaming import shards
from detmap.streaming.chunks import TARGETS, Batch, match_batches, read_batch
from detmap.streaming.kept import Kept
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.running import RunningRemarks
from detmap.streaming.sample import Sample
from detmap.streaming.shards import Shard
from detmap.streaming.targets import box_format_of

# Matching many small batches at once is several times faster. This many boxes are about 3 MB.
PENDING_BOXES = 1 << 16


class Stream:
    def __init__(
        self, options: InputOptions, known: KnownTruth | None, *, keep: bool = False
    ) -> None:
        self.options, self.known = options, known
        self.kept = Kept() if keep else None
        self.sample = Sample(options, known)
        self._shards: list[Shard] = []
        self._remarks = RunningRemarks()
        self._pending: list[Batch] = []
        self._pending_boxes = 0
        self._seen: dict[Id, tuple[int, int]] = {}  # each image's two hashes
        self._identified: set[bool] = set()

    def update(self, preds: list[Any], targets: list[Any]) -> None:
        described = self.kept is not None
        batch, remarks = read_batch(preds, targets, self.options, self.known, described=described)
        fresh = self._admit(batch.ids, batch, identified=bool(self.known or batch.ids))
        self._remarks.add(remarks)
        self._pending.append(batch if all(fresh) else batch.keeping(np.array(fresh)))
        self.sample.add(self._pending[-1])
        if self.kept:
            self.kept.add((self._pending[-1],), remarks)
        self._pending_boxes += sum(
            len(s.counts) + len(s.labels) for s in (batch.found, batch.truth) if s
        )
        if self._pending_boxes >= PENDING_BOXES:
            self._match_pending()

    def _fed(self) -> tuple[Shard, RunningRemarks]:
        self._match_pending()
        self._shards = [shards.merged([*self._shards, self._unfed([])])]
        return self._shards[0], self._remarks

    def contents(self) -> tuple[Shard, RunningRemarks, Kept | None]:
        """All that was fed, as `absorb` takes it."""
        return *self._fed(), self.kept

    def absorb(self, shard: Shard, remarks: RunningRemarks, kept: Kept | None = None) -> None:
        shards.check_same_protocol(self.options.protocol, shard.matches.protocol)
        if self.kept and not kept:
            raise InputError(
                "cannot merge an evaluator that kept no shapes into one that does.\n"
                "Give both keep_shapes=True, or neither."
            )
        self._match_pending()
        if ids := shard.matches.images.ids:
            self._admit(ids if shard.identified else [], shard, identified=shard.identified)
            self._shards.append(shard)
        self._remarks.add(remarks)
        if self.kept and kept:
            self.kept.add(kept.batches, kept.remarks)

    def whole(self) -> Shard:
        """With the ground truth's images that were never fed, and every remark."""
        shard, running = self._fed()
        remarks = self.known.remarks if self.known else Remarks()
        ids = self.known.truths.images.ids if self.known else []
        if missing := [image for image in ids if image not in self._seen]:
            shard = shards.merged([shard, self._unfed(missing)])
        lists = Remarks(list(warnings_on_lists(shard.matches.images, self.options.protocol)))
        return replace(shard, remarks=remarks.followed_by(shard.remarks, running.summed(), lists))

    def method(self, *, identified: bool) -> Method:
        fed = SideReading.of("batches", self.options.box_format)
        box_format, normalized = self._remarks.targets_are or (box_format_of(self.options), False)
        gt = SideReading.of("batches", box_format, normalized=normalized)
        if self.known:
            gt = SideReading.of(*self.known.header.read_as)
        return Method(gt, fed, "id" if identified else "place", self._remarks.classes_by)

    def _admit(self, ids: list[Id], part: Batch | Shard, *, identified: bool) -> list[bool]:
        """Say which images are new. If any is refused, nothing changes."""
        shards.check_all_or_no_ids(self._identified | {identified})
        every = zip(part.truth_hashes.tolist(), part.detection_hashes.tolist(), strict=True)
        new: dict[Id, tuple[int, int]] = {}
        fresh = []
        for image, hashes in zip(ids, every, strict=False):
            earlier = self._seen.get(image) or new.get(image)
            if earlier and earlier != hashes:
                raise shards.clash(image, "objects" if earlier[0] != hashes[0] else "detections")
            fresh.append(earlier is None)
            new[image] = hashes
        self._seen |= new
        self._identified = {identified}
        return fresh

    def _match_pending(self) -> None:
        if batches := [batch for batch in self._pending if batch.details]:
            shard, remarks = match_batches(batches, self.options, self.known)
            self._shards.append(shard)
            self._remarks.add(remarks)
        self._pending, self._pending_boxes = [], 0

    def _unfed(self, ids: list[Id]) -> Shard:
        """A shard of images with no detections. With none, it still carries the classes' names."""
        detections = Detections.none()
        if self.known:
            truths = self.known.of_images(ids)
        else:
            none, classes = detections.image, supplied_classes(self.options) or Classes([], [])
            columns = none, none, detections.boxes, detections.box_format, detections.score
            truths = Truths(*columns, none > 0, none > 0, Images([], []), classes)
        header = self.known.header if self.known else TARGETS
        truths = with_merged_classes(truths, header, self.options)
        matches = find_matches(truths, detections, self.options.protocol)
        return Shard.of(truths, detections, matches, Remarks())
