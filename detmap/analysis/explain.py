"""Why two protocols disagree, one rule at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import detmap
from detmap.errors import InputError
from detmap.evaluation.entry import entry_point
from detmap.evaluation.evaluation import Evaluation
from detmap.evaluation.options import ShapeOptions
from detmap.evaluation.pipeline import Pipeline
from detmap.io.options import Unpack
from detmap.matching.matcher import find_matches
from detmap.matching.matches import Matches
from detmap.protocols import Protocol, get_protocol
from detmap.protocols.standard import choose_protocol
from detmap.protocols.wording import describe
from detmap.scoring import accumulate, measures
from detmap.scoring.answer import Answer
from detmap.scoring.rows import Row
from detmap.support import display, export
from detmap.support.dtypes import Floats

# Each step, and the protocol's fields that it changes.
_STEPS = {
    "bad_labels": ["bad_labels"],
    "crowds": ["crowds"],
    "difficult": ["difficult"],
    "labels": ["labels", "ignore_field", "empty_shapes"],
    "left_out": ["regions", "drop_objects", "drop_detections", "empty_images"],
    "ignore": ["ignore", "ignored_objects"],
    "subset": ["subsets", "main_subset"],
    "limits": ["max_detections", "max_per_image", "max_per_class"],
    "areas": ["area_ranges", "detection_size"],
    "clip_to_image": ["clip_to_image"],
    "iou_arithmetic": ["iou_arithmetic"],
    "rotated_overlap": ["rotated_overlap"],
    "mask_overlap": ["mask_overlap", "input_size"],
    "oks_area": ["oks_area"],
    "sigmas": ["sigmas"],
    "without_keypoints": ["without_keypoints"],
    "matcher": ["matcher", "ties", "order"],
    "iou_thresholds": ["iou_thresholds", "strict_thresholds"],
    "interpolation": ["interpolation"],
    "classes_averaged": ["classes_averaged", "class_agnostic"],
}
_ALWAYS_LISTED = (
    *("crowds", "difficult", "limits", "areas", "iou_arithmetic"),
    *("matcher", "iou_thresholds", "interpolation", "classes_averaged"),
)
_CLASSES_SHOWN = 3
NOTE = (
    "The steps add up to the whole difference, but how it splits among them depends on their "
    "order, because the rules interact."
)


class ClassDelta(Row):
    id: int | str
    name: str
    delta: float


class Step(Row):
    rule: str
    delta: float
    AP: float  # after this step
    changed: bool  # False when both protocols share the rule
    before: str
    after: str
    classes: list[ClassDelta]  # those most affected


@dataclass(frozen=True, repr=False)
class Explanation(Answer):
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
        return super().to_dict() | {"note": NOTE}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each step."""
        names = ["rule", "delta", "AP", "changed", "before", "after"]
        return export.as_frame(export.of_rows(self.steps, names))

    def plot(self, ax: Any = None) -> Any:
        """Draw what each rule adds to AP, and return the matplotlib Axes."""
        return detmap.plots.rule_effects(self, ax)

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


@entry_point(ShapeOptions)
def explain(
    gt: Any,
    dt: Any = None,
    *,
    from_protocol: str | Protocol | None = None,
    to_protocol: str | Protocol = "ultralytics",
    **options: Unpack[ShapeOptions],
) -> Explanation:
    """Walk from one protocol's AP to another's, changing a rule and scoring again each time.

    Parameters
    ----------
    gt, dt, **options
        As for `evaluate`, but with no rules. An `Evaluation` stands for both sides.
    from_protocol, to_protocol
        Each is a name or a `Protocol`. By default it starts from COCO's, or the evaluation's own.

    Returns
    -------
    Explanation
        The two APs, and what each rule adds.

    Examples
    --------
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> [step.rule for step in explain(gt, dt).steps if abs(step.delta) > 1e-9]
    ['interpolation']
    """
    geometry = options.get("geometry")
    sigmas = options.get("sigmas")
    if geometry is None and (own := get_protocol(to_protocol)).geometry != "bbox":
        geometry = own.geometry
        sigmas = own.sigmas if sigmas is None else sigmas
    rules = {"protocol": from_protocol, "geometry": geometry, "sigmas": sigmas}
    pipeline = Pipeline(gt, [dt], {**options, **rules}, count=1)
    first = pipeline.protocol
    for end in first, get_protocol(to_protocol):
        end._check_has_scores("explain")
    first._check_has_boxes("explain")
    last = choose_protocol(to_protocol, geometry=first.geometry, sigmas=sigmas)
    if last.default_sigmas == "coco":  # it has none of its own for another skeleton
        last = last.replace(sigmas=last.sigmas or first.sigmas)
    [evaluation] = pipeline.evaluations(_reading_for(first, last))
    return _walk(evaluation, last)


