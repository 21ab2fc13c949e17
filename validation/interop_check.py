"""One data set, written by supervision, Datumaro and ultralytics in each format that detmap reads.

Every file must give the AP of the plain COCO JSON. Installs torch, which is several GB.
"""

from __future__ import annotations

import argparse
import json
import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from borrowed import harness

TOOLS = ["supervision==0.34.1", "datumaro==1.13.12", "ultralytics==8.4.190"]
SIZE = 1280, 720
# A name, the ground truth and the detections, and any options. None is the plain file.
Case = tuple[str, Path | None, Path | None, dict[str, Any]]


class Plain:
    """The warehouse, without what most formats cannot hold, and with numbered frames for MOT."""

    def __init__(self, folder: Path) -> None:
        from PIL import Image

        source = harness.HERE.parent / "fixtures/warehouse"
        self.truth, self.found = (
            json.loads((source / n).read_text()) for n in ("gt.json", "dt.json")
        )
        self.truth["annotations"] = [a for a in self.truth["annotations"] if not a["iscrowd"]]
        for row in self.truth["annotations"]:  # some writers round to whole pixels
            row["bbox"] = [round(side) for side in row["bbox"]]
            row["area"] = row["bbox"][2] * row["bbox"][3]
        for category in self.truth["categories"]:  # some split a line at any space
            category["name"] = category["name"].replace(" ", "_")
        self.names = [category["name"] for category in self.truth["categories"]]
        self.gt, self.dt = folder / "annotations/instances_val.json", folder / "dt.json"
        self.images = folder / "images/val"
        self.images.mkdir(parents=True)
        for image in self.truth["images"]:
            image["file_name"] = f"{image['id']:06}.jpg"
            Image.new("RGB", SIZE).save(self.images / image["file_name"])
        self.gt.parent.mkdir()
        self.gt.write_text(json.dumps(self.truth))
        self.dt.write_text(json.dumps(self.truth | {"annotations": self.found}))

    def per_image(self) -> Iterator[tuple[str, Any]]:
        """Each file name, with rows of two corners, the score and the class from 0."""
        import numpy as np

        for image in self.truth["images"]:
            mine = [row for row in self.found if row["image_id"] == image["id"]]
            rows = np.array([[*r["bbox"], r["score"], r["category_id"] - 1] for r in mine])
            rows = rows.reshape(-1, 6)
            rows[:, 2:4] += rows[:, :2]
            yield image["file_name"], rows


def by_supervision(plain: Plain, out: Path) -> Iterator[Case]:
    import numpy as np
    import supervision as sv

    dataset = sv.DetectionDataset.from_coco(str(plain.images), str(plain.gt))
    dataset.as_coco(annotations_path=str(out / "coco.json"))
    yield "COCO", out / "coco.json", None, {}
    dataset.as_pascal_voc(annotations_directory_path=str(out / "voc"))
    yield "VOC", out / "voc", None, {}
    dataset.as_yolo(*(str(out / "yolo" / name) for name in ("images", "labels", "data.yaml")))
    yield "YOLO", out / "yolo", None, {}
    dataset.as_labelme(annotations_directory_path=str(out / "labelme"))
    yield "LabelMe", out / "labelme", None, {}
    for kind, path in (sv.CSVSink, out / "dt.csv"), (sv.JSONSink, out / "dt.json"):
        with kind(str(path)) as sink:
            for name, rows in plain.per_image():
                labels = rows[:, 5].astype(int)
                names = {"class_name": np.array(plain.names)[labels]}
                found = sv.Detections(rows[:, :4], None, rows[:, 4], labels, data=names)
                sink.append(found, {"file_name": name})
        yield kind.__name__, None, path, {}


