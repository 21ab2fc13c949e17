"""Check detmap inside real frameworks: ultralytics' validator, two trainers, and COCO evaluators.

Installs torch, which is several GB, and fetches two files from GitHub unless `--sources` holds them.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from borrowed import harness, ultralytics_check

RELEASES = ["8.3.100", "8.4.36", "8.4.175", "8.4.190"]
LIBRARIES = "pycocotools==2.0.11 faster-coco-eval==1.8.1 torchmetrics shapely"
TRAINERS = "transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6"
PACKAGES = "rfdetr==1.11.2", "mmdet==3.3.0"
FILES = {
    "rt_detr.py": "lyuwenyu/RT-DETR/068dfde65f2667ad6555883c69d73de886518cad/"
    "rtdetrv2_pytorch/src/data/dataset/coco_eval.py",
    "detectron2.py": "facebookresearch/detectron2/02b5c4e295e990042a714712c21dc79b731e8833/"
    "detectron2/evaluation/rotated_coco_evaluation.py",
}
GOLDEN = harness.HERE.parent / "fixtures/frameworks"
TASKS = "detect", "segment", "pose", "obb"
TOLERANCE = 1e-9


def install(folder: Path, *packages: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*command, *packages], check=True)


def child(script: str, release: str, *arguments: object) -> dict[str, Any]:
    if not (folder := harness.WORK / f"ultralytics-{release}").exists():
        install(folder, f"ultralytics=={release}")
    path = os.pathsep.join(map(str, [folder, harness.HERE, harness.HERE.parent]))
    with tempfile.TemporaryDirectory() as settings:
        offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": settings}
        return harness.timed(
            Path(__file__).resolve().parent / "frameworks" / script,
            *arguments,
            PYTHONPATH=path,
            **offline,
        ).report


def validators(releases: list[str]) -> tuple[list[str], bool]:
    rows = [
        "| ultralytics | Largest difference with the hook | From the files that it writes "
        "| Its metrics step | With the hook | Ratio |",
        "| --- " * 6 + "|",
    ]
    sound = True
    for release in releases:
        with tempfile.TemporaryDirectory() as folder:
            report = child("yolo_runs.py", release, folder, 120, "--time")
        speed, tasks = report["speed"], [report[task] for task in TASKS]
        hook = max(speed["difference"], *(task["hook"] for task in tasks))
        saved = [task["as matched"] for task in tasks if "as matched" in task]
        times = (
            f"{speed['own']:.2f} s | {speed['hooked']:.2f} s | {speed['own'] / speed['hooked']:.1f}"
        )
        rows.append(
            f"| {release} | {hook:.0g} | {f'{max(saved):.0g}' if saved else ''} | {times} |"
        )
        sound &= max(hook, *saved, 0) <= TOLERANCE and all(task["plots"] for task in tasks)
    rows += [
        "",
        "| Task | Printed mAP50-95 | From its own `predictions.json` |",
        "| --- " * 3 + "|",
    ]
    for name, task in zip(TASKS, tasks, strict=True):
        if files := task.get("from its files"):
            others = "".join(
                f"; `{rule}` {own[-1]:.4f}" for rule, own in files.items() if rule != "default"
            )
            rows.append(
                f"| {name} | {task['printed when saving'][-1]:.4f} | {files['default'][-1]:.4f}{others} |"
            )
    return rows, sound


def drop_ins(sources: Path) -> tuple[dict[str, list[float]], list[str], bool]:
    if not (sources / "rfdetr").exists():
        install(sources, *PACKAGES)
    for name, address in FILES.items():
        if not (sources / name).exists():
            urllib.request.urlretrieve(
                f"https://raw.githubusercontent.com/{address}", sources / name
            )
    theirs, ours = (child("drop_ins.py", RELEASES[-1], sources, tool) for tool in ("own", "detmap"))
    differences = {
        name: max(abs(a - b) for a, b in zip(ours[name], figures, strict=True))
        for name, figures in theirs.items()
    }
    worst = max(differences, key=differences.get)
    count = sum(map(len, theirs.values()))
    line = f"Through `install`, {len(theirs)} runs gave {count} figures. "
    line += f"The largest difference was {differences[worst]:.0g}."
    return theirs, [line], differences[worst] <= TOLERANCE


def trainers() -> tuple[list[str], bool]:
    runs = [child("trainers.py", RELEASES[-1], processes) for processes in (1, 2)]
    worst = max(difference for report in runs for difference in report.values())
    line = (
        f"Hugging Face's Trainer and Lightning made {len(runs[0])} runs in one process, and again "
        f"in two. The largest difference from `evaluate` was {worst:.0g}."
    )
    return ["", line], worst <= TOLERANCE


def write_golden(drop_in_figures: dict[str, list[float]]) -> None:
    """Small runs of the latest release, with what it printed, for the tests."""
    shutil.rmtree(GOLDEN, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        report = child("yolo_runs.py", RELEASES[-1], folder, 8)
        for task in TASKS:
            run, kept = Path(folder, task), GOLDEN / task
            shutil.copytree(run / "hooked/detmap", kept / "matched")
            for name in "images", "labels":
                shutil.copytree(run / name, kept / name)
            for name in "data.yaml", "saving/predictions.json":
                shutil.copy(run / name, kept)
    printed = {
        task: {key: report[task][key] for key in ("printed", "printed when saving")}
        for task in TASKS
    }
    (GOLDEN / "golden.json").write_text(json.dumps(printed | drop_in_figures, indent=1) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=RELEASES)
    parser.add_argument("--sources", type=Path, default=harness.WORK / "frameworks")
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument(
        "--publish", action="store_true", help="write the docs' table and the golden values"
    )
    args = parser.parse_args()
    if not args.no_install:
        harness.rerun_in_environment(
            "torch-env", f"{ultralytics_check.DEPENDENCIES} {LIBRARIES} {TRAINERS}".split()
        )
    figures, lines, agree = drop_ins(args.sources.resolve())
    rows, sound = validators(args.releases)
    trainer_lines, exact = trainers()
    print(text := "\n".join([*rows, "", *lines, *trainer_lines]))
    if args.publish:
        harness.publish("docs/speed.md", "frameworks", text)
        write_golden(figures)
    return int(not (agree and sound and exact))


if __name__ == "__main__":
    sys.exit(main())
