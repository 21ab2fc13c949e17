"""What the figures say, in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import NamedTuple

from numpy import format_float_positional

from detmap.analysis.diff import Difference
from detmap.analysis.errors import ErrorAnalysis
from detmap.errors import counted, show_some
from detmap.evaluation.evaluation import Evaluation
from detmap.protocols.metrics import metric_named
from detmap.scoring.operating_point import AS_GIVEN
from detmap.scoring.result import NO_VALUE
from detmap.scoring.rows import NO_SCORES, SliceRow
from detmap.support import display
from detmap.uncertainty.bootstrap import FEWEST_IMAGES, FEWEST_OBJECTS
from detmap.uncertainty.intervals import Support

_ADVICE = {
    "class": (
        "giving objects the wrong class",
        "Check that look-alike classes are labelled consistently, and add examples of them.",
    ),
    "localisation": (
        "detections that fit too loosely",
        "Check that the labels are tight, and try a higher resolution.",
    ),
    "both": ("loose detections of the wrong class", "Look at crowded images first."),
    "duplicate": ("finding objects twice", "Try a lower IoU threshold for NMS."),
    "background": (
        "detections on background",
        "Check the most confident ones for missing labels, and train on more images without "
        "objects.",
    ),
    "missed": (
        "missed objects",
        "Check that low scores were kept in the file, and add examples like those missed.",
    ),
}
_WITHOUT_SCORES = {
    "background": "Check them for missing labels.",
    "missed": "Look for what those objects have in common.",
}
_NAMED = 3
_NOTABLE_COST, _NOTABLE_GAP = 0.005, 0.05


class Finding(NamedTuple):
    lead: str
    rest: str = ""
    section: str = "summary"  # of the report
    filters: Mapping[str, str] = {}  # that show its boxes in the viewer
    model: str | None = None  # whose tables bear it out


def findings(
    models: Mapping[str, Evaluation], errors: ErrorAnalysis, differences: Mapping[str, Difference]
) -> list[Finding]:
    """Each difference from the first model, then the details of the best, whose `errors` these are."""
    several = len(models) > 1
    first, *_ = models
    name = best_of(models)
    best = models[name]
    found = [_headline(name, best, several=several)]
    found += [_comparison(first, other, difference) for other, difference in differences.items()]
    details = [*_errors(best, errors), *_classes(best), *_deployment(best, errors)]
    found += [finding._replace(model=name) for finding in details]
    for name, result in models.items():
        own = [*_slices(result, f" for {name}" if several else "")]
        own += _slice_changes(first, models[first], name, result) if name != first else []
        found += [finding._replace(model=name) for finding in own]
    return found


def best_of(models: Mapping[str, Evaluation]) -> str:
    """By the protocol's headline."""
    first, *_ = models.values()
    choose = max if metric_named(first.headline, first.basis.protocol).higher_is_better else min
    return choose(models, key=lambda name: models[name].metrics[first.headline] or 0)


def _comparison(first: str, other: str, difference: Difference) -> Finding:
    sentence = difference._sentence(first, other)
    if difference.verdict == "no difference":
        return Finding(sentence)
    lead, _, rest = sentence.rpartition(": ")
    rows = difference.per_class
    moved = sorted((row for row in rows if row.moved), key=lambda row: -abs(row.delta))
    if moved and len(rows) > 1:
        listed = ", ".join(f"{row.name} ({row.delta:+.3f})" for row in moved[:_NAMED])
        more = f", and {len(moved) - _NAMED:,} more" if len(moved) > _NAMED else ""
        rest += f" Classes that moved by more than chance: {listed}{more}."
    if (thin := sum(row.thin for row in rows)) and len(rows) > 1:
        rest += (
            f" For {thin:,} of {counted(len(rows), 'class')} there are too few objects to judge."
        )
    return Finding(f"{lead}.", rest, "compared", model=other)


def _headline(model: str, result: Evaluation, *, several: bool) -> Finding:
    name, value = result.headline, display.decimal(result.metrics[result.headline])
    interval = (result.intervals or {}).get(name)
    best = "highest" if metric_named(name, result.matches.protocol).higher_is_better else "lowest"
    lead = f"{model} has the {best} {name}, {value}." if several else f"{name} is {value}."
    rest = [f"The 95% interval is {display.span(interval)}."] if interval else []
    rest += ["The findings on errors are for this model."] if several else []
    return Finding(lead, " ".join(rest))


