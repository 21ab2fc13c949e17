"""detmap against itself, by turns: other formats, protocols and sizes, its analyses, its checks."""

from __future__ import annotations

import subprocess
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import harness

command = partial(harness.timed, "-m", "detmap")


def by_turns(title: str, jobs: dict[str, Callable[[], object]], rounds: int) -> str:
    """Ratios alone, since the seconds stand in the table of the peers."""
    seconds = defaultdict(list)
    for turn in range(rounds + 1):
        # A job's place in the round affects its time, so the order swings.
        for name, job in [*jobs.items()][:: -1 if turn % 2 else 1]:
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    first = next(iter(seconds.values()))
    rows = [
        f"| {name} | {median(a / b for a, b in zip(runs[1:], first[1:], strict=True)):.2f} |"
        for name, runs in seconds.items()
    ]
    return "\n".join([f"| {title} | Relative time |", "| --- | --- |", *rows])


def as_processes(files: Callable[[str], tuple[Path, Path]], other: Path) -> Iterator[str]:
    def eval_of(*arguments: object) -> Callable[[], harness.Timed]:
        return partial(command, "eval", *arguments, "--json")

    truth = files("coco")[0]
    formats = {
        "COCO JSON": eval_of(*files("coco")),
        "with one quoted number": eval_of(truth, other / "quoted.json"),
        "with one `null`, skipped": eval_of(truth, other / "null.json", "--skip-invalid"),
        "YOLO folders, 15,000 files": eval_of(other / "data.yaml", other / "predictions"),
        "VOC XML and the devkit's text": eval_of(other / "Annotations", other / "results"),
        "CSV": eval_of(other / "gt.csv", other / "dt.csv"),
    }
    yield by_turns("Whole process, by format", formats, 7)
    classes = {f"{n:,} classes": eval_of(*files(f"{n}-classes")) for n in (80, 13_000)}
    yield by_turns("Whole process, 40,000 detections", classes, 7)
    most = files("20000-classes")
    diff = command("diff", *most, most[1], "--json")
    yield (
        f"Peak memory is {classes['13,000 classes']().peak_mb:,.0f} MB with 13,000 classes, and "
        f"{eval_of(*files('large'))().peak_mb:,.0f} MB on `large`. With 20,000 classes, `diff` takes "
        f"{diff.seconds:.1f} s and {diff.peak_mb:,.0f} MB."
    )
    runs = [harness.timed("stages.py", *files("coco")).report for _ in range(9)]
    stages = {stage: median(run[stage] for run in runs) for stage in runs[0]}
    rows = [f"| {stage} | {value / sum(stages.values()):.0%} |" for stage, value in stages.items()]
    yield "\n".join(["| Stage of a new process | Share |", "| --- | --- |", *rows])


def in_this_process(files: Callable[[str], tuple[Path, Path]], page: Path) -> Iterator[str]:
    import detmap

    warnings.simplefilter("ignore", detmap.DetmapWarning)
    truth, found = files("coco")
    evaluate = partial(detmap.evaluate, truth, found)
    names = "coco", "ultralytics@8.3.100", "ultralytics", "voc", "voc07"
    yield by_turns(
        "Warm, by protocol", {name: partial(evaluate, protocol=name) for name in names}, 7
    )
    threads = {"two threads": partial(evaluate, threads=2), "one": partial(evaluate, threads=1)}
    yield by_turns("Warm, by threads", threads, 21)
    sizes = {"coco": evaluate, "large": partial(detmap.evaluate, *files("large"))}
    yield by_turns("Warm, by size", sizes, 5)
    analyses = {
        "evaluate": evaluate,
        "with 1,000 replicates": partial(evaluate, bootstrap=1000),
        "diff, with 1,000 replicates": partial(detmap.diff, truth, found, found),
        "tune": partial(detmap.tune, truth, found),
        "audit": partial(detmap.audit, truth, found),
        "errors": partial(detmap.find_errors, truth, found),
        "report, with 1,000 replicates": partial(detmap.report, truth, found, out=page),
    }
    yield by_turns("Warm, by analysis", analyses, 5)
    yield f"The report is {page.stat().st_size / 1e6:.1f} MB."

    def unchecked() -> None:
        silent = mock.Mock(return_value=())
        with mock.patch.multiple(
            "detmap.evaluation.pipeline", suspicions=silent, truth_signs=silent
        ):
            evaluate()

    yield by_turns("Warm, checks for mistakes", {"without": unchecked, "with": evaluate}, 50)


def main() -> None:
    args = harness.parser(__doc__).parse_args()
    data = args.data.resolve()

    def files(name: str) -> tuple[Path, Path]:
        folder = harness.workload_folder(name, data)
        return folder / "gt.json", folder / "dt.json"

    if not ((other := data / "coco-variants") / "null.json").exists():
        subprocess.run(
            [sys.executable, harness.HERE / "variants.py", files("coco")[0].parent, other],
            check=True,
        )
    # Processes first, since a child's peak memory starts from its parent's.
    text = "\n\n".join([*as_processes(files, other), *in_this_process(files, data / "report.html")])
    print(harness.machine(), text, sep="\n\n")
    if args.publish:
        harness.publish("docs/speed.md", "itself", text)


if __name__ == "__main__":
    main()
