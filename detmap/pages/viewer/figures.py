"""The viewer's numbers: what never changes, the counts at a confidence and IoU, and the findings."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.errors import analyse
from detmap.analysis.errors.costs import deployed
from detmap.evaluation.extras import Extras
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import BACKGROUND
from detmap.evaluation.outcomes.groupings import SIZE_BOUNDS, by_size
from detmap.evaluation.outcomes.vocabulary import MEANINGS
from detmap.pages.shared.findings import findings
from detmap.pages.shared.scenes import skeletons
from detmap.pages.viewer.changes import changes
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import Query
from detmap.support.display import shortened
from detmap.support.dtypes import Array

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
    columns = matches.classes.ids, keys, shortened(keys, 20), matches.objects[0].tolist()
    return {
        "name": content.comparison.names[model],
        "headline": [evaluation.headline, evaluation.metrics[evaluation.headline]],
        "reading": evaluation.reading and evaluation.reading.line(),
        "classes": [
            {"label": label, "key": key, "short": short, "objects": objects, "AP": ap[own]}
            for label, (own, key, short, objects) in enumerate(zip(*columns, strict=True))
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
    points = []
    for model in content.shown(query):
        outcomes = content.outcomes(model, query)
        point = {"model": model, "iou": outcomes.iou, "confidence": outcomes.confidence}
        points.append(point | outcomes.by_class.total())
    return points


def overview(content: Content, query: Query) -> dict[str, Any]:
    shown = content.shown(query)
    matrix = content.outcomes(shown[-1], query).confusion_matrix
    keys = [*content.class_keys[shown[-1]], BACKGROUND]
    drawn, others = matrix.busiest()
    return {
        "models": [_tables(content, model, content.outcomes(model, query)) for model in shown],
        "confusions": [
            [keys[true], keys[other], count] for true, other, count in matrix.cells.tolist()
        ],
        "matrix": {"names": [keys[label] for label in drawn] + [BACKGROUND], "hidden": others},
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
    growth = content.errors(after, query) - content.errors(before, query)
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
        "iou": errors.iou,
        "costs": [row.cost for row in errors.errors],
    }
