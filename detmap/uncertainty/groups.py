"""Images that are not independent, such as the frames of one video, and so are resampled together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Id, Images
from detmap.errors import InputError, counted, show
from detmap.scoring.rows import Bootstrap
from detmap.support.dtypes import Indices
from detmap.support.scalars import plain
from detmap.support.spelling import canonical
from detmap.uncertainty.attributes import NO_VALUE, attribute, from_table

NO_GROUPS = "none"


class Groups(NamedTuple):
    by: str
    of_image: dict[Id, int]
    warnings: list[str]

    @classmethod
    def of(cls, name: Any, table: Any, images: Images) -> Groups | None:
        if not isinstance(name, str):
            raise InputError(
                f"group_by is {show(name)}. Give one attribute's name, folder or none."
            )
        if name.strip().lower() == NO_GROUPS:
            return None
        _, values = attribute(name, {} if table is None else from_table(table, images, []), images)
        if len(set(map(_key, values))) < 2:
            raise InputError(
                f"no two images differ in {show(name)}, so there are no groups to resample.\n"
                "Name an attribute that tells the videos apart, or leave out --group-by."
            )
        return cls.of_values(name, values, images)

    @classmethod
    def of_values(cls, name: str, values: list[Any], images: Images) -> Groups:
        keys = dict(zip(images.ids, map(_key, values), strict=True))
        alone = [image for image, key in keys.items() if key is None]
        keys |= {image: (image,) for image in alone}
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys.values()))}
        warning = (
            f"{show(name)} is not given for {counted(len(alone), 'image')}, so each of those is "
            "taken as independent. Give it for every frame of a video."
        )
        of_image = {image: codes[key] for image, key in keys.items()}
        return cls(name, of_image, [warning] if alone else [])

    @property
    def phrase(self) -> str:
        return Bootstrap(group_by=self.by, groups=self.size).units

    @property
    def size(self) -> int:
        return max(self.of_image.values()) + 1


def units_of(ids: Sequence[Id], groups: Groups | None) -> tuple[Indices, int]:
    """Number what is resampled from 0: the images' groups, or else the images. And count them."""
    if groups is None:
        return np.arange(len(ids), dtype=np.int32), len(ids)
    used, codes = np.unique([groups.of_image[image] for image in ids], return_inverse=True)
    return codes.astype(np.int32), len(used)


def _key(value: Any) -> Any:
    text = "" if (value := plain(value)) is None else str(value).strip()
    return None if text.lower() in NO_VALUE else canonical(text)
