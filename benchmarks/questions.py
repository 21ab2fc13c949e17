"""Points and `rank`: NWPU from its files, how a crowd's cost grows, and 20 runs against 20 intervals."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import harness
import numpy as np

NWPU = harness.SHARED / "nwpu"
RUNS = 20
command = partial(harness.timed, "-m", "detmap")


def as_processes(coco: Path) -> Iterator[str]:
    for model in sorted(NWPU.glob("*_val_*.txt")):
        words = "eval", NWPU / "val_gt_loc.txt", model, "--protocol", "nwpu", "--json"
        seconds = median(command(*words).seconds for _ in range(5))
        yield f"`nwpu`, {model.name.partition('_')[0]}, whole process | {seconds:.2f} s"
    files = coco / "gt.json", coco / "dt.json"
    alone = [command("eval", *files, "--bootstrap", 1000, "--json").seconds for _ in range(3)]
    ranked = command("rank", files[0], *[files[1]] * RUNS, "--json")
    ratio = ranked.seconds / (RUNS * median(alone))
    yield (
        f"`rank`, {RUNS} runs of `coco` | {ranked.seconds:.0f} s and {ranked.peak_mb:,.0f} MB: "
        f"{ratio:.2f} of {RUNS} times `eval --bootstrap 1000`"
    )


def crowd_seconds(points: int, radius: float, *, no_scores: bool) -> float:
    """One image, with a point to every 100 square pixels. A tenth of the detections are strays."""
    import detmap

    rng = np.random.default_rng(0)
    true, strays = rng.uniform(0, 10 * points**0.5, (2, points, 2))
    found = np.where(rng.random((points, 1)) < 0.1, strays, true + rng.normal(0, 3, true.shape))
    same = {"image_id": np.ones(points, int), "category_id": np.ones(points, int)}
    sides = same | {"point": true}, same | {"point": found, "score": rng.random(points)}
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        detmap.evaluate(*sides, geometry="point", radius=radius, no_scores=no_scores)
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def crowds() -> Iterator[str]:
    for no_scores, radius in (False, 8), (True, 8), (True, 16):
        few, many = (crowd_seconds(n, radius, no_scores=no_scores) for n in (20_000, 200_000))
        name = (
            f"20,000 points in one image, radius {radius}, {'no' if no_scores else 'with'} scores"
        )
        yield f"{name} | {few:.3f} s; ten times as many take {many / few:.1f} times that"


def main() -> None:
    args = harness.parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    rows = [*as_processes(harness.workload_folder("coco", args.data.resolve())), *crowds()]
    text = "\n".join(f"| {row} |" for row in ["Job | Cost", "--- | ---", *rows])
    print(text)
    if args.publish:
        harness.publish("docs/speed.md", "questions", text)


if __name__ == "__main__":
    main()
