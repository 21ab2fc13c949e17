"""Tables that say something about images, not about boxes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from detmap.data import Images, Keys
from detmap.errors import InputError, show_some
from detmap.io.join.images import ImageFinder
from detmap.io.parsing.table_layout import fields_of
from detmap.io.sources import plain_file, reading
from detmap.support.spelling import NOT_FOUND

_INDEX_COLUMN = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")  # as pandas writes its index


class ImageTable(NamedTuple):
    source: str
    image: Keys
    columns: dict[str, Keys]  # the others. An empty cell is None.
    locate: Callable[[int], str]

    def places_in(self, images: Images) -> list[int]:
        places = _places(self.image, images)
        if max(places, default=NOT_FOUND) == NOT_FOUND:
            raise InputError(
                f"{self.source} has none of the ground truth's images; it has "
                f"{show_some(self.image.values, 3) or 'no rows'}.\n"
                "Check that both files cover the same split."
            )
        return places


def _places(keys: Keys, images: Images) -> list[int]:
    """Find each distinct image by its id, or else by its file name."""
    return [max(place, NOT_FOUND) for place in ImageFinder(images).by_keys(keys.values).places]


def read_image_table(given: Any, name: str, images: Images) -> ImageTable:
    """From a CSV or TSV file, a data frame, or a dict of columns."""
    from detmap.io.parsing import table_cells, table_files

    if isinstance(given, str | os.PathLike):
        source = os.fspath(given)
        with reading(Path(given)), plain_file(Path(given)) as plain:
            table, locate = table_files.from_delimited(plain, source, boxes=False)
    else:
        source, (table, locate) = name, table_files.from_frame(given, name)
    header = [name.strip() for name in table.column_names]
    named, lower = fields_of(header, source), [own.lower() for own in header]
    if "id" in lower:
        named.setdefault("image", lower.index("id"))
    keys = [named[field] for field in ("file_name", "image") if field in named]
    if not keys:
        raise InputError(
            f"{source} has no column for the image; it has {show_some(header, 12)}.\n"
            "Name one column image_id or file_name."
        )
    rows, columns = table_cells.as_keys(table, keys, source)
    # As for detections, a file name outranks an id, since two files may number images differently.
    known = (at for at in keys if max(_places(columns[at], images), default=NOT_FOUND) > NOT_FOUND)
    image = columns[next(known, keys[0])]
    others = {
        own: columns[at]
        for at, own in enumerate(header)
        if not _INDEX_COLUMN.fullmatch(own)
        and (at not in keys or (columns[at] is not image and "frame" in own.lower()))
    }
    return ImageTable(source, image, others, lambda row: locate(int(rows[row])))
