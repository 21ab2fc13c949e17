"""Score a DETR inside Hugging Face's Trainer, and log the result to MLflow.

    python docs/examples/trainer.py annotations.json images/

Needs transformers, accelerate, timm and mlflow-skinny. The annotations are COCO JSON with the
model's own class ids. The last line is the AP of the same detections, scored from that file.
"""

import json
import sys
import tempfile
from pathlib import Path

import mlflow
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection, Trainer, TrainingArguments

import detmap

MODEL = "facebook/detr-resnet-50"
truth, folder = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
processor = AutoImageProcessor.from_pretrained(MODEL, size={"height": 384, "width": 384})
model = AutoModelForObjectDetection.from_pretrained(MODEL)


def example(image):
    objects = [row for row in truth["annotations"] if row["image_id"] == image["id"]]
    photo = Image.open(folder / image["file_name"]).convert("RGB")
    annotations = {"image_id": image["id"], "annotations": objects}
    return processor(photo, annotations=annotations, return_tensors="pt")


def collate(examples):
    pixels = torch.cat([each["pixel_values"] for each in examples])
    return {"pixel_values": pixels, "labels": [each["labels"][0] for each in examples]}


examples = list(map(example, truth["images"]))
metrics = detmap.huggingface.ComputeMetrics(processor, names=model.config.id2label, per_class=True)
with tempfile.TemporaryDirectory() as out:
    for each_batch in False, True:
        arguments = TrainingArguments(
            out,
            eval_do_concat_batches=False,
            batch_eval_metrics=each_batch,  # True saves memory
            remove_unused_columns=False,
            report_to="none",
        )
        trainer = Trainer(model, arguments, collate, eval_dataset=examples, compute_metrics=metrics)
        print(trainer.evaluate()["eval_AP"])
    mlflow.set_tracking_uri(Path(out, "mlruns").as_uri())
    with mlflow.start_run():
        mlflow.log_metrics(metrics.result.to_flat_dict("val/", per_class=True))

evaluator = detmap.Evaluator(gt=truth)
for image, each in zip(truth["images"], examples, strict=True):
    with torch.no_grad():
        outputs = model(each["pixel_values"])
    [found] = processor.post_process_object_detection(
        outputs, 0.0, each["labels"][0]["orig_size"][None]
    )
    evaluator.update([found | {"image_id": image["id"]}])
print(evaluator.compute().metrics["AP"])
