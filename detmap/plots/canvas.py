"""What all plots share: the axes, the legend, and users' names in a font that has their letters."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from detmap.errors import announce, import_extra, show
from detmap.support.display import printable, shortened
from detmap.support.dtypes import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text


Model = TypeVar("Model")
_MOST_CLASSES_NAMED = 8
_UNIT = (-0.01, 1.01)


def axes_or_new(ax: Axes | None) -> Axes:
    return import_extra("matplotlib.pyplot", "plot").subplots()[1] if ax is None else ax


def by_name(models: Model | Mapping[str, Model]) -> Mapping[str, Model]:
    return models if isinstance(models, Mapping) else {"": models}


def legend_entry(name: object, figure: str) -> str:
    [text] = shortened([printable(str(name))], 32)
    return f"{text}: {figure}" if text else figure


def as_written(texts: Sequence[Text]) -> None:
    """Keep users' names from being read as mathematics, and add fonts for the letters in them."""
    fonts = import_extra("matplotlib.font_manager", "plot")
    lacking = {letter for text in texts for letter in text.get_text() if not letter.isascii()}
    families = list(texts[0].get_fontfamily()) if texts else []
    usual = [fonts.findfont(text.get_fontproperties()) for text in texts[:1]]
    # matplotlib's Last Resort font has a placeholder for every letter.
    others = (f for f in fonts.fontManager.ttflist if not f.name.startswith("Last Resort"))
    upright = sorted((f.name, f.fname) for f in others if (f.style, f.weight) == ("normal", 400))
    for family, path in [*((None, path) for path in usual), *upright]:
        if lacking and os.path.exists(path):
            known = set(map(chr, fonts.get_font(path).get_charmap())) & lacking
            families += [family] if known and family else []
            lacking -= known
    for text in texts:
        text.set(parse_math=False, fontfamily=families)
    if lacking:
        announce(
            [
                f"no font that matplotlib knows has the letter {show(min(lacking))}, so the plot shows a "
                "box in its place. Install one, such as Noto Sans CJK, and delete matplotlib's font cache."
            ]
        )


class Plot:
    def __init__(self, ax: Axes | None, title: str, across: str, up: str) -> None:
        self.ax = axes_or_new(ax)
        self.ax.set(title=title, xlabel=across, ylabel=up, xlim=_UNIT, ylim=_UNIT)
        self.ax.grid(True, color="#e5e5e5")
        self.ax.set_axisbelow(True)

    def line(self, x: Array, y: Array, label: str, **style: Any) -> None:
        # A legend skips labels that start with an underscore.
        self.ax.plot(x, y, label=f"\u200b{label}" if label.startswith("_") else label, **style)

    def classes(self, x: Array, rows: Array, labels: list[str]) -> None:
        if len(labels) > _MOST_CLASSES_NAMED:
            lines = self.ax.plot(x, rows.T, color="#7f8c9a", alpha=0.3, linewidth=0.6)
            lines[0].set_label(f"each of {len(labels):,} classes")
        else:
            for row, label in zip(rows, labels, strict=True):
                self.line(x, row, label, linewidth=1.3)

    def target(self, *bounds: tuple[float | None, float | None]) -> None:
        if all(bound is None for pair in bounds for bound in pair):
            return
        x, y = (
            [edge if bound is None else bound for bound, edge in zip(pair, edges, strict=True)]
            for pair, edges in zip(bounds, (self.ax.get_xlim(), self.ax.get_ylim()), strict=True)
        )
        self.ax.fill_between(
            x, y[0], y[1], color="#009e73", alpha=0.15, linewidth=0, label="target"
        )

    def finish(self, corner: Any) -> Axes:
        as_written(self.ax.legend(loc=corner, fontsize="small", framealpha=0.9).get_texts())
        return self.ax
