"""How often the 95% intervals hold the truth on simulated video, with and without `group_by`.

A video is one scene seen for 2 to 14 frames. From frame to frame its detections flicker, shift and
change their scores a little. The truth is the AP of all the videos that each test set is drawn from.
"""

from __future__ import annotations

import warnings
from collections import defaultdict

import numpy as np
import workloads
from coverage_check import two_models

import detmap
from detmap.kernels.grouping import ranges

SETTINGS = (1, 200), (5, 100), (5, 300), (20, 400)  # classes, and videos in a test set
RULES = detmap.get_protocol("coco").replace(area_ranges=[("all", 0, None)], max_detections=100)
Columns = dict[str, np.ndarray]


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def filmed(columns: Columns, lengths: np.ndarray) -> Columns:
    """Each scene's rows, once for each of its frames."""
    scene = columns["image_id"]
    frames = ranges((np.cumsum(lengths) - lengths)[scene], lengths[scene])
    return take(columns, np.arange(len(scene)).repeat(lengths[scene])) | {"image_id": frames}


def measure(classes: int, videos: int, trials: int = 500, population: int = 20_000) -> dict:
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 15, population)
    scenes = workloads.simulate(workloads.Workload(population, classes, 7.5, 20, 60))
    truth, found = (filmed(side, lengths) for side in scenes)
    found = take(found, rng.random(len(found["score"])) > 0.05)
    found["bbox"] = workloads.slipped(found["bbox"], rng.normal(0, 0.01, found["bbox"].shape))
    found["score"] = found["score"] * rng.uniform(0.9, 1, len(found["score"]))
    models, video = two_models(found, rng), np.arange(population).repeat(lengths)

    def part(wanted: np.ndarray) -> list:
        gt, *dt = (take(side, wanted[video[side["image_id"]]]) for side in (truth, *models))
        images = [{"id": int(at), "video": int(video[at])} for at in np.flatnonzero(wanted[video])]
        return [gt | {"images": images, "categories": range(1, classes + 1)}, *dt]

    gt, *dt = part(np.ones(population, bool))
    a, b = (detmap.evaluate(gt, model, protocol=RULES).metrics["AP"] for model in dt)
    held = defaultdict(list)
    for trial in range(trials):
        gt, *dt = part(rng.permutation(population) < videos)
        for group_by in "video", None:
            options = {"protocol": RULES, "bootstrap": 100, "seed": trial, "group_by": group_by}
            low, high = detmap.evaluate(gt, dt[0], **options).intervals["AP"]
            held["one model", group_by].append(low <= a <= high)
            low, high = detmap.diff(gt, *dt, **options).interval
            held["difference", group_by].append(low <= b - a <= high)
    return {name: float(np.mean(each)) for name, each in held.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "| Classes | Videos | One model | Difference | One model, by frame | Difference, by frame |"
    )
    print("| --- " * 6 + "|")
    for classes, videos in SETTINGS:
        shares = " | ".join(f"{share:.1%}" for share in measure(classes, videos).values())
        print(f"| {classes} | {videos} | {shares} |", flush=True)
