"""A selection as a page of pictures, as one large picture, or as a table."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

import numpy as np

from detmap.errors import InputError, counted
from detmap.evaluation.outcomes import Outcomes, tables
from detmap.evaluation.outcomes.vocabulary import NONE, Outcome, in_words
from detmap.pages.shared import scenes
from detmap.pages.shared.scenes import Scene, Source
from detmap.pages.viewer.query import LARGE, THUMBNAIL
from detmap.pages.viewer.selection import Selection
from detmap.support.dtypes import Array

_PER_PAGE = {"images": 24, "boxes": 48, "overview": 4}
_MARKS_ON_THUMBNAIL, _MARKS_ON_LARGE = 80, 2000


def photo_source(side: int, run: str) -> Source:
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
        photo_source(THUMBNAIL, run),
    )
    if query.show == "boxes":
        tiles = [_crop(selection, place, source) for place in places]
    else:
        images = selection.images[places].tolist()
        tiles = [_whole(selection, image, source, _MARKS_ON_THUMBNAIL) for image in images]
        if query.sort == "errors":
            counts, noun = selection.ranked_by
            for tile, image in zip(tiles, images, strict=True):
                tile["rankedBy"] = counted(int(counts[image]), noun)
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
    if image is None or image >= len(selection.content.comparison.images):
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
    scene = _whole(selection, image, photo_source(LARGE, run), _MARKS_ON_LARGE)
    number = max(rank, 0) // _PER_PAGE[query.show] + 1
    return steps | {"scene": scene, "rank": rank, "total": len(is_open), "page": number}


def _address(selection: Selection, place: int) -> dict[str, Any]:
    if selection.query.show != "boxes":
        return {"image": int(selection.images[place]), "box": None}
    model, row = selection.box(place)
    return {"image": int(selection.image_of_box[place]), "box": f"{model}-{row}"}


def _whole(selection: Selection, image: int, source: Source, most: int) -> Scene:
    content, query = selection.content, selection.query
    panes, boxes = [], []
    for model in selection.shown:
        outcomes, own = (
            content.outcomes(model, query),
            int(content.comparison.own_images[model][image]),
        )
        every = outcomes.on_image(own)
        wanted = _shared(selection.parts.get(model, every[:0]), every)
        stress = wanted if query.narrows_boxes and model in selection.parts else None
        if stress is None and query.label is not None:
            stress = every[outcomes.label[every] == content.label_of(model, query.label)]
        if is_large := most == _MARKS_ON_LARGE:
            rows = scenes.with_partners(outcomes, scenes.foremost(outcomes, every, wanted, most))
        else:
            few = scenes.uncluttered(outcomes, every, wanted if query.outcome else every[:0])
            rows = scenes.foremost(outcomes, few, wanted, most)
        panes.append(
            {
                "model": model,
                "marks": scenes.drawn(outcomes, rows, stress, explained=is_large),
                "counts": selection.tallies[model].total([image]),
                "hidden": len(np.setdiff1d(every, rows)),
            }
        )
        boxes.append(outcomes.boxes(rows))
    backdrop = scenes.backdrop(content.photos, image, np.vstack(boxes), source)
    return backdrop | {"image": image, "panes": panes}


def _shared(many: Array, few: Array) -> Array:
    """The rows in both. `many` is sorted."""
    return np.asarray(few[np.searchsorted(many, few) < np.searchsorted(many, few, "right")])


def _crop(selection: Selection, place: int, source: Source) -> Scene:
    content, query, (owner, row) = selection.content, selection.query, selection.box(place)
    address, own = _address(selection, place), content.outcomes(owner, query)
    panes, boxes = [], []
    for model in selection.shown:
        outcomes = content.outcomes(model, query)
        image = int(content.comparison.own_images[model][address["image"]])
        rows = np.array([row]) if model == owner else _in_its_place(own, row, outcomes, image)
        rows = scenes.with_partners(outcomes, rows)
        panes.append({"model": model, "marks": scenes.drawn(outcomes, rows)})
        boxes.append(outcomes.boxes(rows))
    backdrop = scenes.backdrop(
        content.photos, address["image"], np.vstack(boxes), source, crop=True
    )
    return backdrop | address | {"panes": panes, "owner": owner}


def _in_its_place(own: Outcomes, row: int, other: Outcomes, image: int) -> Array:
    """What another model makes of the same object, or else has in the same place. Its subject is first."""
    is_hit = row < own.detections and own.table.outcome[row] == Outcome.HIT
    member = (own.table.partner[row] if is_hit else row) - own.detections
    if member < 0:
        rows = scenes.near(other, image, own.boxes(np.array([row]))[0])
        return np.asarray(rows[rows < other.detections][:1])
    rows = other.on_image(image)
    rows = rows[rows >= other.detections]
    rows = rows[
        other.matches.object_record[rows - other.detections] == own.matches.object_record[member]
    ]
    is_found = other.table.outcome[rows] == Outcome.HIT
    return np.asarray(np.where(is_found, other.table.partner[rows], rows))


def table(selection: Selection) -> dict[str, Array]:
    """Every row of the selection, in its order."""
    content, query, order = selection.content, selection.query, selection.first(len(selection.keys))
    of_boxes = query.show == "boxes"
    image = (selection.image_of_box if of_boxes else selection.images)[order]
    columns = {
        "image_id": np.array(content.comparison.images.ids, object)[image],
        "file_name": np.array(content.photos.names, object)[image],
    }
    if of_boxes:
        columns |= {name: column[order] for name, column in _box_columns(selection).items()}
    else:
        columns["selected_boxes"] = selection.boxes_per_image[image]
        for model in selection.shown:
            tally = selection.tallies[model]
            suffix = "" if model == selection.model else "_before"
            for name in "tp", "fp", "fn", "errors":
                columns[name + suffix] = getattr(tally, name)[image]
    return columns


def _box_columns(selection: Selection) -> dict[str, Array]:
    def described(model: int, rows: Array) -> dict[str, Array]:
        outcomes = selection.content.outcomes(model, selection.query)
        partners = outcomes.table.partner[rows]
        detected = rows < outcomes.detections
        return {
            "model": np.full(len(rows), selection.content.comparison.names[model], object),
            "outcome": in_words(outcomes.table.outcome[rows]),
            "class": tables.class_names(outcomes, rows),
            "score": outcomes.scores(rows),
            **tables.box_columns(outcomes, rows),
            "iou": outcomes.table.overlap[rows],
            "other_class": tables.class_names(outcomes, partners),
            "detection": tables.records(outcomes, np.where(detected, rows, partners)),
            "object": tables.records(outcomes, np.where(detected, partners, rows)),
        }

    parts = [described(model, rows) for model, rows in selection.parts.items()]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
