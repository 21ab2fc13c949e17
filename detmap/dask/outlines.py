"""A few rows of each piece, from which the ordinary join decides what it would from all of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io.join.labels import Labels
from detmap.io.join.sizes import stated_sizes
from detmap.io.options import InputOptions
from detmap.io.records import Records
from detmap.support.dtypes import Array, Indices, Ints

_SAMPLE_ROWS = 2000
_KEYS = "image", "label", "file_name", "group"


class Outline(NamedTuple):
    """Its first rows stand for the ways in which the piece names an image, by number."""

    records: Records
    counts: Ints  # the piece's rows that name an image in each way
    labels: Labels
    rows: int

    @classmethod
    def of(cls, piece: Records, options: InputOptions, mask_sizes: bool = False) -> Outline:
        naming = image_naming(piece)
        sample = np.arange(0, len(piece), len(piece) // _SAMPLE_ROWS + 1)
        firsts = [_firsts(naming), *([_firsts(piece.label.codes)] * (piece.role == "annotation"))]
        rows = np.concatenate([*firsts, sample])
        keys: dict[str, Any] = {
            name: own and Keys(own.codes[rows], own.values)
            for name in _KEYS
            for own in [getattr(piece, name)]
        }
        records = replace(
            piece,
            **keys,
            boxes=piece.boxes[rows],
            numbers={name: column[rows] for name, column in piece.numbers.items()},
            unscored_area=None if piece.unscored_area is None else piece.unscored_area[rows],
            sizes=stated_sizes(piece, mask_sizes) if piece.role == "detection" else {},
            ids=None,
            label_names=None,
            outlines=None,
            fields=None,
            faults=[],
            warnings=[],
            deviations=[],
            notices=[],
            locator=None,
        )
        return cls(records, np.bincount(naming), Labels.of(piece, options), len(piece))


def image_naming(piece: Records) -> Indices:
    """Number the distinct ways in which the rows name an image."""
    columns = [keys for keys in (piece.image, piece.file_name, piece.group) if keys is not None]
    codes = Keys.of_rows(*columns).codes if len(columns) > 1 else piece.image.codes
    is_used = np.bincount(codes) > 0
    return codes if is_used.all() else (np.cumsum(is_used, dtype=np.int32) - np.int32(1))[codes]


def _firsts(codes: Indices) -> Array:
    firsts = np.full(codes.max(initial=-1) + 1, -1)
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    return firsts[firsts >= 0]


def joined(outlines: Sequence[Outline], source: str) -> Records:
    """As if the pieces' outlines were one source."""
    every = [outline.records for outline in outlines]
    parts = [part for part in every if len(part)] or every[:1]
    if len({(p.box_format, p.normalized, p.file_name is None, p.group is None) for p in parts}) > 1:
        raise InputError(
            f"the parts of {source} give their boxes in different formats, or their images in "
            "different ways.\nGive them one schema."
        )

    def column(own: Iterable[Array | None]) -> Array:
        pairs = zip(own, parts, strict=True)
        return np.concatenate([np.full(len(p), np.nan) if c is None else c for c, p in pairs])

    keys: dict[str, Any] = {name: _keys([getattr(part, name) for part in parts]) for name in _KEYS}
    names = dict.fromkeys(name for part in parts for name in part.numbers)
    is_truth = parts[0].role == "annotation"
    return replace(
        parts[0],
        source=source,
        **keys,
        boxes=np.concatenate([part.boxes for part in parts]),
        numbers={name: column(part.numbers.get(name) for part in parts) for name in names},
        unscored_area=column(part.unscored_area for part in parts),
        sizes={key: size for part in parts for key, size in part.sizes.items()},
        images=_entries([part.images for part in every], "file_name", source),
        categories=_entries([p.categories for p in every], "name", source) if is_truth else None,
    )


def _keys(parts: list[Keys | None]) -> Keys | None:
    known = [part for part in parts if part is not None]
    if not known:
        return None
    values = Keys.of([value for part in known for value in part.values])
    starts = np.cumsum([0, *(len(part.values) for part in known)])
    codes = [values.codes[start + part.codes] for start, part in zip(starts, known, strict=False)]
    return Keys(np.concatenate(codes), values.values)


def _entries(lists: list[Any], name: str, source: str) -> list[dict[str, Any]] | None:
    entries: dict[Any, dict[str, Any]] = {}
    for entry in (entry for own in lists for entry in own or ()):
        known = entries.setdefault(entry["id"], entry)
        if known != entry:
            if len({known.get(name), entry.get(name)} - {None}) > 1:
                raise InputError(
                    f"in {source}, the id {show(entry['id'])} has the {name} {show(known[name])} "
                    f"and also {show(entry[name])}.\nGive each its own id."
                )
            entries[entry["id"]] = entry | {k: v for k, v in known.items() if v is not None}
    return list(entries.values()) or None
