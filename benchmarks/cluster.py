"""Score `large`, and four times that, on two local Dask workers of 2 GB. Needs the dask extra.

Each result must equal that of one process, also when a worker is killed partway.
"""

from __future__ import annotations

import argparse
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import distributed
import harness

import detmap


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


def kill_a_worker_once_matching(client: Any, killed: list[int]) -> None:
    def matched(dask_scheduler: Any) -> bool:
        return any(
            "match_partition" in str(key) and task.state == "memory"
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=harness.WORK, help="holds a folder per workload"
    )
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write_parquet(Path(args.write[0]), int(args.write[1]))
        return 0
    print(harness.machine(), end="\n\n")
    print("| Detections | Worker killed | Seconds | Worker's peak | Same as one process |")
    print("| --- " * 5 + "|")
    failed = False
    for copies, kill in (1, False), (1, True), (4, False):
        folder = args.data.resolve() / f"parquet-{copies}"
        if not (folder / "gt/images.parquet").exists():
            subprocess.run([sys.executable, __file__, "--write", folder, str(copies)], check=True)
        expected, killed = (
            harness.timed("-m", "detmap", "eval", folder / "gt", folder / "dt", "--json").report,
            [],
        )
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
            same = (
                detmap.dask.evaluate(folder / "gt", folder / "dt", scheduler=client).to_dict()
                == expected
            )
            seconds, peak = time.perf_counter() - started, max(client.run(peak_megabytes).values())
        answers = ["yes" if value else "no" for value in (killed, same)]
        print(
            f"| {5 * copies} million | {answers[0]} | {seconds:.0f} | {peak:,.0f} MB | {answers[1]} |",
            flush=True,
        )
        failed |= not same or bool(killed) != kill
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
