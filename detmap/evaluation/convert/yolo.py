"""Writing a YOLO data set: data.yaml, a file of labels per image, and any predictions."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from detmap.data import Boxes, frames_of
from detmap.errors import InputError, counted, show, show_some
from detmap.evaluation.convert import per_image
from detmap.evaluation.convert.contents import Contents, Row
from detmap.geometry.boxes import as_xywh
from detmap.io.image_files import photos_of
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.support.atomic import link_or_copy, new_folder
from detmap.support.dtypes import Floats, Floats2D
from detmap.support.export import yolo_line
from detmap.support.spelling import without_extension


def write(contents: Contents, out: str | os.PathLike[str], warnings: list[str]) -> list[Path]:
    truths, detections = contents.truths, contents.detections
    names = per_image.photo_names(truths.images)
    frames = _frames(contents)
    points = max(
        (len(row.get("keypoints") or ()) // 3 for row in contents.object_rows()), default=0
    )
    has_polygons = any(
        isinstance(r.get("segmentation"), list) and r["segmentation"]
        for r in contents.object_rows()
    )
    lines = _Lines(frames, truths.classes.judged, points, has_polygons and not points)
    classes = truths.classes.keeping(truths.classes.judged)
    settings: Row = {"train": "val.txt", "val": "val.txt", "names": dict(enumerate(classes.names))}
    if points:
        settings["kpt_shape"] = [points, 3]
    photos = photos_of(truths.images, contents.photos) if contents.photos else [None] * len(names)
    if None in photos and truths.sized:
        sizes = zip(names, frames.tolist(), strict=True)
        settings["image_sizes"] = {
            name: [int(s) if s.is_integer() else s for s in size] for name, size in sizes
        }

    with new_folder(out) as folder:
        text = yaml.safe_dump(
            settings, allow_unicode=True, sort_keys=False, default_flow_style=None
        )
        (folder / "data.yaml").write_text(text, "utf-8")
        (folder / "val.txt").write_text(
            "".join(f"./images/val/{name}\n" for name in names), "utf-8"
        )
        lines.write(folder / "labels/val", names, truths, contents.of_objects, ~truths.crowd)
        if detections is not None:
            kept = truths.classes.judged[detections.label]
            lines.write(folder / "predictions", names, detections, contents.of_detections, kept)
        for name, photo in zip(names, photos, strict=True):
            if photo is not None:
                link_or_copy(Path(photo), folder / "images/val" / name)
    warnings += per_image.left_out("YOLO", _lost(contents, lines))
    return [
        Path(out, name) for name in ("data.yaml", "predictions")[: 1 + (detections is not None)]
    ]


def _frames(contents: Contents) -> Floats2D:
    images = contents.truths.images
    frames = frames_of(images) if contents.truths.sized else np.full((len(images), 2), NOMINAL_SIDE)
    if (unknown := np.isnan(frames).any(axis=1)).any():
        raise InputError(
            "YOLO's boxes are fractions of the image, but the size of "
            f"{show(images.names[int(unknown.argmax())])} is not known.\nPass --images with its folder."
        )
    return frames


class _Lines:
    def __init__(self, frames: Floats2D, judged: Any, points: int, has_polygons: bool) -> None:
        self.frames = frames
        self.numbers = np.cumsum(judged) - 1
        self.points = points
        self.has_polygons = has_polygons

    def write(
        self, folder: Path, names: list[str], side: Boxes, rows: list[Row] | None, kept: Any
    ) -> None:
        boxes = as_xywh(side.boxes, side.box_format)
        scores = getattr(side, "score", None)
        for image, own in enumerate(per_image.rows_by_image(side, len(names))):
            lines = []
            for row in filter(kept.__getitem__, own):
                numbers = self._shape(boxes[row], rows[row] if rows else {}, self.frames[image])
                line = yolo_line(self.numbers[side.label[row]], numbers)
                lines.append(line if scores is None else f"{line} {float(scores[row])!r}")
            path = folder / f"{without_extension(names[image])}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"{line}\n" for line in lines))

    def _shape(self, box: Floats, row: Row, frame: Floats) -> list[float]:
        x, y, width, height = box.tolist()
        if self.has_polygons:
            parts = row.get("segmentation")
            outline = [x, y, x + width, y, x + width, y + height, x, y + height]
            polygon = _as_one(parts) if isinstance(parts, list) else []
            return list((np.reshape(polygon or outline, (-1, 2)) / frame).ravel())
        centred = np.array([x + width / 2, y + height / 2, width, height]) / np.tile(frame, 2)
        points = np.zeros(3 * self.points)
        stated = (row.get("keypoints") or [])[: len(points)]
        points[: len(stated)] = stated
        return [*centred, *(points.reshape(-1, 3) / [*frame, 1]).ravel()]


def _as_one(parts: list[Any]) -> list[float]:
    """Go out to each further part and back along the same line, which encloses nothing."""
    first, *others = [own for own in parts if isinstance(own, list) and len(own) >= 6] or [[]]
    return first + [number for own in others for number in (*first[:2], *own, *own[:2])]


def _lost(contents: Contents, lines: _Lines) -> list[str]:
    truths = contents.truths
    lost = []
    if crowds := int(truths.crowd.sum()):
        lost.append(f"{counted(crowds, 'crowd')}, which are left out")
    if difficult := int(truths.difficult.sum()):
        lost.append(f"the mark on {counted(difficult, 'difficult object')}, which now count")
    masks = [
        row.get("segmentation")
        for row, crowd in zip(contents.object_rows(), truths.crowd, strict=True)
        if not crowd
    ]
    if lines.points and any(masks):
        lost.append("masks beside keypoints (--geometry segm keeps the masks instead)")
    elif packed := sum(isinstance(mask, dict) for mask in masks):
        lost.append(f"{counted(packed, 'mask')} in RLE, which become their boxes")
    if attributes := contents.attributes():
        lost.append(f"the attributes {show_some(attributes)}")
    return lost + per_image.lost_by_both(contents)
