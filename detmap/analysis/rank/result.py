"""What `rank` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import detmap
from detmap.errors import counted
from detmap.scoring.answer import Answer
from detmap.scoring.rows import Bootstrap, OnRequest, Row
from detmap.support import display, export, markup

_NAMED = 5


class RankedRun(Row):
    name: str
    order: int  # as given, from 0
    value: float | None  # None if it is missing from a data set
    interval: list[float] | None
    tied_with_best: bool
    chance_of_best: float | None
    data_sets: OnRequest[dict[str, float | None]]


class DataSetRow(Row):
    name: str
    protocol: str
    metric: str
    bootstrap: Bootstrap


@dataclass(frozen=True, repr=False)
class Leaderboard(Answer):
    """Runs from the best down. docs/ranking.md describes each field."""

    protocol: str
    metric: str
    models: list[RankedRun]
    bootstrap: Bootstrap
    deviations: list[str]
    warnings: list[str]
    data_sets: OnRequest[list[DataSetRow] | None] = None

    def to_frame(self) -> Any:
        """A pandas frame with a row for each run, and a column for each data set."""
        names = ["name", "order", "value", "tied_with_best", "chance_of_best"]
        columns = export.of_rows(self.models, names)
        for end, name in enumerate(["low", "high"]):
            columns[name] = [row.interval and row.interval[end] for row in self.models]
        for own in self.data_sets or []:
            columns[f"on {own.name}"] = [row.data_sets[own.name] for row in self.models]
        return export.as_frame(columns)

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markup.as_markdown(self._sentence(), self._blocks()[1:])

    def to_latex(self) -> str:
        """The table, for a paper."""
        table = self._table()
        return markup.as_latex(
            [table._replace(header=table.header[:-2], rows=[r[:-2] for r in table.rows])]
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each run's figure and interval, in the order given, and return the Axes."""
        return detmap.plots.runs(self, ax)

    def _sentence(self) -> str:
        best, *others = self.models
        if best.value is None:
            return "No run has a figure for every data set, so there is no mean to rank by."
        lead = f"{best.name} has the best {'mean ' * bool(self.data_sets)}{self.metric}, {best.value:.4f}."
        if not (tied := [row.name for row in others if row.tied_with_best]):
            has_rivals = any(row.value is not None for row in others)
            return lead + " It is better than every other by more than chance." * has_rivals
        more = f" and {counted(len(tied) - _NAMED, 'other')}" if len(tied) > _NAMED else ""
        return f"{lead} Chance could explain its lead over {', '.join(tied[:_NAMED])}{more}."

    def _table(self) -> display.Table:
        sets = [own.name for own in self.data_sets or []]
        rows = []
        for row in self.models:
            figures = [*(row.data_sets[name] for name in sets), row.value]
            standing = (
                "best" if row is self.models[0] else "tied" if row.tied_with_best else "worse"
            )
            rows.append(
                [
                    row.name,
                    *("missing" if own is None else display.decimal(own, 4) for own in figures),
                    display.span(row.interval),
                    "-" if row.value is None else standing,
                    "-" if row.chance_of_best is None else f"{row.chance_of_best:.0%}",
                ]
            )
        last = f"Mean {self.metric}" if sets else self.metric
        header = ["Run", *sets, last, "95% interval", "Against the best", "Chance of best"]
        return display.Table(header, rows)

    def _blocks(self) -> list[display.Block]:
        units = "; ".join(f"{own.name}'s {own.bootstrap.units}" for own in self.data_sets or [])
        return [
            self._sentence(),
            self._table(),
            f"Protocol {self.protocol}, with {self.bootstrap.replicates:,} paired resamples of "
            f"{units or f'the {self.bootstrap.units}'}. Ties allow for the choice among all the runs.",
            *self._deviation_lines(),
        ]
