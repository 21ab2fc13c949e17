"""`Accumulated` curves and an operating point in, `Result` out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from detmap.data import Remarks
from detmap.errors import counted
from detmap.matching.matches import Matches
from detmap.protocols.metrics import summary_of
from detmap.protocols.standard import deviations
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import averaged, measure
from detmap.scoring.operating_point import ClassRates
from detmap.scoring.reading import Reading
from detmap.scoring.result import Result
from detmap.scoring.rows import ClassRow, OperatingPoint, Row
from detmap.support.advice import Coded
from detmap.support.dtypes import Array

NO_OBJECTS = "no-objects"  # the code of a warning
_RECALL_WORTH_A_WARNING = 0.005  # sound models lose a few objects to the limit


def summarise(
    accumulated: Accumulated,
    point: OperatingPoint,
    rates: ClassRates,
    remarks: Remarks,
    matches: Matches | None,
    reading: Reading | None,
) -> Result:
    protocol = accumulated.protocol
    metrics = metrics_of(accumulated)
    return Result(
        protocol=protocol.name,
        metrics=metrics,
        stats=stats_of(accumulated, point | metrics),
        per_class=_per_class(accumulated, rates),
        operating_point=point,
        settings=protocol._settings(),
        deviations=deviations(protocol) + remarks.deviations,
        warnings=[*remarks.warnings, *_warnings(accumulated)],
        accumulated=accumulated,
        flags=matches,
        reading=reading,
        headline=protocol.headline,
    )


def metrics_of(accumulated: Accumulated) -> dict[str, float | None]:
    metrics = summary_of(accumulated.protocol).metrics
    return {metric.name: measure(accumulated, metric) for metric in metrics}


def stats_of(accumulated: Accumulated, figures: dict[str, Any]) -> list[float]:
    """The reference's own list, with its -1 for whatever is undefined."""
    stats = map(figures.get, summary_of(accumulated.protocol).stats)
    return [-1.0 if value is None else value for value in stats]


def _warnings(accumulated: Accumulated) -> Iterator[str]:
    protocol = accumulated.protocol
    yield from accumulated.warnings
    figures = (accumulated.figures or {}).values()
    if not accumulated.objects[0].any() and all(value is None for value in figures):
        yield Coded.of(
            NO_OBJECTS,
            "the ground truth has no objects that count, so the scores are undefined. Check that "
            "it is the annotated split.",
        )
    if accumulated.found_past_limit > _RECALL_WORTH_A_WARNING * accumulated.objects[0].sum():
        rule = "max_per_image" if protocol.max_per_image else "max_per_class"
        option = f"--rule {rule}=N" if getattr(protocol, rule) else "--max-detections"
        yield Coded.of(
            "protocol",
            f"the limit on detections caps recall: for {counted(accumulated.found_past_limit, 'object')}, "
            "the true positive is past the protocol's limit. AP leaves those out, and the counts at a "
            f"confidence include them. To score them in AP too, raise {option}.",
        )


def _per_class(accumulated: Accumulated, rates: ClassRates) -> list[ClassRow]:
    classes = accumulated.classes
    objects = accumulated.objects[0]
    ap = accumulated.by_area[0].ap
    at_50 = accumulated.protocol._position(0.5)
    in_mean = averaged(accumulated.protocol, objects) & (not accumulated.protocol.no_scores)

    def where(defined: Array, values: Array) -> Any:
        return np.where(defined & ~np.isnan(values), values.astype(object), np.array(None)).tolist()

    columns = {
        "id": classes.ids,
        "name": classes.names,
        "objects": objects.tolist(),
        "AP": where(in_mean, ap.mean(axis=1)),
        "AP50": where(in_mean & (at_50 is not None), ap[:, at_50 or 0]),
        **{name: where(objects > 0, rate) for name, rate in rates._asdict().items()},
    }
    of_all = (m.name for m in summary_of(accumulated.protocol).metrics if not m.area)
    figures = accumulated.class_figures or {}
    if others := {name: where(np.array(True), figures[name]) for name in of_all if name in figures}:
        columns["metrics"] = list(map(dict, Row.from_columns(others)))
    return ClassRow.from_columns(columns)
