"""Why two protocols disagree, one rule at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detmap.api.evaluate import announce, checked_result, choose_protocol
from detmap.errors import InputError
from detmap.io.load import load
from detmap.io.options import InputOptions
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol
from detmap.protocols.wording import describe
from detmap.scoring import accumulate, summarize
from detmap.scoring.result import FORMAT_VERSION
from detmap.scoring.rows import Row
from detmap.support import display
from detmap.support.dtypes import Floats
from detmap.support.parallel import using_threads

# Each step, and the protocol's fields that it changes.
_STEPS = {
    "crowds": ["crowds"],
    "difficult": ["difficult"],
    "labels": ["labels", "ignore_field", "empty_shapes"],
    "limits": ["max_detections", "max_per_image"],
    "areas": ["area_ranges"],
    "iou_arithmetic": ["iou_arithmetic"],
    "rotated_overlap": ["rotated_overlap"],
    "matcher": ["matcher", "ties"],
    "iou_thresholds": ["iou_thresholds"],
    "interpolation": ["interpolation"],
    "classes_averaged": ["classes_averaged", "class_agnostic"],
}
_LISTED_IF_CHANGED = "labels", "rotated_overlap"
_CLASSES_SHOWN = 3
NOTE = (
    "The steps add up to the whole difference, but how it splits among them depends on their "
    "order, because the rules interact."
)


class Step(Row):
    rule: str
    delta: float
    AP: float  # after this step
    changed: bool  # False when both protocols share the rule
    before: str
    after: str
    classes: list[Row]  # those most affected: id, name and delta


@dataclass(frozen=True, repr=False)
class Explanation(display.Printed):
    """`start` plus each step's `delta` is `end`."""

    from_protocol: str
    to_protocol: str
    start: float
    end: float
    steps: list[Step]
    deviations: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The document that `detmap explain --json` prints."""
        return {"format_version": FORMAT_VERSION, **vars(self), "note": NOTE}

    def _blocks(self) -> list[display.Block]:
        blocks: list[display.Block] = [
            *self.deviations,
            f" {self.start:.6f}  AP under {self.from_protocol}",
            "",
        ]
        indent = " " * 11
        for step in self.steps:
            if step.changed:
                blocks += [
                    f"{step.delta:+.6f}  {step.rule}",
                    f"{indent}from: {step.before}",
                    f"{indent}to:   {step.after}",
                ]
                if moved := ", ".join(f"{row['name']} {row['delta']:+.4f}" for row in step.classes):
                    blocks.append(f"{indent}most affected: {moved}")
        blocks += [
            "",
            f" {self.end:.6f}  AP under {self.to_protocol} ({self.end - self.start:+.6f})",
            "",
        ]
        if shared := [step.rule for step in self.steps if not step.changed]:
            blocks.append(f"The same in both: {', '.join(shared)}.")
        return [*blocks, NOTE]


def explain(
    gt: Any,
    dt: Any,
    *,
    from_protocol: str | Protocol = "coco",
    to_protocol: str | Protocol = "ultralytics",
    geometry: str | None = None,
    sigmas: Any = None,
    threads: int | None = None,
    **input_options: Any,
) -> Explanation:
    """Walk from one protocol's AP to another's, changing a rule and scoring again each time."""
    first = choose_protocol(from_protocol, geometry=geometry, sigmas=sigmas)
    last = choose_protocol(to_protocol, geometry=first.geometry, sigmas=first.sigmas)
    # Read what either protocol needs.
    reading = first.replace(
        ignore_field=first.ignore_field or last.ignore_field,
        labels="federated" if last.labels == "federated" else first.labels,
        max_per_image=first.max_per_image or last.max_per_image,
    )
    with using_threads(threads):
        loaded = load(gt, dt, InputOptions(protocol=reading, **input_options))
        truths, detections = loaded.truths, loaded.detections
        matches = find_matches(truths, detections, first)
        warnings = checked_result(loaded, matches).warnings
        start, by_class = _ap(matches)
        ap, steps = start, []
        for rule, fields in _STEPS.items():
            before, ap_before, classes_before = matches.protocol, ap, by_class
            after = before.replace(**{field: getattr(last, field) for field in fields})
            if after == before and rule in _LISTED_IF_CHANGED:
                continue
            if after != before:
                only_scoring = rule == "interpolation"
                matches = (
                    replace(matches, protocol=after)
                    if only_scoring
                    else find_matches(truths, detections, after)
                )
                ap, by_class = _ap(matches)
            step = Step(rule=rule, delta=ap - ap_before, AP=ap, changed=after != before)
            step.update(before=describe(before, fields), after=describe(after, fields))
            step.update(classes=_most_moved(matches, classes_before, by_class))
            steps.append(step)
    announce(warnings)
    return Explanation(first.name, last.name, start, ap, steps, loaded.remarks.deviations, warnings)


def _ap(matches: Matches) -> tuple[float, Floats]:
    [envelopes] = accumulate.envelopes(matches, areas=1)
    ap = summarize.mean_ap(matches, envelopes)
    if ap is None:
        raise InputError(
            "no object in the ground truth counts under these rules, so there is no AP to "
            "explain.\n"
            "Check that it is the annotated split."
        )
    return ap, envelopes.ap.mean(axis=1)


def _most_moved(matches: Matches, before: Floats, after: Floats) -> list[Row]:
    if before.shape != after.shape:  # the classes were merged
        return []
    moves = after - before
    return [
        Row(
            id=matches.classes.ids[label],
            name=matches.classes.names[label],
            delta=float(moves[label]),
        )
        for label in np.argsort(-np.abs(moves), kind="stable")[:_CLASSES_SHOWN].tolist()
        if abs(moves[label]) > 1e-12
    ]
