"""How often the 95% intervals hold the truth: the AP of a population that each test set is drawn from.

The second model has looser boxes and noisier scores than the first.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import workloads

import detmap
from detmap.data import Remarks
from detmap.intervals import Estimate, Support, with_intervals
from detmap.resampling import Draws, replicate
from detmap.scoring import Scope, score

# Classes, and images in a test set. The classes have a long tail.
SETTINGS = [
    (1, 1000),
    (5, 300),
    (20, 1000),
    (80, 5000),
    (80, 1000),
    (20, 300),
    (3, 100),
    (3, 30),
    (20, 100),
    (80, 300),
    (80, 100),
]


def measure(
    classes: int, images: int, trials: int = 500, population: int = 200_000, replicates: int = 100
) -> dict[str, float]:
    truth, first = workloads.simulate(workloads.Workload(population, classes, 7.5, 20, 60))
    truth |= {"images": range(population), "categories": range(1, classes + 1)}
    rng, boxes = np.random.default_rng(1), first["bbox"].copy()
    boxes[:, :2] += rng.normal(0, 0.02, (len(boxes), 2)) * boxes[:, 2:]
    second = first | {"bbox": boxes, "score": first["score"] * rng.uniform(0.7, 1, len(boxes))}
    rules = detmap.get_protocol("coco").replace(area_ranges=[("all", 0, None)], max_detections=100)
    whole = [detmap.evaluate(truth, found, protocol=rules) for found in (first, second)]
    ap, delta = whole[0].metrics["AP"], whole[1].metrics["AP"] - whole[0].metrics["AP"]

    held = defaultdict(list)
    for trial in range(trials):
        wanted, draws = np.zeros(population, bool), Draws(replicates, trial)
        wanted[rng.choice(population, images, replace=False)] = True
        parts = [result._matches.of_images(wanted) for result in whole]
        a, b = (score(part, Remarks()) for part in parts)
        resampled = [replicate(part, {"AP": Scope()}, draws) for part in parts]
        a, series = with_intervals(a, draws, resampled[0]), [own.metrics["AP"] for own in resampled]
        change = Estimate.of(
            b.metrics["AP"] - a.metrics["AP"], series[1] - series[0], Support.of(parts[0]).images
        )
        checks = [
            ("one model", a.intervals["AP"], ap),
            ("difference", change.interval(-1), delta),
            ("plain percentiles", np.nanpercentile(series[0].draws, [2.5, 97.5]), ap),
            *(
                ("one class", row.interval, true.AP)
                for row, true in zip(a.per_class, whole[0].per_class, strict=True)
                if row.interval
            ),
        ]
        for name, (low, high), value in checks:
            held[name].append(low <= value <= high)
        held["warned"].append(bool(a.warnings))
    return {name: float(np.mean(outcomes)) for name, outcomes in held.items()}


if __name__ == "__main__":
    columns = "one model", "difference", "one class", "warned", "plain percentiles"
    print(
        "| Classes | Images | " + " | ".join(map(str.capitalize, columns)) + " |",
        "| --- " * 7 + "|",
        sep="\n",
    )
    for classes, images in SETTINGS:
        found = measure(classes, images, population=max(200_000, 100 * images))
        print(
            f"| {classes} | {images:,} | "
            + " | ".join(f"{found[name]:.1%}" for name in columns)
            + " |",
            flush=True,
        )
