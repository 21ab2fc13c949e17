"""Writing any input as COCO JSON that pycocotools and other tools accept."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from detmap.data import Boxes, Classes, Id
from detmap.errors import InputError
from detmap.evaluation.entry import delivered, entry_point
from detmap.evaluation.options import ReadingOptions
from detmap.evaluation.sources import reading_keywords
from detmap.geometry.boxes import as_xywh
from detmap.io.load import Loaded, load
from detmap.io.options import InputOptions, Unpack
from detmap.protocols import get_protocol
from detmap.support.atomic import replacing, together
from detmap.support.dtypes import Array
from detmap.support.export import json_rows, write_data_set
from detmap.support.run_files import refuse_inputs


@entry_point(ReadingOptions)
def convert(
    gt: Any,
    dt: Any = None,
    *,
    out: str | os.PathLike[str],
    **options: Unpack[ReadingOptions],
) -> list[Path]:
    """Write the boxes of any input as COCO JSON.

    Ids that are text become numbers from 1, in the same order. File names and class names are kept.

    Parameters
    ----------
    gt, dt
        As for `evaluate`. The detections may be left out.
    out
        The folder that gets gt.json and dt.json. With no detections, it may name one .json
        file.
    **options
        The reading, such as `box_format` or `classes`. docs/options.md lists them.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> gt = [{"image_id": 1, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    >>> dt = [gt[0] | {"score": 0.05}]
    >>> [path.name for path in convert(gt, dt, out=folder.name)]
    ['gt.json', 'dt.json']
    >>> folder.cleanup()
    """
    single = Path(out).suffix.lower() == ".json"
    if single and dt is not None:
        raise InputError(
            f"{os.fspath(out)} names one file, but there are two to write. Give a folder."
        )
    names = ["gt.json"] if dt is None else ["gt.json", "dt.json"]
    paths = [Path(out)] if single else [Path(out, name) for name in names]
    for path in paths:
        refuse_inputs(path)
    reading = InputOptions.of(get_protocol("coco"), reading_keywords(options))
    loaded = Loaded.of(
        load(gt, [] if dt is None else dt, reading).written, reading, keep_unlisted=True
    )
    truths, detections = loaded.truths, loaded.detections
    if not truths.sized:
        raise InputError(
            "COCO boxes are in pixels, but the images' sizes are not known.\n"
            "Pass --images with their folder."
        )
    image_ids = _numbered(truths.images.ids)
    class_ids = _class_ids(truths.classes)

    def columns(side: Boxes) -> dict[str, Array]:
        return {
            "image_id": np.array(image_ids, object)[side.image],
            "category_id": np.array(class_ids, object)[side.label],
            "bbox": as_xywh(side.boxes, side.box_format),
        }

    images = []
    for number, name, known in zip(
        image_ids, truths.images.names, truths.images.details, strict=True
    ):
        size = {s: known[s] for s in ("width", "height") if isinstance(known.get(s), int | float)}
        images.append({"id": number, "file_name": name} | size)
    categories = [
        {"id": number, "name": name}
        for number, name, judged in zip(
            class_ids, truths.classes.names, truths.classes.judged, strict=True
        )
        if judged
    ]
    objects = {
        "id": np.arange(1, len(truths) + 1),
        **columns(truths),
        "area": truths.area,
        "iscrowd": truths.crowd * 1,
    }
    if truths.difficult.any():
        objects["difficult"] = truths.difficult * 1
    sections = {"info": {}, "licenses": [], "images": images, "categories": categories}
    with together():
        write_data_set(paths[0], sections, objects)
        if dt is not None:
            with replacing(paths[1]) as file:
                file.writelines(json_rows(columns(detections) | {"score": detections.score}))
    delivered(loaded.remarks.warnings)
    return paths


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
