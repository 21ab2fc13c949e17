"""`tune` and `threshold` on real detector output. It needs the shared data."""

from __future__ import annotations

import time
import warnings

import numpy as np
from audit_check import SETS, Rows, read

import detmap


def with_duplicates(found: Rows, rng: np.random.Generator) -> Rows:
    """Half of the boxes come twice, as they would with no NMS: slightly moved, with a lower score."""
    copies = []
    for row in (row for row in found if rng.random() < 0.5):
        x, y, w, h = row["bbox"]
        dx, dy = rng.normal(0, 0.02, 2)
        box, score = [x + dx * w, y + dy * h, w, h], row["score"] * rng.uniform(0.8, 1)
        copies.append(row | {"bbox": box, "score": score})
    return found + copies


def claims(truth: dict, found: Rows, images: int, resamples: int = 100) -> int:
    ids = [image["id"] for image in truth["images"]]
    count = 0
    for seed in range(resamples):
        chosen = set(np.random.default_rng(seed).choice(ids, images, replace=False).tolist())
        part = truth | {
            "images": [row for row in truth["images"] if row["id"] in chosen],
            "annotations": [row for row in truth["annotations"] if row["image_id"] in chosen],
        }
        own = [row for row in found if row["image_id"] in chosen]
        count += detmap.tune(part, own, bootstrap=200, seed=seed).verdict == "gain"
    return count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    truth, found = read(*SETS["voc07"])
    started = time.perf_counter()
    sound = detmap.tune(truth, found)
    print(f"voc07: {sound.verdict}, AP {sound.baseline:.4f}, {time.perf_counter() - started:.1f} s")
    spoilt = detmap.tune(truth, with_duplicates(found, np.random.default_rng(0)))
    print(f"With duplicates: AP {spoilt.baseline:.4f}, and {spoilt.tuned:.4f} when tuned")
    for images in 200, 1000:
        print(f"Gains claimed on 100 sets of {images:,} images: {claims(truth, found, images)}")