def _errors(result: Evaluation, errors: ErrorAnalysis) -> Iterator[Finding]:
    overlap = errors.overlap
    worst = max(errors.errors, key=lambda row: row["cost"])
    if worst["cost"] >= _NOTABLE_COST:
        what, advice = _ADVICE[worst["kind"]]
        advice = _WITHOUT_SCORES.get(worst.kind, advice) if errors.metric != "AP" else advice
        if worst["kind"] == "missed" and result.accumulated.found_past_limit > worst.count:
            advice = "Most of them were detected, but past the limit on detections. Raise it."
        gain = (
            f"Fixing that alone would raise {errors.metric} at {overlap} {errors.iou:g} from "
            f"{errors.AP:.3f} to {min(errors.AP + worst['cost'], 1):.3f}."
        )
        yield Finding(
            f"The biggest loss comes from {what}.",
            f"{gain} {advice}",
            "errors",
            {"outcome": worst.kind.replace("missed", "unexplained")},
        )
    loose, tight = (result.metrics.get(name) for name in ("AP50", "AP75"))
    if (
        loose
        and tight is not None
        and loose - tight >= 3 * _NOTABLE_GAP
        and worst["kind"] != "localisation"
    ):
        yield Finding(
            "Many true positives fit loosely.",
            f"AP falls from {loose:.3f} at {overlap} 0.5 to {tight:.3f} at 0.75.",
            "curves",
            {"outcome": "localisation", "iou": "0.75"},
        )
    if errors.confusions and (swap := errors.confusions[0])["count"] >= 3:
        yield Finding(
            f"The commonest mix-up is {swap['true']} taken for {swap['predicted']}.",
            f"It happens {swap['count']:,} times.",
            "confusions",
            {"true": swap.true, "predicted": swap.predicted},
        )


def _classes(result: Evaluation) -> Iterator[Finding]:
    pairs = zip(result.per_class, Support.of(result.matches).thin.tolist(), strict=True)
    usual = result.basis.protocol._usual_metric
    rows = [(row.figure(usual) or 0.0, row.name, few) for row, few in pairs if row.objects]
    rows.sort(key=lambda own: own[0])
    mean = sum(value for value, _, _ in rows) / max(len(rows), 1)
    weak = [own for own in rows if round(own[0], 3) < round(mean, 3)][:_NAMED]
    rule = f"under {FEWEST_OBJECTS} objects or {FEWEST_IMAGES} images"
    if weak:
        listed = ", ".join(
            f"{name} ({value:.3f}{', few objects' * few})" for value, name, few in weak
        )
        lead = f"The weakest {'classes are' if len(weak) > 1 else 'class is'} {listed}."
        rest = f"By {usual}, against a mean over classes of {mean:.3f}."
        if any(few for *_, few in weak):
            rest += f" “Few objects” is {rule}, so chance could explain that figure."
        yield Finding(lead, rest, "classes", {"class": weak[0][1], "outcome": "error"})
    elif thin := sum(few for *_, few in rows):
        few = f"{thin:,} of {counted(len(rows), 'class')}"
        yield Finding(f"For {few} there are too few objects to judge: {rule}.", section="classes")


def _deployment(result: Evaluation, errors: ErrorAnalysis) -> Iterator[Finding]:
    point, images = errors.operating_point, result.matches.images_scored().sum()
    pooled, calibration = point.pooled, errors.calibration
    if pooled.precision is None:
        yield Finding("No detection is kept at the operating point.", section="confidence")
        return
    at = (
        "each class's own confidence"
        if point.confidence is None
        else f"confidence {point.confidence:.6g}"
    )
    is_ranked = point.chosen_by != NO_SCORES
    yield Finding(
        f"{f'At {at}, it' if is_ranked else 'It'} finds {pooled.recall:.0%} of the objects, and "
        f"{pooled.precision:.0%} of its detections are right.",
        f"That is {_two_figures(pooled.fp / images)} false positives per image."
        + (
            ""
            if point.chosen_by in (AS_GIVEN, NO_SCORES)
            else f" This confidence gives the {point.chosen_by}."
        ),
        "confidence" if is_ranked else "summary",
        {"outcome": "error"},
    )
    if apart := point.get("unlabelled"):
        yield Finding(
            f"It also detects listed classes that have no objects: {show_some(apart.classes, 3)}.",
            f"Without those {counted(apart.detections, 'false positive')}, precision is "
            f"{display.decimal(apart.without.precision)}.",
            "errors",
            {"class": apart.classes[0]},
        )
    if (
        calibration
        and (calibration["ece_deployed"] or 0) >= 2 * _NOTABLE_GAP
        and pooled.tp + pooled.fp >= 100
    ):
        yield Finding(
            "Its scores are not calibrated.",
            "Among the detections kept, score and precision differ by "
            f"{calibration['ece_deployed']:.2f} on average. detmap tune fits a calibration.",
            "errors",
            {"outcome": "false", "sort": "score"},
        )


