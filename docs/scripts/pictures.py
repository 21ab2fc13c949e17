"""Draw the pictures in the docs, from the warehouse sample. It needs the `test` extra and Chromium."""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import detmap
from detmap import plots
from detmap.compat import mask

DOCS = Path(__file__).resolve().parent.parent
SAMPLE = DOCS.parent / "fixtures/warehouse"
FILES = SAMPLE / "gt.json", SAMPLE / "dt.json"
BLUE, ORANGE, GREY = "#0067a5", "#d55e00", "#7f8c9a"

sys.path.append(str(DOCS.parent / "tests/helpers"))
from browser import chromium, show  # noqa: E402


def iou() -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(8, 2.7), layout="constrained")
    label = np.array([1.0, 1, 6, 6])
    for ax, shift in zip(panels, (0.3, 1, 2.2), strict=True):
        detection = label + np.array([shift, shift, 0, 0])
        ax.add_patch(
            Rectangle(
                detection[:2], *label[2:] - shift, color=GREY, alpha=0.35, lw=0, label="shared area"
            )
        )
        for box, name, colour, line in (
            (label, "label", BLUE, "--"),
            (detection, "detection", ORANGE, "-"),
        ):
            ax.add_patch(
                Rectangle(box[:2], *box[2:], fill=False, color=colour, ls=line, lw=2, label=name)
            )
        overlap = mask.iou(detection[None], label[None], [0]).item()
        ax.set(xlim=(0.5, 9.5), ylim=(9.5, 0.5), aspect=1, title=f"IoU {overlap:.2f}")
        ax.set_axis_off()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def envelope() -> Figure:
    """The eight detections of concepts.md."""
    found = np.cumsum([1, 1, 0, 1, 0, 0, 1, 0])
    precision, recall = found / np.arange(1, 9), found / 5
    grid = np.arange(101) / 100
    heights = np.array([precision[recall >= at].max(initial=0) for at in grid])
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    ax.fill_between(
        grid,
        heights,
        step="pre",
        color=BLUE,
        alpha=0.12,
        label=f"the area under the envelope: AP {heights.mean():.3f}",
    )
    ax.plot(
        grid,
        heights,
        color=BLUE,
        drawstyle="steps-pre",
        lw=1,
        marker=".",
        ms=4,
        label="the envelope, read at 101 recalls",
    )
    ax.plot(
        recall,
        precision,
        color=ORANGE,
        marker="o",
        ls="--",
        label="the curve: a point for each detection",
    )
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(-0.01, 1.01), ylim=(-0.02, 1.05))
    ax.legend(loc="lower left")
    return figure


def mean_ap() -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    result = detmap.evaluate(*FILES)
    plots.precision_recall(result, left)
    plots.ap_by_iou(result, right)
    return figure


def f1() -> Figure:
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    plots.by_confidence(detmap.evaluate(*FILES), ax)
    return figure


def four_plots() -> Figure:
    figure, panels = plt.subplots(2, 2, figsize=(10, 7.4), layout="constrained")
    result = detmap.evaluate(*FILES, classes=["person", "pallet", "crate"])
    plots.precision_recall(result, panels[0, 0], min_precision=0.85, min_recall=0.7)
    plots.by_confidence(result, panels[0, 1])
    plots.froc(result, panels[1, 0], min_recall=0.7, max_fp_per_image=0.5)
    plots.ap_by_iou(result, panels[1, 1])
    return figure


def screenshots() -> None:
    with (
        chromium() as driver,
        detmap.view(*FILES, images=SAMPLE / "images") as viewer,
        tempfile.TemporaryDirectory() as folder,
    ):
        detmap.report(
            *FILES, SAMPLE / "retrained.json", out=(report := Path(folder, "report.html"))
        )
        for name, address, height in (
            ("viewer", viewer.url + "#show=boxes&outcome=error", 680),
            ("report", report, 900),
        ):
            show(driver, address, 1340, height)
            time.sleep(3)
            driver.save_screenshot(DOCS / f"{name}.png")


if __name__ == "__main__":
    drawings = {"iou": iou, "envelope": envelope, "map": mean_ap, "f1": f1, "plots": four_plots}
    for name, draw in drawings.items():
        draw().savefig(DOCS / f"{name}.png", dpi=100)
    screenshots()
