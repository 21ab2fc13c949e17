"""Running pycocotools beside detmap, and naming the known faults behind a difference."""

from __future__ import annotations

import contextlib
import io
import json
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from detmap.api.evaluate import evaluate
from detmap.errors import InputError, import_extra
from detmap.protocols import Protocol
from detmap.scoring import accumulate
from detmap.scoring.result import FORMAT_VERSION
from detmap.version import __version__

TOLERANCE = 1e-12


def compare(gt: str, dt: str, protocol: Protocol, threads: int | None) -> dict[str, Any]:
    """Return the document that `detmap compare --json` prints."""
    reference = import_extra("pycocotools.cocoeval", "compare")
    if reference.COCOeval.__module__.startswith("detmap"):
        raise InputError(
            "pycocotools is detmap itself here. Compare in a process without install()."
        )
    if protocol.geometry == "obb":
        raise InputError("pycocotools has no rotated boxes. Compare bbox, segm or keypoints.")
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
    rows = [
        {
            "name": name,
            "detmap": ours,
            "pycocotools": other,
            "difference": None if other is None else ours - other,
        }
        for name, ours, other in zip(result.metrics, result.stats, their_stats, strict=True)
    ]
    largest = curves = None
    if theirs is not None:
        largest = max(
            abs(ours - other) for ours, other in zip(result.stats, their_stats, strict=True)
        )
        pairs = list(
            zip(
                accumulate.coco_arrays(result._matches),
                (theirs.eval["precision"], theirs.eval["recall"]),
                strict=True,
            )
        )
        if all(ours.shape == other.shape for ours, other in pairs):
            curves = max(float(np.abs(ours - other).max(initial=0)) for ours, other in pairs)
    agree = largest is not None and max(largest, curves or 0) <= TOLERANCE
    return {
        "format_version": FORMAT_VERSION,
        "agree": agree,
        "metrics": rows,
        "max_difference": largest,
        "max_curve_difference": curves,
        "seconds": seconds,
        "pycocotools_error": crash,
        "pycocotools_faults": [] if agree else list(_faults(gt, dt, protocol)),
        "pycocotools_version": metadata.version("pycocotools"),
        "detmap_version": __version__,
        "warnings": result.warnings,
    }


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


def _faults(gt: str, dt: str, protocol: Protocol) -> Iterator[str]:
    """The faults listed in docs/pycocotools.md that these files would set off."""
    if protocol.max_detections[-1] != 100 and protocol.geometry != "keypoints":
        yield (
            "it takes the headline AP at a limit of 100, or gives -1; detmap takes it at the "
            "largest limit"
        )
    documents = []
    for path in gt, dt:
        try:
            documents.append(json.loads(Path(path).read_text("utf-8")))
        except (OSError, ValueError):
            yield (
                f"it reads only plain JSON with no byte-order mark, which {path} is not: use "
                "detmap convert"
            )
            return
    truth, results = documents
    if not isinstance(truth, dict) or not {"images", "annotations", "categories"} <= truth.keys():
        yield "it needs ground truth with lists of images, annotations and categories"
    elif not isinstance(results, list) or not all(isinstance(row, dict) for row in results):
        yield "it needs the results as one list of objects"
    else:
        yield from _faults_in(truth, results)
        yield from _faults_of_shapes(truth["annotations"], results, protocol)


def _faults_in(truth: dict[str, Any], results: list[dict[str, Any]]) -> Iterator[str]:
    annotations = truth["annotations"]
    records = annotations + results
    ids = [str(row["id"]) for row in annotations if "id" in row]
    if not results:
        yield "it crashes on empty results"
    for name in "area", "iscrowd", "id":
        if any(row.get(name) is None for row in annotations):
            yield f"it crashes on an annotation with no {name}"
    if "0" in ids:
        yield "it counts a match to annotation id 0 as a miss"
    if len(set(ids)) < len(ids):
        yield "repeated annotation ids corrupt its result"
    if any(isinstance(row.get("id"), str) for row in annotations):
        yield "it needs annotation ids that are numbers"
    if any(isinstance(row.get("iscrowd"), str) for row in annotations):
        yield 'it takes "iscrowd": "0" as true'
    if any(
        isinstance(value, str)
        for row in records
        for value in (*(row.get("bbox") or ()), row.get("score"), row.get("area"))
    ):
        yield "it cannot use quoted numbers"
    for key, section in ("image_id", "images"), ("category_id", "categories"):
        declared = {entry["id"] for entry in truth[section]}
        if any(not isinstance(value, str) and value >= 2**63 for value in declared):
            yield "ids from 2**63 up go wrong in it"
        if any(row[key] not in declared for row in records):
            yield f"it drops or refuses any {key} that is not spelled as in the list of {section}"


def _faults_of_shapes(
    annotations: list[dict[str, Any]], results: list[dict[str, Any]], protocol: Protocol
) -> Iterator[str]:
    if protocol.geometry == "segm":
        polygons = [
            s for row in annotations + results if isinstance(s := row.get("segmentation"), list)
        ]
        if any(not (s and isinstance(s[0], list) and len(s[0]) > 4) for s in polygons):
            yield "it crashes unless a mask's first polygon is a list of three points or more"
        if results and not results[0].get("bbox"):
            masks = [row.get("segmentation") for row in results]
            if not all(isinstance(s, dict) and isinstance(s.get("counts"), str) for s in masks):
                yield "in results with no bbox, it reads only compressed RLE"
    if protocol.geometry == "keypoints":
        if any("num_keypoints" not in row for row in annotations):
            yield "it crashes on an annotation with no num_keypoints"
        if protocol.class_agnostic:
            yield "with useCats=0 it finds no keypoints to match"
