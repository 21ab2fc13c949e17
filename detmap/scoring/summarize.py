"""`Accumulated` curves in, `Result` out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from detmap.ap.per_class import best_f1_point, f1_of
from detmap.data import Classes, Remarks
from detmap.matching.matches import Matches
from detmap.protocols.metrics import summary_of
from detmap.protocols.standard import deviations
from detmap.scoring.accumulate import Accumulated, Choices
from detmap.scoring.measures import averaged, mean, measure
from detmap.scoring.reading import Reading
from detmap.scoring.result import Result
from detmap.scoring.rows import ClassRow, Counts, OperatingPoint, Unlabelled
from detmap.support.dtypes import Array, Floats, Ints


class ClassRates(NamedTuple):
    precision: Floats
    recall: Floats
    f1: Floats


def summarise(
    accumulated: Accumulated,
    remarks: Remarks,
    matches: Matches | None,
    reading: Reading | None = None,
) -> Result:
    protocol, objects = accumulated.protocol, accumulated.objects[0]
    summary = summary_of(protocol)
    metrics = {metric.name: measure(accumulated, metric) for metric in summary.metrics}
    point, rates = operating_point(
        accumulated.choices, accumulated.classes, objects, accumulated.images
    )
    stats = map((point | metrics).get, summary.stats)
    warnings = [*remarks.warnings, *accumulated.warnings]
    if not objects.any():
        warnings.append(
            "the ground truth has no objects that count, so the scores are undefined. Check that "
            "it is the annotated split."
        )
    return Result(
        protocol=protocol.name,
        metrics=metrics,
        stats=[-1.0 if value is None else value for value in stats],
        per_class=_per_class(accumulated, rates),
        operating_point=point,
        settings=protocol._settings(),
        deviations=deviations(protocol) + remarks.deviations,
        warnings=warnings,
        _accumulated=accumulated,
        _flags=matches,
        reading=reading,
        headline=protocol.headline,
    )


def _per_class(accumulated: Accumulated, rates: ClassRates) -> list[ClassRow]:
    classes, objects, ap = accumulated.classes, accumulated.objects[0], accumulated.by_area[0].ap
    at_50 = accumulated.protocol._position(0.5)
    in_mean = averaged(accumulated.protocol, objects)

    def where(defined: Array, values: Array) -> Any:
        return np.where(defined, values.astype(object), np.array(None)).tolist()

    columns = {
        "id": classes.ids,
        "name": classes.names,
        "objects": objects.tolist(),
        "AP": where(in_mean, ap.mean(axis=1)),
        "AP50": where(in_mean & (at_50 is not None), ap[:, at_50 or 0]),
        **{name: where(objects > 0, rate) for name, rate in rates._asdict().items()},
    }
    return ClassRow.from_columns(columns)


def operating_point(
    choices: Choices, classes: Classes, objects: Ints, images: int
) -> tuple[OperatingPoint, ClassRates]:
    curves, present, best, confidence = choices.curves, objects > 0, 0, choices.given
    if choices.grid is not None:
        if len(choices.grid) > 1:
            best = best_f1_point([f1_of(curves.precision[present], curves.recall[present])])
        confidence = float(choices.grid[best])
    precision, recall = curves.precision[:, best], curves.recall[:, best]
    rates = ClassRates(precision, recall, f1_of(precision, recall))
    counts = np.array([curves.hits[:, best], curves.detections[:, best], objects])
    point = OperatingPoint(
        confidence=confidence,
        **{name: mean(rate[present]) for name, rate in rates._asdict().items()},
        pooled=Counts.of(*counts.sum(axis=1)),
        iou=choices.iou,
        chosen_by=choices.chosen_by if choices.grid is None else "best smoothed F1",
    )
    if present.any() and (apart := np.flatnonzero(counts[1] * ~present)).size:
        commonest_first = apart[np.argsort(-counts[1, apart], kind="stable")].tolist()
        point["unlabelled"] = Unlabelled(
            classes=[classes.names[label] for label in commonest_first],
            detections=int(counts[1, apart].sum()),
            without=Counts.of(*counts[:, present].sum(axis=1)),
        )
    if choices.targets.given():
        hits, kept, objects = counts[:, present] if confidence is None else counts.sum(axis=1)
        reached = (
            hits / np.maximum(kept, 1),
            hits / np.maximum(objects, 1),
            (kept - hits) / max(images, 1),
        )
        met = present.any() and (choices.targets.shortfall(*reached) <= 0).all()
        point.update(targets=choices.targets.given(), targets_met=bool(met))
    return point, rates
