"""Many text files of `label number number ...` lines, as columns."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detmap.data import Keys
from detmap.errors import InputError, show
from detmap.io.sources import MAX_PARSED_BYTES, check_size, contents
from detmap.kernels.decimals import PADDING, REFUSED
from detmap.kernels.grouping import Texts
from detmap.kernels.text_lines import scan_lines
from detmap.support import parallel
from detmap.support.dtypes import Array, Bools, Bytes, Floats, Floats2D, Indices, Ints
from detmap.support.spelling import canonical

_NUMBER = re.compile(
    r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE | re.ASCII
)
_SEPARATOR = re.compile(r"\s*;\s*|\s*,\s+|\s+")
_COMMENT = re.compile(r"#(?!N/A|DIV/0!|NAME\?|(NULL|NUM|REF|VALUE)!)")  # and no spreadsheet's error
_TEXT_OF_LINE = re.compile(rb"[^\r\n]*")


@dataclass(frozen=True, eq=False)
class Lines:
    """Every line that holds something, file after file."""

    paths: Sequence[str]
    file: Indices
    label: Keys
    first: Ints  # where the line's numbers start
    count: Indices
    numbers: Floats
    difficult: Bools
    text: Bytes
    offset: Ints  # of the line in `text`
    rewrite: Callable[[bytes], bytes]  # what was done to each file, line for line

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def _are_even(self) -> bool:
        """Whether every line has the same count of numbers, and they lie end to end."""
        each = len(self.numbers) // max(len(self), 1)
        return bool((self.first == each * np.arange(len(self))).all())

    def columns(self, skip: int | Array, width: int) -> Floats2D:
        """`width` numbers per line, after `skip`. Of a line that is too short, nonsense."""
        each = len(self.numbers) // max(len(self), 1)
        if np.ndim(skip) == 0 and skip + width <= each and self._are_even:
            return self.numbers[: each * len(self)].reshape(-1, each)[:, skip : skip + width].copy()
        starts = np.maximum(self.first + skip, 0)
        return np.column_stack([self.numbers.take(starts + k, mode="clip") for k in range(width)])

    def locate(self, row: int) -> str:
        return f"{self.paths[self.file[row]]}, line {self._as_written(row)[0] + 1}"

    def shown(self, row: int) -> str:
        return show(self._as_written(row)[1].decode(errors="replace").strip())

    def _as_written(self, row: int) -> tuple[int, bytes]:
        """A line's place in its file, and its text there."""
        start = self.offset[np.searchsorted(self.file, self.file[row])]
        written = contents(self.paths[self.file[row]]).removeprefix(codecs.BOM_UTF8).splitlines()
        # The file's first kept line anchors the count, since those before it were empty or comments.
        first = self._line(start).strip()
        anchor = next(n for n, line in enumerate(written) if self.rewrite(line).strip() == first)
        place = (
            anchor + len((self.text[start : self.offset[row]].tobytes() + b"|").splitlines()) - 1
        )
        return place, written[place]

    def _line(self, offset: int) -> bytes:
        return line[0] if (line := _TEXT_OF_LINE.match(self.text.data, offset)) else b""


def split_line(line: str) -> tuple[str, list[float], bool] | None:
    """The plain reader, which decides what a line means: its label, numbers and `difficult` mark."""
    line = line.strip().strip(",;").strip()
    if not line or _COMMENT.match(line):
        return None
    words = [word.strip('"') for word in _SEPARATOR.split(line.partition(" #")[0].strip())]
    if len(words) < 5 and line.count(",") >= 4:
        words = [word.strip().strip('"') for word in line.split(",")]
    difficult = len(words) > 1 and words[-1].lower() == "difficult"
    words, end = words[: len(words) - difficult], len(words) - difficult
    # A comma within a number is its decimal mark, unless the line has points as well.
    pointed = any("." in word and _NUMBER.fullmatch(word) for word in words[1:])
    while end > 1 and _NUMBER.fullmatch(words[end - 1]) and not (pointed and "," in words[end - 1]):
        end -= 1
    return " ".join(words[:end]), [float(word.replace(",", ".")) for word in words[end:]], difficult


def read_lines(
    paths: Sequence[str], source: str, rewrite: Callable[[bytes], bytes] = bytes
) -> Lines:
    blocks, ends, size = [], [], 0
    for block in parallel.stream(contents, paths, "reading", ahead=1):
        blocks.append(rewrite(block.removeprefix(codecs.BOM_UTF8)))
        ends.append(size := size + len(blocks[-1]) + 1)
        check_size(source, size, MAX_PARSED_BYTES - 1)
    data = b"\n".join([*blocks, bytes(PADDING)])
    del blocks
    text = np.frombuffer(data, np.uint8)
    most = size // 2 + 1  # untouched pages cost nothing
    spans = np.empty(most, np.int64)
    count = np.empty(most, np.int32)
    numbers = np.empty(size // 2 + 1)
    found = scan_lines(text, size, spans, count, numbers)
    spans, count = spans[:found], count[:found]
    per_file = np.diff(np.searchsorted(spans, np.array(ends, np.int64) << 32), prepend=0)
    file = np.arange(len(paths), dtype=np.int32).repeat(per_file)
    scanned = np.maximum(count, 0)
    first, used = np.cumsum(scanned, dtype=np.int64) - scanned, int(scanned.sum())

    plain = count != REFUSED
    codes = np.zeros(found, np.int32)
    (difficult, kept) = (np.zeros(found, bool), np.ones(found, bool))
    codes[plain], texts = Texts(text, spans[plain]).distinct()
    labels = {piece.decode(): code for code, piece in enumerate(texts.pieces())}
    last_preamble = -1
    for row in np.flatnonzero(~plain).tolist():
        start, length = divmod(int(spans[row]), 1 << 32)
        try:
            line = data[start : start + length].decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{paths[file[row]]} is not UTF-8 text.\nSave it as UTF-8.") from error
        label, values, difficult[row] = split_line(line) or ("", [], False)
        opens_file = row - 1 == last_preamble or row == 0 or file[row - 1] != file[row]
        if not label or (opens_file and not values and _is_header(label)):
            kept[row], last_preamble = False, row if opens_file else last_preamble
            continue
        codes[row] = labels.setdefault(label, len(labels))
        first[row] = used
        count[row] = len(values)
        numbers[used : used + len(values)] = values
        used += len(values)

    spelled = Keys.of([canonical(" ".join(label.split())) for label in labels])
    rows = slice(None) if kept.all() else kept
    label_keys = Keys(spelled.codes[codes[rows]], spelled.values)
    numbers = numbers[: max(used, 1)]
    per_line = file[rows], label_keys, first[rows], count[rows]
    return Lines(paths, *per_line, numbers, difficult[rows], text, spans[rows] >> 32, rewrite)


def _is_header(line: str) -> bool:
    """Column names or a title: words, and no number that could be part of a box."""
    return "\0" not in line and not any(
        _NUMBER.fullmatch(word) for word in re.split(r"[\s,;|]+", line)
    )