def by_datumaro(plain: Plain, out: Path) -> Iterator[Case]:
    import datumaro
    from datumaro.components.annotation import RotatedBbox

    for format, inner in {
        "coco_instances": "annotations/instances_val.json",
        "voc": "",
        "yolo": "",
        "yolo_ultralytics": "",
        "cvat": "",
        "kitti_detection": "",
        "mot_seq_gt": "",
        "dota": "",
        "open_images": "annotations/val-annotations-bbox.csv",
    }.items():
        dataset = datumaro.Dataset.import_from(str(plain.gt.parent.parent), "coco_instances")
        if format == "yolo_ultralytics":  # it insists on both splits
            item = next(iter(dataset))
            dataset.put(item.wrap(id="other", subset="train"))
        if format == "dota":
            for item in dataset:
                item.annotations[:] = [
                    RotatedBbox(a.x + a.w / 2, a.y + a.h / 2, a.w, a.h, 0, label=a.label)
                    for a in item.annotations
                ]
        dataset.export(str(out / format), format, save_media=True)
        options = {"images": plain.images} if format == "open_images" else {}
        yield format, out / format / inner, None, options


def by_ultralytics(plain: Plain, out: Path) -> Iterator[Case]:
    import numpy as np
    import torch
    from ultralytics.data.converter import convert_coco
    from ultralytics.engine.results import Results
    from ultralytics.models.yolo.detect import DetectionValidator

    convert_coco(str(plain.gt.parent), str(out / "set"), cls91to80=False)
    shutil.copytree(plain.images, out / "set/images/val")
    (data := out / "set/data.yaml").write_text(f"val: images/val\nnames: {plain.names}\n")
    yield "convert_coco", data, None, {}

    validator = SimpleNamespace(jdict=[], class_map=range(1, len(plain.names) + 1))
    picture, names = np.zeros((*SIZE[::-1], 3), np.uint8), dict(enumerate(plain.names))
    for name, rows in plain.per_image():
        boxes = torch.tensor(rows)
        tracked = torch.cat([boxes[:, :4], torch.arange(len(rows))[:, None] + 1, boxes[:, 4:]], 1)
        places = torch.tensor([[0.5, 0.1], [0.2, 0.5], [0.8, 0.5], [0.5, 0.9]])  # within the box
        points = boxes[:, None, :2] + places * (boxes[:, None, 2:4] - boxes[:, None, :2])
        points = torch.cat([points, boxes[:, None, 4:5].repeat(1, 4, 1)], 2)
        for task, parts in {
            "detect": {"boxes": boxes},
            "track": {"boxes": tracked},
            "pose": {"boxes": boxes, "keypoints": points},
            "pose-track": {"boxes": tracked, "keypoints": points},
        }.items():
            file = (out / task / name).with_suffix(".txt")
            Results(picture, name, names, **parts).save_txt(file, save_conf=True)
        found = {"bboxes": boxes[:, :4], "conf": boxes[:, 4], "cls": boxes[:, 5]}
        DetectionValidator.pred_to_json(validator, found, {"im_file": name})
    for task in "detect", "track", "pose", "pose-track":
        yield f"save_txt, {task}", data, out / task, {}
    (out / "predictions.json").write_text(json.dumps(validator.jdict))
    yield "predictions.json", data, out / "predictions.json", {}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument("--keep", type=Path, help="write the files to this new folder")
    args = parser.parse_args()
    if not args.no_install:
        harness.rerun_in_environment("interop", [*TOOLS, "pandas", "pyarrow"])
    import detmap

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rows, failures = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        plain = Plain(folder / "plain")
        expected = detmap.evaluate(plain.gt, plain.dt).metrics["AP"]
        for writer in by_supervision, by_datumaro, by_ultralytics:
            (out := folder / (tool := writer.__name__.removeprefix("by_"))).mkdir()
            for name, gt, dt, options in writer(plain, out):
                try:
                    result = detmap.evaluate(gt or plain.gt, dt or plain.dt, **options)
                    difference, said = abs(result.metrics["AP"] - expected), result.warnings
                except detmap.DetmapError as error:
                    difference, said = 1, []
                    print(error)
                failures += difference > 1e-12
                rows.append(f"| {tool} | {name} | {difference:.1g} | {len(said)} |")
    print(f"\nAP {expected}\n\n| Tool | Format | Difference | Warnings |\n" + "| --- " * 4 + "|")
    print(*rows, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
