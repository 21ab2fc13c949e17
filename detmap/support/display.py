"""Laying out sentences and tables, for a terminal or a notebook."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    text_columns: int = 1  # these come first, and are aligned left

    def with_column(self, name: str, cells: Sequence[str]) -> Table:
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return self._replace(header=[*self.header, name], rows=rows)

    def full_rows(self) -> list[list[str]]:
        """A row may leave out its last cells."""
        return [[*row, *[""] * (len(self.header) - len(row))] for row in self.rows]


Block = str | Table


def decimal(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def span(interval: Sequence[float] | None, style: str = ".3f") -> str:
    return "-" if interval is None else f"{interval[0]:{style}} to {interval[1]:{style}}"


def shortened(names: Sequence[str], most: int) -> list[str]:
    """Cut long names, and keep the part in which one differs from those that would look the same."""
    half = (most - 1) // 2
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        cut = name if len(name) <= most else f"{name[:half]}…{name[-half:]}"
        alike.setdefault(cut, []).append(name)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        start = max(len(commonprefix(group)) - 3, 0)  # noqa: RUF071 (these are not paths)
        parts = [f"{name[:4]}…{name[start : start + most - 6]}…" for name in group]
        if len(set(parts)) < len(parts):
            parts = [f"{cut} ({number})" for number in range(1, len(group) + 1)]
        short |= zip(group, parts if len(group) > 1 else [cut], strict=True)
    return [short[name] for name in names]


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, str):
            lines.append(printable(block))
        elif block.rows:
            lines += ["", *_lines(block), ""]
    return "\n".join(lines).replace("\n\n\n", "\n\n").strip("\n")


def _lines(table: Table) -> list[str]:
    rows = [list(map(printable, row)) for row in (table.header, *table.full_rows())]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [printable(table.title)] if table.title else []
    for row in rows:
        cells = [
            (cell, " " * (width - _width(cell))) for cell, width in zip(row, widths, strict=True)
        ]
        aligned = (
            c + gap if at < table.text_columns else gap + c for at, (c, gap) in enumerate(cells)
        )
        lines.append("  ".join(aligned).rstrip())
    return lines


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text
    )


def as_html(blocks: Sequence[Block]) -> str:
    from html import escape

    def row(table: Table, cells: Sequence[str], tag: str) -> str:
        sides = ("left" if at < table.text_columns else "right" for at in range(len(cells)))
        tags = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(tags)}</tr>"

    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(f'<p style="white-space:pre-wrap;margin:0">{escape(block)}</p>')
        elif block.rows:
            body = "".join(row(block, cells, "td") for cells in block.full_rows())
            parts.append(f"<p>{escape(block.title)}</p>" if block.title else "")
            parts.append(
                f"<table><thead>{row(block, block.header, 'th')}</thead><tbody>{body}</tbody></table>"
            )
    # These classes keep a notebook from typesetting a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
