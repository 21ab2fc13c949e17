"""Finding an image or a class however its id or name is spelled."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

NOT_FOUND = -1
_WHOLE_NUMBER = re.compile(r"\s*([+-]?\d{1,100})(?:\.0*)?\s*", re.ASCII)
_IMAGE_KINDS = "jpg jpeg png bmp tif tiff webp gif avif jp2 mpo pfm ppm pgm"
IMAGE_SUFFIXES = tuple(f".{kind}" for kind in _IMAGE_KINDS.split())
_SUFFIXES = {*IMAGE_SUFFIXES, ".heic", ".dng", ".dcm", ".npy", ".txt", ".xml", ".json"}


def canonical(value: Any) -> Any:
    """Spell "000012", "12.0" and 12 alike."""
    if not isinstance(value, str):
        return value
    whole = None if value[:1].isalpha() else _WHOLE_NUMBER.fullmatch(value)
    return int(whole[1]) if whole else value.strip()


def without_extension(file_name: Any) -> str:
    name = str(file_name).strip().replace("\\", "/")
    dot = name.rfind(".")
    return name[:dot] if name[dot:].lower() in _SUFFIXES else name


def stem(file_name: Any) -> str:
    return without_extension(file_name).rpartition("/")[2]


def folded(name: Any) -> str:
    """Spell "Safety_Cone" and "safety cone" alike. Not "A" and "a", which may be two letters."""
    spaced = " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split())
    return spaced.casefold().removesuffix(".") if len(spaced) > 2 else spaced


class Lookup:
    """Positions by value, trying ever looser spellings. A spelling two values share finds none."""

    def __init__(self, values: Sequence[Any], *spellings: Callable[[Any], Hashable]) -> None:
        self._values, self._spellings = values, spellings
        self._exact = _positions(values)
        self._loose: dict[object, dict[Hashable, int]] = {}

    @classmethod
    def of_ids(cls, ids: Sequence[Any]) -> Lookup:
        return cls(ids, canonical)

    @classmethod
    def of_names(cls, names: Sequence[Any]) -> Lookup:
        return cls(names, folded, _unhyphenated)

    def _positions_by(self, spell: Callable[[Any], Hashable]) -> dict[Hashable, int]:
        if spell not in self._loose:
            self._loose[spell] = _positions(
                [None if value is None else spell(value) for value in self._values]
            )
        return self._loose[spell]

    def each(self, values: Sequence[Any]) -> list[int]:
        if None not in self._exact:
            with suppress(KeyError):
                return list(map(self._exact.__getitem__, values))
        if self._spellings == (canonical,) and set(map(type, [*values, *self._exact])) <= {int}:
            return [self._exact.get(value, NOT_FOUND) for value in values]
        return list(map(self, values))

    def __call__(self, value: Any) -> int:
        if value is None:
            return NOT_FOUND
        if value in self._exact:
            return self._exact[value]
        for spell in self._spellings:
            if (spelled := spell(value)) in (positions := self._positions_by(spell)):
                return positions[spelled]
        return NOT_FOUND


def _unhyphenated(name: Any) -> str:
    """ultralytics writes the space in a name as a hyphen, in its files for DOTA."""
    return folded(str(name).replace("-", " "))


def _positions(values: Sequence[Any]) -> dict[Hashable, int]:
    positions = dict(zip(values, range(len(values)), strict=True))
    if len(positions) < len(values):
        for place, value in enumerate(values):
            if positions[value] != place:
                positions[value] = NOT_FOUND
    return positions


def natural_key(text: str) -> list[tuple[int, str]]:
    """For sorting, with 10 after 9."""
    parts = re.split("0*([0-9]+)", text)
    return [(len(part) * (at % 2), part) for at, part in enumerate(parts)]
