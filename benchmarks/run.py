"""Time detmap beside its peers, each in its own process and by turns, and check that they agree.

Needs only Python, on Linux or macOS. Exits 1 if a number differs.
"""

from __future__ import annotations

import json
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import harness

TOLERANCE = 1e-12
HEADLINES = {
    "voc07": "YOLOv2 on VOC07, 88,000 real boxes",
    "wider": "YOLOv7 on WIDER FACE, 124,000 real boxes",
    "coco": "COCO-sized, 500,000 boxes",
    "dense": "crowded, 900,000 boxes",
    "large": "5 million boxes",
    "masks": "500,000 masks",
    "keypoints": "100,000 poses",
}

SAME_FILES = {"boundaries": "masks"}


class Task(NamedTuple):
    folder: Path
    limit: int = 100
    geometry: str = "bbox"

    @classmethod
    def of(cls, name: str, folder: Path) -> Task:
        rules = {"dense": (300,), "masks": (100, "segm"), "keypoints": (20, "keypoints")}
        rules |= {"wider": (1000,), "boundaries": (100, "boundary")}
        return cls(folder, *rules.get(name, ()))

    @property
    def files(self) -> tuple[Path, Path]:
        return self.folder / "gt.json", self.folder / "dt.json"

    def run(self, tool: str, repeats: int) -> harness.Timed:
        return harness.timed("contestant.py", tool, *self.files, self.limit, repeats, self.geometry)


def whole_process(tool: str, task: Task, **settings: str) -> harness.Timed:
    if tool != "detmap":
        return task.run(tool, 1)
    limits = [task.limit] if task.geometry == "keypoints" else [1, 10, task.limit]
    geometry = (
        ["segm", "--rule", "mask_overlap=boundary"]
        if task.geometry == "boundary"
        else [task.geometry]
    )
    options = "--json", "--geometry", *geometry, "--max-detections", *limits
    return harness.timed("-m", "detmap", "eval", *task.files, *options, **settings)


def first_run(task: Task) -> float:
    """With an empty cache of kernels, but with the files in the page cache, as for the other runs."""
    for path in task.files:
        with open(path, "rb") as file:
            while file.read(1 << 20):
                pass
    with tempfile.TemporaryDirectory() as empty:
        return whole_process("detmap", task, DETMAP_CACHE_DIR=empty).seconds


def race(tools: list[str], task: Task, rounds: int) -> dict[str, dict[str, Any]]:
    whole: dict[str, list[harness.Timed]] = {tool: [] for tool in tools}
    warm: dict[str, list[float]] = {tool: [] for tool in tools}
    failures = {}
    for turn in range(rounds):
        for tool in tools:
            slow = tool in ("pycocotools", "faster-coco-eval")  # one run tells enough
            if tool in failures or (slow and turn):
                continue
            try:
                whole[tool].append(whole_process(tool, task))
            except ChildProcessError as error:
                if tool == "detmap" or (tool == "detmap.compat" and task.geometry != "boundary"):
                    raise
                failures[tool] = {"error": str(error)}
                continue
            if slow:
                warm[tool] += whole[tool][-1].report["seconds"]
            elif turn % 2 == 0:
                repeats = 5 if whole[tool][-1].seconds < 2.5 else 2  # the first is not counted
                warm[tool] += task.run(tool, repeats).report["seconds"][1:]

    ours = whole["detmap"][0].report["stats"]
    first = int(
        task.limit not in (20, 100)
    )  # pycocotools and its copies take the headline AP only at 100
    return {
        tool: failures.get(tool)
        or {
            "seconds": median(run.seconds for run in runs),
            "warm_seconds": median(warm[tool]),
            "peak_mb": median(run.peak_mb for run in runs),
            "difference": max(
                abs(a - b)
                for run in runs
                for a, b in zip(ours[first:], run.report["stats"][first:], strict=True)
            ),
        }
        for tool, runs in whole.items()
    }


