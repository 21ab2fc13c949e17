"""`COCO.showAnns`."""

from __future__ import annotations

from typing import Any

import numpy as np

from detmap.errors import import_extra


def show_annotation(coco: Any, ann: dict[str, Any], colour: str, with_box: bool) -> None:
    if "caption" in ann:
        print(ann["caption"])
        return
    pyplot, colours = (import_extra(f"matplotlib.{name}", "plot") for name in ("pyplot", "colors"))
    axes, shape = pyplot.gca(), ann.get("segmentation") or []
    axes.set_autoscale_on(False)
    if isinstance(shape, dict):
        axes.imshow(coco.annToMask(ann)[..., None] * np.array(colours.to_rgba(colour, 0.5)))
    else:
        for polygon in shape:
            face = colours.to_rgba(colour, 0.4)
            axes.fill(polygon[::2], polygon[1::2], facecolor=face, edgecolor=colour, linewidth=2)
    if ann.get("keypoints"):
        x, y, visibility = np.reshape(ann["keypoints"], (-1, 3)).T
        for bone in np.array(coco.cats[ann["category_id"]].get("skeleton", []), int) - 1:
            if (visibility[bone] > 0).all():
                axes.plot(x[bone], y[bone], color=colour, linewidth=3)
        axes.plot(x[visibility > 0], y[visibility > 0], "o", color=colour, markeredgecolor="k")
    if with_box:
        left, top, width, height = ann["bbox"]
        axes.add_patch(pyplot.Rectangle((left, top), width, height, fill=False, color=colour))
