"""`Evaluator`: scoring batch by batch, in one process or many."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, SupportsIndex

from detmap import stored
from detmap.errors import InputError, show
from detmap.evaluation import scored
from detmap.evaluation.confidence import GivenConfidence
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.extras import Extras
from detmap.evaluation.options import protocol_of
from detmap.geometry.boxes import BOX_FORMATS, BoxFormat
from detmap.io.join import class_maps
from detmap.io.options import EvaluatorKeywords, InputOptions, Names, Unpack
from detmap.protocols import Protocol
from detmap.streaming import state
from detmap.streaming.batches import entries_of
from detmap.streaming.frames import FrameSigns
from detmap.streaming.known_truth import KnownTruth
from detmap.streaming.stream import Stream
from detmap.support.checks import check_choice
from detmap.support.parallel import using_threads
from detmap.support.run_files import read_so_far, tracking


class Evaluator:
    """Scores batch by batch. Given image ids, its result is `evaluate`'s to the last bit.

    Parameters
    ----------
    protocol
        The rules to score by: a name, such as "coco", "voc" or "ultralytics", or a `Protocol`.
    box_format
        "xyxy", "xywh" or "cxcywh", for predictions, and for targets unless `gt_box_format` is given.
    geometry, sigmas
        "bbox", "segm", "keypoints", "obb" or "point". Keypoints need a sigma each, unless they are
        COCO's 17.
    gt
        Ground truth in any format. Batches then need no targets.
    names
        The names of numbered classes: a list from 0, a dict by number, or a file.
    rule, iou, max_detections, class_agnostic, no_scores, radius, metrics, ignore, subset
        Changes to the protocol. docs/options.md lists them.
    keep_shapes
        Keep every box or mask, so that its evaluations can answer any question.
    threads
        By default, every core that the process may use. Results do not depend on it.
    **gt_options
        `gt_box_format`, `gt_normalized`, `class_map`, `merge_classes`, `count_unknown_classes` and
        `skip_invalid`. With `gt`, also the other options that describe its files.

    Examples
    --------
    >>> evaluator = Evaluator()
    >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
    >>> evaluator.update([target | {"scores": [0.9]}], [target])
    >>> evaluator.compute()
    <Result coco: AP 1.0000>
    """

    _files_read: frozenset[str] = frozenset()

    @entry_point(EvaluatorKeywords)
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
        no_scores: bool | None = None,
        radius: float | None = None,
        metrics: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        subset: str | Sequence[str] | None = None,
        rule: str | Sequence[str] | Mapping[str, Any] | None = None,
        keep_shapes: bool = False,
        threads: int | None = None,
        **gt_options: Unpack[EvaluatorKeywords],
    ) -> None:
        check_choice(box_format, BOX_FORMATS, "box_format")
        without_gt = "class_map", "merge_classes", "count_unknown_classes", "skip_invalid"
        of_targets = "gt_box_format", "gt_normalized", *without_gt
        if gt is None and (of_files := gt_options.keys() - set(of_targets)):
            raise TypeError(f"{min(of_files)} describes a ground-truth file. Give one as gt.")
        rules = protocol_of(
            {
                "protocol": protocol,
                "rule": rule,
                "geometry": geometry,
                "sigmas": sigmas,
                "iou": iou,
                "max_detections": max_detections,
                "class_agnostic": class_agnostic,
                "no_scores": no_scores,
                "radius": radius,
                "metrics": metrics,
                "ignore": ignore,
                "subset": subset,
            }
        )
        keywords = {**gt_options, "names": names, "box_format": box_format}
        keywords["class_map"] = class_maps.resolved(gt_options.get("class_map"))
        # Without gt, box_format is the targets' too, so it is no remedy for one side's boxes.
        offered = without_gt if gt is None else (*EvaluatorKeywords.__annotations__, "box_format")
        options = InputOptions.of(
            rules, keywords, frozenset({*offered, "names", "no_scores", "protocol", "rule"})
        )
        with using_threads(threads):
            known, options = (None, options) if gt is None else KnownTruth.read(gt, options)
        self._threads, self._stream = threads, Stream(options, known, keep=keep_shapes)
        self._frames = FrameSigns()
        self._files_read = read_so_far()

    def reset(self) -> None:
        """Forget every batch."""
        old = self._stream
        self._stream = Stream(old.options, old.known, keep=old.kept is not None)
        self._frames = FrameSigns()

    def update(self, preds: Any, targets: Any = None) -> None:
        """Add a batch. One that is refused changes nothing.

        Parameters
        ----------
        preds
            Per image, a dict of `boxes`, `scores` and `labels`. For other geometries, give `masks`,
            `keypoints`, `points` or rotated `boxes`. With `gt`, each needs its `image_id`.
        targets
            Per image, the true `boxes` and `labels`, and any of `image_id`, `iscrowd`, `area` and
            `difficult`. Hugging Face's labels are taken as they are. Not needed with `gt`.
        """
        if targets is None and self._stream.known is None:
            raise InputError(
                "update() got no targets.\nPass them, or give the Evaluator a ground-truth file as gt."
            )
        found, truth = entries_of(preds, targets, self._stream.options)
        if found or truth:
            with using_threads(self._threads):
                self._stream.update(found, truth)
            if self._stream.known is None:
                self._frames.look_at(found, truth, self._stream.options)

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
        self._frames.add(other._frames)

    @entry_point()
    def compute(
        self,
        *,
        confidence: Any = None,
        bootstrap: int | None = None,
        seed: int = 0,
        slice_by: Any = None,
        attributes: Any = None,
        group_by: str | None = None,
        counts_by: Any = None,
    ) -> Evaluation:
        """Return the `Evaluation` of all that has been seen so far. More batches may follow.

        The parameters are those of `evaluate`.
        """
        extras = Extras.of(bootstrap, seed, slice_by, attributes, group_by, counts_by)
        given = None if confidence is None else GivenConfidence.of(confidence)
        self._frames.check()
        with using_threads(self._threads):
            evaluation = extras.added_to(scored.of_stream(self._stream, given))
        if warnings := self._frames.warnings():
            return replace(evaluation, warnings=[*evaluation.warnings, *warnings])
        return evaluation

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the matches to `path`, for `detmap merge`."""
        from detmap.streaming import shard_file

        self._frames.check()
        with using_threads(self._threads), tracking(self._files_read):
            shard_file.save(self._stream.whole(), path)

    def _fed(self) -> Any:
        """All that it has been fed, as plain data for another process's `_absorb`."""
        return stored.plain(self._stream.contents()), asdict(self._frames)

    def _absorb(self, fed: Any) -> None:
        contents, frames = fed
        self._stream.absorb(*stored.rebuilt(contents))
        self._frames.add(FrameSigns.of_plain(frames))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not Evaluator:  # a user's subclass must name itself
            return super().__reduce_ex__(protocol)
        return stored.blank, ("Evaluator",), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        with using_threads(self._threads):
            stream = state.of_stream(self._stream)
        attributes = {name: own for name, own in vars(self).items() if name != "_files_read"}
        return attributes | {"_stream": stream, "_frames": asdict(self._frames)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        from detmap.migrations.evaluators import upgraded

        attributes = upgraded(attributes)
        vars(self).update(attributes, _stream=state.as_stream(attributes["_stream"]))
        frames = attributes.get("_frames")
        self._frames = FrameSigns.of_plain(frames) if frames else FrameSigns()
