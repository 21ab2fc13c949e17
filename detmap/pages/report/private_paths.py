"""A report is made to be sent, so it names files and never the folders that they are in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]|[a-z][a-z0-9]+://")
_FOLDER = re.compile(r".*[/\\]", re.DOTALL)
_SEPARATOR = re.compile(r"[/\\]")


class PrivateFolders:
    def __init__(self, read: Iterable[str], image_names: Sequence[str]) -> None:
        """`read` are the run's files, and `image_names` are as the ground truth has them."""
        absolute = [name for name in image_names if _ABSOLUTE.match(name)]
        folders = {_folder_of(path) for path in read if _ABSOLUTE.match(path)}
        prefixes = set().union(*map(_with_those_above, folders | _needless_folders(absolute)))
        # An error quotes a name, which doubles each backslash.
        prefixes |= {prefix.replace("\\", "\\\\") for prefix in prefixes}
        longest_first = sorted(prefixes - {"/", "\\"}, key=len, reverse=True)
        self._pattern = re.compile(
            rf"(?<![\w/\\.+])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"
        )

    def hidden(self, value: Any) -> Any:
        """Markup is ours, and the values in it have passed through here."""
        if isinstance(value, str):
            return value if isinstance(value, Markup) else self._pattern.sub("", value)
        if isinstance(value, dict):
            return {key: self.hidden(inner) for key, inner in value.items()}
        if isinstance(value, list) and value and not isinstance(value[0], float | int):
            return list(map(self.hidden, value))
        return value

    def as_json(self, value: Any, **options: Any) -> str:
        return json.dumps(self.hidden(value), **options)


def _folder_of(path: str) -> str:
    folder = _FOLDER.match(path)
    return folder[0] if folder else ""


def _with_those_above(folder: str) -> set[str]:
    return {folder[: separator.end()] for separator in _SEPARATOR.finditer(folder)}


def _needless_folders(names: Sequence[str]) -> set[str]:
    """All but the fewest folders that tell the images apart."""
    starts = [[0, *(found.end() for found in _SEPARATOR.finditer(name))] for name in names]
    cuts = [0] * len(names)
    for kept in range(1, max(map(len, starts), default=0)):
        cuts = [own[-min(kept, len(own))] for own in starts]
        if len({name[cut:] for name, cut in zip(names, cuts, strict=True)}) == len(set(names)):
            break
    return {name[:cut] for name, cut in zip(names, cuts, strict=True)}
