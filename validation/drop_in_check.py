"""Check that torchmetrics' own class gives the same values on detmap as on pycocotools.

Needs torchmetrics and torchvision. Run it twice, and the second time without pycocotools:

python validation/drop_in_check.py pycocotools /tmp/expected.json
pip uninstall pycocotools
python validation/drop_in_check.py detmap /tmp/expected.json
"""

from __future__ import annotations

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def figures() -> dict[str, Any]:
    import torch
    from torchmetrics.detection import MeanAveragePrecision

    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[:120, :160]

    def entry(boxes: np.ndarray, **columns_of: np.ndarray) -> dict[str, Any]:
        masks = [((columns - x) / w) ** 2 + ((rows - y) / h) ** 2 < 0.25 for x, y, w, h in boxes]
        arrays = {"boxes": boxes, "masks": np.reshape(masks, (-1, 120, 160)) > 0} | columns_of
        return {name: torch.tensor(array) for name, array in arrays.items()}

    preds, targets = [], []
    for count in rng.integers(6, size=60):
        boxes, labels = (
            rng.uniform([0, 0, 15, 15], [160, 120, 150, 130], (count, 4)),
            rng.integers(4, size=count),
        )
        targets.append(entry(boxes, labels=labels, iscrowd=1 * (rng.random(count) < 0.1)))
        moved = np.abs(boxes.repeat(3, axis=0) + rng.normal(0, 4, (3 * count, 4)))
        preds.append(entry(moved, labels=labels.repeat(3), scores=rng.random(3 * count).round(2)))
    found = {}
    for iou_type in "bbox", "segm", ("bbox", "segm"):
        for average in "macro", "micro":
            metric = MeanAveragePrecision(
                "cxcywh", iou_type, class_metrics=True, extended_summary=True, average=average
            )
            metric.update(preds, targets)
            for name, value in metric.compute().items():
                parts = value.values() if isinstance(value, dict) else [value]
                found[f"{iou_type} {average} {name}"] = [
                    np.asarray(part).tolist() for part in parts
                ]
    return found


if __name__ == "__main__":
    tool, path = sys.argv[1], Path(sys.argv[2])
    if tool == "pycocotools":
        path.write_text(json.dumps(figures()))
        sys.exit()
    if importlib.util.find_spec("pycocotools"):
        sys.exit("pycocotools is still installed.")
    import detmap.compat

    detmap.compat.install()
    ours, expected = figures(), json.loads(path.read_text())
    differing = [name for name in expected if ours[name] != expected[name]]
    print(f"{len(differing)} of {len(expected)} values and arrays differ", *differing, sep="\n")
    sys.exit(bool(differing))
