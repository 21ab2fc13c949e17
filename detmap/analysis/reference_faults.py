"""The known faults of pycocotools that can lie behind a difference."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detmap.protocols import Protocol
from detmap.scoring.reading import Reading


def known_faults(gt: str, dt: str, protocol: Protocol, reading: Reading) -> Iterator[str]:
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
        yield from _faults_in(truth, results, reading)
        yield from _faults_of_shapes(truth["annotations"], results, protocol)


def _faults_in(
    truth: dict[str, Any], results: list[dict[str, Any]], reading: Reading
) -> Iterator[str]:
    annotations = truth["annotations"]
    records = annotations + results
    ids = [str(row["id"]) for row in annotations if "id" in row]
    if not results:
        yield "it crashes on empty results"
    for name in "area", "iscrowd", "id":
        if any(row.get(name) is None for row in annotations):
            yield f"it crashes on an annotation with no {name}"
    if "name" in reading.classes.by:
        yield "it goes by category_id alone, where detmap follows the classes' names"
    if "xyxy" in (reading.gt.box_format, reading.dt.box_format):
        yield "it takes every bbox for a corner and a size, where the areas show two corners"
    areas = [row["area"] for row in annotations if isinstance(row.get("area"), int | float)]
    if areas and (min(areas) <= 1 or min(areas) == max(areas)):
        yield "it takes a placeholder area for the object's size, where detmap measures the shape"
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
