"""Sentences and tables as Markdown or LaTeX. Whatever a user named stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from detmap.support.display import Block, Table, printable

_MARKS = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)")
# GitHub acts on these even after a backslash: a mention, an issue's number, an address.
_LINKED = re.compile(r"(?<!\w)@\w|#\d|://|www\.|@[\w-]+\.[A-Za-z]")
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ these would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def as_markdown(verdict: str, blocks: Sequence[Block]) -> str:
    parts = [f"**{_markdown(verdict)}**"]
    for block in blocks:
        if isinstance(block, str):
            parts.append(_markdown(block))
        elif block.rows:
            rule = [":--" if at < block.text_columns else "--:" for at in range(len(block.header))]
            header, *rows = (
                [_markdown(cell, in_table=True) for cell in row]
                for row in (block.header, *block.full_rows())
            )
            parts += [_markdown(block.title)] if block.title else []
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    return "\n\n".join(parts)


def _markdown(text: str, *, in_table: bool = False) -> str:
    def escaped(word: str) -> str:
        if not _LINKED.search(word):
            return _MARKS.sub(r"\\\g<0>", word)
        fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
        word = word.replace("|", r"\|") if in_table else word
        return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"

    text = " ".join(map(escaped, printable(text).strip().split(" ")))
    return text if in_table else re.sub(r"^(\d*)([#+=-]|[.)](?= ))", r"\1\\\2", text)


def as_latex(tables: Sequence[Table]) -> str:
    lines = [r"% needs \usepackage{booktabs}"]
    for table in filter(lambda own: own.rows, tables):
        header, *rows = (
            " & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\"
            for row in (table.header, *table.full_rows())
        )
        sides = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
        lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule", *rows]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).strip()
