"""`predict` and the libraries' own objects, against converting the same output by hand.

    python validation/frameworks/predict_runs.py FOLDER CHECK...

The checks are detect, segment, pose, obb, onnx, tiled, vlm, supervision, torchvision and pipeline. Each
needs its package. The networks are untrained, so their labels are made from their own detections.
"""

from __future__ import annotations

import json
import runpy
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image
from pycocotools import mask

import detmap

ROOT = Path(__file__).resolve().parents[2]
PHOTOS = ROOT / "fixtures/warehouse/images"
PATHS = sorted(PHOTOS.iterdir())[:4]
TASKS = {"detect": "", "segment": "-seg", "pose": "-pose", "obb": "-obb"}
GEOMETRIES = {"detect": "bbox", "segment": "segm", "pose": "keypoints", "obb": "obb"}
Rows = list[dict[str, Any]]


def rows_of(image: int, boxes: Any, scores: Any, labels: Any, **shapes: list[Any]) -> Rows:
    columns = zip(*(np.asarray(own).tolist() for own in (boxes, scores, labels)), strict=True)
    return [
        {"image_id": image, "category_id": int(label), "score": score}
        | {"bbox": [left, top, right - left, bottom - top]}
        | {key: own[at] for key, own in shapes.items()}
        for at, ((left, top, right, bottom), score, label) in enumerate(columns)
    ]


def packed(masks: Any) -> Rows:
    encoded = (mask.encode(np.asfortranarray(np.asarray(own) > 0.5, np.uint8)) for own in masks)
    return [own | {"counts": own["counts"].decode()} for own in encoded]


def labels_from(rows: Rows, names: dict[int, str]) -> dict[str, Any]:
    sizes = (Image.open(path).size for path in PATHS)
    objects = [
        {key: value for key, value in row.items() if key != "score"}
        | {"id": at + 1, "area": row["bbox"][2] * row["bbox"][3] + 2}
        for at, row in enumerate(rows[1::7])
    ]
    return {
        "images": [
            {"id": at, "file_name": path.name, "width": width, "height": height}
            for at, (path, (width, height)) in enumerate(zip(PATHS, sizes, strict=True))
        ],
        "categories": [{"id": key, "name": name} for key, name in names.items()],
        "annotations": objects,
    }


def assert_alike(
    truth: Any, rows: Rows, outputs: list[Any], geometry: str = "bbox"
) -> dict[str, Any]:
    """As a dict by name, and through an Evaluator that is then written down."""
    expected = detmap.evaluate(truth, rows, geometry=geometry).metrics
    assert 0 < expected["AP"] < 1, expected
    by_name = dict(zip(PATHS, outputs, strict=True))
    assert detmap.evaluate(truth, by_name, geometry=geometry).metrics == expected
    evaluator = detmap.Evaluator(gt=truth, geometry=geometry, keep_shapes=True)
    evaluator.update(by_name)
    assert evaluator.compute().metrics["AP"] == expected["AP"]
    written = detmap.convert(evaluator, out=FOLDER / "written")
    assert detmap.evaluate(*written, geometry=geometry).metrics["AP"] == expected["AP"]
    return expected


def weights_for(task: str) -> Path:
    """Training's start leaves every score the same, so the last layers are shaken."""
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO(f"yolo11n{TASKS[task]}.yaml")
    model.model.train()
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    photos = np.stack([Image.open(path).convert("RGB").resize((160, 96)) for path in PATHS])
    model.model(torch.from_numpy(photos).permute(0, 3, 1, 2) / 255)
    for branch in model.model.model[-1].cv3:
        branch[-1].bias.data[:3] = -3
    model.model.names = {at: f"kind {at}" for at in model.model.names}
    model.ckpt = {}
    model.save(path := FOLDER / f"{task}.pt")
    return path


def of_ultralytics(task: str, export: str | None = None) -> None:
    from ultralytics import YOLO

    weights = weights_for(task)
    weights = (
        Path(YOLO(weights).export(format=export, imgsz=160, simplify=False)) if export else weights
    )
    model = YOLO(weights)
    options = {"imgsz": 160, "conf": 0.001, "max_det": 40, "retina_masks": True, "verbose": False}
    results = [model.predict(Image.open(path).convert("RGB"), **options)[0] for path in PATHS]
    rows = []
    for image, own in enumerate(results):
        found = own.obb if task == "obb" else own.boxes
        shapes: dict[str, Any] = {}
        if task == "segment":
            shapes["segmentation"] = packed(own.masks.data)
        if task == "pose":
            shapes["keypoints"] = own.keypoints.data.flatten(1).tolist()
        if task == "obb":
            shapes["poly"] = found.xyxyxyxy.flatten(1).tolist()
        rows += rows_of(image, found.xyxy, found.conf, found.cls, **shapes)
    truth = labels_from(rows, model.names)
    geometry = GEOMETRIES[task]
    expected = assert_alike(truth, rows, results, geometry)
    keywords = {"size": 160, "model_options": {"max_det": 40}, "geometry": geometry}
    predicted = detmap.predict(weights, truth, images=PHOTOS, out=FOLDER / "dt.json", **keywords)
    assert predicted.metrics == expected
    streamed = model.predict(
        [str(path) for path in PATHS], stream=True, **options | {"retina_masks": False}
    )
    assert detmap.evaluate(truth, streamed, geometry=geometry).metrics["AP50"] > 0


