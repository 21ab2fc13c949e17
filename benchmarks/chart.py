"""The speed chart: a panel per workload, a bar per tool."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def draw(report: dict[str, Any], path: Path) -> None:
    # The variants of a workload would only repeat its panel.
    workloads = {name: tools for name, tools in report["workloads"].items() if "-" not in name}
    figure = Figure(figsize=(2 + 2.6 * len(workloads), 2.6), layout="constrained")
    panels = figure.subplots(1, len(workloads), sharey=True, squeeze=False)[0]
    for axes, (name, tools) in zip(panels, workloads.items(), strict=True):
        seconds = [row.get("seconds", 0) for row in tools.values()]
        colours = ["#0072b2" if tool.startswith("detmap") else "#b0b7bf" for tool in tools]
        bars = axes.barh(list(tools), seconds, color=colours)
        axes.bar_label(bars, [f"{s:.2f} s" if s else "fails" for s in seconds], padding=3)
        axes.set(xlim=(0, max(seconds) * 1.35), xticks=[])
        axes.set_title(name, loc="left", fontsize="medium")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    panels[0].invert_yaxis()
    figure.suptitle("Files to stats, whole process (shorter is better)", x=0.01, ha="left")
    figure.supxlabel(report["machine"], fontsize="small", color="#555555")
    figure.savefig(path, dpi=130)
