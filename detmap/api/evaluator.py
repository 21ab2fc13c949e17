"""`Evaluator`: scoring batch by batch, in one process or many."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from detmap.api.evaluate import announce, choose_protocol, operating_cutoff
from detmap.data import Classes, Detections, Id, Images, Remarks, Truths
from detmap.errors import InputError, counted, show
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io.load import load_truth
from detmap.io.options import InputOptions
from detmap.io.spelling import canonical
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol
from detmap.scoring.confidence import Confidence
from detmap.scoring.result import Result
from detmap.scoring.summarize import score
from detmap.streaming import batches, shards
from detmap.streaming.chunks import Batch, KnownTruth, match_batches, read_batch
from detmap.streaming.shards import Shard
from detmap.support.checks import check_choice
from detmap.support.parallel import using_threads
from detmap.uncertainty.extras import Extras

# Matching many small batches at once is several times faster. This many boxes are about 3 MB.
_PENDING_BOXES = 1 << 16
_GT_OPTIONS = {
    "gt_format",
    "gt_box_format",
    "gt_normalized",
    "images",
    "split",
    "image_labels",
    "hierarchy",
}


class Evaluator:
    """Gathers flags batch by batch. Given image ids, its result is `evaluate`'s to the last bit.

    >>> evaluator = Evaluator()
    >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
    >>> evaluator.update([target | {"scores": [0.9]}], [target])
    >>> round(evaluator.compute().metrics["AP"], 6)
    1.0
    """

    def __init__(
        self,
        protocol: str | Protocol = "coco",
        *,
        box_format: BoxFormat = "xyxy",
        geometry: str | None = None,
        sigmas: Sequence[float] | None = None,
        gt: Any = None,
        names: Any = None,
        iou: float | Sequence[float] | None = None,
        max_detections: int | Sequence[int] | None = None,
        class_agnostic: bool | None = None,
        threads: int | None = None,
        **gt_options: Any,
    ) -> None:
        check_choice(box_format, BOX_FORMATS, "box_format")
        if unknown := gt_options.keys() - (_GT_OPTIONS if gt is not None else set()):
            raise TypeError(f"Evaluator() got an unexpected keyword argument {min(unknown)!r}")
        self._protocol = choose_protocol(
            protocol, iou, max_detections, class_agnostic, geometry, sigmas
        )
        self._box_format, self._threads, self._known = box_format, threads, None
        options = InputOptions(names=names, protocol=self._protocol, **gt_options)
        self._names = {entry["id"]: str(entry["name"]) for entry in options.categories or []}
        with using_threads(threads):
            if gt is not None:
                remarks = Remarks()
                self._known = KnownTruth(load_truth(gt, options, remarks)[1], remarks)
        self.reset()

    def reset(self) -> None:
        """Forget every batch."""
        self._shards: list[Shard] = []
        self._pending: list[Batch] = []
        self._pending_boxes = 0
        self._seen: dict[Id, tuple[int, int]] = {}
        self._identified: bool | None = None

    def update(self, preds: Any, targets: Any = None) -> None:
        """Add a batch: per image, `boxes`, `scores` and `labels`, and the true `boxes` and `labels`.

        For other geometries, give `masks` or `keypoints`, or rotated `boxes`.
        A target may add `image_id`, `iscrowd`, `area` and `difficult`. With `gt`, give only the
        predictions, each with its `image_id`. A batch that is refused changes nothing.
        """
        found = batches.as_entries(preds, "preds", self._box_format)
        truth = (
            found if targets is None else batches.as_entries(targets, "targets", self._box_format)
        )
        if targets is None and self._known is None:
            raise InputError(
                "update() got no targets.\n"
                "Pass them, or give the Evaluator a ground-truth file as gt."
            )
        if len(truth) != len(found):
            raise InputError(
                f"preds has {counted(len(found), 'image')} and targets has {len(truth)}.\n"
                "Give both one entry per image."
            )
        if not found:
            return
        ids, places = self._ids_of(found, truth)
        batch = read_batch(ids, found, truth, places, self._known, self._box_format, self._protocol)
        side = batch.found
        identified = bool(ids)
        # Images with no id get their numbers when shards are merged.
        batch = self._without_repeats(batch) if identified else batch._replace(ids=[0] * len(found))
        self._identified = identified
        self._pending.append(batch)
        self._pending_boxes += (
            len(batch.ids) + len(side.boxes) + (len(batch.truth.boxes) if batch.truth else 0)
        )
        if self._pending_boxes >= _PENDING_BOXES:
            self._match_pending()

    def merge(self, other: Evaluator) -> None:
        """Add what another evaluator has seen, which stays as it is."""
        if not isinstance(other, Evaluator):
            raise InputError(f"cannot merge {show(other)}.\nGive another Evaluator.")
        shards.check_same_protocol(self._protocol, other._protocol)
        ours, theirs = (
            None if e._known is None else e._known.prints.tobytes() for e in (self, other)
        )
        if ours != theirs:
            raise InputError(
                "cannot merge evaluators with different ground truth.\n"
                "Give both the same gt, or neither."
            )
        other._match_pending()
        self._absorb(list(other._shards))

    def compute(
        self,
        *,
        confidence: Any = None,
        bootstrap: int | None = None,
        seed: int = 0,
        slice_by: Any = None,
        attributes: Any = None,
    ) -> Result:
        """Score all that has been seen so far. More batches may follow."""
        given = None if confidence is None else Confidence.of(confidence)
        with using_threads(self._threads):
            whole = self._whole()
            result = score_shard(
                whole, given, Extras.of(bootstrap, seed, slice_by, attributes), warn_of_unfed=True
            )
        announce(result.warnings)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the matches, for `detmap merge`."""
        from detmap.streaming import shard_file

        shard_file.save(self._whole(), path)

    def __getstate__(self) -> dict[str, Any]:
        self._match_pending()
        return vars(self) | {
            "_shards": list(self._shards),
            "_pending": [],
            "_seen": dict(self._seen),
        }

    def _ids_of(self, found: list[Any], truth: list[Any]) -> tuple[list[Id], list[int]]:
        """The images' ids, or none; and with `gt`, their places in it."""
        ids: list[Any] = []
        for place, pair in enumerate(zip(found, truth, strict=True)):
            own = batches.image_id(pair[0], "preds", place)
            true = batches.image_id(pair[1], "targets", place)
            if None not in (own, true) and canonical(own) != canonical(true):
                raise InputError(
                    f"preds[{place}] is image {show(own)}, but its target is {show(true)}.\n"
                    "Give both in one order."
                )
            ids.append(own if true is None else true)
        if self._known:
            places = [
                self._known.place(image, f"preds[{place}]") for place, image in enumerate(ids)
            ]
            return [self._known.truths.images.ids[place] for place in places], places
        shards.check_all_or_no_ids(
            {image is not None for image in ids} | ({self._identified} - {None})
        )
        return [image for image in ids if image is not None], []

    def _note(
        self,
        ids: list[Id],
        truth_prints: Any,
        detection_prints: Any,
        new: dict[Id, tuple[int, int]],
    ) -> list[bool]:
        """Enter images into `new`, and say which of them were not seen before."""
        fresh = []
        for image, prints in zip(
            ids, zip(truth_prints.tolist(), detection_prints.tolist(), strict=True), strict=True
        ):
            earlier = self._seen.get(image) or new.get(image)
            if earlier not in (None, prints):
                raise shards.clash(
                    image, "objects" if earlier and earlier[0] != prints[0] else "detections"
                )
            fresh.append(earlier is None)
            new[image] = prints
        return fresh

    def _without_repeats(self, batch: Batch) -> Batch:
        new: dict[Id, tuple[int, int]] = {}
        fresh = self._note(batch.ids, batch.truth_prints, batch.detection_prints, new)
        self._seen |= new
        return batch if all(fresh) else batch.keeping(np.array(fresh))

    def _absorb(self, others: list[Shard]) -> None:
        others = [shard for shard in others if len(shard.matches.images)]
        kinds = {shard.identified for shard in others} | ({self._identified} - {None})
        shards.check_all_or_no_ids(kinds)
        new: dict[Id, tuple[int, int]] = {}
        for shard in others:
            shards.check_same_protocol(self._protocol, shard.matches.protocol)
            if shard.identified:
                self._note(
                    shard.matches.images.ids, shard.truth_prints, shard.detection_prints, new
                )
        self._match_pending()
        self._shards, self._identified = self._shards + others, next(iter(kinds), None)
        self._seen |= new

    def _match_pending(self) -> None:
        if self._pending:
            with using_threads(self._threads):
                shard = match_batches(
                    self._pending,
                    self._protocol,
                    self._box_format,
                    self._known,
                    identified=bool(self._identified),
                )
            self._shards, self._pending, self._pending_boxes = [*self._shards, shard], [], 0

    def _fed(self) -> Shard:
        """One shard of all that was fed."""
        self._match_pending()
        self._shards = [shards.merged([*self._shards, self._unfed([])])]
        return self._shards[0]

    def _whole(self) -> Shard:
        fed = self._fed()
        missing = (
            [image for image in self._known.truths.images.ids if image not in self._seen]
            if self._known
            else []
        )
        return shards.merged([fed, self._unfed(missing)]) if missing else fed

    def _unfed(self, ids: list[Id]) -> Shard:
        """A shard of images with no detections. With none, it still carries the classes' names."""
        detections = Detections.none()
        if self._known:
            truths, remarks = self._known.of_images(ids), copy.deepcopy(self._known.remarks)
        else:
            classes, remarks = Classes(list(self._names), list(self._names.values())), Remarks()
            none, boxes = detections.image, detections.boxes
            truths = Truths(
                none, none, boxes, "xywh", np.empty(0), none > 0, none > 0, Images([], []), classes
            )
        return Shard.of(
            truths, detections, find_matches(truths, detections, self._protocol), remarks
        )


def score_shard(
    shard: Shard, given: Confidence | None, extras: Extras, *, warn_of_unfed: bool
) -> Result:
    remarks, matches = (
        copy.deepcopy(shard.remarks),
        replace(shard.matches),
    )  # the copy takes the caches
    if warn_of_unfed and (unfed := int((~shard.fed).sum())):
        remarks.warnings.append(
            f"{unfed:,} of the ground truth's {len(shard.fed):,} images were never fed, so their "
            "objects count as missed. Feed every image, also those with no detections, and merge "
            "every process."
        )
    cutoff = given.cutoff(matches, remarks) if given else None
    result = score(matches, remarks, cutoff)
    return extras.added_to(result, operating_cutoff(result, cutoff))