def table(results: dict[str, dict[str, dict[str, Any]]]) -> str:
    lines = [
        "| Workload | Tool | Whole process | Ratio | Warm | Ratio | Peak memory | Difference | First run |",
        "| --- " * 9 + "|",
    ]
    for name, tools in results.items():
        for tool, row in tools.items():
            if "error" in row:
                lines.append(f"| {name} | {tool} | fails: {row['error']} | | | | | | |")
                continue
            cells = [
                f"{row[key]:.2f} s | {row[key] / tools['detmap'][key]:.1f}"
                for key in ("seconds", "warm_seconds")
            ]
            cells += [f"{row['peak_mb']:,.0f} MB", f"{row['difference']:.0g}"]
            cells.append(f"{row['first_seconds']:.2f} s" if "first_seconds" in row else "")
            lines.append(f"| {name} | {tool} | {' | '.join(cells)} |")
    return "\n".join(lines)


def headlines(results: dict[str, dict[str, dict[str, Any]]]) -> str:
    """detmap beside the best of the peers in each column."""
    lines = ["| Workload | Whole process | In a warm process | Peak memory |", "| --- " * 4 + "|"]
    for name in filter(results.__contains__, HEADLINES):
        ours = results[name]["detmap"]
        peers = [
            row
            for tool, row in results[name].items()
            if tool in harness.PEERS and "error" not in row
        ]
        best = {key: min(row[key] for row in peers) for key in peers[0]}
        cells = [
            f"{ours[key]:.2f} s, {best[key] / ours[key]:.1f} times as fast"
            for key in ("seconds", "warm_seconds")
        ]
        memory = f"{ours['peak_mb']:,.0f} MB against {best['peak_mb']:,.0f}"
        lines.append(f"| {HEADLINES[name]} | {' | '.join(cells)} | {memory} |")
    return "\n".join(lines)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        default=[*HEADLINES, "voc07-yolov3", "coco-full-precision", "coco-untidy"],
    )
    parser.add_argument(
        "--peers", nargs="*", choices=harness.PEERS, default=list(harness.PEERS)[:3]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--out", type=Path, default=harness.WORK, help="gets speed.json and speed.png"
    )
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument("--no-first-run", action="store_true", help="do not time a first run")
    args = parser.parse_args()
    if not args.no_install:
        harness.rerun_in_environment(
            "env", ["matplotlib", "pycocotools", *(f"{p}=={harness.PEERS[p]}" for p in args.peers)]
        )

    tools = ["detmap", "detmap.compat", *args.peers]
    tasks = {
        name: Task.of(
            name, harness.workload_folder(SAME_FILES.get(name, name), args.data.resolve())
        )
        for name in args.workloads
        if harness.is_available(name, args.data)
    }
    report: dict[str, Any] = {
        "machine": harness.machine(),
        "versions": {t: metadata.version(t) for t in tools if t != "detmap.compat"},
    }
    first_runs = {} if args.no_first_run else {name: first_run(own) for name, own in tasks.items()}
    harness.timed("-m", "detmap", "warmup", "--json")
    report["workloads"] = {name: race(tools, task, args.rounds) for name, task in tasks.items()}

    for name, seconds in first_runs.items():
        report["workloads"][name]["detmap"]["first_seconds"] = seconds

    text = f"{report['machine']}.\n\n{table(report['workloads'])}"
    print(text)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "speed.json").write_text(json.dumps(report, indent=1))
    from chart import draw  # last, so that matplotlib's memory is not charged to the tools

    draw(report, args.out / "speed.png")
    if args.publish:
        harness.publish("docs/speed.md", "peers", text)
        harness.publish("README.md", "peers", headlines(report["workloads"]))
        draw(report, harness.HERE.parent / "docs/speed.png")
    rows = [row for tools in report["workloads"].values() for row in tools.values()]
    if any(row.get("difference", 0) > TOLERANCE for row in rows):
        print("The numbers differ.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
