"""faster-coco-eval's `eval["matched"]`, and the `extended_metrics` that rest on it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from detmap.compat import stepwise
from detmap.compat.params import listed
from detmap.compat.per_image import as_numbers
from detmap.errors import DetmapError, InputError
from detmap.support.dtypes import Array, Floats


class Arrays(dict[str, Any]):
    """`COCOeval.eval`. Its `matched` has a Python object per match, so it is made when first read."""

    def __init__(self, arrays: dict[str, Any], evaluation: Any) -> None:
        super().__init__(arrays)
        # Not the evaluation itself, which may go on to other results.
        self._evaluation = object.__new__(type(evaluation))
        vars(self._evaluation).update(vars(evaluation))

    def __missing__(self, key: str) -> Any:
        if key != "matched":
            raise KeyError(key)
        pairs = _matched_pairs(self._evaluation)
        self[key] = {f"{found}_{true}": overlap for found, true, overlap in pairs}
        return self[key]

    def __contains__(self, key: object) -> bool:
        return key == "matched" or super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a saved copy does not drag the data sets along


def _matched_pairs(evaluation: Any) -> Iterator[tuple[Any, Any, float]]:
    """At any threshold, in any area range."""
    if listed(evaluation._paramsEval.imgIds) != listed(evaluation._prepared.imgIds):
        raise DetmapError(
            "these matches were gathered from several calls of evaluate(), without their overlaps."
            "\nEvaluate all the images in one call."
        )
    if evaluation._is_whole:
        yield from evaluation._per_image.matched_pairs()
        return
    for entry in filter(None, evaluation.evalImgs):
        key = entry["image_id"], entry["category_id"]
        ids = [ann["id"] for ann in stepwise.sides(evaluation, *key, 0)[1]]
        columns = {number: column for column, number in enumerate(as_numbers(ids).tolist())}
        partners = entry["dtMatches"]
        for threshold, row in zip(*np.nonzero((partners != 0) | np.signbit(partners)), strict=True):
            column = columns[partners[threshold, row]]
            yield entry["dtIds"][row], ids[column], float(evaluation.ious[key][row][column])


class _Class(NamedTuple):
    scores: Floats  # rising
    hits: Array  # at or above each score, and then 0
    objects: int

    def precision_and_recall(self, confidences: Floats) -> tuple[Floats, Floats]:
        below = np.searchsorted(self.scores, confidences)
        hits = self.hits[below]
        return hits / np.maximum(len(self.scores) - below, 1), hits / self.objects


def metrics_of(evaluation: Any) -> dict[str, Any]:
    """AP, and the precision and recall at the confidence with the best mean F1."""
    params = evaluation.params
    at_half = np.flatnonzero(np.isclose(params.iouThrs, 0.5))
    if not len(at_half):
        raise InputError("extended_metrics needs the IoU threshold 0.5.\nAdd it to params.iouThrs.")
    if not len(evaluation.all_stats):
        raise DetmapError("extended_metrics needs the summary. Call summarize() first.")
    rates = _rates_at_best_f1(evaluation)
    rows = []
    for place, label in enumerate(listed(params.catIds) if params.useCats else []):
        samples = evaluation.eval["precision"][:, :, place, 0, -1]
        if label in rates and (samples > -1).all():
            name = evaluation.cocoGt.cats[label]["name"]
            rows.append(_row(name, samples.mean(), samples[at_half[0]].mean(), *rates[label]))
    stats = evaluation.stats_as_dict
    means = np.mean(list(rates.values()) or [(0, 0)], axis=0)
    whole = _row("all", stats["AP_all"], stats["AP_50"], *means)
    pooled = {"map": whole["map@50"], "precision": whole["precision"], "recall": whole["recall"]}
    return {"class_map": [*rows, whole], **pooled}


def _row(name: str, *values: float) -> dict[str, Any]:
    keys = "map@50:95", "map@50", "precision", "recall"
    return {"class": name} | dict(zip(keys, map(float, values), strict=True))


def _rates_at_best_f1(evaluation: Any) -> dict[Any, tuple[float, float]]:
    """Of confidences that tie, the lowest."""
    classes = _classes(evaluation)
    confidences = np.unique([float(ann["score"]) for ann in evaluation.cocoDt.anns.values()])
    if not len(confidences):
        return {}
    total = np.zeros(len(confidences))
    for own in classes.values():
        precision, recall = own.precision_and_recall(confidences)
        total += 2 * precision * recall / np.where(recall > 0, precision + recall, 1)
    best = confidences[[total.argmax()]]
    rates = {label: own.precision_and_recall(best) for label, own in classes.items()}
    return {label: (precision[0], recall[0]) for label, (precision, recall) in rates.items()}


def _classes(evaluation: Any) -> dict[Any, _Class]:
    """Those with objects. As in the library, a hit is any detection matched at 0.5 or more."""
    matched = evaluation.eval["matched"].items()
    hit_ids = {pair.partition("_")[0] for pair, overlap in matched if overlap >= 0.5}
    found: dict[Any, list[tuple[float, bool]]] = defaultdict(list)
    for key, ann in evaluation.cocoDt.anns.items():
        found[ann["category_id"]].append((ann["score"], str(key) in hit_ids))
    objects = Counter(
        ann["category_id"] for ann in evaluation.cocoGt.anns.values() if not ann.get("iscrowd")
    )
    classes = {}
    for label in listed(evaluation.params.catIds) if evaluation.params.useCats else list(found):
        if objects[label]:
            scores, is_hit = np.array(sorted(found[label]), np.float64).reshape(-1, 2).T
            hits = np.append(is_hit[::-1].cumsum()[::-1], 0)
            classes[label] = _Class(scores, hits, objects[label])
    return classes
