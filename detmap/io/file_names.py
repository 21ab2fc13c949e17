"""Finding an image by its file's name. docs/formats.md gives the rules in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from detmap.support.spelling import NOT_FOUND, Lookup, canonical, stem, without_extension

AMBIGUOUS = -2
Parts = tuple[Any, ...]


def _parts(name: str) -> Parts:
    return tuple(part for part in without_extension(name).split("/") if part not in ("", "."))


def _loose(name: str) -> Parts:
    """With no case, and no zeros before a number."""
    return tuple(canonical(part.casefold()) for part in _parts(name))


def _extension(name: str) -> str:
    """Empty where it does not say which image is meant, as on a file of labels."""
    extension = name.strip()[len(without_extension(name)) :].lower()
    return "" if extension in (".txt", ".xml", ".json") else extension


class FileNames:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._same = Lookup(names, without_extension)

    def __call__(self, name: Any) -> int:
        """The one file that a name fits, or NOT_FOUND, or AMBIGUOUS."""
        if name is None or (place := self._same(str(name))) != NOT_FOUND:
            return NOT_FOUND if name is None else place
        fitting = self.fitting(str(name))
        return AMBIGUOUS if len(fitting) > 1 else fitting[0] if fitting else NOT_FOUND

    def fitting(self, name: str) -> list[int]:
        """The files whose path ends as this one does. Folders that differ never fit."""
        parts, (whole, tails, flattened) = _loose(name), self._indexes
        longest = next(filter(None, (whole.get(parts[at:]) for at in range(1, len(parts)))), None)
        found = whole.get(parts) or tails.get(parts) or longest or flattened.get(stem(name), [])
        for spelled in stem, _extension:
            if len(found) > 1 and len(found) < 100:
                found = [at for at in found if spelled(self.names[at]) == spelled(name)] or found
        return found

    def each(self, names: Sequence[Any]) -> tuple[list[int], dict[str, str]]:
        """Find all of one source's names, so that no two of them get one file.

        Also give the folders that were taken for others, as when a data set has been moved.
        """
        places = list(map(self, names))
        moved = self._follow_moves(names, places) if NOT_FOUND in places else {}
        if len(set(places)) < len(places):
            self._keep_apart(names, places)
        return places, moved

    @cached_property
    def _indexes(self) -> tuple[dict[Any, list[int]], ...]:
        indexes = whole, tails, flattened = tuple(
            defaultdict[Any, list[int]](list) for _ in range(3)
        )
        for place, name in enumerate(self.names):
            parts = _loose(name)
            whole[parts].append(place)
            for at in range(1, len(parts)):
                tails[parts[at:]].append(place)
                # ultralytics saves its predictions for cam1/f.jpg as cam1_f.txt.
                flattened["_".join(_parts(name)[at - 1 :])].append(place)
        return indexes

    def _follow_moves(self, names: Sequence[Any], places: list[int]) -> dict[str, str]:
        """One folder stands for another if it alone holds that one's file names."""
        candidates: dict[int, tuple[Parts, Parts, int]] = {}
        sources, targets = defaultdict(set), defaultdict(set)
        for at, (name, place) in enumerate(zip(names, places, strict=True)):
            parts = _parts(str(name))
            for start in range(1, len(parts)) if place == NOT_FOUND and name else ():
                if (place := self("/".join(parts[start:]))) != NOT_FOUND:
                    break
            if place >= 0:
                ours, theirs = parts[:-1], _parts(self.names[place])[:-1]
                sources[theirs].add(ours)
                targets[ours].add(theirs)
                candidates[at] = ours, theirs, place
        known = {parts[at:-1] for parts in map(_parts, self.names) for at in range(len(parts))}
        moved = {}
        for at, (ours, theirs, place) in candidates.items():
            alone = len(sources[theirs]) == len(targets[ours]) == 1 and ours not in known
            if alone and places[at] == NOT_FOUND:
                places[at], moved["/".join(ours)] = place, "/".join(theirs)
        return moved

    def _keep_apart(self, names: Sequence[Any], places: list[int]) -> None:
        claims = defaultdict(list)
        for at, place in enumerate(places):
            claims[place].append(at)
        for place, rivals in claims.items():
            if place < 0 or len(rivals) == 1 or _one_file([str(names[at]) for at in rivals]):
                continue
            others = [at for at in rivals if not _one_file([str(names[at]), self.names[place]])]
            for at in others:
                places[at] = NOT_FOUND if len(others) < len(rivals) else AMBIGUOUS


def _one_file(names: list[str]) -> bool:
    return len(set(map(_parts, names))) == 1 and len(set(map(_extension, names)) - {""}) <= 1
