"""Mistakes in making a run, which no other reading of it would undo. signs.py says when to look."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from detmap.data import Detections, Truths
from detmap.diagnostics.rescoring import sample_of, trial
from detmap.errors import counted, show
from detmap.io.join.classes import without_strays
from detmap.io.load import Written
from detmap.matching.matcher import find_matches
from detmap.protocols import Protocol
from detmap.support.advice import with_keywords
from detmap.support.dtypes import Bools
from detmap.support.spelling import NOT_FOUND, canonical

_SAME_BOX = 0.99  # IoU, which leaves room for rounding
_SAME_OBJECT = 0.7


def repeated(written: Written, protocol: Protocol, repeats: Bools) -> str:
    detections = written.detections
    image = written.truths.images.names[detections.image[repeats.argmax()]]
    return (
        f"{written.labels.source}: {counted(int(repeats.sum()), 'detection')} of "
        f"{len(detections):,} repeat an earlier one exactly, first on the image {show(image)}. "
        "Repeats count as false positives. This happens when a run appends to the files of an "
        "earlier one, or predicts an image twice. Write them afresh. "
        + _without(written, protocol, repeats)
    )


def copied_labels(written: Written, protocol: Protocol) -> str | None:
    """As ultralytics' save_hybrid wrote them: each label with a score of 1, then the model's own."""
    detections = written.detections
    certain = detections.score == detections.score.max()
    copies = int(_found(written.truths, detections.take(certain), protocol, _SAME_BOX).sum())
    if copies < max(5, 0.9 * certain.sum()):
        return None
    return (
        f"{written.labels.source}: {copies:,} detections have a score of "
        f"{detections.score.max():g} and exactly the shape of an object, so the labels seem to be "
        "copied into the predictions, as by ultralytics' save_hybrid. The score then says nothing "
        "of the model. Save the predictions alone. " + _without(written, protocol, certain)
    )


def false_crowds(written: Written, protocol: Protocol) -> str | None:
    """A real crowd is seldom the shape of one detection. A single object often is."""
    truths, detections = sample_of(written)
    found = _found(truths, detections, protocol, _SAME_OBJECT)
    crowd = _plain_crowds(truths)
    every = _plain_crowds(written.truths)
    if found[crowd].sum() < 3:
        return None
    # Hard objects are marked so on purpose, but are fewer, and are found less often than the rest.
    needed = 0.2 if every.mean() > 0.5 or crowd.all() else 0.8 * found[~crowd].mean()
    if found[crowd].mean() < needed:
        return None
    after = _ap50(written, protocol.replace(crowds="counted"))
    remedy = written.options.advice(", or pass --rule crowds=counted")
    return (
        f"{written.truth.source} marks {every.sum():,} of {len(every):,} objects as crowds, which "
        "cost nothing if missed. But single detections fit them, so they seem to be single objects. "
        f"Some exporters set iscrowd on every painted mask. Set iscrowd to 0{remedy}: AP50 would "
        f"be {after:.2f}."
    )


def single_class_run(written: Written, protocol: Protocol) -> str | None:
    """A detector of one class finds that class. This finds the others about as well."""
    truths, detections = sample_of(written)
    best = detections.take(np.argsort(-detections.score, kind="stable")[: len(truths)])
    found = _found(truths, best, protocol, 0.5, any_class=True)
    if not found.any():
        return None
    others = truths.label != np.bincount(truths.label[found]).argmax()
    if found[others].sum() < 3 or found[others].mean() < 0.5 * found[~others].mean():
        return None
    agnostic = protocol.replace(class_agnostic=True)
    remedy = "--class-agnostic"
    label = canonical(written.labels.written[0])
    first = written.truths.classes.ids[0]
    if written.classes.places[0] == NOT_FOUND:  # it must be some class of the ground truth's
        if isinstance(label, int) and isinstance(first, int):
            remedy += f" --class-map {first - label:+d}"
        else:
            remedy += f" and the class renamed to {show(first)}"
    remedy = written.options.advice(remedy, with_keywords(remedy))
    return (
        f"{written.labels.source}: every detection has the same class, "
        f"{show(written.labels.names[0])}, but they find objects of "
        f"{len(np.unique(truths.label[found])):,} classes. So the run seems to have merged all "
        f"classes into one, as ultralytics' single_cls does. With {remedy}, AP50 would be "
        f"{trial(written.truths, written.detections, agnostic).ap:.2f}."
    )


def _plain_crowds(truths: Truths) -> Bools:
    """Those that no other field says to ignore."""
    meant = truths.difficult if truths.marked is None else truths.difficult | truths.marked
    return truths.crowd & ~meant


def _found(
    truths: Truths, detections: Detections, like: Protocol, iou: float, *, any_class: bool = False
) -> Bools:
    """Which objects, crowds too, one detection each fits."""
    rules = Protocol(name="fit", iou_thresholds=(iou,), max_detections=(), class_agnostic=any_class)
    rules = rules.replace(geometry=like.geometry, sigmas=like.sigmas)
    singles = replace(truths, crowd=np.zeros_like(truths.crowd), origin=None)
    if any_class:
        detections = replace(detections, label=np.zeros_like(detections.label))
    matches = find_matches(singles, detections.take(detections.label != NOT_FOUND), rules)
    found = np.zeros(len(truths), bool)
    found[matches.partner[matches.partner >= 0]] = True
    return found


def _ap50(written: Written, protocol: Protocol) -> float:
    detections = without_strays(written.detections, written.options, written.truths)
    return trial(written.truths, detections, protocol).ap


def _without(written: Written, protocol: Protocol, rows: Bools) -> str:
    fewer = written._replace(detections=written.detections.take(~rows))
    return f"Without these, AP50 would be {_ap50(fewer, protocol):.2f}."
