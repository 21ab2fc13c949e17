"""The viewer's numbers: what never changes, the counts at a confidence and IoU, and the findings."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.diff import compared
from detmap.analysis.errors import analyse
from detmap.analysis.errors.costs import costs, deployed
from detmap.evaluation.comparison import Comparison
from detmap.evaluation.extras import Extras
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import BACKGROUND
from detmap.evaluation.outcomes.groupings import SIZE_BOUNDS, by_size
from detmap.evaluation.outcomes.vocabulary import MEANINGS
from detmap.pages.shared.findings import findings
from detmap.pages.shared.matrix import matrix_of
from detmap.pages.shared.scenes import skeletons
from detmap.pages.viewer.changes import changes
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import Query
from detmap.protocols.metrics import metric_named
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import Scope, mean_ap, measure
from detmap.scoring.result import NO_VALUE
from detmap.support.dtypes import Array
from detmap.uncertainty.bootstrap import Draws
from detmap.uncertainty.intervals import Support

_SLIDER_STEPS = 100


def constants(content: Content) -> dict[str, Any]:
    comparison = content.comparison
    first = comparison.evaluations[0]
    return {
        "truth": content.truth,
        "images": len(comparison.images),
        "protocol": first.protocol,
        "overlap": first.basis.protocol._spec.overlap,
        "sizes": SIZE_BOUNDS if content.photos.sized else None,
        "hasPhotos": content.photos.sought,
        "skeletons": skeletons(first.basis.loaded),
        "models": [_described(content, model) for model in range(len(comparison))],
        "slices": [[name, list(values)] for name, values in content.slices.items()],
        "kinds": [(kind.word, meaning) for kind, meaning in MEANINGS.items()],
        "warnings": content.warnings,
        "deviations": comparison.deviations,
    }


def _described(content: Content, model: int) -> dict[str, Any]:
    evaluation = content.comparison.evaluations[model]
    outcomes = evaluation.basis.outcomes()
    matches = outcomes.matches
    ap = {row.id: row.AP for row in evaluation.per_class}
    used = np.bincount(outcomes.label, minlength=len(matches.classes)) > 0
    keys = content.class_keys[model]
    columns = (
        matches.classes.ids,
        keys,
        Support.of(matches).thin.tolist(),
        matches.objects[0].tolist(),
    )
    return {
        "name": content.comparison.names[model],
        "reading": evaluation.reading and evaluation.reading.line(),
        "classes": [
            {"label": label, "key": key, "thin": thin, "objects": objects, "AP": ap[own]}
            for label, (own, key, thin, objects) in enumerate(zip(*columns, strict=True))
            if own in ap and used[label]
        ],
        "stops": _stops(matches.score, matches.score[outcomes.overlaps.hit]),
    }


def _stops(scores: Array, of_hits: Array) -> list[float]:
    """Where the slider rests: at even steps, and at the true positives' quantiles, wherever those crowd."""
    low, high = scores.min(initial=0), scores.max(initial=1)
    shares = np.arange(_SLIDER_STEPS + 1) / _SLIDER_STEPS
    crowded = np.quantile(of_hits, shares).tolist() if len(of_hits) else []
    return sorted(
        {float(f"{stop:.4g}") for stop in [*(low * (1 - shares) + high * shares), *crowded]}
    )


def totals(content: Content, query: Query) -> list[dict[str, Any]]:
    """On the chosen slice, and at the chosen IoU, if there are any."""
    members = content.slice_in(query)
    points = []
    for model in content.shown(query):
        outcomes = content.outcomes(model, query)
        own = None if members is None else content.comparison.own_images[model][members]
        own = None if own is None else own[own >= 0]
        counts = outcomes.by_class.total() if own is None else outcomes.by_image.total(own)
        key = model, query.iou, query.attribute, query.value
        if content.last_figures.get(model, (None,))[0] != key:
            content.last_figures[model] = key, _figure(content, model, query.iou, own)
        point = {"model": model, "iou": outcomes.iou, "confidence": outcomes.confidence}
        images = None if own is None else len(own)
        points.append(point | counts | {"figure": content.last_figures[model][1], "images": images})
    return points


def _figure(
    content: Content, model: int, iou: float | None, images: Array | None
) -> tuple[str, float | None]:
    evaluation = content.comparison.evaluations[model]
    basis = evaluation.basis
    if iou is None and images is None:
        return evaluation.headline, evaluation.metrics[evaluation.headline]
    matches, threshold = basis.matches_at(iou)
    if images is not None:
        matches = matches.of_images(np.bincount(images, minlength=len(matches.images)) > 0)
    scored = evaluation.accumulated if matches is basis.matches else Accumulated.of(matches)
    if iou is None:
        return evaluation.headline, measure(
            scored, metric_named(evaluation.headline, matches.protocol)
        )
    name = f"AP at {basis.protocol._spec.overlap} {iou:g}"
    return name, mean_ap(scored, scored.by_area[0], Scope.at(threshold))


def overview(content: Content, query: Query) -> dict[str, Any]:
    shown = content.shown(query)
    matrix = content.outcomes(shown[-1], query).confusion_matrix
    keys = [*content.class_keys[shown[-1]], BACKGROUND]
    return {
        "models": [_tables(content, model, content.outcomes(model, query)) for model in shown],
        "confusions": [
            [keys[true], keys[other], count] for true, other, count in matrix.cells.tolist()
        ],
        "matrix": matrix_of(matrix, keys),
        "changes": _changes(content, query, *shown) if len(shown) > 1 else None,
    }


def _tables(content: Content, model: int, outcomes: Outcomes) -> dict[str, Any]:
    own_images = content.comparison.own_images[model]

    def of_images(members: Array) -> dict[str, Any]:
        own = own_images[members]
        return {"images": len(members)} | outcomes.by_image.total(own[own >= 0])

    return {
        "classes": outcomes.by_class.each(),
        "kinds": deployed(outcomes),
        "sizes": by_size(outcomes).each(),
        "slices": [
            {"attribute": name, "value": value} | of_images(members)
            for name, values in content.slices.items()
            for value, members in values.items()
        ],
    }


def _changes(content: Content, query: Query, before: int, after: int) -> dict[str, int]:
    growth = content.by_image(after, query).errors - content.by_image(before, query).errors
    boxes = changes(content, query, before, after).items()
    counts = {name: sum(map(len, parts.values())) for name, parts in boxes}
    return counts | {"worse": int((growth > 0).sum()), "better": int((growth < 0).sum())}


def advice(content: Content, model: int) -> dict[str, Any]:
    """At the confidence and IoU that the viewer started with. This is slow, so the page does not wait."""
    evaluation = content.comparison.evaluations[model]
    errors = analyse(evaluation, None, 1)
    sliced = Extras(None, list(content.slices), content.attributes).added_to(evaluation)
    found = findings({content.comparison.names[model]: sliced}, errors, {})
    return {
        "findings": [finding._asdict() for finding in found],
        "slices": [[row.attribute, row.value or NO_VALUE, row.AP] for row in sliced.slices or ()],
    }


def ap_lost(content: Content, model: int, iou: float | None) -> list[float]:
    basis = content.comparison.evaluations[model].basis
    return [row.cost for row in costs(basis.outcomes(None, iou))[0]]


def verdict(content: Content, before: int, after: int) -> str:
    """What `diff` says of the two."""
    names = [content.comparison.names[model] for model in (before, after)]
    pair = Comparison(
        {
            name: content.comparison.evaluations[content.comparison.names.index(name)]
            for name in names
        }
    )
    return compared(pair, None, Draws(1000), top=1)._sentence(*names)
