"""DOTA's text: a file per image, with lines of four corners, the class, and a mark or a score."""

from __future__ import annotations

import codecs
import re
from itertools import islice
from typing import Any
from urllib.parse import quote_from_bytes, unquote

import numpy as np

from detmap.data import Keys
from detmap.io.formats import devkit, line_records
from detmap.io.formats.source import Source
from detmap.io.parsing.text_lines import read_lines
from detmap.io.records import Records
from detmap.io.sources import contents
from detmap.support.spelling import canonical

_GAP, _NUMBER = re.compile(rb"[ \t,;]+"), re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_START = rb"(?<![^\r\n])[ \t]*"
_HEADER = re.compile(
    _START + rb"(?:imagesource|gsd|acquisition dates)[ \t]*:[^\r\n]*", re.IGNORECASE
)
_LINE = re.compile(_START + rb"((?:%b%b){8})([^\s,;][^\r\n]*)" % (_NUMBER.pattern, _GAP.pattern))
_MARKS = {b"true": b"1", b"difficult": b"1", b"false": b"0"}
_FILES_TRIED = 5


def recognises(source: Source) -> bool:
    """Eight numbers and then a word. A class that is a number could be anything."""
    starts = (contents(path).removeprefix(codecs.BOM_UTF8)[:2000] for path in source.paths)
    texts = (_HEADER.sub(b"", start) for start in starts) if source.is_folder else iter([b""])
    lines = (_LINE.search(text) for text in islice(filter(bytes.strip, texts), _FILES_TRIED))
    return any(line and re.match(rb"[^\s,;]*[^-+\d\s.,;eE]|\d+-", line[2]) for line in lines)


def read(source: Source) -> Records:
    if source.truth is not None and (not source.is_folder or devkit.recognises(source)):
        return devkit.read(source)
    lines, scored = (
        read_lines(source.paths, source.name, _with_class_first),
        source.role == "detection",
    )
    sound = (lines.count == 9) | ((lines.count == 8) & (not scored))
    records, last = line_records.of_corners(source, lines, 0, sound), lines.columns(8, 1)[:, 0]
    records.label = Keys(lines.label.codes, list(map(_class_of, lines.label.values)))
    if scored:
        records.numbers["score"] = last
    else:  # tools that cut images into tiles write 2 for an object that is cut off
        records.numbers["difficult"] = np.where(lines.count == 9, np.where(last > 0, 1, last), 0)
    layout = f"{line_records.CORNERS} class " + ("score" if scored else "difficult")
    line_records.refuse_lines(records, lines, ~sound, layout)
    return line_records.with_file_per_image(records, source)


def _with_class_first(text: bytes) -> bytes:
    """Rewrite each line as every other text format has it, with the class as one escaped word."""
    return _LINE.sub(_rewritten, _HEADER.sub(b"", text))


def _class_of(word: Any) -> Any:
    return canonical(unquote(word)) if isinstance(word, str) else word


def _rewritten(line: re.Match[bytes]) -> bytes:
    *name, last = _GAP.split(line[2].rstrip(b" \t,;"))
    if not (name and _NUMBER.fullmatch(mark := _MARKS.get(last.lower(), last))):
        name, mark = [*name, last], b""
    if len(name) > 1 and _NUMBER.fullmatch(name[0]):  # more than four corners, or decimal commas
        return b"refused " + _GAP.sub(b" ", line[1]) * 2
    word = quote_from_bytes(b" ".join(name).strip(b'"')).encode()
    return b"%b %b%b" % (word, _GAP.sub(b" ", line[1]), mark)
