"""Run frameworks' own evaluator files on the project's fixtures, on their libraries or on detmap."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import sys
import types
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
RESULTS = {"bbox": "masks.json", "segm": "masks.json", "keypoints": "keypoints.json"}


def load(name: str, path: Path, *stubbed: str) -> Any:
    """Import one file as it is, without the rest of its framework."""
    parents = [name.rsplit(".", cut)[0] for cut in range(name.count("."), 0, -1)]
    for module in *parents, *stubbed:
        sys.modules.setdefault(module, mock.MagicMock(register=lambda: lambda kind: kind))
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def fixture(name: str) -> Any:
    return json.loads((FIXTURES / name).read_text())


def predictions(kind: str, images: list[int]) -> dict[int, dict[str, Any]]:
    """As a model's post-processor gives them."""
    from pycocotools import mask

    def tensors(rows: list[dict[str, Any]]) -> dict[str, Any]:
        own = {
            "scores": [row["score"] for row in rows],
            "labels": [row["category_id"] for row in rows],
        }
        if kind == "keypoints":
            own["keypoints"] = points = np.reshape(
                [row["keypoints"] for row in rows], (len(rows), -1, 3)
            )
            own["boxes"] = np.hstack([points[..., :2].min(1), points[..., :2].max(1)])
        else:
            own["masks"] = np.array(
                [mask.decode(row["segmentation"])[None] for row in rows], np.float32
            )
            boxes = np.array([mask.toBbox(row["segmentation"]) for row in rows])
            own["boxes"] = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) + 0.1
        given = {key: torch.tensor(np.array(value)) for key, value in own.items()}
        return {key: t.float() if t.is_floating_point() else t for key, t in given.items()}

    rows = fixture(f"shapes/{RESULTS[kind]}")
    by_image = {image: [row for row in rows if row["image_id"] == image] for image in images}
    return {image: tensors(own) if own else {} for image, own in by_image.items()}


def through_evaluator(evaluator_class: Any, truth: str, kind: str, **options: Any) -> list[float]:
    from faster_coco_eval import COCO

    gt = COCO(str(FIXTURES / "shapes" / truth))
    evaluator, images = evaluator_class(gt, [kind], **options), gt.getImgIds()
    for first in range(0, len(images), 4):  # the batches overlap, as a sampler's padding does
        last = images[first : first + 4 + hasattr(evaluator, "cleanup")]
        evaluator.update(predictions(kind, last))
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    evaluation = evaluator.coco_eval[kind]
    return list(map(float, evaluation.all_stats if options else evaluation.stats))


def finished(evaluation: Any) -> list[float]:
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats.tolist()


def rotated_overlaps(found: Any, objects: Any) -> Any:
    """In place of detectron2's compiled IoU, for both libraries alike."""
    from shapely import affinity, box

    def polygons(boxes: Any) -> list[Any]:
        upright = (
            (box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), a) for x, y, w, h, a in boxes.tolist()
        )
        return [affinity.rotate(shape, -angle) for shape, angle in upright]

    pairs = [[(a & b).area / (a | b).area for b in polygons(objects)] for a in polygons(found)]
    return torch.tensor(pairs, dtype=torch.float32)


def rotated_warehouse() -> tuple[Any, list[Any]]:
    truth, results = fixture("warehouse/gt.json"), fixture("warehouse/dt.json")
    for row in truth["annotations"] + results:
        x, y, width, height = row["bbox"]
        row.update(bbox=[x + width / 2, y + height / 2, width, height, x % 20], iscrowd=0)
    return truth, results


def figures(sources: Path) -> dict[str, list[float]]:
    from faster_coco_eval import COCO as FASTER_COCO
    from pycocotools.coco import COCO
    from torchmetrics.detection import MeanAveragePrecision
    from ultralytics.models.yolo.detect import DetectionValidator

    found = {}
    rt_detr = load("src.data.dataset.coco_eval", sources / "rt_detr.py", "src.core")
    helpers = "rfdetr.utilities.logger", "rfdetr.utilities.distributed"
    rf_detr = load(
        "rfdetr.evaluation.coco_eval", sources / "rfdetr/evaluation/coco_eval.py", *helpers
    )
    rf_detr.all_gather = lambda value: [value]
    for kind in RESULTS:
        found[f"RT-DETRv2 {kind}"] = through_evaluator(rt_detr.CocoEvaluator, "gt.json", kind)
        found[f"RF-DETR {kind}"] = through_evaluator(rf_detr.CocoEvaluator, "gt.json", kind)
    found["RT-DETRv2 LVIS style"] = through_evaluator(
        rt_detr.CocoEvaluator, "lvis.json", "segm", lvis_style=True
    )

    mmdet = load(
        "cocoeval_mp", sources / "mmdet/datasets/api_wrappers/cocoeval_mp.py", "mmengine.logging"
    )
    for kind in "bbox", "segm":
        gt = COCO(str(FIXTURES / "shapes/gt.json"))
        found[f"COCOevalMP {kind}"] = finished(
            mmdet.COCOevalMP(gt, gt.loadRes(fixture("shapes/masks.json")), kind)
        )

    parts = "structures", "utils.file_io", "evaluation.coco_evaluation"
    sys.modules["detectron2.evaluation.coco_evaluation"] = types.SimpleNamespace(
        COCOEvaluator=object
    )
    detectron2 = load(
        "detectron2.evaluation.rotated",
        sources / "detectron2.py",
        *(f"detectron2.{p}" for p in parts),
    )
    detectron2.RotatedBoxes, detectron2.pairwise_iou_rotated = lambda boxes: boxes, rotated_overlaps
    gt = COCO()
    gt.dataset, results = rotated_warehouse()
    gt.createIndex()
    found["RotatedCOCOeval"] = finished(detectron2.RotatedCOCOeval(gt, gt.loadRes(results), "bbox"))

    for truth in "gt.json", "lvis.json":
        images = FASTER_COCO(FIXTURES / "shapes" / truth).getImgIds()
        validator = mock.MagicMock(
            is_coco=truth == "gt.json", is_lvis=truth == "lvis.json", training=False
        )
        validator.jdict, validator.gdict, validator._coco_api = [1], None, None
        validator.dataloader.dataset.im_files = [f"{image}.jpg" for image in images]
        files = FIXTURES / "shapes/masks.json", FIXTURES / "shapes" / truth
        stats = DetectionValidator.coco_evaluate(
            validator, {}, *files, ["bbox", "segm"], ["Box", "Mask"]
        )
        assert stats, "ultralytics has swallowed an error"
        found[f"ultralytics' COCO check on {truth}"] = list(stats.values())

    preds = [own for own in predictions("segm", images).values() if own]
    preds = [own | {"masks": own["masks"][:, 0] > 0} for own in preds]
    targets = [
        {
            key: tensor[::2].roll(1, -1) if key == "masks" else tensor[::2]
            for key, tensor in own.items()
        }
        for own in preds
    ]
    metric = MeanAveragePrecision(
        iou_type=("bbox", "segm"), class_metrics=True, backend="faster_coco_eval"
    )
    metric.update(preds, targets)
    found["torchmetrics"] = torch.cat(
        [value.ravel() for value in metric.compute().values()]
    ).tolist()
    return found


if __name__ == "__main__":
    if sys.argv[2] == "detmap":
        import detmap.compat

        detmap.compat.install("pycocotools", "faster_coco_eval")
    with contextlib.redirect_stdout(sys.stderr):
        report = figures(Path(sys.argv[1]))
    assert sys.argv[2] != "detmap" or "faster_coco_eval.faster_eval_api_cpp" not in sys.modules
    print("\n" + json.dumps(report))
