"""Signs that the number will not be the one that the user has seen elsewhere."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from detmap.data import Detections, Images, Truths
from detmap.errors import InputError
from detmap.geometry.boxes import as_xywh
from detmap.io.image_sizes import NOMINAL_SIDE, frames_of
from detmap.protocols import Protocol, get_protocol
from detmap.protocols.standard import ultralytics_version

_FIRST_UNCLIPPED = (8, 3, 168)  # earlier releases clip boxes before they match them
_ROUNDING = 0.01  # pixels, of the numbers in its files
_SAMPLE = 1 << 14


def warnings(truths: Truths, detections: Detections, protocol: Protocol) -> Iterator[str]:
    if matched_by := truths.images.matched_by:
        if not _scores_alike(matched_by, protocol):
            yield (
                f"these files were saved from {matched_by}, but are scored under {protocol.name}. "
                f"For the mAP that it printed, pass --protocol {matched_by}."
            )
    elif _matches_unclipped(protocol) and (share := _share_clipped(truths, detections)):
        yield (
            f"{share:.1%} of the detections touch their image's border and none passes it, so they "
            "seem to be clipped. ultralytics saves clipped boxes but matches unclipped ones, so "
            "the mAP that it printed is probably lower than this. To get that one, validate after "
            "detmap.ultralytics.install(save=True), and score the files that it writes."
        )


def _scores_alike(name: str, protocol: Protocol) -> bool:
    try:
        named = get_protocol(name)
    except InputError:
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
