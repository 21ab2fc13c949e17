"""Signs that the number will not be the one that the user has seen elsewhere."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from detmap.data import Detections, Images, Notice, Remarks, Truths, frames_of
from detmap.errors import counted
from detmap.geometry.boxes import as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.matching.matches import Matches
from detmap.protocols import Protocol, recognition
from detmap.protocols.standard import standard_named, ultralytics_version
from detmap.support.advice import Coded
from detmap.support.dtypes import Bools

_FIRST_UNCLIPPED = (8, 3, 168)  # earlier releases clip boxes before they match them
_ROUNDING = 0.01  # pixels, of the numbers in its files
_SAMPLE = 1 << 14
_FEWEST_TIED = 3


def warnings(truths: Truths, detections: Detections, protocol: Protocol) -> Iterator[str]:
    if advice := recognition.advice(truths.images.details, truths.classes.names, protocol):
        yield Coded.of("protocol", advice)
    if matched_by := truths.images.matched_by:
        if not _scores_alike(matched_by, protocol):
            yield Coded.of(
                "protocol",
                f"these files were saved from {matched_by}, but are scored under {protocol.name}. "
                f"For the mAP that it printed, pass --protocol {matched_by}.",
            )
    elif _matches_unclipped(protocol) and (share := _share_clipped(truths, detections)):
        yield (
            f"{share:.1%} of the detections touch their image's border and none passes it, so they "
            "seem to be clipped. ultralytics saves clipped boxes but matches unclipped ones, so "
            "the mAP that it printed is probably lower than this. To get that one, validate after "
            "detmap.ultralytics.install(save=True), and score the files that it writes."
        )


def note_detections(
    truths: Truths, detections: Detections, protocol: Protocol, remarks: Remarks
) -> None:
    """Say where a rule meets detections that are not as it expects them."""

    def note(rows: Bools, template: str) -> None:
        if len(image := detections.image[rows]):
            notice = Notice("warnings", template, "detection", len(image), image, protocol.name)
            remarks.note(notice, len(detections))

    if protocol.drop_detections:
        from detmap.matching.conditions import rows_meeting

        condition = protocol.drop_detections.replace("{", "{{").replace("}", "}}")
        note(
            rows_meeting(protocol.drop_detections, detections, truths),
            f"{{first}} leaves out the detections where {condition}: {{count}} here. To score them, "
            "pass --rule drop_detections=null.",
        )
    if protocol.clip_to_image:
        note(
            np.isnan(frames_of(truths.images).sum(axis=1))[detections.image],
            "{first} clips boxes to their image, but the size is not known for {count} detection{s}. "
            "Give each image's width and height in either file, or pass --images.",
        )


def of_matches(matches: Matches) -> Iterator[str]:
    protocol = matches.protocol
    if not protocol.no_scores and _hangs_on_order(matches):
        yield (
            f"every score is {matches.score[0]:g}, so AP changes with the order of the images and of "
            "the file: give the model's own scores, or if it has none, pass --no-scores."
        )
    if protocol.order == "file":
        rising = (np.diff(matches.score) > 0) & (np.diff(matches.image) == 0)
        if images := len(np.unique(matches.image[1:][rising])):
            yield (
                f"in {counted(images, 'image')} the detections are not sorted by score. {protocol.name} "
                "takes them as they stand, which usually lowers AP. Sort them, or pass --rule order=score."
            )
    if protocol.max_per_class:
        found = np.bincount(matches.label, minlength=len(matches.classes))
        if few := np.count_nonzero((found < protocol.max_per_class) & (matches.objects[0] > 0)):
            yield (
                f"{protocol.name} scores each class's best {protocol.max_per_class:,} detections, but "
                f"{few:,} of the classes have fewer. Save more of them for a higher AP."
            )


def _hangs_on_order(matches: Matches) -> bool:
    """Whether one score is shared by all, and some of them are right where others are wrong."""
    score = matches.score
    if len(score) < _FEWEST_TIED or score[0] != score[-1] or score.min() != score.max():
        return False
    outcomes = matches.hits | matches.ignored
    return bool((outcomes != outcomes[:, :1]).any())


def _scores_alike(name: str, protocol: Protocol) -> bool:
    if (named := standard_named(name)) is None:
        return True  # there is nothing to advise
    rules = "summary", "matcher", "interpolation"
    return protocol.name == name or all(getattr(named, r) == getattr(protocol, r) for r in rules)


def _matches_unclipped(protocol: Protocol) -> bool:
    version = ultralytics_version(protocol.name) or _FIRST_UNCLIPPED
    is_boxes = not protocol._spec.fields
    return protocol.summary == "ultralytics" and is_boxes and version >= _FIRST_UNCLIPPED


def _share_clipped(truths: Truths, detections: Detections) -> float:
    step = len(detections) // _SAMPLE + 1
    boxes = as_xywh(detections.boxes[::step], detections.box_format)
    used, image = np.unique(detections.image[::step], return_inverse=True)
    frames = frames_of(Images([], [truths.images.details[at] for at in used.tolist()]))[image]
    frames = frames if truths.sized else np.full_like(frames, NOMINAL_SIDE)
    margins = np.hstack([boxes[:, :2], frames - boxes[:, :2] - boxes[:, 2:]])
    if not len(boxes) or (margins < -_ROUNDING).any():
        return 0.0
    return float((margins <= _ROUNDING).any(axis=1).mean())
