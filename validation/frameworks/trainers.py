"""Run Hugging Face's Trainer and Lightning's, in one process or in two that talk over loopback.

    python validation/frameworks/trainers.py PROCESSES

The last line gives, for each run, its largest difference from `detmap.evaluate` on the same boxes.
The models' outputs are made up, so no weights are needed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
import transformers
from PIL import Image

import detmap

SIZES = (400, 300), (300, 400), (500, 200), (240, 240), (320, 240)
CLASSES, QUERIES, BATCH = 3, 8, 4
SQUARE = {"height": 96, "width": 96}
KEEPING_SHAPE = {"shortest_edge": 80, "longest_edge": 133}
PROCESSORS = {
    "stretched": ("DetrImageProcessor", {"size": SQUARE}),
    "padded to the batch": ("DetrImageProcessor", {"size": KEEPING_SHAPE}),
    "padded, by Pillow": ("DetrImageProcessorPil", {"size": KEEPING_SHAPE}),
    "padded, not resized": ("DetrImageProcessor", {"do_resize": False}),
    "padded, not converted": (
        "DetrImageProcessor",
        {"size": KEEPING_SHAPE, "do_convert_annotations": False},
    ),
    "padded to a square": (
        "DetrImageProcessor",
        {"size": {"max_height": 96, "max_width": 96}, "pad_size": SQUARE},
    ),
    "stretched and padded": (
        "DetrImageProcessor",
        {"size": {"height": 64, "width": 80}, "pad_size": SQUARE},
    ),
    "YOLOS": ("YolosImageProcessor", {"size": KEEPING_SHAPE}),
}
ARGUMENTS = {
    "plain": {},
    "batch_eval_metrics": {"batch_eval_metrics": True},
    "eval_use_gather_object": {"eval_use_gather_object": True},
    "eval_accumulation_steps": {"eval_accumulation_steps": 1},
}


def scene(images: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Each image has up to seven objects, and a detection near each."""
    random = np.random.default_rng(images)
    truth = {"images": [], "annotations": [], "categories": [{"id": n} for n in range(CLASSES)]}
    results = []
    for image in range(images):
        size = np.array(SIZES[image % len(SIZES)])
        truth["images"].append({"id": image, "width": int(size[0]), "height": int(size[1])})
        for _ in range(0 if image == 3 else random.integers(3, QUERIES)):
            extent = random.uniform(15, 150, 2)
            box = np.append(random.uniform(0, size - extent), extent)
            row = {"image_id": image, "category_id": int(random.integers(CLASSES))}
            truth["annotations"].append(row | {"bbox": box.tolist(), "area": extent.prod()})
            moved = box + random.normal(0, 0.05, 4) * np.tile(extent, 2)
            results.append(row | {"bbox": moved.tolist(), "score": random.uniform(0.5, 0.99)})
    return truth, results


def of_image(rows: list[dict[str, Any]], image: int) -> list[dict[str, Any]]:
    return [row for row in rows if row["image_id"] == image]


class Replaying(torch.nn.Module):
    """Gives the detections as DETR's outputs, in fractions of the image with or without padding."""

    def __init__(self, results: list[dict[str, Any]], *, over_padding: bool) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.results = results
        self.over_padding = over_padding

    def forward(self, pixel_values: Any, pixel_mask: Any, labels: Any) -> dict[str, Any]:
        logits = torch.full((len(labels), QUERIES, CLASSES + 1), -torch.inf)
        logits[..., -1] = 0
        boxes = torch.zeros(len(labels), QUERIES, 4)
        for place, (label, mask) in enumerate(zip(labels, pixel_mask.float(), strict=True)):
            scale = 1 / label["orig_size"].flip(0)
            if self.over_padding:
                scale *= torch.stack([mask[0].mean(), mask[:, 0].mean()])
            for query, row in enumerate(of_image(self.results, int(label["image_id"]))):
                corner, extent = torch.tensor(row["bbox"]).view(2, 2)
                boxes[place, query] = torch.cat([corner + extent / 2, extent]) * scale.repeat(2)
                logits[place, query, row["category_id"]] = torch.tensor(row["score"]).logit()
        loss = self.weight.sum()
        return {"loss": loss, "loss_dict": {"giou": loss}, "logits": logits, "pred_boxes": boxes}


