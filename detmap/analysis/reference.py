"""Running pycocotools beside detmap."""

from __future__ import annotations

import contextlib
import io
import time
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np

from detmap.analysis.reference_faults import known_faults
from detmap.errors import InputError, import_extra
from detmap.evaluation.evaluate import evaluate
from detmap.protocols import Protocol
from detmap.scoring import accumulate
from detmap.scoring.answer import Answer
from detmap.scoring.rows import Row
from detmap.support import display

TOLERANCE = 1e-12


class MetricPair(Row):
    name: str
    detmap: float
    pycocotools: float | None
    difference: float | None


@dataclass(frozen=True, repr=False)
class ReferenceCheck(Answer):
    agree: bool
    metrics: list[MetricPair]
    max_difference: float | None
    max_curve_difference: float | None
    seconds: dict[str, float]
    pycocotools_error: str | None
    pycocotools_faults: list[str]
    pycocotools_version: str
    deviations: list[str]
    warnings: list[str]

    def _blocks(self) -> list[display.Block]:
        header = ["", "detmap", f"pycocotools {self.pycocotools_version}", "Difference"]
        rows = [
            [row.name, display.decimal(row.detmap, 12), display.decimal(row.pycocotools, 12)]
            for row in self.metrics
        ]
        for cells, row in zip(rows, self.metrics, strict=True):
            cells.append("-" if row.difference is None else f"{row.difference:.2g}")
        rows.append(["seconds", *map(display.decimal, self.seconds.values())])
        verdict = f"pycocotools crashed with {self.pycocotools_error}"
        if not self.pycocotools_error:
            outcome, curves = "agree" if self.agree else "differ", self.max_curve_difference
            verdict = f"They {outcome}: the largest difference is {self.max_difference:.2g} here"
            if curves is not None:
                verdict += f", and {curves:.2g} in the whole precision and recall arrays"
        faults = [f"A known fault of pycocotools: {fault}." for fault in self.pycocotools_faults]
        if not (self.agree or faults):
            faults = [
                "No known fault of pycocotools explains this. Please report it, with the files."
            ]
        return [display.Table(header, rows), f"{verdict}.", *faults]


def compare(gt: str, dt: str, protocol: Protocol, threads: int | None) -> ReferenceCheck:
    reference = import_extra("pycocotools.cocoeval", "compare")
    if reference.COCOeval.__module__.startswith("detmap"):
        raise InputError(
            "pycocotools is detmap itself here. Compare in a process without install()."
        )
    if protocol.geometry in ("obb", "point"):
        raise InputError(
            "pycocotools has no rotated boxes and no points. Compare bbox, segm or keypoints."
        )
    if protocol.geometry == "keypoints":
        if protocol.max_detections != (20,):
            raise InputError(
                "pycocotools summarises keypoints only at its own limit, 20. Leave it so."
            )
    elif len(protocol.max_detections) != 3:
        raise InputError(
            "pycocotools summarises exactly three limits. Give --max-detections three."
        )
    started = time.perf_counter()
    result = evaluate(gt, dt, protocol=protocol, threads=threads)
    seconds = {"detmap": time.perf_counter() - started}

    crash, theirs = None, None
    started = time.perf_counter()
    try:
        theirs = _run(reference, gt, dt, protocol)
    except Exception as error:  # whatever it raises is the finding
        crash = f"{type(error).__name__}: {str(error)[:200]}"
    seconds["pycocotools"] = time.perf_counter() - started

    their_stats: list[Any] = [None] * len(result.stats) if theirs is None else theirs.stats.tolist()
    rows = []
    for name, ours, other in zip(result.metrics, result.stats, their_stats, strict=True):
        difference = None if other is None else ours - other
        rows.append(MetricPair(name=name, detmap=ours, pycocotools=other, difference=difference))
    largest = curves = None
    if theirs is not None:
        largest = max(abs(row["difference"]) for row in rows)
        arrays = theirs.eval["precision"], theirs.eval["recall"]
        pairs = list(zip(accumulate.coco_arrays(result.matches), arrays, strict=True))
        if all(ours.shape == other.shape for ours, other in pairs):
            curves = max(float(np.abs(ours - other).max(initial=0)) for ours, other in pairs)
    agree = largest is not None and max(largest, curves or 0) <= TOLERANCE
    assert result.reading is not None
    faults = [] if agree else list(known_faults(gt, dt, protocol, result.reading))
    version, remarks = metadata.version("pycocotools"), (result.deviations, result.warnings)
    return ReferenceCheck(agree, rows, largest, curves, seconds, crash, faults, version, *remarks)


def _run(reference: Any, gt: str, dt: str, protocol: Protocol) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = import_extra("pycocotools.coco", "compare").COCO(gt)
        evaluation = reference.COCOeval(truth, truth.loadRes(dt), protocol.geometry)
        if protocol.sigmas:
            evaluation.params.kpt_oks_sigmas = np.array(protocol.sigmas)
        evaluation.params.iouThrs = np.array(protocol.iou_thresholds)
        evaluation.params.maxDets = list(protocol.max_detections)
        evaluation.params.useCats = int(not protocol.class_agnostic)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation
