"""The viewer's numbers: what never changes, the counts at a confidence and IoU, and the findings."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.analysis.diff.changes import compared
from detmap.analysis.errors import analyse
from detmap.analysis.errors.costs import costs, deployed
from detmap.analysis.rank.runs import of_comparison
from detmap.evaluation.basis import Basis
from detmap.evaluation.comparison import Comparison
from detmap.evaluation.extras import Extras, groups_of
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import BACKGROUND
from detmap.evaluation.outcomes.groupings import SIZE_BOUNDS, by_size
from detmap.evaluation.outcomes.vocabulary import MEANINGS
from detmap.matching.matches import Matches
from detmap.pages.shared.findings import findings
from detmap.pages.shared.matrix import matrix_of
from detmap.pages.shared.scenes import skeletons
from detmap.pages.viewer.changes import changes
from detmap.pages.viewer.content import Content
from detmap.pages.viewer.query import Query
from detmap.protocols.metrics import metric_named
from detmap.scoring.measures import Scope, resampled_scopes, usual_at, value_of
from detmap.scoring.operating_point import Choice
from detmap.scoring.result import NO_VALUE
from detmap.support.dtypes import Array
from detmap.uncertainty.bootstrap import Draws
from detmap.uncertainty.intervals import Support

_SLIDER_STEPS = 100


def constants(content: Content) -> dict[str, Any]:
    comparison = content.comparison
    first = comparison.evaluations[0]
    protocol = first.basis.protocol
    return {
        "truth": content.truth,
        "images": len(comparison.images),
        "protocol": first.protocol,
        "overlap": protocol._spec.overlap,
        "metric": protocol._usual_metric,
        "hasScores": not protocol.no_scores,
        "arePoints": protocol._spec.is_point,
        "canAudit": not (protocol.no_scores or protocol._spec.is_point),
        "sizes": SIZE_BOUNDS if content.photos.sized and not protocol._spec.is_point else None,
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
    usual = evaluation.basis.protocol._usual_metric
    ap = {row.id: row.figure(usual) for row in evaluation.per_class}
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
        point: dict[str, Any] = {
            "model": model,
            "iou": outcomes.iou,
            "confidence": outcomes.confidence,
        }
        images = None if own is None else len(own)
        point |= {"figure": content.last_figures[model][1], "images": images}
        points.append(
            point
            | counts
            | {"added": _added(content.comparison.evaluations[model].basis, outcomes.choice, own)}
        )
    return points


def _figure(
    content: Content, model: int, iou: float | None, images: Array | None
) -> tuple[str, float | None]:
    evaluation = content.comparison.evaluations[model]
    basis = evaluation.basis
    if iou is None and images is None:
        return evaluation.headline, evaluation.metrics[evaluation.headline]
    matches, threshold = basis.matches_at(iou)
    matches = _on(matches, images)
    if iou is not None:
        name = f"{basis.protocol._usual_metric} at {basis.protocol._spec.overlap} {iou:g}"
        return name, usual_at(matches, threshold)
    scope = Scope.of(metric_named(evaluation.headline, matches.protocol), matches)
    return evaluation.headline, scope and value_of(matches, scope, basis.point.choice)


def _added(basis: Basis, choice: Choice, images: Array | None) -> list[tuple[str, float | None]]:
    """The metrics that were asked for, at the confidence in force. They are taken at their own IoU."""
    scopes = {
        metric.name: scope
        for metric, scope in resampled_scopes(basis.matches).items()
        if metric.kind not in ("AP", "precision", "recall", "F1")
        and not metric.area
        and metric.name != basis.protocol.headline
    }
    matches = _on(basis.matches, images) if scopes else basis.matches
    return [(name, value_of(matches, scope, choice)) for name, scope in scopes.items()]


def _on(matches: Matches, images: Array | None) -> Matches:
    if images is None:
        return matches
    return matches.of_images(np.bincount(images, minlength=len(matches.images)) > 0)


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
    usual = evaluation.basis.protocol._usual_metric
    errors = analyse(evaluation, None, 1)
    sliced = Extras(None, list(content.slices), content.attributes).added_to(evaluation)
    found = findings({content.comparison.names[model]: sliced}, errors, {})
    return {
        "findings": [finding._asdict() for finding in found],
        "slices": [
            [row.attribute, row.value or NO_VALUE, row.figure(usual)] for row in sliced.slices or ()
        ],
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
    return compared(pair, [pair.evaluations[0].headline], _draws(pair), top=1)._sentence(*names)


def ranking(content: Content) -> dict[str, Any]:
    """What `rank` says of them all."""
    comparison = content.comparison
    board = of_comparison(
        comparison, comparison.evaluations[0].headline, _draws(comparison)
    ).leaderboard()
    table = board._table()
    models = [row.order for row in board.models]
    return {
        "verdict": board._sentence(),
        "header": table.header,
        "rows": table.rows,
        "models": models,
    }


def _draws(comparison: Comparison) -> Draws:
    return Draws(1000, groups=groups_of(None, None, comparison.evaluations, comparison.images))
