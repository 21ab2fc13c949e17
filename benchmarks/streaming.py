"""Stream the coco workload in batches of 16, compute included, beside the peers that stream.

Each tool gets its batches ready made, in the form it likes best. Installs torch, which is several GB.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import harness

BATCH = 16
Job = Callable[[], float | None]  # returns AP


def jobs(folder: Path, with_torch: bool) -> dict[str, Job]:
    import hotcoco
    import numpy as np
    from ultrafast_pycocotools.metrics import DetectionMetrics
    from vernier.instance import Bbox, CocoDataset, Evaluator

    import detmap

    truth, results = (json.loads((folder / name).read_text()) for name in ("gt.json", "dt.json"))
    rows: dict[int, tuple[list[Any], list[Any]]] = {
        image["id"]: ([], []) for image in truth["images"]
    }
    for side, records in enumerate([results, truth["annotations"]]):
        for record in records:
            record.pop("segmentation", None)
            rows[record["image_id"]][side].append(record)

    def entry(image: int, side: int, **keys: str) -> dict[str, Any]:
        columns = {
            name: np.array(
                [row[key] for row in rows[image][side]],
                int if name in ("labels", "iscrowd") else float,
            )
            for name, key in keys.items()
        }
        return columns | {
            "image_id": image,
            "boxes": np.array([row["bbox"] for row in rows[image][side]]).reshape(-1, 4),
        }

    ids = sorted(rows)
    groups = [ids[at : at + BATCH] for at in range(0, len(ids), BATCH)]
    batches = [
        (
            [entry(image, 0, labels="category_id", scores="score") for image in group],
            [
                entry(image, 1, labels="category_id", area="area", iscrowd="iscrowd")
                for image in group
            ],
        )
        for group in groups
    ]
    as_coco = [
        (
            [{"id": image, "width": 640, "height": 480} for image in group],
            [row for image in group for row in rows[image][1]],
            np.array(
                [
                    [image, *row["bbox"], row["score"], row["category_id"]]
                    for image in group
                    for row in rows[image][0]
                ]
            ),
        )
        for group in groups
    ]
    dataset = CocoDataset.from_json(json.dumps(truth).encode())

    def streamed(metric: Any, data: list[Any]) -> Any:
        for batch in data:
            metric.update(*batch)
        return metric

    def with_hotcoco() -> float:
        evaluation = streamed(hotcoco.StreamingEval(truth["categories"]), as_coco).finalize()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats[0]

    def with_vernier() -> float:
        with Evaluator(iou=Bbox(), parity_mode="strict").background(
            dataset, num_threads=os.cpu_count()
        ) as stream:
            for preds, _ in batches:
                stream.submit(preds)
            return stream.finalize().stats[0]

    def with_ultrafast() -> None:
        thresholds = np.linspace(0.5, 0.95, 10).tolist()
        streamed(
            DetectionMetrics(
                iou_thrs=thresholds, score_thr="best_f1", box_format="xywh", batch_results=False
            ),
            batches,
        ).compute()

    tools: dict[str, Job] = {
        "detmap": lambda: streamed(detmap.Evaluator(box_format="xywh"), batches).compute().stats[0],
        "hotcoco": with_hotcoco,
        "vernier": with_vernier,
        "ultrafast-pycocotools (F1 only, no AP)": with_ultrafast,
    }
    if with_torch:
        import torch
        from torchmetrics.detection import MeanAveragePrecision

        tensors = [
            [[{k: torch.as_tensor(v) for k, v in e.items()} for e in side] for side in batch]
            for batch in batches
        ]
        for name, metric in (
            ("detmap.torch", detmap.torch.MeanAveragePrecision),
            ("torchmetrics", MeanAveragePrecision),
        ):
            tools[name] = lambda metric=metric: (
                streamed(metric("xywh"), tensors).compute()["map"].item()
            )
    return tools


def main() -> int:
    parser = harness.parser(__doc__, publishes=False)
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument(
        "--no-torch", action="store_true", help="leave out torchmetrics, which takes minutes"
    )
    args = parser.parse_args()
    if not args.no_install:
        peers = [f"{name}=={version}" for name, version in harness.PEERS.items()]
        harness.rerun_in_environment(
            "torch-env", peers + ([] if args.no_torch else ["torchvision", "torchmetrics"])
        )

    tools = jobs(harness.workload_folder("coco", args.data), not args.no_torch)
    seconds, aps = {name: [] for name in tools}, {}
    for turn in range(8):
        for name, job in tools.items():
            if (
                name not in ("torchmetrics", "vernier") or turn == 7
            ):  # one run of these tells enough
                with contextlib.redirect_stdout(io.StringIO()):
                    started = time.perf_counter()
                    aps[name] = job()
                    seconds[name] += [time.perf_counter() - started] * (turn > 0)
    print(f"{harness.machine()}\n\n| Tool | Seconds | Ratio | AP |\n" + "| --- " * 4 + "|")
    for name, runs in seconds.items():
        ap, ratio = (
            f"{aps[name]:.8f}" if aps[name] else "",
            median(runs) / median(seconds["detmap"]),
        )
        print(f"| {name} | {median(runs):.2f} | {ratio:.1f} | {ap} |")
    return int(any(abs(aps[name] - aps["detmap"]) > 1e-12 for name in ("hotcoco", "vernier")))


if __name__ == "__main__":
    sys.exit(main())
