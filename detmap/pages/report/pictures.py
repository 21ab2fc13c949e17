"""The pictures in a report, with their photos embedded."""

from __future__ import annotations

import base64
import json
import os
from typing import NamedTuple

import numpy as np

from detmap.analysis.errors import doubtful_rows, worst_images
from detmap.errors import counted, show
from detmap.evaluation.outcomes import Outcomes
from detmap.evaluation.outcomes.confusion import rows_in_cell
from detmap.io.pixels import UnreadablePhotoError
from detmap.pages.shared import scenes
from detmap.pages.shared.photos import Box, Photos
from detmap.pages.shared.scenes import Scene
from detmap.support.dtypes import Array

MOST_BYTES = 10_000_000  # of all models' pictures together
_IMAGE_SIDE, _CROP_SIDE = 720, 256
_MOST_MARKS, _CROPS_PER_PAIR = 300, 6


class Pictures(NamedTuple):
    """In the order of the analysis' own lists. None stands for one that is not shown."""

    worst: list[Scene | None]
    confusions: list[list[Scene | None]]
    doubts: list[Scene | None]


class _Album:
    def __init__(self, outcomes: Outcomes, folder: str | os.PathLike[str], room: int) -> None:
        self.photos = Photos.of(
            outcomes.matches.images, folder, sized=outcomes.overlaps.objects.sized
        )
        self.outcomes = outcomes
        self.room = room
        self.past_limit = 0
        self.unreadable: dict[str, str] = {}

    def whole(self, image: int) -> Scene | None:
        rows = self.outcomes.on_image(image)
        rows = scenes.uncluttered(self.outcomes, rows, rows[:0])
        return self._scene(
            image, scenes.foremost(self.outcomes, rows, rows, _MOST_MARKS), crop=False
        )

    def crop(self, row: int) -> Scene | None:
        rows = scenes.with_partners(self.outcomes, np.array([row]))
        return self._scene(int(self.outcomes.image[row]), rows, crop=True)

    def _scene(self, image: int, rows: Array, *, crop: bool) -> Scene | None:
        def embedded(image: int, part: Box) -> str:
            jpeg = self.photos.jpeg(image, _CROP_SIDE if crop else _IMAGE_SIDE, part)
            return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

        if self.room > 0:
            try:
                scene = scenes.backdrop(
                    self.photos, image, self.outcomes.boxes(rows), embedded, crop=crop
                )
            except UnreadablePhotoError as error:
                self.unreadable[self.photos.names[image]] = str(error)
                return None
            if "note" in scene:
                self.unreadable[self.photos.names[image]] = "it is not in the folder of images"
                return None
            scene["marks"] = scenes.drawn(self.outcomes, rows, explained=crop)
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
    outcomes: Outcomes, top: int, folder: str | os.PathLike[str] | None, models: int
) -> tuple[Pictures, list[str]]:
    """Also give warnings about those that are not shown."""
    if folder is None:
        return Pictures([], [], []), []
    album = _Album(outcomes, folder, MOST_BYTES // models)
    # The crops are small, so they come first.
    doubts = list(map(album.crop, doubtful_rows(outcomes, top).tolist()))
    confusions = []
    for true, predicted, _ in outcomes.confusion_matrix.mix_ups()[:top]:
        rows = rows_in_cell(outcomes, true, predicted)
        surest = rows[np.argsort(-outcomes.scores(rows), kind="stable")[:_CROPS_PER_PAIR]]
        confusions.append(list(map(album.crop, surest.tolist())))
    worst = list(map(album.whole, worst_images(outcomes, top).tolist()))
    return Pictures(worst, confusions, doubts), album.warnings()
