"""Time detmap beside its peers, each in its own process and by turns, and check that they agree.

Needs only Python, on Linux or macOS. Exits 1 if a number differs.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

import harness

TOLERANCE = 1e-12


def whole_process(tool: str, folder: Path, limit: int, **settings: str) -> harness.Timed:
    files = folder / "gt.json", folder / "dt.json"
    if tool == "detmap":
        return harness.timed(
            "-m", "detmap", "eval", *files, "--json", "--max-detections", 1, 10, limit, **settings
        )
    return harness.timed("contestant.py", tool, *files, limit, 1)


def race(tools: list[str], folder: Path, limit: int, rounds: int) -> dict[str, dict[str, Any]]:
    whole: dict[str, list[harness.Timed]] = {tool: [] for tool in tools}
    warm: dict[str, list[float]] = {tool: [] for tool in tools}
    failures = {}
    for turn in range(rounds):
        for tool in tools:
            slow = tool in ("pycocotools", "faster-coco-eval")  # one run tells enough
            if tool in failures or (slow and turn):
                continue
            try:
                whole[tool].append(whole_process(tool, folder, limit))
            except ChildProcessError as error:
                if tool == "detmap":
                    raise
                failures[tool] = {"error": str(error)}
                continue
            if slow:
                warm[tool] += whole[tool][-1].report["seconds"]
            elif turn % 2 == 0:
                files = folder / "gt.json", folder / "dt.json"
                repeats = 5 if whole[tool][-1].seconds < 2.5 else 2  # the first is not counted
                report = harness.timed("contestant.py", tool, *files, limit, repeats).report
                warm[tool] += report["seconds"][1:]

    ours = whole["detmap"][0].report["stats"]
    first = 0 if limit == 100 else 1  # pycocotools and its copies take the headline AP only at 100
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
        "| Workload | Tool | Whole process | Ratio | Warm | Ratio | Peak memory | Difference |",
        "| --- " * 8 + "|",
    ]
    for name, tools in results.items():
        for tool, row in tools.items():
            if "error" in row:
                lines.append(f"| {name} | {tool} | fails: {row['error']} | | | | | |")
                continue
            cells = [
                f"{row[key]:.2f} s | {row[key] / tools['detmap'][key]:.1f}"
                for key in ("seconds", "warm_seconds")
            ]
            cells += [f"{row['peak_mb']:,.0f} MB", f"{row['difference']:.0g}"]
            lines.append(f"| {name} | {tool} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", default=["coco", "coco-full-precision", "coco-untidy", "dense"]
    )
    parser.add_argument(
        "--peers", nargs="*", choices=harness.PEERS, default=list(harness.PEERS)[:3]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--data", type=Path, default=harness.WORK, help="holds a folder per workload"
    )
    parser.add_argument(
        "--out", type=Path, default=harness.WORK, help="gets speed.json and speed.png"
    )
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument("--no-first-run", action="store_true", help="do not time the compiling")
    args = parser.parse_args()
    if not args.no_install:
        harness.rerun_in_environment(
            "env", ["matplotlib", *(f"{p}=={harness.PEERS[p]}" for p in args.peers)]
        )

    tools = ["detmap", *args.peers]
    folders = {name: harness.workload_folder(name, args.data.resolve()) for name in args.workloads}
    report: dict[str, Any] = {
        "machine": harness.machine(),
        "versions": {t: metadata.version(t) for t in tools},
    }
    first = folders[args.workloads[0]]
    if not args.no_first_run:
        with tempfile.TemporaryDirectory() as empty:
            report["first_run_seconds"] = whole_process(
                "detmap", first, 100, DETMAP_CACHE_DIR=empty
            ).seconds
    harness.timed("-m", "detmap", "warmup", "--json")
    report["workloads"] = {
        name: race(tools, folder, 300 if name == "dense" else 100, args.rounds)
        for name, folder in folders.items()
    }

    print(report["machine"], table(report["workloads"]), sep="\n\n")
    if "first_run_seconds" in report:
        print(f"\ndetmap's first run, with its compiling: {report['first_run_seconds']:.1f} s")
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "speed.json").write_text(json.dumps(report, indent=1))
    from chart import draw  # last, so that matplotlib's memory is not charged to the tools

    draw(report, args.out / "speed.png")
    rows = [row for tools in report["workloads"].values() for row in tools.values()]
    if any(row.get("difference", 0) > TOLERANCE for row in rows):
        print("The numbers differ.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
