"""Writing COCO JSON that pycocotools and other tools accept."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from detmap.data import POSITION, Boxes, Classes, Id
from detmap.errors import InputError
from detmap.evaluation.convert.contents import Contents, Row
from detmap.geometry.boxes import as_xywh
from detmap.support.atomic import replacing, together
from detmap.support.dtypes import Array
from detmap.support.export import json_rows, write_data_set


def paths_for(out: str | os.PathLike[str], *, detected: bool) -> list[Path]:
    if Path(out).suffix.lower() != ".json":
        return [Path(out, name) for name in ("gt.json", "dt.json")[: 1 + detected]]
    if detected:
        raise InputError(
            f"{os.fspath(out)} names one file, but there are two to write. Give a folder."
        )
    return [Path(out)]


def write(contents: Contents, out: str | os.PathLike[str], warnings: list[str]) -> list[Path]:
    truths, detections = contents.truths, contents.detections
    paths = paths_for(out, detected=detections is not None)
    lists = Lists(contents)
    objects = {
        "id": _annotation_ids(contents.object_rows(), warnings),
        **lists.columns(truths),
        "area": truths.area,
        "iscrowd": truths.crowd * 1,
    }
    if truths.difficult.any():
        objects["difficult"] = truths.difficult * 1
    sections: Row = {"info": {}, "licenses": []} | contents.sections | lists.sections()
    sections.pop("annotations", None)
    with together():
        write_data_set(paths[0], sections, objects, contents.of_objects)
        if detections is not None:
            with replacing(paths[1]) as file:
                columns = lists.columns(detections) | {"score": detections.score}
                file.writelines(json_rows(columns, contents.of_detections))
    return paths


class Lists:
    """The images and classes, with numbers for ids."""

    def __init__(self, contents: Contents) -> None:
        self.truths = contents.truths
        self.stated = {entry.get("id"): entry for entry in contents.categories}
        self.image_ids = _numbered(self.truths.images.ids)
        self.class_ids = _class_ids(self.truths.classes)

    def columns(self, side: Boxes) -> dict[str, Array]:
        return {
            "image_id": np.array(self.image_ids, object)[side.image],
            "category_id": np.array(self.class_ids, object)[side.label],
            "bbox": as_xywh(side.boxes, side.box_format),
        }

    def sections(self, *, every_class: bool = False) -> Row:
        truths = self.truths
        classes = truths.classes
        pairs = zip(self.image_ids, truths.images.names, truths.images.details, strict=True)
        images = [
            {"id": number, "file_name": name}
            | {
                key: value
                for key, value in known.items()
                if key not in ("id", "file_name", POSITION)
            }
            for number, name, known in pairs
        ]
        categories = [
            self.stated.get(classes.ids[at], {})
            | {"id": self.class_ids[at], "name": classes.names[at]}
            for at in np.flatnonzero(classes.judged | every_class).tolist()
        ]
        return {"images": images, "categories": categories}


def _annotation_ids(rows: list[Row], warnings: list[str]) -> Array:
    ids = [row.get("id") for row in rows]
    if all(type(key) is int for key in ids) and len(set(ids)) == len(ids):
        if 0 in ids:
            warnings.append(
                "an annotation keeps its id of 0, and pycocotools never counts such a one as "
                "found. For that tool, give it another id."
            )
        return np.array(ids, object)
    if any(key is not None for key in ids):
        warnings.append(
            "the annotations' ids are not all distinct numbers, so they are numbered anew."
        )
    return np.arange(1, len(ids) + 1)


def _class_ids(classes: Classes) -> list[Id]:
    """A class that only the detections have stays off the list, or it would be judged."""
    if all(isinstance(key, int) for key in classes.ids):
        return classes.ids
    judged = classes.judged
    listed = _numbered(classes.keeping(judged).ids)
    ids = np.empty(len(classes), object)
    ids[judged] = listed
    ids[~judged] = (np.arange((~judged).sum()) + int(max(listed)) + 1).tolist()
    return list(ids)


def _numbered(ids: list[Id]) -> list[Id]:
    return ids if all(isinstance(key, int) for key in ids) else list(range(1, len(ids) + 1))
