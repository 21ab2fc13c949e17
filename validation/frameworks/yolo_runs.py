"""Run the installed ultralytics' real validator on made-up scenes, with and without the hook.

The data loader, NMS, mask decoding and metrics are its own. Only the network's raw output is made
up, from each batch's labels, so that no weights are needed and no two scores tie.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from torch.nn import functional

import detmap
from detmap.protocols.standard import ultralytics_version

np.trapz = np.trapezoid  # older releases call it by the name that NumPy 2 dropped

import ultralytics  # noqa: E402
from ultralytics.models import yolo  # noqa: E402

VERSION = ultralytics_version(f"ultralytics@{ultralytics.__version__}")
NAMES = dict(enumerate(["crate", "drum", "cone"]))
POINTS, PROTOTYPES, COPIES = 5, 32, 3
SIZES = (640, 480), (427, 640), (640, 359), (640, 640)
TASKS = {
    "detect": ("Detect", [], "bbox", yolo.detect.DetectionValidator),
    "segment": ("Segment", [PROTOTYPES, 32], "segm", yolo.segment.SegmentationValidator),
    "pose": ("Pose", [[POINTS, 3]], "keypoints", yolo.pose.PoseValidator),
    "obb": ("OBB", [1], "obb", yolo.obb.OBBValidator),
}


def label_line(task: str, size: Any, random: np.random.Generator) -> str:
    extent = np.exp(random.uniform(np.log(24), np.log(260))) * random.uniform(0.7, 1.3, 2)
    centre = random.uniform(extent * 0.3, size - extent * 0.3)
    low, high = np.maximum(centre - extent / 2, 0), np.minimum(centre + extent / 2, size)
    numbers = np.array([(low + high) / 2, high - low]) / size
    if task == "segment":
        turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        ring = np.column_stack([np.cos(turns), np.sin(turns)]) * random.uniform(0.6, 1, (12, 1))
        numbers = numbers[0] + ring * numbers[1] / 2
    elif task == "pose":
        points = random.uniform(low, high, (POINTS, 2)) / size
        seen = random.choice([0, 2], (POINTS, 1), p=[0.2, 0.8]) * (random.random() > 0.05)
        numbers = np.append(numbers, np.hstack([points * (seen > 0), seen]))
    elif task == "obb":
        corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
        corners = corners.real * extent[0] / 4 + 1j * corners.imag * extent[1] / 6
        corners *= np.exp(1j * random.uniform(0, np.pi))
        numbers = (np.clip(centre, 120, size - 120) + np.c_[corners.real, corners.imag]) / size
    return " ".join([str(random.integers(len(NAMES))), *(f"{n:.6f}" for n in numbers.ravel())])


def write_scenes(task: str, folder: Path, images: int) -> None:
    random = np.random.default_rng(0)
    for name in "images", "labels":
        (folder / name).mkdir(parents=True)
    for number in range(images):
        size = SIZES[number % len(SIZES)]
        Image.new("1", size).save(folder / f"images/scene{number:03}.png")
        lines = (label_line(task, np.array(size), random) for _ in range(random.integers(8)))
        (folder / f"labels/scene{number:03}.txt").write_text("\n".join(lines))
    pose = {"kpt_shape": [POINTS, 3]} if task == "pose" else {}
    data = {"train": "images", "val": "images", "names": NAMES} | pose
    (folder / "data.yaml").write_text(yaml.safe_dump(data))
    head, extra, *_ = TASKS[task]
    layers = [[-1, 1, "Conv", [16, 3, 2]] for _ in range(5)]
    model = {"nc": len(NAMES), "backbone": layers, "head": [[[2, 3, 4], 1, head, ["nc", *extra]]]}
    (folder / "model.yaml").write_text(yaml.safe_dump(model | pose))


def raw_output(task: str, batch: dict[str, Any]) -> Any:
    """What a fair model might give: each object a few times, moved, and sometimes misnamed."""
    count, _, height, width = batch["img"].shape
    frame, rows, prototypes = torch.tensor([width, height] * 2), [], []
    for image in range(count):
        torch.manual_seed(int(Path(batch["im_file"][image]).stem[5:]))
        own = batch["batch_idx"] == image
        boxes, labels = batch["bboxes"][own].repeat(COPIES, 1), batch["cls"][own].repeat(COPIES, 1)
        noise, found = torch.rand(len(boxes), 1), len(boxes)
        moved = boxes[:, :4] * frame
        moved += torch.randn(found, 4) * moved[:, [2, 3, 2, 3]] * (0.02 + 0.15 * noise)
        labels = torch.where(torch.rand(found, 1) < 0.1, (labels + 1) % len(NAMES), labels)
        scores = (labels == torch.arange(len(NAMES))) * (1 - noise * torch.rand(found, 1))
        extra = (
            boxes[:, 4:] + torch.randn(found, 1) * 0.2 * noise if task == "obb" else boxes[:, :0]
        )
        if task == "pose":
            points = batch["keypoints"][own].repeat(COPIES, 1, 1) * torch.tensor(
                [width, height, 0.5]
            )
            points[..., :2] += (
                torch.randn(found, POINTS, 2) * (moved[:, 2:4] * 0.2 * noise)[:, None]
            )
            extra = points.flatten(1)
        elif task == "segment":
            extra = torch.eye(found, PROTOTYPES)
            owners = torch.arange(1, PROTOTYPES + 1) % max(found // COPIES, 1)
            masks = (
                batch["masks"][image]
                == (owners.roll(1) * (torch.arange(PROTOTYPES) > 0) + 1)[:, None, None]
            )
            blurred = functional.avg_pool2d(masks.float()[None], 3, 1, 1)
            coarse = torch.randn(1, PROTOTYPES, height // 16, width // 16) * 0.2
            prototypes.append(
                blurred - 0.5 + functional.interpolate(coarse, masks.shape[1:], mode="bilinear")
            )
        row = torch.cat([moved[:, :2], moved[:, 2:].abs(), scores, extra], 1)
        rows.append(functional.pad(row, (0, 0, 0, 100 - found)))
    output = torch.stack(rows).transpose(1, 2).contiguous()
    return (output, torch.cat(prototypes)) if prototypes else output


def validate(task: str, folder: Path, name: str, **settings: Any) -> list[float]:
    """P, R, mAP50 and mAP50-95: of the boxes, then of any masks or keypoints."""

    class Validator(TASKS[task][3]):
        def preprocess(self, batch: Any) -> Any:
            self.current = super().preprocess(batch)
            return self.current

        def postprocess(self, _: Any) -> Any:
            return super().postprocess(raw_output(task, self.current))

    model = ultralytics.YOLO(folder / "model.yaml", task=task)
    model.model.names = NAMES
    settings = {
        "plots": False,
        "batch": 4,
        "workers": 0,
        "verbose": False,
        "conf": 0.001,
    } | settings
    metrics = model.val(Validator, data=folder / "data.yaml", project=folder, name=name, **settings)
    return list(map(float, metrics.mean_results()))


def scored(gt: Path, dt: Path, protocol: Any, geometry: str, **rules: Any) -> list[float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        protocol = protocol.replace(geometry=geometry, **rules)
        return detmap.evaluate(gt, dt, protocol=protocol).stats


def furthest(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def check(task: str, folder: Path, images: int) -> dict[str, Any]:
    write_scenes(task, folder, images)
    can_save = VERSION >= (8, 4)
    geometry, printed = TASKS[task][2], validate(task, folder, "plain", plots=task == "pose")
    protocol = detmap.ultralytics.install(save=can_save)
    hooked = validate(task, folder, "hooked", plots=task == "pose")
    detmap.ultralytics.uninstall()
    plots = [{path.name for path in (folder / run).glob("*.png")} for run in ("plain", "hooked")]
    report = {"printed": printed, "hook": furthest(hooked, printed), "plots": plots[0] == plots[1]}
    if can_save:
        files, suffix = folder / "hooked/detmap", "_segm" * (task == "segment")
        again = scored(files / f"gt{suffix}.json", files / f"dt{suffix}.json", protocol, geometry)
        if len(printed) > 4:
            again = scored(files / "gt.json", files / "dt.json", protocol, "bbox") + again
        report["as matched"] = furthest(again, printed)
        report["printed when saving"] = validate(task, folder, "saving", save_json=True)
        own = folder / "data.yaml", folder / "saving/predictions.json", protocol, geometry
        report["from its files"] = {"default": scored(*own)}
        for rule in ("full", "reduced") if task == "segment" else ():
            report["from its files"][rule] = scored(*own, mask_overlap=rule)
    return report


def metrics_step() -> dict[str, Any]:
    """Time `update_metrics` and `get_stats` on the 500,000 detections of the workload `coco`."""
    from workloads import WORKLOADS, simulate

    load, size = WORKLOADS["coco"], 32
    truth, found = simulate(load)
    truth["bbox"] = truth["bbox"] + np.random.default_rng(0).random(
        truth["bbox"].shape
    )  # no IoUs tie
    found["score"] = (found["score"].argsort(kind="stable").argsort() + 1) / (
        len(found["score"]) + 1
    )
    found = {
        name: column[np.lexsort([-found["score"], found["image_id"]])]
        for name, column in found.items()
    }
    as_dicts = VERSION >= (8, 3, 154)

    def rows(side: Any, first: int, end: int) -> dict[str, Any]:
        part = slice(*np.searchsorted(side["image_id"], [first, end]))
        return {
            name: torch.tensor(side[name][part]).float()
            for name in side
            if side[name].dtype != object
        }

    batches = []
    for first in range(0, load.images, size):
        images, objects = (
            range(first, min(first + size, load.images)),
            rows(truth, first, first + size),
        )
        corner, extent = objects["bbox"].split(2, 1)
        batch = {
            "img": torch.empty(len(images), 0, 1024, 1024),
            "batch_idx": objects["image_id"] - first,
            "cls": objects["category_id"][:, None],
            "bboxes": torch.cat([corner + extent / 2, extent], 1) / 1024,
            "ori_shape": [(1024, 1024)] * len(images),
            "ratio_pad": [((1, 1), (0, 0))] * len(images),
            "im_file": [f"{image}.jpg" for image in images],
        }
        preds = []
        for own in (rows(found, image, image + 1) for image in images):
            corner, extent = own["bbox"].split(2, 1)
            pred = {
                "bboxes": torch.cat([corner, corner + extent], 1),
                "conf": own["score"],
                "cls": own["category_id"],
            }
            preds.append(pred if as_dicts else torch.column_stack(list(pred.values())))
        batches.append((preds, batch))

    def run(folder: str) -> tuple[float, list[float]]:
        validator = yolo.detect.DetectionValidator(save_dir=Path(folder), args={"plots": False})
        validator.data, validator.device, validator.training = {}, torch.device("cpu"), True
        validator.init_metrics(SimpleNamespace(names={key: str(key) for key in range(100)}))
        started = time.perf_counter()
        for preds, batch in batches:
            validator.update_metrics(preds, batch)
        validator.get_stats()
        return time.perf_counter() - started, validator.metrics.mean_results()

    own, hooked = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            own.append(run(folder))
            detmap.ultralytics.install()
            hooked.append(run(folder))
            detmap.ultralytics.uninstall()
    seconds = {"own": median(s for s, _ in own), "hooked": median(s for s, _ in hooked)}
    return seconds | {"difference": float(furthest(own[0][1], hooked[0][1]))}


if __name__ == "__main__":
    root, images = Path(sys.argv[1]), int(sys.argv[2])
    reports = {task: check(task, root / task, images) for task in TASKS}
    print("\n" + json.dumps(reports | ({"speed": metrics_step()} if "--time" in sys.argv else {})))
