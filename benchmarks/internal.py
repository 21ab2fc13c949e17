"""detmap against itself, by turns: other protocols, ten times the data, a YOLO folder, its checks."""

from __future__ import annotations

import argparse
import io
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import harness


def write_yolo(coco: Path, folder: Path) -> None:
    from PIL import Image

    truth, found = (json.loads((coco / name).read_text()) for name in ("gt.json", "dt.json"))
    classes = {category["id"]: number for number, category in enumerate(truth["categories"])}
    Image.new("RGB", (640, 480)).save(picture := io.BytesIO(), "JPEG")
    for name, rows in ("labels", truth["annotations"]), ("predictions", found):
        lines = defaultdict(list)
        for row in rows:
            x, y, w, h = row["bbox"]
            numbers = [
                (x + w / 2) / 640,
                (y + h / 2) / 480,
                w / 640,
                h / 480,
                *([row["score"]] if "score" in row else []),
            ]
            lines[row["image_id"]].append(
                " ".join(f"{n:g}" for n in [classes[row["category_id"]], *numbers])
            )
        (folder / name).mkdir(parents=True, exist_ok=True)
        for image, text in lines.items():
            (folder / name / f"{image:012}.txt").write_text("\n".join(text) + "\n")
    (folder / "images").mkdir(exist_ok=True)
    for image in truth["images"]:
        (folder / "images" / f"{image['id']:012}.jpg").write_bytes(picture.getvalue())
    (folder / "data.yaml").write_text(
        f"val: images\nnames: {[c['name'] for c in truth['categories']]}\n"
    )


def by_turns(title: str, jobs: dict[str, Callable[[], object]], rounds: int) -> None:
    seconds = defaultdict(list)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: median(runs[1:]) for name, runs in seconds.items()}
    print(f"\n| {title} | Seconds | Ratio |\n| --- | --- | --- |")
    for name, value in medians.items():
        print(f"| {name} | {value:.3f} | {value / next(iter(medians.values())):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=harness.WORK, help="holds a folder per workload"
    )
    parser.add_argument("--yolo", nargs=2, type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.yolo:
        return write_yolo(*args.yolo)
    coco, large = (harness.workload_folder(name, args.data.resolve()) for name in ("coco", "large"))
    if not ((yolo := coco.with_name("coco-yolo")) / "data.yaml").exists():
        subprocess.run([sys.executable, __file__, "--yolo", coco, yolo], check=True)

    print(harness.machine())
    command = partial(harness.timed, "-m", "detmap", "eval", "--json")
    files = coco / "gt.json", coco / "dt.json"
    by_turns(
        "Whole process",
        {
            "COCO JSON": partial(command, *files),
            "YOLO folders": partial(command, yolo / "data.yaml", yolo / "predictions"),
        },
        5,
    )
    print(
        f"\nPeak memory on large: {command(large / 'gt.json', large / 'dt.json').peak_mb:,.0f} MB"
    )

    runs = [harness.timed("stages.py", *files).report for _ in range(9)]
    print("\n| Stage | Milliseconds |\n| --- | --- |")
    for stage in runs[0]:
        print(f"| {stage} | {1000 * median(run[stage] for run in runs):.0f} |")

    import detmap

    names = "coco", "ultralytics@8.3.100", "ultralytics@8.4.100", "ultralytics", "voc", "voc07"
    by_turns(
        "Warm, by protocol",
        {name: partial(detmap.evaluate, *files, protocol=name) for name in names},
        7,
    )
    by_turns(
        "Warm, by size",
        {f.name: partial(detmap.evaluate, f / "gt.json", f / "dt.json") for f in (coco, large)},
        5,
    )

    by_turns(
        "Warm, analysis",
        {
            "evaluate": partial(detmap.evaluate, *files),
            "with 1,000 replicates": partial(detmap.evaluate, *files, bootstrap=1000),
            "diff": partial(detmap.diff, *files, files[1]),
            "errors": partial(detmap.find_errors, *files),
            "report": partial(detmap.report, *files, out=(page := args.data / "report.html")),
        },
        5,
    )
    print(f"\nThe report is {page.stat().st_size / 1e6:.1f} MB.")

    def unchecked() -> None:
        with mock.patch("detmap.api.pipeline.suspicions", lambda *_: ()):
            detmap.evaluate(*files)

    by_turns(
        "Warm, checks for mistakes",
        {"without": unchecked, "with": partial(detmap.evaluate, *files)},
        25,
    )


if __name__ == "__main__":
    main()
