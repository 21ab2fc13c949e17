"""Check detmap's flags and all twelve outputs against real ultralytics releases, and time both.

Installs torch, which is several GB. Two differences are allowed: ultralytics' sorts by score and
by IoU are made stable, and older releases omit the
`prec_values` row of a class with no detections.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import Any
from unittest import mock

import harness

RELEASES = ["8.3.100", "8.4.36", "8.4.37", "8.4.175", "8.4.176", "8.4.190"]
DEPENDENCIES = (
    "torch torchvision opencv-python-headless matplotlib requests scipy psutil polars pandas"
)
TOLERANCE = 1e-12


def check(release: str) -> dict[str, Any]:
    import numpy as np
    import torch
    from workloads import WORKLOADS, simulate

    import detmap

    np.trapz = np.trapezoid  # older releases call it by the name that NumPy 2 dropped
    from ultralytics.engine.validator import BaseValidator
    from ultralytics.utils import metrics

    protocol, load = detmap.get_protocol(f"ultralytics@{release}"), WORKLOADS["coco"]
    truth, found = simulate(load)
    found["category_id"][found["category_id"] == 7] = 8  # leaves a class with no detections
    real = truth["iscrowd"] == 0
    objects = {name: column[real] for name, column in truth.items()}
    validator = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))

    def image_of(side: dict[str, Any], image: int) -> tuple[Any, Any, slice]:
        rows = slice(*np.searchsorted(side["image_id"], [image, image + 1]))
        box = side["bbox"][rows]
        return (
            torch.tensor(np.c_[box[:, :2], box[:, :2] + box[:, 2:]]).float(),
            torch.tensor(side["category_id"][rows]),
            rows,
        )

    class Stable(np.ndarray):
        def argsort(self) -> Any:
            return np.asarray(self).argsort(kind="stable")

    def their_flags(*arguments: Any) -> Any:
        plain = torch.Tensor.numpy
        with mock.patch.object(torch.Tensor, "numpy", lambda tensor: plain(tensor).view(Stable)):
            return plain(BaseValidator.match_predictions(validator, *arguments))

    flags, wrong_flags = [], 0
    for image in range(load.images):
        (boxes, labels, rows), (true_boxes, true_labels, _) = (
            image_of(found, image),
            image_of(objects, image),
        )
        theirs = np.zeros((len(boxes), 10), bool)
        if len(true_boxes):
            theirs = their_flags(labels, true_labels, metrics.box_iou(true_boxes, boxes))
        ours = detmap.match(
            boxes, found["score"][rows], labels, true_boxes, true_labels, protocol=protocol
        )
        wrong_flags += int((ours != theirs).sum())
        flags.append(theirs)

    columns = (
        np.concatenate(flags),
        found["score"],
        found["category_id"] * 1.0,
        objects["category_id"] * 1.0,
    )
    with mock.patch.object(np, "argsort", partial(np.argsort, kind="stable")):
        theirs = metrics.ap_per_class(*columns, names={})
    scores = detmap.ap_per_class(*columns, interpolation=protocol.interpolation)
    if len(theirs[-1]) < len(scores.prec_values):
        scores = scores._replace(prec_values=scores.prec_values[scores.unique_classes != 7])
    differences = [float(np.abs(a - b).max()) for a, b in zip(scores, theirs, strict=True)]
    stats = detmap.evaluate(truth | {"images": range(load.images)}, found, protocol=protocol).stats
    means = theirs[2].mean(), theirs[3].mean(), theirs[5][:, 0].mean(), theirs[5].mean()

    seconds: dict[str, list[float]] = {"detmap": [], "ultralytics": []}
    for _ in range(5):
        for name, function in (
            ("detmap", detmap.ap_per_class),
            ("ultralytics", metrics.ap_per_class),
        ):
            started = time.perf_counter()
            function(*columns, names={})
            seconds[name].append(time.perf_counter() - started)
    worst = max(*differences, *(abs(a - b) for a, b in zip(stats, means, strict=True)))
    return {"flags": wrong_flags, "outputs": worst} | {
        name: median(runs) for name, runs in seconds.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=RELEASES)
    parser.add_argument("--no-install", action="store_true", help="use this environment's torch")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print("\n" + json.dumps(check(args.releases[0])))
        return 0
    if not args.no_install:
        harness.rerun_in_environment("torch-env", DEPENDENCIES.split())

    print(harness.machine(), end="\n\n")
    print(
        "| Release | Flags that differ | Largest difference | Its ap_per_class | detmap's | Ratio |\n"
        + "| --- " * 6
        + "|"
    )
    failed = False
    for release in args.releases:
        folder = harness.WORK / f"ultralytics-{release}"
        if not folder.exists():
            install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
            subprocess.run([sys.executable, *install, f"ultralytics=={release}"], check=True)
        with tempfile.TemporaryDirectory() as settings:
            path = os.pathsep.join([str(folder), str(harness.HERE.parent)])
            row = harness.timed(
                __file__,
                release,
                "--child",
                PYTHONPATH=path,
                YOLO_OFFLINE="true",
                YOLO_CONFIG_DIR=settings,
            ).report
        times = (
            f"{row['ultralytics']:.2f} s | {row['detmap']:.3f} s | "
            f"{row['ultralytics'] / row['detmap']:.1f}"
        )
        print(f"| {release} | {row['flags']} | {row['outputs']:.0g} | {times} |")
        failed |= row["flags"] > 0 or row["outputs"] > TOLERANCE
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
