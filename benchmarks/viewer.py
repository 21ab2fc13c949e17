"""How soon the viewer shows its first page and answers, in real Chromium, and the memory it takes.

It needs the `test` extra. The workloads have no photos, so none are decoded.
"""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import harness

sys.path.append(str(harness.HERE.parent / "tests/helpers"))
from browser import chromium, show, texts, until

COLUMNS = {
    "First page": "{:.1f} s",
    "Its findings": "{:.1f} s",
    "Slowest filter": "{:,.0f} ms",
    "New confidence": "{:,.0f} ms",
    "New IoU": "{:,.0f} ms",
    "The Labels page": "{:,.0f} ms",
    "Peak memory": "{:,.0f} MB",
}
FILTERS = [
    "show=images",
    "show=boxes&outcome=missed",
    "show=boxes&outcome=false&sort=score&min_size=96",
    "show=boxes&class={name}",
    "show=boxes&true={name}&predicted=background",
    "show=images&name=12&sort=name",
    "show=images&image=7",
]
CONFIDENCES = ["show=boxes&confidence=0.6", "show=images&confidence=0.1", "confidence=0.3"]
IOUS = ["show=boxes&iou=0.75", "show=boxes&iou=0.6"]
# From a change of address until the new view is drawn.
CHANGE = """
const [address, done] = arguments, started = performance.now();
const isDrawn = () => document.body.ariaBusy === "false";
new MutationObserver((_, watch) => {
  if (!isDrawn()) return;
  watch.disconnect();
  requestAnimationFrame(() => done(performance.now() - started));
}).observe(document.body, { attributeFilter: ["aria-busy"] });
location.hash = address;
"""


def visit(driver: Any, folder: Path) -> list[float]:
    files = folder / "gt.json", folder / "dt.json"
    command = [sys.executable, "-m", "detmap", "view", *files, "--no-browser"]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            show(driver, server.stdout.readline().strip())
            until(driver, lambda: texts(driver, "#classes td"))
            figures = [time.perf_counter() - started]
            until(driver, lambda: not texts(driver, "[aria-busy=true]"))
            figures.append(time.perf_counter() - started)
            name = texts(driver, "#classes td a")[0]
            for views in FILTERS, CONFIDENCES, IOUS, ["show=labels"]:
                figures.append(
                    max(driver.execute_async_script(CHANGE, v.format(name=name)) for v in views)
                )
                assert not texts(driver, "#problem:not([hidden])")
            status = Path(f"/proc/{server.pid}/status").read_text()
            return [*figures, int(status.split("VmHWM:")[1].split()[0]) / 1024]
        finally:
            server.terminate()


def main() -> None:
    args = harness.parser(__doc__).parse_args()
    rows = ["| " + " | ".join(["Workload", *COLUMNS]) + " |", "| --- " * (len(COLUMNS) + 1) + "|"]
    with chromium() as driver:
        driver.set_script_timeout(300)
        for name in "coco", "large":
            folder = harness.workload_folder(name, args.data.resolve())
            runs = [visit(driver, folder) for _ in range(4)][1:]  # the first may compile kernels
            figures = map(median, zip(*runs, strict=True))
            cells = " | ".join(map(str.format, COLUMNS.values(), figures))
            rows.append(f"| {name} | {cells} |")
    print(harness.machine(), text := "\n".join(rows), sep="\n\n")
    if args.publish:
        harness.publish("docs/speed.md", "viewer", text)


if __name__ == "__main__":
    main()
