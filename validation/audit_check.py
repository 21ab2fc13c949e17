"""How well `audit` ranks the images in which an error was planted, beside ObjectLab and the obvious rule.

The errors here are planted by other code, and to other measures, than those that `audit` learns from.
It needs the shared data, and for ObjectLab `pip install cleanlab`.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask
from sklearn.metrics import average_precision_score

import detmap

DATA = Path(__file__).resolve().parents[2] / "shared/data"
SETS = {
    "voc07": ("voc07/gt.json.gz", "voc07/yolov2.json.gz", {}),
    "wider": ("wider/gt.json.gz", "wider/yolov7face.json.gz", {"skip_invalid": True}),
    "kaist": ("kaist/KAIST_annotation.json", "kaist/MLPD_result.txt", {}),
    "voc07, YOLOv3": (
        "voc07/gt.json.gz",
        "voc07/yolov3-first-2000.json.gz",
        {"skip_invalid": True, "only_detected_images": True},
    ),
}
Rows = list[dict[str, Any]]


def by_image(rows: Rows) -> dict[Any, Rows]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["image_id"]].append(row)
    return grouped


def spoil(
    truth: dict[str, Any], seed: int, per_box: bool = False
) -> tuple[dict[str, Any], list[bool]]:
    """One error in a fifth of the images that have labels, or else one in a twentieth of the labels."""
    rng, objects = np.random.default_rng(seed), by_image(truth["annotations"])
    classes = sorted({row["category_id"] for row in truth["annotations"]})
    kinds = ["missing", "misplaced", "spurious"] + (["class"] if len(classes) > 1 else [])
    rows, spoilt = [], []
    for image in truth["images"]:
        own = [dict(row) for row in objects[image["id"]]]
        errors = rng.binomial(len(own), 0.05) if per_box else int(bool(own) and rng.random() < 0.2)
        spoilt.append(errors > 0)
        frame = np.array([image.get("width", 1024), image.get("height", 768)])
        for row in [own[at] for at in rng.permutation(len(own))[:errors]]:
            kind, (x, y, w, h) = rng.choice(kinds), row["bbox"]
            if kind == "missing":
                own.remove(row)
            elif kind == "class":
                row["category_id"] = int(
                    rng.choice([c for c in classes if c != row["category_id"]])
                )
            elif kind == "misplaced":
                dx, dy = rng.choice([-1, 1], 2) * rng.uniform(0.15, 0.4, 2)
                row["bbox"] = [x + dx * w, y + dy * h, w, h]
            else:
                like = truth["annotations"][rng.integers(len(truth["annotations"]))]
                size = np.minimum(like["bbox"][2:], frame)
                box = [*(rng.random(2) * (frame - size)), *size]
                own.append(like | {"image_id": image["id"], "bbox": list(map(float, box))})
        rows += own
    return truth | {"annotations": [row | {"id": n + 1} for n, row in enumerate(rows)]}, spoilt


def obvious_rule(truth: dict[str, Any], found: Rows) -> list[float]:
    """An image's highest score x (1 - best IoU with a label of that class)."""
    objects, detections, scores = by_image(truth["annotations"]), by_image(found), []
    for image in truth["images"]:
        dt, gt = detections[image["id"]], objects[image["id"]]
        best = np.zeros(len(dt))
        if dt and gt:
            iou = mask.iou([r["bbox"] for r in dt], [r["bbox"] for r in gt], [0] * len(gt))
            alike = np.equal.outer([r["category_id"] for r in dt], [r["category_id"] for r in gt])
            best = (iou * alike).max(axis=1)
        scores.append(float(np.max([r["score"] for r in dt] * (1 - best), initial=0)))
    return scores


def objectlab(truth: dict[str, Any], found: Rows) -> list[float]:
    from cleanlab.object_detection.rank import get_label_quality_scores

    def corners(rows: Rows) -> np.ndarray:
        boxes = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])

    objects, detections = by_image(truth["annotations"]), by_image(found)
    classes, labels, predictions = [row["id"] for row in truth["categories"]], [], []
    for image in truth["images"]:
        gt, dt = objects[image["id"]], detections[image["id"]]
        places = np.array([classes.index(row["category_id"]) for row in gt], int)
        labels.append({"bboxes": corners(gt), "labels": places})
        per_class = np.empty(len(classes), object)
        for at, label in enumerate(classes):
            own = [row for row in dt if row["category_id"] == label]
            per_class[at] = np.column_stack([corners(own), [row["score"] for row in own]])
        predictions.append(per_class)
    return list(1 - get_label_quality_scores(labels, predictions, verbose=False))


def by_audit(truth: dict[str, Any], found: Rows) -> list[float]:
    suspicion = {row.image_id: row.suspicion for row in detmap.audit(truth, found).images}
    return [suspicion[image["id"]] for image in truth["images"]]


def read(gt: str, dt: str, options: dict[str, Any]) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        paths = detmap.convert(DATA / gt, DATA / dt, out=folder, **options)
        return [json.loads(path.read_text()) for path in paths]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--per-box", action="store_true", help="spoil a twentieth of the labels")
    parser.add_argument("--objectlab", action="store_true", help="needs cleanlab, and is slow")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rankers = {"audit": by_audit, "Obvious rule": obvious_rule}
    rankers |= {"ObjectLab": objectlab} if arguments.objectlab else {}
    print("| Data | " + " | ".join(rankers) + " | Chance | Least lead | audit's seconds |")
    print("| --- " * (len(rankers) + 4) + "|")
    for name, (gt, dt, options) in SETS.items():
        truth, found = read(gt, dt, options)
        figures = []
        for seed in range(arguments.seeds):
            changed, spoilt = spoil(truth, seed, arguments.per_box)
            ranked = [
                average_precision_score(spoilt, rank(changed, found)) for rank in rankers.values()
            ]
            figures.append([*ranked, np.mean(spoilt)])
        lead = min(row[0] - max(row[1:]) for row in figures)
        started = time.perf_counter()
        detmap.audit(DATA / gt, DATA / dt, **options)
        cells = " | ".join(f"{value:.3f}" for value in np.mean(figures, axis=0))
        print(
            f"| {name} | {cells} | {lead:+.3f} | {time.perf_counter() - started:.1f} |", flush=True
        )
