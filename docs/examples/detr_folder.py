"""Score facebook/detr-resnet-50 on a folder of images, and check the result against pycocotools.

    python docs/examples/detr_folder.py IMAGES GROUND_TRUTH

Needs transformers, timm, torchvision and the compare extra. The ground truth may be in any format,
with COCO's names for its classes.
"""

import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import detmap

MODEL = "facebook/detr-resnet-50"
folder, ground_truth = map(Path, sys.argv[1:])
processor = AutoImageProcessor.from_pretrained(MODEL)
model = AutoModelForObjectDetection.from_pretrained(MODEL).eval()

with tempfile.TemporaryDirectory() as scratch:
    [converted] = detmap.convert(ground_truth, out=scratch)
    truth = COCO(converted)
class_ids = {category["name"]: category["id"] for category in truth.dataset["categories"]}
evaluator, results = detmap.Evaluator(gt=truth.dataset), []

for entry in truth.dataset["images"]:
    image = ImageOps.exif_transpose(Image.open(folder / entry["file_name"])).convert("RGB")
    with torch.no_grad():
        output = model(**processor(images=image, return_tensors="pt"))
    [found] = processor.post_process_object_detection(output, 0.0, [image.size[::-1]])
    # The model knows 80 classes. Keep those that the ground truth has, under its ids.
    labels = torch.tensor(
        [class_ids.get(model.config.id2label[n], -1) for n in found["labels"].tolist()]
    )
    boxes, scores, labels = (
        column[labels >= 0] for column in (found["boxes"], found["scores"], labels)
    )
    evaluator.update(
        [{"image_id": entry["id"], "boxes": boxes, "scores": scores, "labels": labels}]
    )

    for (left, top, right, bottom), score, label in zip(
        boxes.tolist(), scores.tolist(), labels.tolist(), strict=True
    ):
        box = [left, top, right - left, bottom - top]
        results.append({"image_id": entry["id"], "category_id": label, "bbox": box, "score": score})

result = evaluator.compute()
reference = COCOeval(truth, truth.loadRes(results), "bbox")
reference.evaluate()
reference.accumulate()
reference.summarize()
print(result)
difference = abs(reference.stats - result.stats).max()
print(f"The largest difference from pycocotools is {difference:g}.")
sys.exit(int(difference > 1e-12))
