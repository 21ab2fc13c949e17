"""Writing any input as COCO JSON that pycocotools and other tools accept."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from detmap.api.evaluate import announce
from detmap.data import Boxes, Id
from detmap.errors import InputError
from detmap.geometry.boxes import as_xywh
from detmap.io.load import load
from detmap.io.options import InputOptions
from detmap.support.atomic import replacing
from detmap.support.dtypes import Array
from detmap.support.parallel import using_threads

_ROWS_AT_ONCE = 50_000


def convert(
    gt: Any,
    dt: Any = None,
    *,
    out: str | os.PathLike[str],
    threads: int | None = None,
    **input_options: Any,
) -> list[Path]:
    """Write the boxes as gt.json and dt.json in the folder `out`, and return the paths.

    With no detections, `out` may instead name one .json file. Ids that are text become numbers
    from 1, in the same order; file names and class names are kept.
    """
    single = Path(out).suffix.lower() == ".json"
    if single and dt is not None:
        raise InputError(
            f"{os.fspath(out)} names one file, but there are two to write. Give a folder."
        )
    paths = (
        [Path(out)]
        if single
        else [Path(out, "gt.json"), Path(out, "dt.json")][: 1 + (dt is not None)]
    )
    given = [
        os.path.realpath(source) for source in (gt, dt) if isinstance(source, str | os.PathLike)
    ]
    if clash := [path for path in paths if os.path.realpath(path) in given]:
        raise InputError(
            f"{clash[0]} is one of the inputs, and would lose all but its boxes. Write elsewhere."
        )
    with using_threads(threads):
        loaded = load(gt, [] if dt is None else dt, InputOptions(**input_options))
    truths, detections = loaded.truths, loaded.detections
    if not truths.sized:
        raise InputError(
            "COCO boxes are in pixels, but the images' sizes are not known.\n"
            "Pass --images with their folder."
        )
    image_ids, class_ids = _numbered(truths.images.ids), _numbered(truths.classes.ids)

    def columns(side: Boxes) -> dict[str, Array]:
        return {
            "image_id": np.array(image_ids, object)[side.image],
            "category_id": np.array(class_ids, object)[side.label],
            "bbox": as_xywh(side.boxes, side.box_format),
        }

    images = [
        {"id": number, "file_name": str(details.get("file_name") or image)}
        | {
            side: details[side]
            for side in ("width", "height")
            if isinstance(details.get(side), int | float)
        }
        for number, image, details in zip(
            image_ids, truths.images.ids, truths.images.details, strict=True
        )
    ]
    categories = [
        {"id": number, "name": name}
        for number, name in zip(class_ids, truths.classes.names, strict=True)
    ]
    objects = {
        "id": np.arange(1, len(truths) + 1),
        **columns(truths),
        "area": truths.area,
        "iscrowd": truths.crowd * 1,
    }
    if truths.difficult.any():
        objects["difficult"] = truths.difficult * 1
    with replacing(paths[0]) as file:
        opening = json.dumps(
            {"info": {}, "licenses": [], "images": images, "categories": categories}
        )
        file.writelines([opening[:-1].encode(), b', "annotations": ', *_as_list(objects), b"}\n"])
    if dt is not None:
        with replacing(paths[1]) as file:
            file.writelines(_as_list(columns(detections) | {"score": detections.score}))
    announce(loaded.remarks.warnings)
    return paths


def _numbered(ids: list[Id]) -> list[Id]:
    return ids if all(isinstance(key, int) for key in ids) else list(range(1, len(ids) + 1))


def _as_list(columns: dict[str, Array]) -> Iterator[bytes]:
    yield b"["
    for first in range(0, len(columns["bbox"]), _ROWS_AT_ONCE):
        lists = [column[first : first + _ROWS_AT_ONCE].tolist() for column in columns.values()]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
        yield (", " * bool(first) + json.dumps(rows)[1:-1]).encode()
    yield b"]"
