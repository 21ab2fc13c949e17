"""`Evaluator`: scoring batch by batch, in one process or many."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from detmap.errors import InputError, show
from detmap.evaluation.pipeline import pipeline
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io.join import class_maps
from detmap.io.options import EvaluatorKeywords, InputOptions, Names, Unpack, check_keywords
from detmap.protocols import Protocol
from detmap.protocols.standard import choose_protocol
from detmap.scoring.result import Result
from detmap.streaming import state
from detmap.streaming.batches import entries_of
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.stream import Stream
from detmap.support.checks import check_choice
from detmap.support.parallel import using_threads
from detmap.uncertainty.extras import Extras


class Evaluator:
    """Scores batch by batch. Given image ids, its result is `evaluate`'s to the last bit.

    Parameters
    ----------
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
    box_format
        "xyxy", "xywh" or "cxcywh", for predictions, and for targets unless `gt_box_format` is given.
    geometry, sigmas
        "bbox", "segm", "keypoints" or "obb". Keypoints need a sigma each, unless they are
        COCO's 17.
    gt
        Ground truth in any format. Batches then need no targets.
    names
        The names of numbered classes: a list from 0, a dict by number, or a file.
    iou, max_detections, class_agnostic
        Each replaces the protocol's own rule.
    metrics
        More figures to give: any of "MR", "FROC" and "oLRP".
    ignore
        A condition on the objects that need not be found, such as "height < 20 or occluded".
    keep_shapes
        Keep every box or mask, so that the evaluator can be given to any analysis.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **gt_options
        `gt_box_format`, `gt_normalized`, `class_map` and `skip_invalid`. With `gt`, also the other
        options that describe its files.

    Examples
    --------
    >>> evaluator = Evaluator()
    >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
    >>> evaluator.update([target | {"scores": [0.9]}], [target])
    >>> evaluator.compute()
    <Result coco: AP 1.0000>
    """

    def __init__(
        self,
        protocol: str | Protocol = "coco",
        *,
        box_format: BoxFormat = "xyxy",
        geometry: str | None = None,
        sigmas: Sequence[float] | None = None,
        gt: Any = None,
        names: Names | None = None,
        iou: float | Sequence[float] | None = None,
        max_detections: int | Sequence[int] | None = None,
        class_agnostic: bool | None = None,
        metrics: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        keep_shapes: bool = False,
        threads: int | None = None,
        **gt_options: Unpack[EvaluatorKeywords],
    ) -> None:
        check_choice(box_format, BOX_FORMATS, "box_format")
        without_gt = "class_map", "skip_invalid"
        of_targets = "gt_box_format", "gt_normalized", *without_gt
        check_keywords(gt_options, of_targets if gt is None else EvaluatorKeywords.__annotations__)
        rules = choose_protocol(
            protocol,
            iou,
            max_detections,
            class_agnostic,
            geometry,
            sigmas,
            metrics=metrics,
            ignore=ignore,
        )
        keywords = {**gt_options, "names": names, "box_format": box_format}
        keywords["class_map"] = class_maps.resolved(gt_options.get("class_map"))
        # Without gt, box_format is the targets' too, so it is no remedy for one side's boxes.
        offered = without_gt if gt is None else (*EvaluatorKeywords.__annotations__, "box_format")
        options = InputOptions.of(rules, keywords, frozenset({*offered, "names", "protocol"}))
        with using_threads(threads):
            known, options = (None, options) if gt is None else KnownTruth.read(gt, options)
        self._threads, self._stream = threads, Stream(options, known, keep=keep_shapes)

    def reset(self) -> None:
        """Forget every batch."""
        old = self._stream
        self._stream = Stream(old.options, old.known, keep=old.kept is not None)

    def update(self, preds: Any, targets: Any = None) -> None:
        """Add a batch. One that is refused changes nothing.

        Parameters
        ----------
        preds
            Per image, a dict of `boxes`, `scores` and `labels`. For other geometries, give `masks`,
            `keypoints` or rotated `boxes`. With `gt`, each needs its `image_id`.
        targets
            Per image, the true `boxes` and `labels`, and any of `image_id`, `iscrowd`, `area` and
            `difficult`. Hugging Face's targets are taken as they are. Not needed with `gt`.
        """
        if targets is None and self._stream.known is None:
            raise InputError(
                "update() got no targets.\nPass them, or give the Evaluator a ground-truth file as gt."
            )
        found, truth = entries_of(preds, targets, self._stream.options)
        if found or truth:
            with using_threads(self._threads):
                self._stream.update(found, truth)

    def merge(self, other: Evaluator) -> None:
        """Add what another evaluator has seen, which stays as it is."""
        if not isinstance(other, Evaluator):
            raise InputError(f"cannot merge {show(other)}.\nGive another Evaluator.")
        ours, theirs = (e._stream.known and e._stream.known.hashes.tobytes() for e in (self, other))
        if ours != theirs:
            raise InputError(
                "cannot merge evaluators with different ground truth.\n"
                "Give both the same gt, or neither."
            )
        with using_threads(self._threads):
            self._stream.absorb(*other._stream.contents())
            self._stream.sample.absorb(other._stream.sample)

    def compute(
        self,
        *,
        confidence: Any = None,
        bootstrap: int | None = None,
        seed: int = 0,
        slice_by: Any = None,
        attributes: Any = None,
        group_by: str | None = None,
    ) -> Result:
        """Return the `Result` of all that has been seen so far. More batches may follow.

        The parameters are those of `evaluate`.
        """
        extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by)
        with pipeline(self._stream.options.protocol, self._threads, {}, confidence) as steps:
            run = steps.score_stream(self._stream)
            return steps.deliver(extras.added_to(run.result, run.cutoff))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the matches to `path`, for `detmap merge`."""
        from detmap.streaming import shard_file

        with using_threads(self._threads):
            shard_file.save(self._stream.whole(), path)

    def __getstate__(self) -> dict[str, Any]:
        with using_threads(self._threads):
            return vars(self) | {"_stream": state.stored(self._stream)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        versioned = "_stream" in stored
        stream = state.restored(stored["_stream"]) if versioned else state.from_unversioned(stored)
        vars(self).update(stored, _stream=stream)
