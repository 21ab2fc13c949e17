"""Slow, plain versions of what the engine does, and pycocotools itself."""

import contextlib
import copy
import io
import warnings

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detmap


def quietly(function, *args, **kwargs):
    """Random scenes look like mistakes, and are meant to."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", detmap.DetmapWarning)
        return function(*args, **kwargs)


def pycocotools(truth, results, geometry="bbox", **params):
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO()
        dataset.dataset = copy.deepcopy(truth)
        dataset.createIndex()
        evaluation = COCOeval(dataset, dataset.loadRes(copy.deepcopy(results)), geometry)
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def iou(found, truth, arithmetic="float64", region=False):
    """Both boxes are xywh."""
    kind = np.float32 if arithmetic == "float32" else float
    edge = 1 if arithmetic == "pixels" else 0
    a, b = ([kind(x), kind(y), kind(x + w), kind(y + h)] for x, y, w, h in (found, truth))
    if arithmetic == "float64":
        area, other = found[2] * found[3], truth[2] * truth[3]
    else:
        area, other = ((c[2] - c[0] + kind(edge)) * (c[3] - c[1] + kind(edge)) for c in (a, b))
    width, height = (min(a[k + 2], b[k + 2]) - max(a[k], b[k]) + kind(edge) for k in (0, 1))
    if width <= 0 or height <= 0:
        return 0.0
    union = area if region else area + other - width * height
    return float(width * height / (union + kind(1e-7 if arithmetic == "float32" else 0)))


def treatment(annotation, protocol):
    marks = [protocol.crowds] * annotation.get("iscrowd", 0)
    marks += [protocol.difficult] * annotation.get("difficult", 0)
    return next((kind for kind in ("dropped", "region", "ignored") if kind in marks), "counted")


def outcomes(annotations, results, protocol, threshold):
    """Per result: True for a hit, False for a miss, None if ignored. No limits or area ranges."""
    bar = (
        float(np.float32(threshold))
        if protocol.iou_arithmetic == "float32"
        else min(threshold, 1 - 1e-10)
    )
    taken, found = set(), [False] * len(results)
    for place in sorted(range(len(results)), key=lambda place: -results[place]["score"]):
        result, options = results[place], []
        for number, annotation in enumerate(annotations):
            kind = treatment(annotation, protocol)
            if kind == "dropped" or any(
                annotation[k] != result[k] for k in ("image_id", "category_id")
            ):
                continue
            overlap = iou(
                result["bbox"], annotation["bbox"], protocol.iou_arithmetic, kind == "region"
            )
            if overlap >= bar and not (protocol.matcher == "greedy" and number in taken):
                first = protocol.matcher == "greedy" and kind == "counted"
                options.append(
                    (first, overlap, number if protocol.ties == "later" else -number, kind)
                )
        if options:
            *_, number, kind = max(options)
            found[place] = abs(number) not in taken if kind == "counted" else None
            taken |= {abs(number)} if kind == "counted" else set()
    return found


def average_precision(hits, objects, interpolation):
    """From one class's flags, in score order."""
    if not len(hits):
        return 0.0
    found = np.cumsum(hits)
    points = list(zip(found / objects, found / np.arange(1, len(hits) + 1), strict=True))
    if interpolation in ("coco", "11-point"):
        grid = np.linspace(0, 1, 101 if interpolation == "coco" else 11)
        return np.mean([max((p for r, p in points if r >= level), default=0) for level in grid])
    cut = [(points[-1][0], 0)] if interpolation == "trapezoid-cut" else []
    recall, precision = zip((0, 1), *points, *cut, (1, 0), strict=True)
    envelope = [max(precision[place:]) for place in range(len(precision))]
    if interpolation == "continuous":
        return sum((recall[k] - recall[k - 1]) * envelope[k] for k in range(1, len(recall)))
    heights = np.interp(np.linspace(0, 1, 101), recall, envelope)
    return (heights.sum() - (heights[0] + heights[-1]) / 2) / 100


def ap_by_class(truth, results, protocol):
    results = sorted(results, key=lambda result: (-result["score"], result["image_id"]))
    counted = [
        a["category_id"] for a in truth["annotations"] if treatment(a, protocol) == "counted"
    ]
    table = {label: [] for label in sorted(set(counted))}
    for threshold in protocol.iou_thresholds:
        flags = outcomes(truth["annotations"], results, protocol, threshold)
        for label, row in table.items():
            hits = [
                f
                for f, r in zip(flags, results, strict=True)
                if r["category_id"] == label and f is not None
            ]
            row.append(average_precision(hits, counted.count(label), protocol.interpolation))
    return {label: np.mean(row) for label, row in table.items()}
