"""Finding out why a score is near zero, by scoring a sample again with each likely fix."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.ap.envelope import Envelopes
from detmap.data import Detections, Truths
from detmap.diagnostics.box_fixes import Fix, box_fixes
from detmap.errors import show
from detmap.io.join.class_maps import COCO_VOC
from detmap.io.join.labels import is_name, places_of
from detmap.io.join.subsets import keep_images
from detmap.io.load import Written
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.metrics import name_at_50
from detmap.scoring import accumulate, measures
from detmap.support.dtypes import Array
from detmap.support.spelling import NOT_FOUND

SUSPICIOUS_AP50 = 0.475  # above this, no fix could beat the score
_SAMPLE_ROWS = 4000
_SAMPLE_PER_IMAGE = 1000  # detections, or one crowded image would cost more than all the rest
_UNCHANGED = -2
_LEAST_GAIN = 0.01  # in its class's AP50, for a pair to be offered
_MOST_PAIRS = 8  # onto one class, that are tried one at a time
_CLASS_MAPS = {
    "+0": "class numbers seem to be right as they are written",
    "+1": "class numbers seem to be one too low",
    "-1": "class numbers seem to be one too high",
    "coco80": "classes seem to be numbered 0 to 79, not by COCO's ids, which run to 90",
    "-1,coco80": "classes seem to be numbered 1 to 80, not by COCO's ids, which run to 90",
    "coco91": "classes seem to have COCO's ids, which run to 90, not the numbers 0 to 79",
}


class Trial(NamedTuple):
    ap: float
    hits: int
    matches: Matches
    envelopes: Envelopes

    def beats(self, other: Trial) -> bool:
        """Far better, and by more hits than chance would add: a weak model is not a mistake."""
        return self.ap >= 2 * other.ap + 0.05 and self.hits - other.hits >= max(
            3, 1.5 * math.sqrt(self.hits)
        )


def trial(truths: Truths, detections: Detections, protocol: Protocol) -> Trial:
    """Score at IoU 0.5 alone."""
    rules = protocol.replace(iou_thresholds=0.5, area_ranges=protocol.area_ranges[:1])
    if rules.class_agnostic:
        detections = replace(detections, label=np.zeros_like(detections.label))
    matches = find_matches(truths, detections.take(detections.label != NOT_FOUND), rules)
    envelopes = accumulate.envelopes(matches)[0]
    ap = (
        measures.usual_at(matches, 0) if rules.no_scores else measures.mean_ap(matches, envelopes)
    ) or 0.0
    return Trial(ap, int(np.count_nonzero(matches.hits)), matches, envelopes)


def misreading(written: Written, protocol: Protocol) -> str | None:
    """Name the reading of the boxes and classes under which the detections make sense, if any."""
    truths, detections = sample_of(written)
    agnostic, fixes = protocol.replace(class_agnostic=True), []
    # Boxes are judged without their classes, so that one fault cannot hide the other.
    for rules, candidates in (agnostic, box_fixes), (protocol, _class_fixes):
        if candidates is box_fixes and truths.shapes:
            continue
        current = trial(truths, detections, rules)
        if current.ap >= SUSPICIOUS_AP50 or (
            candidates is _class_fixes
            and (protocol.class_agnostic or written.options.merge_classes)
        ):
            continue
        tried = [
            (trial(*fix.apply(truths, detections), rules), fix)
            for fix in candidates(written, truths, detections)
        ]
        winners = [(outcome.ap, fix) for outcome, fix in tried if outcome.beats(current)]
        if winners:
            top = max(ap for ap, _ in winners)
            plainest = next(fix for ap, fix in winners if ap >= 0.9 * top)
            fixes.append(plainest)
            truths, detections = fixes[-1].apply(truths, detections)
    return _verdict(written, protocol, fixes, must_beat=True) if fixes else None


def misnamed_classes(written: Written, protocol: Protocol) -> str | None:
    """Look for a class that the detections call one thing and the ground truth another."""
    truths, detections = written.truths, written.detections
    has_objects = np.bincount(truths.label, minlength=len(truths.classes)) > 0
    is_detected = np.bincount(detections.label + 1, minlength=len(truths.classes) + 1)[1:] > 0
    idle = np.append(~has_objects, True)[detections.label]
    pairs = _overlapping_classes(
        written, truths.take(~is_detected[truths.label]), detections.take(idle)
    )
    if pairs:  # a person on a sofa lies on the sofa too, but fits the person better
        better = _overlapping_classes(written, truths, detections.take(idle))
        pairs |= {code: at for code, at in better.items() if code in pairs or not is_detected[at]}
    fix = _renaming(written, pairs, truths, detections)
    return _verdict(written, protocol, [fix], must_beat=False) if fix else None


def _verdict(
    written: Written, protocol: Protocol, fixes: list[Fix], *, must_beat: bool
) -> str | None:
    truths, detections = written.truths, written.detections
    before = trial(truths, detections, protocol)
    for fix in fixes:
        truths, detections = fix.apply(truths, detections)
    after = trial(truths, detections, protocol)
    if not (after.beats(before) if must_beat else after.ap > before.ap):
        return None
    name = name_at_50(protocol)
    causes = " and ".join(fix.cause for fix in fixes)
    remedies = " and ".join(fix.remedy for fix in fixes)
    return (
        f"{written.labels.source}: {causes}. Scored as written, {name} is {before.ap:.2f}; with {remedies}, "
        f"{name} would be {after.ap:.2f}.{fixes[-1].postscript}"
    )


def sample_of(written: Written) -> tuple[Truths, Detections]:
    """Evenly spaced images that have both objects and detections."""
    truths, detections = written.truths, written.detections
    objects, found = (
        np.bincount(side.image, minlength=len(truths.images)) for side in (truths, detections)
    )
    useful = np.flatnonzero((objects > 0) & (found > 0))
    step = int((objects + found)[useful].sum()) // _SAMPLE_ROWS + 1
    wanted = np.zeros(len(truths.images), bool)
    wanted[useful[::step]] = True
    truths, detections = keep_images(truths, detections, wanted)
    return truths, detections.take(~detections.beyond(_SAMPLE_PER_IMAGE, len(truths.images)))


def _relabelled(
    written: Written, places: list[int] | Array
) -> Callable[[Truths, Detections], tuple[Truths, Detections]]:
    table = np.asarray(places, np.int32)

    def apply(truths: Truths, detections: Detections) -> tuple[Truths, Detections]:
        codes = written.codes[detections.every_record()]
        return truths, replace(
            detections, label=np.where(table[codes] == _UNCHANGED, detections.label, table[codes])
        )

    return apply


def _class_fixes(written: Written, truths: Truths, detections: Detections) -> Iterator[Fix]:
    for class_map, cause in _CLASS_MAPS.items():
        remedy = written.options.advice(f"--class-map {class_map}", "the classes renumbered")
        yield Fix(cause, remedy, _relabelled(written, _places_under(written, class_map)))
    pairs = _overlapping_classes(written, truths, detections)
    if fix := _renaming(written, pairs, truths, detections):
        yield fix


def _places_under(written: Written, class_map: str | None) -> list[int]:
    classes = written.truths.classes
    return places_of(written.labels.meant(classes, class_map, named=written.classes.named), classes)


def _overlapping_classes(
    written: Written, truths: Truths, detections: Detections
) -> dict[int, int]:
    """For each written label whose boxes mostly lie on one other class, that class. Clearest last."""
    if not len(truths) or not len(detections):
        return {}
    matches = trial(truths, detections, Protocol(name="any class", class_agnostic=True)).matches
    hit = matches.hits[0] != 0
    label_of_record = np.zeros(int(matches.object_record.max()) + 1, np.int64)
    label_of_record[truths.every_record()] = truths.label
    codes = written.codes[matches.record[hit]].astype(np.int64)
    pairs, votes = np.unique(
        codes << 32 | label_of_record[matches.partner[hit]], return_counts=True
    )
    code, label = pairs >> 32, pairs & 0xFFFFFFFF
    present = np.zeros(len(written.labels.written), np.int32)
    present[written.codes[detections.every_record()]] = detections.label
    mostly = (votes >= 0.7 * np.bincount(codes)[code]) & (present[code] != label)
    clear = mostly & (votes >= 3)
    # Once some pairs are clear, a rare class may join them on fewer votes.
    clear |= clear.any() & mostly & (2 * votes > np.bincount(truths.label)[label])
    order = np.flatnonzero(clear)[votes[clear].argsort(kind="stable")]
    return dict(zip(code[order].tolist(), label[order].tolist(), strict=True))


def _that_help(
    written: Written, pairs: dict[int, int], truths: Truths, detections: Detections
) -> dict[int, int]:
    """Keep a pair only if its class scores worse without it. One trial tests a pair of each class."""

    def class_ap(changes: dict[int, int]) -> Array:
        places = [changes.get(code, _UNCHANGED) for code in range(len(written.labels.written))]
        sides = _relabelled(written, places)(truths, detections)
        return trial(*sides, written.options.protocol).envelopes.ap[:, 0]

    waiting: dict[int, list[int]] = {}
    for code, label in pairs.items():
        waiting.setdefault(label, []).append(code)
    waiting = {label: codes[-_MOST_PAIRS:] for label, codes in waiting.items()}
    kept = {code: label for label, codes in waiting.items() for code in codes}
    best = class_ap(kept)
    useless: dict[int, int] = {}
    while tested := {codes.pop(0): label for label, codes in waiting.items() if codes}:
        without = class_ap(kept | useless | dict.fromkeys(tested, NOT_FOUND))
        for code, label in tested.items():
            if without[label] > best[label] - _LEAST_GAIN:
                useless[code] = NOT_FOUND
                best[label] = without[label]
    return {code: kept[code] for code in sorted(kept.keys() - useless.keys())}


def _renaming(
    written: Written, pairs: dict[int, int], truths: Truths, detections: Detections
) -> Fix | None:
    classes, labels = written.truths.classes, written.labels.names
    usual = {
        code: classes.names.index(COCO_VOC[label])
        for code, label in enumerate(labels)
        if label in COCO_VOC and COCO_VOC[label] in classes.names
    }
    if pairs.items() & usual.items():
        pairs = pairs | usual
    if not pairs or written.options.protocol.class_agnostic:
        return None
    if not (pairs := _that_help(written, pairs, truths, detections)):
        return None
    examples = [f"{show(labels[code])} on {show(classes.names[at])}" for code, at in pairs.items()]
    more = f" and {len(examples) - 3:,} more" if len(examples) > 3 else ""
    cause = f"some classes land on objects of another class ({', '.join(examples[:3])}{more})"
    apply = _relabelled(written, [pairs.get(code, _UNCHANGED) for code in range(len(labels))])
    whole = _complete_map(written, pairs)
    text = json.dumps(whole, ensure_ascii=False)
    if written.options.offered is not None:
        given = written.options.advice("--class-map FILE", "renaming")
        return Fix(cause, f"{given} to pair them", apply, f" The complete map: {text}")
    moved = {str(label): COCO_VOC[label] for label in labels if label in COCO_VOC}
    moved = {old: new for old, new in moved.items() if {old, new} & {*classes.names}}
    short = "Pass --class-map coco-voc, or save" if whole == moved else "Save"
    postscript = f" {short} this as map.json and pass --class-map map.json: {text}"
    return Fix(cause, "a --class-map file that pairs them", apply, postscript)


def _complete_map(written: Written, pairs: dict[int, int]) -> dict[str, Any]:
    """With whatever the present map does, since the new one takes its place."""
    classes, unmapped = written.truths.classes, _places_under(written, None)
    uses = Counter(classes.names)
    places = (pairs.get(code, at) for code, at in enumerate(written.classes.places.tolist()))
    return {
        str(label): name
        if is_name(name := classes.names[at]) and uses[name] == 1
        else classes.ids[at]
        for label, at, plain in zip(written.labels.names, places, unmapped, strict=True)
        if at not in (plain, NOT_FOUND)
    }