def tiled() -> None:
    (gt := FOLDER / "gt.json").write_text(json.dumps(labels_from([], {0: "kind 0"})))
    sys.argv = ["tiled.py", *map(str, (weights_for("detect"), gt, PHOTOS, FOLDER / "tiled.json"))]
    runpy.run_path(str(ROOT / "docs/examples/tiled.py"))
    assert json.loads((FOLDER / "tiled.json").read_text())["annotations"]


def of_vlm() -> None:
    """One answer finds its object, and names one more that the labels lack."""
    width, height = Image.open(PATHS[0]).size
    objects = [{"id": 1, "image_id": 0, "category_id": 0, "bbox": [0, 0, width / 2, height / 2]}]
    truth = labels_from([], {0: "pallet"}) | {"annotations": objects}
    (gt := FOLDER / "gt.json").write_text(json.dumps(truth))
    boxes = [{"box_2d": [0, 0, 500, 500], "label": name} for name in ("pallet", "a wooden thing")]
    answer = {"text": f"```json\n{json.dumps(boxes)}\n```", "width": width, "height": height}
    (answers := FOLDER / "answers.json").write_text(json.dumps({PATHS[0].name: answer}))
    with mock.patch.object(sys, "argv", ["vlm.py", str(gt), str(answers)]):
        metrics = runpy.run_path(str(ROOT / "docs/examples/vlm.py"))["result"].metrics
    assert (metrics["precision_50"], metrics["recall_50"]) == (0.5, 1)


def of_supervision() -> None:
    import supervision as sv

    gt, dt = (ROOT / "fixtures/warehouse" / name for name in ("gt.json", "dt.json"))
    data_set = sv.DetectionDataset.from_coco(str(PHOTOS), str(gt))
    truth, rows = json.loads(gt.read_text()), json.loads(dt.read_text())
    names = {entry["id"]: entry["name"] for entry in truth["categories"]}
    outputs = {}
    for image in truth["images"]:
        own = [row for row in rows if row["image_id"] == image["id"]]
        outputs[image["file_name"]] = sv.Detections(
            sv.xywh_to_xyxy(np.reshape([row["bbox"] for row in own], (-1, 4))),
            confidence=np.array([row["score"] for row in own]),
            class_id=np.array([row["category_id"] + 50 for row in own], int),
            data={"class_name": np.array([names[row["category_id"]] for row in own])},
        )
    expected = detmap.evaluate(gt, dt).metrics["AP"]
    for labels in gt, data_set:
        assert abs(detmap.evaluate(labels, outputs).metrics["AP"] - expected) < 1e-9


def of_torchvision() -> None:
    import torch
    from torchvision.models import detection
    from torchvision.transforms.functional import to_tensor

    settings = {
        "weights_backbone": None,
        "min_size": 96,
        "max_size": 160,
        "box_detections_per_img": 30,
    }
    settings |= {"num_classes": 3, "rpn_post_nms_top_n_test": 50}
    torch.manual_seed(0)
    for geometry, network in (
        ("segm", detection.maskrcnn_resnet50_fpn),
        ("keypoints", detection.keypointrcnn_resnet50_fpn),
    ):
        model = network(**settings).eval()
        with torch.no_grad():
            outputs = [model([to_tensor(Image.open(path).convert("RGB"))])[0] for path in PATHS]
        rows = []
        for image, own in enumerate(outputs):
            shapes = (
                {"segmentation": packed(own["masks"][:, 0])}
                if "masks" in own
                else {"keypoints": own["keypoints"].flatten(1).tolist()}
            )
            rows += rows_of(image, own["boxes"], own["scores"], own["labels"], **shapes)
        assert_alike(labels_from(rows, {1: "one", 2: "two"}), rows, outputs, geometry)


def of_pipeline() -> None:
    from transformers import pipeline

    detector = pipeline("object-detection", "facebook/detr-resnet-50")
    detector.image_processor.size = {"shortest_edge": 180, "longest_edge": 320}
    outputs = detector([str(path) for path in PATHS], threshold=0.01)
    ids = detector.model.config.label2id
    rows = []
    for image, own in enumerate(outputs):
        boxes = [list(row["box"].values()) for row in own]
        rows += rows_of(
            image, boxes, [row["score"] for row in own], [ids[row["label"]] for row in own]
        )
    assert_alike(labels_from(rows, {key: name for name, key in ids.items()}), rows, outputs)


CHECKS: dict[str, Callable[[], None]] = {
    **{task: (lambda task=task: of_ultralytics(task)) for task in TASKS},
    "onnx": lambda: of_ultralytics("detect", "onnx"),
    "tiled": tiled,
    "vlm": of_vlm,
    "supervision": of_supervision,
    "torchvision": of_torchvision,
    "pipeline": of_pipeline,
}

if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    warnings.simplefilter("ignore", detmap.DetmapWarning)
    for name in sys.argv[2:]:
        CHECKS[name]()
        print(f"{name}: the same")