def through_trainer(
    images: int, processor: str, arguments: str, *, over_padding: bool = True, wrapped: bool = False
) -> float:
    truth, results = scene(images)
    class_name, settings = PROCESSORS[processor]
    image_processor = getattr(transformers, class_name)(**settings)

    def collate(entries: list[dict[str, Any]]) -> Any:
        photos = [Image.new("RGB", (entry["width"], entry["height"])) for entry in entries]
        annotations = [
            {"image_id": entry["id"], "annotations": of_image(truth["annotations"], entry["id"])}
            for entry in entries
        ]
        return dict(image_processor(photos, annotations=annotations, return_tensors="pt"))

    metrics = detmap.huggingface.ComputeMetrics(image_processor)
    expected = detmap.evaluate(truth, results).stats
    differences = []
    with tempfile.TemporaryDirectory() as out:
        trainer = transformers.Trainer(
            Replaying(results, over_padding=over_padding),
            transformers.TrainingArguments(
                out,
                per_device_eval_batch_size=BATCH,
                eval_do_concat_batches=False,
                remove_unused_columns=False,
                label_names=["labels"],
                report_to="none",
                use_cpu=True,
                disable_tqdm=True,
                **ARGUMENTS[arguments],
            ),
            collate,
            eval_dataset=truth["images"],
            compute_metrics=(lambda given: metrics(given)) if wrapped else metrics,
        )
        assert trainer.accelerator.num_processes == int(os.environ.get("WORLD_SIZE", 1))
        for _ in range(2):  # the Trainer gathers in another way the second time
            trainer.evaluate()
            differences.append(np.abs(np.subtract(metrics.result.stats, expected)).max())
    return float(max(differences))


def trainer_runs() -> Iterator[tuple[str, float]]:
    for arguments in ARGUMENTS:
        for images in 1, 3, 8, 9, 10, 13:
            name = f"Trainer, {arguments}, {images} images"
            yield name, through_trainer(images, "stretched", arguments)
    for processor in PROCESSORS:
        yield f"Trainer, {processor}", through_trainer(10, processor, "plain")
        name = f"Trainer, {processor}, with a pixel mask"
        yield name, through_trainer(10, processor, "batch_eval_metrics", over_padding=False)
    yield "Trainer, in a lambda", through_trainer(9, "stretched", "plain", wrapped=True)


class Module(lightning.LightningModule):
    def __init__(self, *, by_forward: bool) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.metric = detmap.torch.MeanAveragePrecision("xywh")
        self.by_forward = by_forward

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 0.1)

    def training_step(self, batch: Any, _: int) -> Any:
        return self.weight.sum()

    def validation_step(self, batch: Any, _: int) -> None:
        (self.metric if self.by_forward else self.metric.update)(*batch)

    def on_validation_epoch_end(self) -> None:
        self.figures = self.metric.compute()
        self.log("map", self.figures["map"], sync_dist=True)
        if not self.keeps_state:
            self.metric.reset()

    keeps_state = False


def loader_of(truth: dict[str, Any], results: list[dict[str, Any]]) -> Any:
    def tensors(rows: list[dict[str, Any]], **keys: str) -> dict[str, Any]:
        keys |= {"boxes": "bbox", "labels": "category_id"}
        return {name: torch.tensor([row[key] for row in rows]) for name, key in keys.items()}

    def collate(images: list[int]) -> Any:
        preds = [tensors(of_image(results, image), scores="score") for image in images]
        targets = [
            tensors(of_image(truth["annotations"], image)) | {"image_id": torch.tensor(image)}
            for image in images
        ]
        return preds, targets

    return torch.utils.data.DataLoader(range(len(truth["images"])), BATCH, collate_fn=collate)


def lightning_runs(processes: int, folder: Path) -> Iterator[tuple[str, float]]:
    truth, results = scene(9)
    loader = loader_of(truth, results)
    expected = np.float32(detmap.evaluate(truth, results).stats)

    def difference(figures: dict[str, Any]) -> float:
        return float(np.abs(torch.stack([*figures.values()][:12]).numpy() - expected).max())

    for by_forward in False, True:
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=processes,
            strategy="ddp" if processes > 1 else "auto",
            max_epochs=2,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        module = Module(by_forward=by_forward)
        trainer.fit(module, loader, loader)
        yield f"Lightning, {'forward' if by_forward else 'update'}", difference(module.figures)

    # A checkpoint holds the first process's state, so the others' are gathered into it.
    module.keeps_state = True
    module.metric.persistent(True)
    trainer.validate(module, loader, verbose=False)
    with module.metric.sync_context():
        trainer.save_checkpoint(folder / "last.ckpt")
    resumed = Module.load_from_checkpoint(folder / "last.ckpt", weights_only=True, by_forward=False)
    yield "Lightning, from a checkpoint", difference(resumed.metric.compute())


def one_process(processes: int, folder: Path) -> None:
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", detmap.DetmapWarning)
    if processes > 1:
        torch.distributed.init_process_group(
            "gloo", (folder / "store").as_uri(), rank=int(os.environ["RANK"]), world_size=processes
        )
    report = dict(trainer_runs()) | dict(lightning_runs(processes, folder))
    print("\n" + json.dumps(report))


def main(processes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if processes == 1:
            return one_process(1, Path(folder))
        shared = {
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": "0",  # the processes meet through a file
            "WORLD_SIZE": str(processes),
            "LOCAL_WORLD_SIZE": str(processes),
        }
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, str(processes), folder],
                env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdout=subprocess.DEVNULL if rank else None,
            )
            for rank in range(processes)
        ]
        try:
            sys.exit(max(abs(rank.wait(timeout=600)) for rank in ranks))
        finally:
            for rank in ranks:
                rank.kill()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        one_process(int(sys.argv[1]), Path(sys.argv[2]))
    else:
        main(int(sys.argv[1]))