def _two_figures(rate: float) -> str:
    return (
        f"{rate:,.0f}"
        if rate >= 10
        else format_float_positional(rate, 2, fractional=False, trim="-")
    )


def _slices(result: Evaluation, whose: str) -> Iterator[Finding]:
    if not (every := result.slices):
        return
    rows = [row for row in every if row.objects >= FEWEST_OBJECTS and row.images >= FEWEST_IMAGES]
    skipped = f"{len(every) - len(rows):,} of {counted(len(every), 'slice')}"
    skipped = f"For {skipped} there is too little data to judge." if len(rows) < len(every) else ""
    usual = result.basis.protocol._usual_metric

    def figures_of(row: SliceRow) -> tuple[float, float]:
        """On the slice, and overall."""
        overall = row.AP_same_classes if usual == "AP" else result.metrics[usual]
        return row.figure(usual) or 0.0, overall or 0.0

    worst = min(rows, key=lambda row: figures_of(row)[0] - figures_of(row)[1], default=None)
    if worst is None:
        yield Finding(skipped, section="slices")
        return
    place = f"where {worst.attribute} is {worst.value or 'not given'}"
    value, overall = figures_of(worst)
    interval = worst.interval_of(usual)
    figures = (
        f"{value:.3f} on those {counted(worst.images, 'image')}, against "
        f"{overall:.3f} {'for the same classes ' * (usual == 'AP')}overall."
    )
    filters = {"attribute": worst.attribute, "value": worst.value or NO_VALUE, "show": "images"}
    if (gap := overall - value) < _NOTABLE_GAP:
        rest = f"{usual} is lowest {place}: {figures} {skipped}"
        yield Finding(
            f"No slice is much weaker than the rest{whose}.", rest.strip(), "slices", filters
        )
        return
    doubt = "Chance could explain that."
    if not result.bootstrap:
        doubt = "Without intervals, chance is not ruled out."
    # The worst of many slices is low by chance alone, so its interval is widened to suit.
    elif interval and gap > _widening(len(rows)) * (interval[1] - value):
        doubt = ""
    rest = " ".join(filter(None, [f"{usual} is {figures}", skipped, doubt]))
    yield Finding(f"The weakest slice{whose} is {place}.", rest, "slices", filters)


def _slice_changes(
    first: str, before: Evaluation, name: str, after: Evaluation
) -> Iterator[Finding]:
    usual = before.basis.protocol._usual_metric
    earlier = {(row.attribute, row.value): row.figure(usual) for row in before.slices or ()}
    changes = [
        ((row.figure(usual) or 0.0) - old, row)
        for row in after.slices or ()
        if row.objects >= FEWEST_OBJECTS
        and row.images >= FEWEST_IMAGES
        and (old := earlier.get((row.attribute, row.value))) is not None
    ]
    if not changes:
        return
    changes.sort(key=lambda pair: pair[0])
    listed = [
        f"{change:+.3f} where {row.attribute} is {row.value or 'not given'}"
        for change, row in changes
    ]
    lead = f"From {first} to {name}, {usual} falls in no slice."
    if round(changes[0][0], 3) < 0:
        worst = changes[0][1]
        place = f"where {worst.attribute} is {worst.value or 'not given'}"
        lead = f"From {first} to {name}, {usual} falls furthest {place}."
    more = f", and {len(listed) - _NAMED:,} more" if len(listed) > _NAMED else ""
    yield Finding(lead, f"The change is {', '.join(listed[:_NAMED])}{more}.", "slices")


def _widening(slices: int) -> float:
    return NormalDist().inv_cdf(0.025 / slices) / NormalDist().inv_cdf(0.025)
