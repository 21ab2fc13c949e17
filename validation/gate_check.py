"""How often the gate and `rank` tell equally good models apart, and whether they tell real ones apart.

Each model is a different random spoiling of one simulated detector, so none is truly better.
"""

from __future__ import annotations

import gzip
import json
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from borrowed import workloads
from coverage_check import VOC

import detmap

IMAGES = 600
TRIALS = 200


def equal_models(seed: int, count: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    truth, found = workloads.simulate(workloads.Workload(IMAGES, 20, 7.5, 20, 60), seed)
    rng = np.random.default_rng(seed)
    models = []
    for _ in range(count):
        kept = rng.random(len(found["score"])) > 0.1
        own = {name: column[kept] for name, column in found.items()}
        own["bbox"] = workloads.slipped(own["bbox"], rng.normal(0, 0.03, own["bbox"].shape))
        models.append(own | {"score": own["score"] * rng.uniform(0.7, 1, kept.sum())})
    return truth | {"images": range(IMAGES), "categories": range(1, 21)}, models


def gate_fails(seed: int) -> bool:
    truth, models = equal_models(seed, 2)
    table = {"image_id": range(IMAGES), "site": np.arange(IMAGES) % 4}
    return detmap.diff(truth, *models, attributes=table, bootstrap=300, threads=1).is_regression()


def rank_separates(seed: int) -> bool:
    truth, models = equal_models(seed, 10)
    board = detmap.rank(truth, *models, bootstrap=300, threads=1)
    return not all(run.tied_with_best for run in board.models)


def on_voc() -> None:
    truth, older = VOC / "gt.json.gz", VOC / "yolov2.json.gz"
    newer = json.loads(gzip.decompress((VOC / "yolov3.json.gz").read_bytes()))
    shared: dict[str, Any] = {
        "image_ids": sorted({row["image_id"] for row in newer}),
        "skip_invalid": True,
    }
    board = detmap.rank(truth, older, newer, labels=["YOLOv2", "YOLOv3"], **shared)
    print(board)
    models = {"YOLOv2": json.loads(gzip.decompress(older.read_bytes())), "YOLOv3": newer}
    better, worse = (models[run.name] for run in board.models)
    dead = [row for row in better if row["category_id"] != 15]
    difference = detmap.diff(truth, worse, dead, **shared)
    print(
        f"With no person, the better one's verdict is {difference.verdict!r}, and the gate finds:"
    )
    print(*(own.sentence() for own in difference.regressions()), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with ProcessPoolExecutor(2, initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        for trial in gate_fails, rank_separates:
            print(
                f"{trial.__name__}: {np.mean(list(pool.map(trial, range(TRIALS)))):.1%} of {TRIALS}",
                flush=True,
            )
    if VOC.is_dir():
        on_voc()
