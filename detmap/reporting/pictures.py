"""The worst images, small enough to embed, with the outlines to draw on them."""

from __future__ import annotations

import base64
import io
import os
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from detmap.analysis.error_analysis import ErrorAnalysis
from detmap.analysis.outcomes import Outcomes
from detmap.data import PHOTO_BOX, Boxes, Images
from detmap.errors import show
from detmap.geometry.boxes import as_xywh, outlines
from detmap.io import values
from detmap.io.file_names import FileNames
from detmap.io.folders import relative_names
from detmap.io.image_files import images_under
from detmap.io.image_sizes import frames_of
from detmap.io.spelling import Lookup
from detmap.support.dtypes import Bools

_LONGEST_SIDE = 720
_MOST_OUTLINES = 300  # of a kind, on one image


class Outline(NamedTuple):
    kind: str
    corners: list[float]  # x and y by turns, in the picture's pixels
    text: str


class Picture(NamedTuple):
    row: dict[str, Any]
    size: tuple[int, int]
    jpeg: str  # in base 64
    outlines: list[Outline]


def worst(
    errors: ErrorAnalysis, folder: str | os.PathLike[str] | None, warnings: list[str]
) -> list[Picture]:
    if folder is None:
        return []
    outcomes, paths, pictures = errors._outcomes, images_under(os.fspath(folder)), []
    images = outcomes.matches.images
    files, _ = FileNames(relative_names(os.fspath(folder), paths)).each(images.names)
    by_id = Lookup(images.ids)
    for row in errors.worst_images:
        if (place := files[image := by_id(row["image_id"])]) < 0:
            warnings.append(
                f"{folder} has no image {show(row['file_name'])}, so it is not shown. Add it there."
            )
            continue
        [frame] = frames_of(Images([], [images.details[image]]))
        try:
            small = _shrunk(paths[place], frame)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            warnings.append(
                f"{paths[place]} is not shown: {error}. Replace it with a smaller or sound copy."
            )
            continue
        small.save(packed := io.BytesIO(), "JPEG", quality=75)
        photo = values.box_column([images.details[image].get(PHOTO_BOX, [0, 0, *frame])], [])[0]
        drawn = _outlines(
            outcomes, image, np.tile(photo[:2], 4), np.tile(small.size / photo[2:], 4)
        )
        pictures.append(
            Picture(row, small.size, base64.b64encode(packed.getvalue()).decode(), drawn)
        )
    return pictures


def _shrunk(path: str, frame: Any) -> Image.Image:
    with Image.open(path) as file:
        stored = file.size
        file.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))
        turned = ImageOps.exif_transpose(file)
        # Labels whose size is that of the stored pixels were drawn before any turning.
        image = file if turned.size != file.size and stored == tuple(frame) else turned
        if image.mode.startswith(("I", "F")):  # converting would clip these to white
            pixels = np.nan_to_num(np.asarray(image, np.float32))
            image = Image.fromarray(
                ((pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))).astype(np.uint8)
            )
        image = image.convert("RGB")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image


def _outlines(outcomes: Outcomes, image: int, origin: Any, scale: Any) -> list[Outline]:
    drawn = []
    kinds: list[tuple[str, Boxes, Bools]] = [
        ("hit", outcomes.found, outcomes.kept & outcomes.hit),
        ("missed", outcomes.objects, outcomes.missed),
        ("false", outcomes.found, outcomes.false),
    ]
    for kind, side, chosen in kinds:
        own = side.take(np.flatnonzero(chosen & (side.image == image))[:_MOST_OUTLINES])
        corners = getattr(own.shapes, "corners", outlines(as_xywh(own.boxes, own.box_format)))
        texts = outcomes.class_names(own.label).tolist()
        if kind != "missed":
            texts = [
                f"{name} {score:.2f}" for name, score in zip(texts, vars(own)["score"], strict=True)
            ]
        points = ((corners.reshape(-1, 8) - origin) * scale).round(1).tolist()
        drawn += [Outline(kind, *pair) for pair in zip(points, texts, strict=True)]
    return drawn
