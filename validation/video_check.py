"""How often the 95% intervals hold the truth on simulated video, by how its frames are grouped.

A video is one scene seen for 2 to 14 frames. From frame to frame its detections flicker, shift and
change their scores a little. The truth is the AP of all the videos that each test set is drawn from.
"""

from __future__ import annotations

import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from borrowed import workloads
from coverage_check import outcomes, two_models

import detmap
from detmap.kernels.grouping import ranges
from detmap.uncertainty.bootstrap import Draws
from detmap.uncertainty.groups import Groups

# Classes, and videos in a test set.
SETTINGS = (1, 200), (5, 100), (20, 100), (20, 40), (80, 100), (5, 300)
RULES = detmap.get_protocol("coco").replace(area_ranges=[("all", 0, None)], max_detections=())
Columns = dict[str, np.ndarray]


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def filmed(columns: Columns, lengths: np.ndarray) -> Columns:
    """Each scene's rows, once for each of its frames."""
    scene = columns["image_id"]
    frames = ranges((np.cumsum(lengths) - lengths)[scene], lengths[scene])
    return take(columns, np.arange(len(scene)).repeat(lengths[scene])) | {"image_id": frames}


def measure(
    classes: int, videos: int, trials: int = 100, population: int = 12_000, worlds: int = 3
) -> list[float]:
    rng = np.random.default_rng(1)
    lengths = rng.integers(2, 15, population)
    scenes = workloads.simulate(workloads.Workload(population, classes, 7.5, 20, 60), seed=1)
    truth, found = (filmed(side, lengths) for side in scenes)
    found = take(found, rng.random(len(found["score"])) > 0.05)
    found["bbox"] = workloads.slipped(found["bbox"], rng.normal(0, 0.01, found["bbox"].shape))
    found["score"] = found["score"] * rng.uniform(0.9, 1, len(found["score"]))
    video = np.arange(population).repeat(lengths)
    listed = truth | {"images": range(len(video)), "categories": range(1, classes + 1)}
    held = []
    for _ in range(worlds):
        whole = [detmap.evaluate(listed, model, protocol=RULES) for model in two_models(found, rng)]
        for trial in range(trials):
            wanted = (rng.permutation(population) < videos)[video]
            of_frame = dict(
                zip(np.flatnonzero(wanted).tolist(), video[wanted].tolist(), strict=True)
            )
            ways = (Groups("video", of_frame, []), None), (None, None)
            each = (
                dict(outcomes(whole, wanted, Draws(100, trial, groups), by)) for groups, by in ways
            )
            held.append([own[name] for own in each for name in ("one model", "difference")])
    return np.mean(held, axis=0).tolist()


if __name__ == "__main__":
    ways = "stated", "not stated"
    print(
        "| Classes | Videos | "
        + " | ".join(f"One model, {way} | Difference" for way in ways)
        + " |"
    )
    print("| --- " * 6 + "|")
    with ProcessPoolExecutor(2, initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        jobs = [pool.submit(measure, *own) for own in SETTINGS]
        for (classes, videos), job in zip(SETTINGS, jobs, strict=True):
            shares = " | ".join(f"{share:.1%}" for share in job.result())
            print(f"| {classes} | {videos} | {shares} |", flush=True)
