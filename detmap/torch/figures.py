"""The values that torchmetrics' class returns, from its states."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from detmap.matching.matcher import visit_overlaps
from detmap.matching.matches import Matches
from detmap.scoring import accumulate
from detmap.scoring.summarize import metrics_of, stats_of
from detmap.streaming.stream import Stream
from detmap.support.dtypes import Array
from detmap.torch.settings import Settings, input_options
from detmap.torch.states import States, as_batches, image_count

_SIZES = "small", "medium", "large"


def figures_of(states: States, settings: Settings, warnings: list[str] | None) -> dict[str, Any]:
    """As arrays. What there is to warn of is added to `warnings`."""
    figures: dict[str, Any] = {}
    for kind in settings.iou_type:
        by_class = _matched(states, settings, kind, class_agnostic=False)
        summarised = by_class
        if settings.average == "micro":
            summarised = _matched(states, settings, kind, class_agnostic=True)
        own = _summary(summarised, settings, warnings)
        if settings.extended_summary:
            own["ious"] = _overlaps(summarised, image_count(states))
            own |= _curves(summarised.whole().matches, settings)
        own |= _per_class(by_class.whole().matches, settings)
        prefix = f"{kind}_" if len(settings.iou_type) > 1 else ""
        figures |= {prefix + key: value for key, value in own.items()}
    figures["classes"] = np.array(by_class.whole().matches.classes.ids, np.int32)
    return figures


def _matched(states: States, settings: Settings, kind: str, *, class_agnostic: bool) -> Stream:
    options = input_options(settings.protocol(kind, class_agnostic=class_agnostic), "xywh")
    stream = Stream(options, None, keep=settings.extended_summary)
    for preds, targets in as_batches(states, kind, settings):
        stream.update(preds, targets)
    return stream


def _summary(stream: Stream, settings: Settings, warnings: list[str] | None) -> dict[str, Any]:
    whole = stream.whole()
    counted = accumulate.Accumulated.of(copy.copy(whole.matches), recalls=settings.rec_thresholds)
    if warnings is not None:
        warnings += whole.remarks.warnings
        warnings += stream.sample.warnings(copy.copy(whole.matches), counted)
    keys = [
        "map",
        *(f"map_{scope}" for scope in (50, 75, *_SIZES)),
        *(f"mar_{scope}" for scope in (*settings.max_detection_thresholds, *_SIZES)),
    ]
    stats = stats_of(counted, metrics_of(counted))
    return {key: np.array(value, np.float32) for key, value in zip(keys, stats, strict=True)}


def _per_class(matches: Matches, settings: Settings) -> dict[str, Array]:
    keys = "map_per_class", f"mar_{settings.max_detection_thresholds[-1]}_per_class"
    if not settings.class_metrics:
        return {key: np.array(-1, np.float32) for key in keys}
    counted = accumulate.Accumulated.of(copy.copy(matches), recalls=settings.rec_thresholds)
    every_size = counted.by_area[0]
    return {
        key: np.where(counted.objects[0] > 0, values.mean(axis=1), -1).astype(np.float32)
        for key, values in zip(keys, (every_size.ap, every_size.recall), strict=True)
    }


def _curves(matches: Matches, settings: Settings) -> dict[str, Array]:
    recalls = settings.rec_thresholds
    precision, recall = accumulate.coco_arrays(matches, recalls)
    scores = accumulate.coco_scores(copy.copy(matches), recalls, settings.max_detection_thresholds)
    as_given = [matches.protocol.iou_thresholds.index(iou) for iou in settings.iou_thresholds]
    return {
        "precision": precision[as_given],
        "recall": recall[as_given],
        "scores": scores[as_given],
    }


def _overlaps(stream: Stream, images: int) -> dict[tuple[int, Any], Any]:
    """By image and class: a row per detection, by falling score, and a column per object."""
    if not (images and stream.kept):
        return {}
    protocol = stream.options.protocol
    truths, detections, *_ = stream.kept.loaded(stream.options, None).written
    batches: list[tuple[Array, ...]] = [(np.empty(0, np.intp),) * 3]
    every_pair = protocol.replace(iou_thresholds=0)
    visit_overlaps(truths, detections, every_pair, lambda *batch: batches.append(batch))
    rows, members, overlaps = map(np.concatenate, zip(*batches, strict=True))

    labels = [0] if protocol.class_agnostic else truths.classes.ids
    group = truths.image.astype(np.int64) * len(labels)
    if not protocol.class_agnostic:
        group += truths.label
    order = np.lexsort([members, rows, -detections.score[rows], group[members]])
    groups, firsts = np.unique(group[members[order]], return_index=True)
    parts = np.split(overlaps[order].astype(np.float32), firsts[1:])
    objects = np.bincount(group)
    tables: dict[tuple[int, Any], Any] = {
        (image, label): [] for image in range(images) for label in sorted(labels)
    }
    for key, part in zip(groups.tolist(), parts, strict=False):
        image, label = divmod(key, len(labels))
        tables[image, labels[label]] = part.reshape(-1, objects[key])
    return tables
