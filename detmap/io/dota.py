"""DOTA's text: a file per image, with lines of four corners, the class, and a mark or a score."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from detmap.io.sources import contents

_GAP, _NUMBER = rb"[ \t,;]+", rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_LINE = re.compile(
    rb"(?<![^\r\n])[ \t]*((?:%b%b){8})([^-+\d\s.,;][^\r\n,;]*?)(?=(?:%b%b)?[ \t]*(?![^\r\n]))"
    % (_NUMBER, _GAP, _GAP, _NUMBER)
)
_FILES_TRIED = 20

# Moves each line's class to the front, where every other text format has it.
with_class_first = partial(_LINE.sub, lambda line: line[2] + b" " + line[1].rstrip(b" \t,;"))


def recognises(paths: Sequence[str]) -> bool:
    """Some files hold only a header, so try several."""
    spread = paths[:: len(paths) // _FILES_TRIED + 1]
    return any(
        _LINE.search(contents(path).removeprefix(b"\xef\xbb\xbf"), 0, 2000) for path in spread
    )
