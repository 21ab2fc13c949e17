"""The viewer's numbers: what never changes, the counts at a confidence and IoU, and the findings."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.diff import attributed
from detmap.analysis.errors.analysis import CLASSES_DRAWN, ErrorAnalysis
from detmap.analysis.errors.kinds import KINDS, MEANINGS
from detmap.evaluation.confusion import confusion
from detmap.pages.shared.findings import findings
from detmap.pages.shared.marks import COUNTS, Marks
from detmap.pages.shared.model import Model
from detmap.pages.shared.scenes import skeletons
from detmap.pages.viewer.changes import changes
from detmap.pages.viewer.query import BACKGROUND, Query
from detmap.pages.viewer.study import Detector, Study
from detmap.support.display import shortened
from detmap.support.dtypes import Array
from detmap.uncertainty.extras import Extras

_SIZES = 32, 96  # COCO's small, medium and large
_SLIDER_STEPS = 100


def constants(study: Study) -> dict[str, Any]:
    runs = {own.name: own.run for own in study.detectors}
    first = study.detectors[0].run
    return {
        "truth": study.truth,
        "images": len(study.images),
        "protocol": first.result.protocol,
        "overlap": first.cutoff.matches.protocol._spec.overlap,
        "sizes": _SIZES if first.loaded.truths.sized else None,
        "hasPhotos": study.photos.sought,
        "skeletons": skeletons(first.loaded),
        "models": list(map(_described, study.detectors)),
        "slices": [[name, list(values)] for name, values in study.slices.items()],
        "kinds": list(zip(KINDS, MEANINGS, strict=True)),
        "classesInMatrix": CLASSES_DRAWN,
        "warnings": study.warnings,
        "deviations": attributed({name: run.result.deviations for name, run in runs.items()}),
    }


def _described(detector: Detector) -> dict[str, Any]:
    result, outcomes = detector.run.result, detector.first.outcomes
    ap = {row.id: row.AP for row in result.per_class}
    used = np.bincount(detector.first.label, minlength=len(outcomes.asked)) > 0
    classes, keys = outcomes.matches.classes, detector.class_keys
    columns = classes.ids, keys, shortened(keys, 20), outcomes.matches.objects[0].tolist()
    return {
        "name": detector.name,
        "headline": [result.headline, result.metrics[result.headline]],
        "reading": result.reading and result.reading.line(),
        "classes": [
            {"label": label, "key": key, "short": short, "objects": objects, "AP": ap[own]}
            for label, (own, key, short, objects) in enumerate(zip(*columns, strict=True))
            if own in ap and used[label]
        ],
        "stops": _stops(outcomes.found.score, outcomes.found.score[outcomes.hit]),
    }


def _stops(scores: Array, of_hits: Array) -> list[float]:
    """Where the slider rests: at even steps, and at the true positives' quantiles, wherever those crowd."""
    low, high = scores.min(initial=0), scores.max(initial=1)
    shares = np.arange(_SLIDER_STEPS + 1) / _SLIDER_STEPS
    crowded = np.quantile(of_hits, shares).tolist() if len(of_hits) else []
    return sorted(
        {float(f"{stop:.4g}") for stop in [*(low * (1 - shares) + high * shares), *crowded]}
    )


def _named(counts: Array) -> dict[str, int]:
    return dict(zip(COUNTS, counts.tolist(), strict=True))


def totals(study: Study, query: Query) -> list[dict[str, Any]]:
    points = []
    for model in study.shown(query):
        marks = study.marks(model, query)
        confidence = None if np.ndim(marks.outcomes.confidence) else marks.outcomes.confidence
        point = {"model": model, "iou": marks.outcomes.iou, "confidence": confidence}
        points.append(point | _named(marks.per_image.sum(axis=0)))
    return points


def overview(study: Study, query: Query) -> dict[str, Any]:
    shown = study.shown(query)
    marks, keys = (
        study.marks(shown[-1], query),
        [*study.detectors[shown[-1]].class_keys, BACKGROUND],
    )
    cells = confusion(marks.outcomes, marks.mixed_up).tolist()
    return {
        "models": [_tables(study, model, study.marks(model, query)) for model in shown],
        "confusions": [[keys[true], keys[predicted], count] for true, predicted, count in cells],
        "changes": _changes(study, query, *shown) if len(shown) > 1 else None,
    }


def _tables(study: Study, model: int, marks: Marks) -> dict[str, Any]:
    rows, per_image = marks.listed, study.on_all_images(model, marks.per_image)
    sizes = np.searchsorted(_SIZES, marks.size[rows], "right")
    return {
        "classes": list(map(_named, marks.tally(marks.label[rows], len(marks.outcomes.asked)))),
        "kinds": np.bincount(marks.outcome[rows], minlength=len(KINDS))[: len(KINDS)].tolist(),
        "sizes": list(map(_named, marks.tally(sizes, len(_SIZES) + 1))),
        "slices": [
            {"attribute": name, "value": value, "images": len(members)}
            | _named(per_image[members].sum(axis=0))
            for name, values in study.slices.items()
            for value, members in values.items()
        ],
    }


def _changes(study: Study, query: Query, before: int, after: int) -> dict[str, int]:
    growth = study.errors(after, query) - study.errors(before, query)
    boxes = changes(study, query, before, after).items()
    counts = {name: sum(map(len, parts.values())) for name, parts in boxes}
    return counts | {"worse": int((growth > 0).sum()), "better": int((growth < 0).sum())}


def advice(study: Study, model: int) -> dict[str, Any]:
    """At the confidence and IoU that the viewer started with. This is slow, so the page does not wait."""
    detector = study.detectors[model]
    run, marks = detector.run, detector.first
    errors = ErrorAnalysis._of_kinds(
        run, marks.outcomes, marks.kinds, 1, run.result._matches.protocol
    )
    result = Extras(None, list(study.slices) or None, study.table).added_to(run.result, run.cutoff)
    described = Model(detector.name, result, run.cutoff, errors, None, [])
    return {
        "findings": [finding._asdict() for finding in findings([described], described)],
        "iou": errors.iou,
        "costs": [row.cost for row in errors.errors],
    }
