"""The pictures in a report, with their photos embedded."""

from __future__ import annotations

import base64
import json
import os
from typing import NamedTuple

import numpy as np

from detmap.analysis.errors.analysis import ErrorAnalysis
from detmap.errors import counted, show
from detmap.evaluation.confusion import between_classes
from detmap.evaluation.outcomes import rows_of
from detmap.pages.shared import scenes
from detmap.pages.shared.marks import FOUND, Marks
from detmap.pages.shared.photos import Box, Photos, UnreadablePhotoError
from detmap.pages.shared.scenes import Scene
from detmap.support.dtypes import Array
from detmap.support.spelling import Lookup

MOST_BYTES = 10_000_000  # of all models' pictures together
_IMAGE_SIDE, _CROP_SIDE = 720, 256
_MOST_MARKS, _CROPS_PER_PAIR = 300, 6


class Pictures(NamedTuple):
    """In the order of the analysis' own lists. None stands for one that is not shown."""

    worst: list[Scene | None]
    confusions: list[list[Scene | None]]
    doubts: list[Scene | None]


class _Album:
    def __init__(self, marks: Marks, folder: str | os.PathLike[str], room: int) -> None:
        outcomes = marks.outcomes
        self.photos = Photos.of(outcomes.matches.images, folder, sized=outcomes.truths.sized)
        self.marks, self.room, self.past_limit = marks, room, 0
        self.unreadable: dict[str, str] = {}

    def whole(self, image: int) -> Scene | None:
        rows = self.marks.on_image(image)
        rows = rows[self.marks.outcome[rows] != FOUND]
        return self._scene(image, scenes.foremost(self.marks, rows, rows, _MOST_MARKS), crop=False)

    def crop(self, row: int) -> Scene | None:
        rows = scenes.with_partners(self.marks, np.array([row]))
        return self._scene(int(self.marks.image[row]), rows, crop=True)

    def _scene(self, image: int, rows: Array, *, crop: bool) -> Scene | None:
        def embedded(image: int, part: Box) -> str:
            jpeg = self.photos.jpeg(image, _CROP_SIDE if crop else _IMAGE_SIDE, part)
            return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

        if self.room > 0:
            try:
                scene = scenes.backdrop(
                    self.photos, image, self.marks.boxes(rows), embedded, crop=crop
                )
            except UnreadablePhotoError as error:
                self.unreadable[self.photos.names[image]] = str(error)
                return None
            if "note" in scene:
                self.unreadable[self.photos.names[image]] = "it is not in the folder of images"
                return None
            scene["marks"] = scenes.drawn(self.marks, rows)
            self.room -= len(json.dumps(scene))
            if self.room >= 0:
                return scene
        self.past_limit += 1
        return None

    def warnings(self) -> list[str]:
        said = []
        if self.unreadable:
            name, why = next(iter(self.unreadable.items()))
            more = (
                f" Nor are {len(self.unreadable) - 1:,} more." if len(self.unreadable) > 1 else ""
            )
            said.append(
                f"the photo {show(name)} is not shown: {why}.{more} Put sound copies in --images."
            )
        if self.past_limit:
            said.append(
                f"left out {counted(self.past_limit, 'picture')}, to keep the report's pictures under "
                f"{MOST_BYTES / 1e6:g} MB. Lower --top, or see them all with detmap view."
            )
        return said


def pictures_of(
    errors: ErrorAnalysis, folder: str | os.PathLike[str] | None, models: int
) -> tuple[Pictures, list[str]]:
    """Also give warnings about those that are not shown."""
    if folder is None:
        return Pictures([], [], []), []
    marks, matches = Marks.of(errors._outcomes, errors._kinds), errors._outcomes.matches
    album = _Album(marks, folder, MOST_BYTES // models)
    # The crops are small, so they come first.
    doubted = np.array([row.detection for row in errors.possible_label_errors], np.int32)
    doubts = list(map(album.crop, rows_of(matches.record, doubted).tolist()))
    confusions = []
    for true, predicted, _ in between_classes(errors._cells, marks.outcomes)[
        : len(errors.confusions)
    ]:
        rows = marks.in_cell(true, predicted)
        surest = rows[np.argsort(-marks.scores(rows), kind="stable")[:_CROPS_PER_PAIR]]
        confusions.append(list(map(album.crop, surest.tolist())))
    images = Lookup(matches.images.ids).each([row.image_id for row in errors.worst_images])
    return Pictures(list(map(album.whole, images)), confusions, doubts), album.warnings()
