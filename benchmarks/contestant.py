"""One tool, files to stats, as its own README recommends and with every core.

python benchmarks/contestant.py TOOL GT DT LIMIT REPEATS [GEOMETRY]
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time


def stats_from(tool: str, gt: str, dt: str, limits: list[int], geometry: str) -> list[float]:
    if tool == "detmap":
        import detmap

        if geometry == "boundary":
            rules = detmap.get_protocol("coco").replace(geometry="segm", mask_overlap="boundary")
            return detmap.evaluate(gt, dt, protocol=rules, max_detections=limits).stats
        return detmap.evaluate(gt, dt, geometry=geometry, max_detections=limits).stats
    if tool == "vernier":
        from vernier.instance import Bbox, Boundary, Evaluator, Keypoints, Segm

        kinds = {"bbox": Bbox, "segm": Segm, "boundary": Boundary, "keypoints": Keypoints}
        evaluator = Evaluator(iou=kinds[geometry](), parity_mode="strict", max_dets=tuple(limits))
        with open(gt, "rb") as truth, open(dt, "rb") as found:
            return evaluator.evaluate(truth.read(), found.read(), num_threads=os.cpu_count()).stats
    name = tool.replace("-", "_")
    parts = (f"{name}.coco", f"{name}.cocoeval") if tool == "pycocotools" else (name, name)
    datasets, evaluations = map(importlib.import_module, parts)
    truth = datasets.COCO(gt)
    kind = "COCOeval_faster" if tool == "faster-coco-eval" else "COCOeval"
    evaluation = getattr(evaluations, kind)(truth, truth.loadRes(dt), geometry)
    evaluation.params.maxDets = limits
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


if __name__ == "__main__":
    tool, gt, dt, limit, repeats, geometry = [*sys.argv[1:], "bbox"][:6]
    limits = [int(limit)] if geometry == "keypoints" else [1, 10, int(limit)]
    seconds = []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        stats = stats_from(tool, gt, dt, limits, geometry)
        seconds.append(time.perf_counter() - started)
    print("\n" + json.dumps({"stats": list(map(float, stats))[:12], "seconds": seconds}))
