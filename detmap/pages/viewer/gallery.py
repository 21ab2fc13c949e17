"""A selection as a page of pictures, as one large picture, or as a table."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

import numpy as np

from detmap.errors import InputError
from detmap.io.image_sizes import NOMINAL_SIDE
from detmap.pages.shared import scenes
from detmap.pages.shared.marks import COUNTS, NONE, OUTCOMES, Marks
from detmap.pages.shared.scenes import Scene, Source
from detmap.pages.viewer.query import LARGE, THUMBNAIL
from detmap.pages.viewer.selection import Selection
from detmap.support.dtypes import Array

_PER_PAGE = {"images": 24, "boxes": 48, "overview": 4}
_MARKS_ON_THUMBNAIL, _MARKS_ON_LARGE = 80, 2000


def _source(side: int, run: str) -> Source:
    """`run` keeps the browser's cache of one data set from serving another on the same port."""
    return lambda image, part: (
        f"photos/{image}?" + urlencode({"side": side, "part": ",".join(map(str, part)), "run": run})
    )


def page(selection: Selection, run: str) -> dict[str, Any]:
    query, total = selection.query, len(selection.keys)
    size = _PER_PAGE[query.show]
    pages = max(-(-total // size), 1)
    number = min(query.page, pages)
    places, source = (
        selection.first(number * size)[(number - 1) * size :].tolist(),
        _source(THUMBNAIL, run),
    )
    if query.show == "boxes":
        tiles = [_crop(selection, place, source) for place in places]
    else:
        images = selection.images[places].tolist()
        tiles = [_whole(selection, image, source, _MARKS_ON_THUMBNAIL) for image in images]
    if query.sort == "suspicion":
        for tile, place in zip(tiles, places, strict=True):
            tile["suspicion"] = selection.keys[place]
    return {
        "boxes": len(selection.image_of_box),
        "images": len(selection.images),
        "imagesWithBoxes": int(np.count_nonzero(selection.boxes_per_image)),
        "facets": selection.facets,
        "page": number,
        "pages": pages,
        "tiles": tiles,
    }


def large(selection: Selection, run: str) -> dict[str, Any]:
    """The open image, with its place in the selection and its neighbours there."""
    query, image = selection.query, selection.query.image
    if image is None or image >= len(selection.study.images):
        raise InputError(f"there is no image {image}.")
    if query.show == "boxes":
        model, row = map(int, query.box.split("-")) if query.box else (NONE, NONE)
        parts = selection.parts.items()
        is_open = np.concatenate([(rows == row) & (own == model) for own, rows in parts])
    else:
        is_open = selection.images == image
    rank = selection.rank(int(is_open.argmax())) if is_open.any() else NONE
    order = selection.first(rank + 2).tolist()
    steps = {
        name: _address(selection, order[at]) if 0 <= at < len(order) else None
        for name, at in (("previous", rank - 1), ("next", rank + 1))
    }
    scene = _whole(selection, image, _source(LARGE, run), _MARKS_ON_LARGE)
    number = max(rank, 0) // _PER_PAGE[query.show] + 1
    return steps | {"scene": scene, "rank": rank, "total": len(is_open), "page": number}


def _address(selection: Selection, place: int) -> dict[str, Any]:
    if selection.query.show != "boxes":
        return {"image": int(selection.images[place]), "box": None}
    model, row = selection.box(place)
    return {"image": int(selection.image_of_box[place]), "box": f"{model}-{row}"}


def _whole(selection: Selection, image: int, source: Source, most: int) -> Scene:
    study, query = selection.study, selection.query
    panes, boxes = [], []
    for model in selection.shown:
        marks, own = study.marks(model, query), int(study.detectors[model].own_image[image])
        every = marks.on_image(own)
        wanted = _shared(selection.parts.get(model, every[:0]), every)
        rows = scenes.foremost(marks, every, wanted, most)
        if most == _MARKS_ON_LARGE:
            rows = scenes.with_partners(marks, rows)
        stress = wanted if query.narrows_boxes and model in selection.parts else None
        counts = marks.per_image[own].tolist() if own != NONE else [0] * len(COUNTS)
        panes.append(
            {
                "model": model,
                "marks": scenes.drawn(marks, rows, stress),
                "counts": dict(zip(COUNTS, counts, strict=True)),
                "hidden": len(np.setdiff1d(every, rows)),
            }
        )
        boxes.append(marks.boxes(rows))
    backdrop = scenes.backdrop(study.photos, image, np.vstack(boxes), source)
    return backdrop | {"image": image, "panes": panes}


def _shared(many: Array, few: Array) -> Array:
    """The rows in both. `many` is sorted."""
    return np.asarray(few[np.searchsorted(many, few) < np.searchsorted(many, few, "right")])


def _crop(selection: Selection, place: int, source: Source) -> Scene:
    study, query, (owner, row) = selection.study, selection.query, selection.box(place)
    address, own = _address(selection, place), study.marks(owner, query)
    pair = scenes.with_partners(own, np.array([row]))
    panes, boxes = [], own.boxes(pair)
    for model in selection.shown:
        marks, image = study.marks(model, query), study.detectors[model].own_image[address["image"]]
        rows = pair if model == owner else scenes.near(marks, int(image), boxes[0])
        panes.append({"model": model, "marks": scenes.drawn(marks, rows)})
    backdrop = scenes.backdrop(study.photos, address["image"], boxes, source, crop=True)
    return backdrop | address | {"panes": panes, "subject": scenes.drawn(own, pair[:1])[0]}


def table(selection: Selection) -> dict[str, Array]:
    """Every row of the selection, in its order."""
    study, query, order = selection.study, selection.query, selection.first(len(selection.keys))
    of_boxes = query.show == "boxes"
    image = (selection.image_of_box if of_boxes else selection.images)[order]
    columns = {
        "image_id": np.array(study.images.ids, object)[image],
        "file_name": np.array(study.photos.names, object)[image],
    }
    if of_boxes:
        columns |= {name: column[order] for name, column in _box_columns(selection).items()}
    else:
        columns["selected_boxes"] = selection.boxes_per_image[image]
        for model in selection.shown:
            counts = study.on_all_images(model, study.marks(model, query).per_image)[image].T
            suffix = "" if model == selection.model else "_before"
            columns |= {name + suffix: column for name, column in zip(COUNTS, counts, strict=True)}
            columns["errors" + suffix] = study.errors(model, query)[image]
    return columns | ({"suspicion": selection.keys[order]} if query.sort == "suspicion" else {})


def _box_columns(selection: Selection) -> dict[str, Array]:
    def described(model: int, marks: Marks, rows: Array) -> dict[str, Array]:
        outcomes, (partners, overlaps) = marks.outcomes, marks.partners(rows)
        records = np.concatenate([outcomes.matches.record, outcomes.truths.every_record(), [NONE]])
        detected, unit = rows < marks.detections, 1 if outcomes.truths.sized else NOMINAL_SIDE
        return {
            "model": np.full(len(rows), selection.study.detectors[model].name, object),
            "outcome": np.array(OUTCOMES, object)[marks.outcome[rows]],
            "class": outcomes.class_names(marks.label[rows]),
            "score": marks.scores(rows),
            **dict(zip("xywh", marks.boxes(rows).T / unit, strict=True)),
            "iou": overlaps,
            "other_class": outcomes.class_names(np.append(marks.label, NONE)[partners]),
            "detection": records[np.where(detected, rows, partners)],
            "object": records[np.where(detected, partners, rows)],
        }

    marks = selection.study.marks
    parts = [described(m, marks(m, selection.query), rows) for m, rows in selection.parts.items()]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
