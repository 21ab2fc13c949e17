"""Score `large`, four times that, and `masks` on two local Dask workers of 2 GB. Needs the dask extra.

Each result must equal that of one process, also when a worker is killed partway.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

import distributed
import harness

import detmap

_LVIS = {"protocol": "lvis", "geometry": "segm", "ignore": "area < 200"}
JOBS = {
    "5 million boxes": ("parquet-1/gt", "parquet-1/dt", False, {}),
    "20 million boxes": ("parquet-4/gt", "parquet-4/dt", False, {}),
    "5 million boxes, again": ("parquet-1/gt", "parquet-1/dt", True, {}),
    "500,000 masks, under `lvis` with `--ignore`": ("masks/gt.json", "masks/dt.jsonl", True, _LVIS),
}


def write_parquet(folder: Path, copies: int) -> None:
    """`copies` seeds of the large workload, each image's detections spread over four files."""
    import pyarrow as pa
    from pyarrow import parquet
    from workloads import WORKLOADS, simulate

    load = WORKLOADS["large"]
    for seed in range(copies):
        for name, columns in zip(("gt", "dt"), simulate(load, seed), strict=True):
            columns["image_id"] += seed * load.images
            sides = dict(zip("xywh", columns.pop("bbox").T, strict=True))
            (folder / name).mkdir(parents=True, exist_ok=True)
            for part in range(4):
                table = pa.table(
                    {key: column[part::4] for key, column in (columns | sides).items()}
                )
                parquet.write_table(table, folder / name / f"{seed}-{part}.parquet")
    # A row with only an image lists one that may have no objects.
    parquet.write_table(
        pa.table(
            {
                key: range(copies * load.images)
                if key == "image_id"
                else pa.nulls(copies * load.images)
                for key in ("image_id", "category_id", *"xywh")
            }
        ),
        folder / "gt/images.parquet",
    )


def write_lines(folder: Path) -> None:
    rows = json.loads((folder / "dt.json").read_text())
    (folder / "dt.jsonl").write_text("\n".join(map(json.dumps, rows)))


def kill_a_worker_once_matching(client: Any, killed: list[int]) -> None:
    def matched(dask_scheduler: Any) -> bool:
        return any(
            str(key).startswith("matched") and task.state == "memory"
            for key, task in dask_scheduler.tasks.items()
        )

    victim = next(iter(client.run(os.getpid).values()))  # a worker of the cluster started here
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and not killed:
        if client.run_on_scheduler(matched):
            os.kill(victim, signal.SIGKILL)
            killed.append(victim)
        time.sleep(0.02)


def peak_megabytes() -> float:
    status = Path("/proc/self/status")  # getrusage would report the parent's peak
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def compared(name: str, gt: Path, dt: Path, *, kill: bool, **options: str) -> bool:
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    alone = harness.timed("-m", "detmap", "eval", gt, dt, "--json", *flags)
    killed: list[int] = []
    with distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GB",
        dashboard_address=None,
        silence_logs=50,
    ) as client:
        if kill:
            threading.Thread(
                target=kill_a_worker_once_matching, args=(client, killed), daemon=True
            ).start()
        started = time.perf_counter()
        result = detmap.dask.evaluate(gt, dt, scheduler=client, **options).to_dict()
        ratio = (time.perf_counter() - started) / alone.seconds
        peak = max(client.run(peak_megabytes).values())
    is_same = result | {"warnings": []} == alone.report | {"warnings": []}
    was_killed, same = ("yes" if value else "no" for value in (killed, is_same))
    cells = name, was_killed, f"{ratio:.1f}", f"{peak:,.0f} MB", f"{alone.peak_mb:,.0f} MB", same
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_same and bool(killed) == kill


def main() -> int:
    parser = harness.parser(__doc__, publishes=False)
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    parser.add_argument("--write", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    data = args.data.resolve()
    if args.write:
        write_lines(harness.workload_folder("masks", data))
        for copies in 1, 4:
            write_parquet(data / f"parquet-{copies}", copies)
        return 0
    if args.job:
        gt, dt, kill, options = JOBS[args.job]
        warnings.simplefilter("ignore", detmap.DetmapWarning)
        return int(not compared(args.job, data / gt, data / dt, kill=kill, **options))

    # Each in a process of its own, since a child's peak memory starts from its parent's.
    again = [sys.executable, __file__, "--data", str(data)]
    if not (data / "parquet-4/gt/images.parquet").exists():
        subprocess.run([*again, "--write"], check=True)
    print(harness.machine(), end="\n\n")
    print(
        "| Detections | Worker killed | Time to one process's | A worker's peak | One process's | Same |"
    )
    print("| --- " * 6 + "|", flush=True)
    return max(subprocess.run([*again, "--job", job], check=False).returncode for job in JOBS)


if __name__ == "__main__":
    sys.exit(main())
