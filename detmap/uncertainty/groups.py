"""Images that are not independent, such as the frames of one video, and so are resampled together."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Id, Images
from detmap.errors import InputError, counted, show
from detmap.support.dtypes import Indices
from detmap.support.scalars import plain
from detmap.support.spelling import canonical, folded
from detmap.uncertainty.attributes import NO_VALUE, attribute, from_table

FOLDER = "folder"


class Groups(NamedTuple):
    by: str
    of_image: dict[Id, int]
    warnings: list[str]

    @classmethod
    def of(cls, name: Any, table: Any, images: Images) -> Groups | None:
        if name is None:
            return None
        if not isinstance(name, str):
            raise InputError(f"group_by is {show(name)}. Give one attribute's name, or folder.")
        keys = dict(zip(images.ids, map(_key, _values(name, table, images)), strict=True))
        alone = [image for image, key in keys.items() if key is None]
        if len(set(keys.values())) < 2:
            raise InputError(
                f"no two images differ in {show(name)}, so there are no groups to resample.\n"
                "Name an attribute that tells the videos apart, or leave out --group-by."
            )
        keys |= {image: (image,) for image in alone}
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys.values()))}
        warning = (
            f"{show(name)} is not given for {counted(len(alone), 'image')}, so each of those is "
            "taken as independent. Give it for every frame of a video."
        )
        of_image = {image: codes[key] for image, key in keys.items()}
        return cls(name, of_image, [warning] if alone else [])

    @property
    def size(self) -> int:
        return max(self.of_image.values()) + 1


def units_of(ids: Sequence[Id], groups: Groups | None) -> tuple[Indices, int]:
    """Number what is resampled from 0: the images' groups, or else the images. And count them."""
    if groups is None:
        return np.arange(len(ids), dtype=np.int32), len(ids)
    used, codes = np.unique([groups.of_image[image] for image in ids], return_inverse=True)
    return codes.astype(np.int32), len(used)


def _values(name: str, table: Any, images: Images) -> list[Any]:
    columns = {} if table is None else from_table(table, images, [])
    if folded(name) == FOLDER and FOLDER not in map(folded, columns):
        folders = [posixpath.dirname(own.replace("\\", "/")) for own in images.names]
        if any(folders) or not any(FOLDER in own for own in images.details):
            return folders
    return attribute(name, columns, images)[1]


def _key(value: Any) -> Any:
    text = "" if (value := plain(value)) is None else str(value).strip()
    return None if text.lower() in NO_VALUE else canonical(text)
