"""How `eval`, `diff` and `rank` print: as text, JSON, Markdown or LaTeX."""

from __future__ import annotations

from typing import Any, NamedTuple

import click

from detmap.cli.base import emit
from detmap.cli.options import as_json, together

style_options = together(
    as_json,
    click.option("--markdown", is_flag=True, help="Print a summary for a pull request."),
    click.option("--latex", is_flag=True, help="Print a table for a paper."),
)


class Style(NamedTuple):
    as_json: bool
    markdown: bool
    latex: bool

    @classmethod
    def taken_from(cls, settings: dict[str, Any]) -> Style:
        style = cls(*map(settings.pop, cls._fields))
        if sum(style) > 1:
            raise click.UsageError("Pass only one of --json, --markdown and --latex.")
        return style

    def show(self, answer: Any, verdict: str | None = None, **fields: Any) -> None:
        """`verdict` is that of a check, and `fields` are added to the JSON."""
        if self.markdown:
            click.echo(answer.to_markdown(verdict) if verdict else answer.to_markdown())
        elif self.latex:
            click.echo(answer.to_latex())
        else:
            emit(self.as_json, answer.to_dict() | fields, answer.__str__)