def _reading_for(first: Protocol, last: Protocol) -> Protocol:
    """Rules that read what either protocol needs."""
    return first.replace(
        ignore_field=first.ignore_field or last.ignore_field,
        labels="federated" if last.labels == "federated" else first.labels,
        max_per_image=first.max_per_image or last.max_per_image,
        ignore=[*first._conditions, *last._conditions],
        regions=first.regions or last.regions,
        tile_nms=last.tile_nms if first.tile_nms is None else first.tile_nms,
        malformed_shapes=last.malformed_shapes
        if first.malformed_shapes == "refused"
        else first.malformed_shapes,
        oks_area=last.oks_area if last.oks_area == "box" else first.oks_area,
        bad_labels=first.bad_labels if first.bad_labels == last.bad_labels else "counted",
    )


def _walk(evaluation: Evaluation, last: Protocol) -> Explanation:
    basis = evaluation.basis
    loaded = basis.loaded
    truths = loaded.truths
    detections = loaded.detections
    matches = basis.matches
    last = last._spec.settled(last, loaded.written.truth)
    # Only AP is followed, and another headline may not outlast the steps.
    followed = {"metrics": (), "headline": "AP", "malformed_shapes": last.malformed_shapes}
    matches = replace(matches, protocol=matches.protocol.replace(**followed))
    start, by_class = _ap(matches)
    ap, steps = start, []
    for rule, fields in _STEPS.items():
        before, ap_before, classes_before = matches.protocol, ap, by_class
        after = before.replace(**{field: getattr(last, field) for field in fields})
        is_moot = rule == "bad_labels" and truths.repeated is None  # it is for YOLO labels
        if is_moot or (after == before and rule not in _ALWAYS_LISTED):
            continue
        if after != before:
            matches = replace(matches, protocol=after)
            if rule != "interpolation":  # that alone needs no new matching
                matches = find_matches(truths, detections, after)
            ap, by_class = _ap(matches)
        step = Step(rule=rule, delta=ap - ap_before, AP=ap, changed=after != before)
        step.update(before=describe(before, fields), after=describe(after, fields))
        step.update(classes=_most_moved(matches, classes_before, by_class))
        steps.append(step)
    remarks = basis.remarks.deviations, list(basis.warnings)
    return Explanation(evaluation.protocol, last.name, start, ap, steps, *remarks)


def _ap(matches: Matches) -> tuple[float, Floats]:
    [envelopes] = accumulate.envelopes(matches, areas=1)
    ap = measures.mean_ap(matches, envelopes)
    if ap is None:
        raise InputError(
            "no object in the ground truth counts under these rules, so there is no AP to "
            "explain.\n"
            "Check that it is the annotated split."
        )
    return ap, envelopes.ap.mean(axis=1)


def _most_moved(matches: Matches, before: Floats, after: Floats) -> list[ClassDelta]:
    if before.shape != after.shape:  # the classes were merged
        return []
    moves = after - before
    most = np.argsort(-np.abs(moves), kind="stable")[:_CLASSES_SHOWN].tolist()
    ids, names = matches.classes.ids, matches.classes.names
    moved = (label for label in most if abs(moves[label]) > 1e-12)
    return [ClassDelta(id=ids[at], name=names[at], delta=float(moves[at])) for at in moved]
