"""SageMaker Ground Truth's manifests: a JSON line per image, with a pair of keys for each job."""

from __future__ import annotations

import re
from typing import Any

from detmap.errors import InputError, counted, show, show_some
from detmap.io.formats.per_image import common
from detmap.io.formats.per_image.common import Entry, Object, mapping
from detmap.io.formats.source import Source
from detmap.io.records import Records
from detmap.protocols.values import UNLABELLED


def recognises(source: Source) -> bool:
    return '"source-ref"' in source.head


def read(source: Source) -> Records:
    entries: list[Entry] = []
    unlabelled = []
    for place, line in common.numbered(source.parsed, source.name):
        image = line.get("source-ref")
        image = re.sub(r"^s3://[^/]*/", "", image) if isinstance(image, str) else image
        if not (jobs := _jobs(line, place)):
            unlabelled.append(len(entries))
            entries.append(Entry(place, image, []))
            continue
        objects = [row for job in jobs for row in _objects(line, job, place)]
        sizes = common.objects_in(line[jobs[0]].get("image_size"), place)
        entries.append(Entry(place, image, objects, sizes[0] if sizes else None))
    if len(unlabelled) == len(entries):
        raise InputError(
            f"{source.name} has no boxes for any image.\n"
            "Give the output manifest of a bounding box job."
        )
    records = common.as_records(source, "sagemaker", entries)
    records.labels_are = "ids"
    if unlabelled and records.images:
        for at in unlabelled:
            records.images[at][UNLABELLED] = 1
        records.deviations.append(
            f"left out the detections on {counted(len(unlabelled), 'image')} that no job has "
            f"labelled, such as {show(entries[unlabelled[0]].file_name)}"
        )
    return records


def _about(line: Object, job: str) -> Object:
    return mapping(line.get(f"{job}-metadata"))


def _jobs(line: Object, place: str) -> list[str]:
    """An adjustment replaces the boxes before it. Jobs for different classes add up."""
    jobs = [key for key, value in line.items() if "annotations" in mapping(value)]
    jobs = [job for job in jobs if not _about(line, job).get("failure-reason")]
    if adjusted := [job for job in jobs if "adjustment-status" in _about(line, job)]:
        return sorted(adjusted, key=lambda job: str(_about(line, job).get("creation-date")))[-1:]
    names = [
        name for job in jobs for name in set(map(str, _class_map(line, job).values())) or [None]
    ]
    drawn = [job for job in jobs if line[job]["annotations"]]
    if len(drawn) > 1 and len(set(names)) < len(names):
        raise InputError(
            f"{place} has boxes of the same class from the jobs {show_some(drawn)}.\n"
            "Keep the keys of one job, and remove the others."
        )
    return jobs


def _class_map(line: Object, job: str) -> Object:
    return mapping(_about(line, job).get("class-map"))


def _objects(line: Object, job: str, place: str) -> list[dict[str, Any]]:
    names = _class_map(line, job)
    drawn = common.objects_in(line[job]["annotations"], place)
    notes = common.objects_in(_about(line, job).get("objects"), place)
    return [
        {
            "label": box.get("class_id"),
            "name": names.get(str(box.get("class_id"))),
            "bbox": common.sides(box, "left", "top", "width", "height"),
            "score": note.get("confidence"),
            "fields": note,
        }
        for box, note in zip(
            drawn, notes if len(notes) == len(drawn) else [{}] * len(drawn), strict=True
        )
    ]
