"""What the benchmarks share: their own environment, the workloads' files, and timed processes."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
SHARED = HERE.parent.parent / "shared/data"
REAL = {  # each one's data set, and the model whose output it is
    "voc07": ("voc07", "yolov2"),
    "voc07-yolov3": ("voc07", "yolov3"),
    "wider": ("wider", "yolov7face"),
}
PEERS = {
    "ultrafast-pycocotools": "0.1.14",
    "hotcoco": "1.3.0",
    "vernier": "0.5.4",
    "faster-coco-eval": "1.8.1",
    "pycocotools": "2.0.11",
}


class Timed(NamedTuple):
    seconds: float
    peak_mb: float
    report: dict[str, Any]


def rerun_in_environment(name: str, requirements: list[str]) -> None:
    """Install this checkout and `requirements` apart from your own packages, and run there."""
    python = WORK / name / "bin" / "python"
    if not python.exists():
        venv.create(WORK / name, with_pip=True)
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", HERE.parent, *requirements], check=True
    )
    os.execv(python, [str(python), *sys.argv, "--no-install"])


def is_available(name: str, data: Path) -> bool:
    """The real workloads are made from public data that is not in the repository."""
    return name not in REAL or (data / name).is_dir() or (SHARED / REAL[name][0]).is_dir()


def publish(page: str, name: str, text: str) -> None:
    """Replace what stands between a page's two marks for these figures."""
    path, mark = HERE.parent / page, f"<!-- {name} -->"
    before, _, after = path.read_text().split(mark)
    path.write_text(f"{before}{mark}\n\n{text}\n\n{mark}{after}")


def workload_folder(name: str, data: Path) -> Path:
    """Make a workload in another process: a child's peak memory starts from its parent's."""
    if not (data / name / "dt.json").exists():
        print(f"making {name}", file=sys.stderr)
        subprocess.run([sys.executable, HERE / "workloads.py", name, data / name], check=True)
    return data / name


def timed(*arguments: object, **settings: str) -> Timed:
    """Run Python to its exit. The report is the JSON on its last line of output."""
    # detmap's command sets this for itself, so the peers get it too. None multiplies matrices.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | settings
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment, cwd=HERE)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise ChildProcessError(errors.read().strip().rpartition("\n")[2][:100] or "killed")
        report = json.loads(output.read().strip().rpartition("\n")[2])
    return Timed(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), report)


def machine() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    processor = named[1] if named else platform.processor()
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def parser(description: str | None, *, publishes: bool = True) -> argparse.ArgumentParser:
    """With the options that the benchmarks share."""
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--data", type=Path, default=WORK, help="holds a folder per workload")
    if publishes:
        made.add_argument("--publish", action="store_true", help="write the figures into the docs")
    return made
