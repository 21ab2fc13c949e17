"""Tables that say something about images, not about boxes."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from detmap.data import Images
from detmap.errors import InputError, import_extra, show_some
from detmap.io.lookup import NOT_FOUND, Lookup
from detmap.io.records import Keys
from detmap.io.sources import plain_file, reading
from detmap.io.table_layout import fields_of


class ImageTable(NamedTuple):
    source: str
    image: Keys
    columns: dict[str, Keys]  # the others. An empty cell is None.
    locate: Callable[[int], str]

    def places_in(self, images: Images) -> list[int]:
        """Find each distinct image by its id, or else by its file name."""
        by_id = Lookup.of_ids(images.ids).each(self.image.values)
        names = zip(images.file_names, images.ids, strict=True)
        by_name = Lookup.of_files([name or key for name, key in names]).each(self.image.values)
        places = by_name if by_name.count(NOT_FOUND) < by_id.count(NOT_FOUND) else by_id
        if max(places, default=NOT_FOUND) == NOT_FOUND:
            raise InputError(
                f"{self.source} has none of the ground truth's images; it has "
                f"{show_some(self.image.values, 3) or 'no rows'}.\n"
                "Check that both files cover the same split."
            )
        return places


def read_image_table(given: Any, name: str) -> ImageTable:
    """From a CSV or TSV file, a data frame, or a dict of columns."""
    import_extra("pyarrow", "tables")
    from detmap.io import table_files, table_records

    if isinstance(given, str | os.PathLike):
        source = os.fspath(given)
        with reading(Path(given)), plain_file(Path(given)) as plain:
            table, locate = table_files.from_delimited(plain, source, boxes=False)
    else:
        source, (table, locate) = name, table_files.from_frame(given, name)
    header = [name.strip() for name in table.column_names]
    fields = fields_of(header, source)
    image_at = fields.get("image", fields.get("file_name"))
    if image_at is None:
        raise InputError(
            f"{source} has no column for the image; it has {show_some(header, 12)}.\n"
            "Name one column image_id or file_name."
        )
    rows, columns = table_records.as_keys(table, image_at, source)
    others = {
        name: keys
        for at, (name, keys) in enumerate(zip(header, columns, strict=True))
        if at != image_at and name
    }
    return ImageTable(source, columns[image_at], others, lambda row: locate(int(rows[row])))
