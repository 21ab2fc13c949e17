"""What `eval` and `merge` do with a result: print it, write it, and gate on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from detmap.cli.base import CHECK_FAILED, say
from detmap.cli.options import bootstrap, confidence, many, slices, together
from detmap.cli.results.styles import Style, style_options
from detmap.errors import import_extra

if TYPE_CHECKING:
    from detmap.scoring.result import Result

options = together(
    confidence,
    bootstrap(None),
    slices,
    many(
        "--counts-by",
        str,
        "NAME",
        "Add precision and recall by size, subset, folder or an attribute.",
    ),
    style_options,
    click.option("--csv", metavar="FILE", help="Write the per-class table."),
    click.option("--plots", metavar="DIR", help="Write the curves as PNG files."),
    click.option("--save-matches", metavar="FILE", help="Save the matches, for detmap merge."),
    click.option(
        "--fail-under",
        multiple=True,
        metavar="[METRIC[:PART]=]X",
        help="Exit 1 if AP, or the named metric, is below X. A PART is a class, or a slice as "
        "attribute=value. May be repeated.",
    ),
    click.option(
        "--fail-over",
        multiple=True,
        metavar="[METRIC[:PART]=]X",
        help="Exit 1 if MR, or the named metric, is above X. May be repeated.",
    ),
)


class Output:
    def __init__(self, settings: dict[str, Any]) -> None:
        """Take its own options out of `settings`, and check them before any slow work."""
        self.style = Style.taken_from(settings)
        self.csv = settings.pop("csv")
        self.plots = settings.pop("plots")
        self.gates = []
        for side in "under", "over":
            for text in settings.pop(f"fail_{side}"):
                from detmap.cli.results.gates import Gate

                self.gates.append(Gate.of(side, text))
        if self.plots:
            import_extra("matplotlib", "plot")

    def deliver(self, result: Result) -> None:
        failures = [failure for gate in self.gates if (failure := gate.failure(result))]
        if self.csv:
            result.to_csv(self.csv)
        if self.plots:
            from detmap.plots import save_all

            save_all(result, self.plots)
        verdict = f"Failed: {' '.join(failures)}" if failures else "Passed every check."
        self.style.show(result, verdict if self.gates else None)
        for failure in failures:
            say("failed", failure)
        if failures:
            raise click.exceptions.Exit(CHECK_FAILED)
