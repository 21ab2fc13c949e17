"""One tool, files to stats, as its own README recommends and with every core.

python benchmarks/contestant.py TOOL GT DT LIMIT REPEATS
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time


def stats_from(tool: str, gt: str, dt: str, limits: list[int]) -> list[float]:
    if tool == "detmap":
        import detmap

        return detmap.evaluate(gt, dt, max_detections=limits).stats
    if tool == "vernier":
        from vernier.instance import Bbox, Evaluator

        evaluator = Evaluator(iou=Bbox(), parity_mode="strict", max_dets=tuple(limits))
        with open(gt, "rb") as truth, open(dt, "rb") as found:
            return evaluator.evaluate(truth.read(), found.read(), num_threads=os.cpu_count()).stats
    name = tool.replace("-", "_")
    parts = (f"{name}.coco", f"{name}.cocoeval") if tool == "pycocotools" else (name, name)
    datasets, evaluations = map(importlib.import_module, parts)
    truth = datasets.COCO(gt)
    kind = "COCOeval_faster" if tool == "faster-coco-eval" else "COCOeval"
    evaluation = getattr(evaluations, kind)(truth, truth.loadRes(dt), "bbox")
    evaluation.params.maxDets = limits
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


if __name__ == "__main__":
    tool, gt, dt, limit, repeats = sys.argv[1:]
    seconds = []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        stats = stats_from(tool, gt, dt, [1, 10, int(limit)])
        seconds.append(time.perf_counter() - started)
    print("\n" + json.dumps({"stats": list(map(float, stats))[:12], "seconds": seconds}))
