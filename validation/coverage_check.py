"""How often the 95% intervals hold the truth: the AP of a population that each test set is drawn from.

Each world has its own two models. The second has looser boxes and noisier scores than the first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from borrowed import workloads

import detmap
from detmap.data import Remarks
from detmap.evaluation.basis import Basis
from detmap.evaluation.scored import finished
from detmap.evaluation.sources import NoShapes
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import Scope
from detmap.uncertainty.bootstrap import Draws, replicate
from detmap.uncertainty.intervals import Estimate, Support, step_warnings, with_intervals

# Classes, and images in a test set. The classes have a long tail.
SETTINGS = [
    (1, 1000),
    (5, 300),
    (20, 1000),
    (80, 5000),
    (80, 1000),
    (20, 300),
    (3, 100),
    (3, 15),
    (20, 100),
    (80, 300),
    (80, 100),
]


def measure(
    classes: int,
    images: int,
    trials: int = 100,
    population: int = 200_000,
    replicates: int = 100,
    worlds: int = 5,
) -> dict[str, float]:
    truth, found = workloads.simulate(workloads.Workload(population, classes, 7.5, 20, 60))
    truth |= {"images": range(population), "categories": range(1, classes + 1)}
    rules = detmap.get_protocol("coco").replace(area_ranges=[("all", 0, None)], max_detections=())
    held = defaultdict(list)
    for world in range(worlds):
        rng = np.random.default_rng(world)
        whole = [detmap.evaluate(truth, model, protocol=rules) for model in two_models(found, rng)]
        for trial in range(trials):
            wanted = np.zeros(population, bool)
            wanted[rng.choice(population, images, replace=False)] = True
            for name, outcome in outcomes(whole, wanted, Draws(replicates, trial)):
                held[name].append(outcome)
    return {name: float(np.mean(each)) for name, each in held.items()}


def two_models(found: dict[str, Any], rng: np.random.Generator) -> list[dict[str, Any]]:
    kept = rng.random(len(found["score"])) > rng.uniform(0, 0.1)
    first = {name: column[kept] for name, column in found.items()}
    boxes = first["bbox"].copy()
    boxes[:, :2] += rng.normal(0, rng.uniform(0.01, 0.03), (len(boxes), 2)) * boxes[:, 2:]
    return [
        first,
        first | {"bbox": boxes, "score": first["score"] * rng.uniform(0.7, 1, len(boxes))},
    ]


def scored(matches: Matches) -> detmap.Result:
    basis = Basis(NoShapes("a test set", ""), matches.protocol, matches, Remarks())
    return finished(basis, Accumulated.of(matches), None, None)


def outcomes(
    whole: list[detmap.Result], wanted: np.ndarray, draws: Draws
) -> Iterator[tuple[str, bool]]:
    parts = [result.matches.of_images(wanted) for result in whole]
    a, b = map(scored, parts)
    resampled = [replicate(part, {"AP": Scope()}, draws) for part in parts]
    a, series = with_intervals(a, draws, resampled[0]), [own.metrics["AP"] for own in resampled]
    deltas, ap = series[1] - series[0], whole[0].metrics["AP"]
    units = Support.of(parts[0], groups=draws.groups).images
    change = Estimate.of(b.metrics["AP"] - a.metrics["AP"], deltas, units)
    classes = zip(a.per_class, whole[0].per_class, strict=True)
    for name, (low, high), value in [
        ("one model", a.intervals["AP"], ap),
        ("difference", change.interval(-1), whole[1].metrics["AP"] - ap),
        ("plain percentiles", np.nanpercentile(series[0].draws, [2.5, 97.5]), ap),
        *(("one class", row.interval, true.AP) for row, true in classes if row.interval),
    ]:
        yield name, low <= value <= high
    yield "small or thin", bool(a.warnings)
    yield "steps", any(step_warnings(deltas))


if __name__ == "__main__":
    columns = "one model", "difference", "one class", "plain percentiles", "small or thin", "steps"
    print(
        "| Classes | Images | " + " | ".join(map(str.capitalize, columns)) + " |",
        "| --- " * 8 + "|",
        sep="\n",
    )
    populations = [max(200_000, 100 * images) for _, images in SETTINGS]
    with ProcessPoolExecutor(2) as pool:  # each holds a population
        jobs = [
            pool.submit(measure, *own, population=n)
            for own, n in zip(SETTINGS, populations, strict=True)
        ]
        for (classes, images), job in zip(SETTINGS, jobs, strict=True):
            shares = " | ".join(f"{job.result()[name]:.1%}" for name in columns)
            print(f"| {classes} | {images:,} | {shares} |", flush=True)
