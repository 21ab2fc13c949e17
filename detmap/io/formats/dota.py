"""DOTA's text: a file per image, with lines of four corners, the class, and a mark or a score."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote_from_bytes, unquote

from detmap.io.sources import contents
from detmap.io.spelling import canonical

_GAP, _NUMBER = re.compile(rb"[ \t,;]+"), re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_START = rb"(?<![^\r\n])[ \t]*"
_HEADER = re.compile(
    _START + rb"(?:imagesource|gsd|acquisition dates)[ \t]*:[^\r\n]*", re.IGNORECASE
)
_LINE = re.compile(_START + rb"((?:%b%b){8})([^\s,;][^\r\n]*)" % (_NUMBER.pattern, _GAP.pattern))
_MARKS = {b"true": b"1", b"difficult": b"1", b"false": b"0"}
_FILES_TRIED = 5


def recognises(paths: Sequence[str]) -> bool:
    """Eight numbers and then a word. A class that is a number could be anything."""
    texts = (
        _HEADER.sub(b"", contents(path).removeprefix(codecs.BOM_UTF8)[:2000]) for path in paths
    )
    lines = (_LINE.search(text) for text in islice(filter(bytes.strip, texts), _FILES_TRIED))
    return any(line and re.match(rb"[^\s,;]*[^-+\d\s.,;eE]|\d+-", line[2]) for line in lines)


def with_class_first(text: bytes) -> bytes:
    """Rewrite each line as every other text format has it, with the class as one escaped word."""
    return _LINE.sub(_rewritten, _HEADER.sub(b"", text))


def class_of(word: Any) -> Any:
    return canonical(unquote(word)) if isinstance(word, str) else word


def _rewritten(line: re.Match[bytes]) -> bytes:
    *name, last = _GAP.split(line[2].rstrip(b" \t,;"))
    if not (name and _NUMBER.fullmatch(mark := _MARKS.get(last.lower(), last))):
        name, mark = [*name, last], b""
    if len(name) > 1 and _NUMBER.fullmatch(name[0]):  # more than four corners, or decimal commas
        return b"refused " + _GAP.sub(b" ", line[1]) * 2
    word = quote_from_bytes(b" ".join(name).strip(b'"')).encode()
    return b"%b %b%b" % (word, _GAP.sub(b" ", line[1]), mark)
