"""How often the 95% intervals hold the truth: the AP of a population that each test set is drawn from.

Each world has its own two models. The second has looser boxes and noisier scores than the first.
The method's constants were chosen on populations of seeds 0 and 1, with other worlds. With the outside
data, the last rows draw from VOC07 and two real models.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from borrowed import workloads

import detmap
from detmap.data import Remarks
from detmap.evaluation.basis import Basis
from detmap.evaluation.extras import groups_of
from detmap.evaluation.scored import finished
from detmap.evaluation.sources import NoShapes
from detmap.matching.matches import Matches
from detmap.scoring.accumulate import Accumulated
from detmap.scoring.measures import Scope
from detmap.uncertainty.bootstrap import Draws, replicate
from detmap.uncertainty.intervals import Estimate, Support, step_warnings, with_intervals

VOC = Path(__file__).resolve().parents[2] / "shared/data/voc07"
# Classes, and images in a test set. The classes have a long tail.
SETTINGS = [
    (1, 1000),
    (5, 300),
    (20, 1000),
    (80, 1000),
    (20, 300),
    (3, 100),
    (3, 15),
    (20, 100),
    (80, 300),
    (80, 100),
    (300, 200),
]


def measure(
    classes: int,
    images: int,
    trials: int = 100,
    population: int = 200_000,
    replicates: int = 100,
    worlds: int = 3,
) -> dict[str, float]:
    truth, found = workloads.simulate(workloads.Workload(population, classes, 7.5, 20, 60), seed=2)
    truth |= {"images": range(population), "categories": range(1, classes + 1)}
    rules = detmap.get_protocol("coco").replace(area_ranges=[("all", 0, None)], max_detections=())
    held = []
    for world in range(worlds):
        rng = np.random.default_rng([2, world])
        whole = [detmap.evaluate(truth, model, protocol=rules) for model in two_models(found, rng)]
        for trial in range(trials):
            held += outcomes(whole, rng.permutation(population) < images, Draws(replicates, trial))
    return shares(held)


def on_voc(images: int, trials: int = 300) -> dict[str, float]:
    first = detmap.evaluate(
        VOC / "gt.json.gz", VOC / "yolov3.json.gz", skip_invalid=True, only_detected_images=True
    )
    whole = [
        detmap.evaluate(
            VOC / "gt.json.gz", VOC / "yolov2.json.gz", image_ids=first.matches.images.ids
        ),
        first,
    ]
    rng = np.random.default_rng(0)
    drawn = (rng.permutation(len(first.matches.images)) < images for _ in range(trials))
    return shares(
        [own for at, wanted in enumerate(drawn) for own in outcomes(whole, wanted, Draws(100, at))]
    )


def shares(held: list[tuple[str, bool]]) -> dict[str, float]:
    by_name = defaultdict(list)
    for name, outcome in held:
        by_name[name].append(outcome)
    return {name: float(np.mean(each)) for name, each in by_name.items()}


def two_models(found: dict[str, Any], rng: np.random.Generator) -> list[dict[str, Any]]:
    kept = rng.random(len(found["score"])) > rng.uniform(0, 0.1)
    first = {name: column[kept] for name, column in found.items()}
    boxes = first["bbox"].copy()
    boxes[:, :2] += rng.normal(0, rng.uniform(0.01, 0.03), (len(boxes), 2)) * boxes[:, 2:]
    return [
        first,
        first | {"bbox": boxes, "score": first["score"] * rng.uniform(0.7, 1, len(boxes))},
    ]


def scored(matches: Matches) -> detmap.Evaluation:
    basis = Basis(NoShapes("a test set", ""), matches.protocol, matches, Remarks())
    return finished(basis, Accumulated.of(matches), None, None)


def outcomes(
    whole: list[detmap.Result], wanted: np.ndarray, draws: Draws, group_by: str | None = None
) -> Iterator[tuple[str, bool]]:
    """Unless `draws` has groups or `group_by` is none, any are found as by default."""
    parts = [result.matches.of_images(wanted) for result in whole]
    a, b = map(scored, parts)
    if draws.groups is None:
        draws = replace(draws, groups=groups_of(group_by, None, [a, b], parts[0].images))
    resampled = [replicate(part, {"AP": Scope()}, draws) for part in parts]
    a, series = (
        with_intervals(a, a.basis.point.choice, draws, resampled[0]),
        [own.metrics["AP"] for own in resampled],
    )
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
    yield "steps", any(step_warnings(deltas))


if __name__ == "__main__":
    columns = "one model", "difference", "one class", "plain percentiles", "steps"
    print("| Classes | Images | " + " | ".join(map(str.capitalize, columns)) + " |")
    print("| --- " * 7 + "|")
    with ProcessPoolExecutor(2, initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        jobs = {own: pool.submit(measure, *own, population=100_000) for own in SETTINGS}
        jobs |= {("VOC07's 20", n): pool.submit(on_voc, n) for n in (30, 100, 300) if VOC.is_dir()}
        for (classes, images), job in jobs.items():
            found = job.result()
            cells = " | ".join(f"{found[name]:.1%}" if name in found else "-" for name in columns)
            print(f"| {classes} | {images:,} | {cells} |", flush=True)
