"""Other tools' own test files, read by detmap and by those tools. The boxes must be the same.

--datumaro takes tests/assets of open-edge-platform/datumaro. --globox takes globox_test_data, or
data/database of rafaelpadilla/review_object_detection_metrics, which has the same layout.
"""

from __future__ import annotations

import argparse
import json
import logging
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from borrowed import harness

TOOLS = ["datumaro==1.13.12", "globox==2.9.0"]
# An image's stem, a class, and two corners.
Box = tuple[str, str, float, float, float, float]
# What detmap is given, with its options, and the boxes that the other tool finds there.
Case = tuple[Path, dict[str, Any], list[Box]]

# Datumaro's folder, format and subset, and the path in that folder that detmap is given.
DATUMARO = [
    ("coco_dataset/coco_instances", "coco_instances", "val", "annotations/instances_val.json"),
    ("cvat_dataset/for_images/export_project", "cvat", "Train", ""),
    ("cvat_dataset/for_video", "cvat", None, ""),
    ("dota_dataset", "dota", "train", ""),
    ("kitti_dataset/kitti_detection", "kitti_detection", None, "training"),
    ("mot_dataset/mot_seq", "mot_seq", None, ""),
    ("mot_dataset/mot_seq_with_seqinfo", "mot_seq", None, ""),
    ("roboflow_dataset/coco", "roboflow_coco", "train", "train/_annotations.coco.json"),
    ("roboflow_dataset/voc", "roboflow_voc", "train", ""),
    ("roboflow_dataset/voc", "roboflow_voc", "val", ""),
    ("roboflow_dataset/yolo", "roboflow_yolo", "train", ""),
    ("voc_dataset/voc_dataset1", "voc_detection", "train", ""),
    ("voc_dataset/voc_dataset2", "voc_detection", "trainval", ""),
    ("vott_csv_dataset/dataset", "vott_csv", "train", "train-export.csv"),
    ("widerface_dataset", "wider_face", "train", "wider_face_split/wider_face_train_bbx_gt.txt"),
    ("yolo_dataset/labels", "yolo", "train", ""),
    ("yolo_dataset/strict", "yolo", "train", ""),
]


def by_datumaro(assets: Path) -> Iterator[Case]:
    import datumaro
    import numpy as np

    for folder, format, subset, inner in DATUMARO:
        dataset = datumaro.Dataset.import_from(str(assets / folder), format)
        labels = dataset.categories()[datumaro.AnnotationType.label]
        boxes = []
        for item in dataset.get_subset(subset) if subset else dataset:
            for shape in item.annotations:
                is_shown = not shape.attributes.get("outside")
                if shape.type.name in ("bbox", "polygon", "rotated_bbox") and is_shown:
                    points = np.reshape(shape.as_polygon(), (-1, 2))
                    name = "face" if shape.label is None else labels[shape.label].name
                    boxes.append((str(item.id), name, *points.min(axis=0), *points.max(axis=0)))
        boxes = list(dict.fromkeys(boxes))  # it gives a COCO object as a box and as a polygon
        yield assets / folder / inner, {"split": None if inner else subset}, boxes


def by_globox(data: Path, scratch: Path) -> Iterator[Case]:
    """The files that it reads, and then those that it writes."""
    from globox import AnnotationSet

    def boxes_of(annotations: Any) -> list[Box]:
        return [(own.image_id, box.label, *box.ltrb) for own in annotations for box in own.boxes]

    truth = data / "gts"
    photos = data / "images"
    for inner, read in {
        "coco_format_v1/instances_default.json": AnnotationSet.from_coco,
        "coco_format_v2/instances_v2.json": AnnotationSet.from_coco,
        "cvat_format/annotations.xml": AnnotationSet.from_cvat,
        "imagenet_format/Annotations": AnnotationSet.from_imagenet,
        "labelme_format": AnnotationSet.from_labelme,
        "pascalvoc_format": AnnotationSet.from_pascal_voc,
    }.items():
        yield truth / inner, {}, boxes_of(read(truth / inner))
    table = truth / "openimages_format/all_bounding_boxes.csv"
    # detmap reads its decimal commas, and globox does not.
    (pointed := scratch / "pointed.csv").write_text(re.sub(r'"(\d),', r'"\1.', table.read_text()))
    annotations = AnnotationSet.from_openimage(pointed, image_folder=photos)
    yield table, {"images": photos}, boxes_of(annotations)
    annotations = AnnotationSet.from_yolo_darknet(
        truth / "yolo_format/obj_train_data", image_folder=photos
    )
    annotations.map_labels(AnnotationSet.parse_names_file(truth / "yolo_format/obj.names"))
    yield truth / "yolo_format", {"images": photos}, boxes_of(annotations)

    annotations = AnnotationSet.from_pascal_voc(truth / "pascalvoc_format")
    annotations.save_coco(scratch / "coco.json", auto_ids=True)
    annotations.save_cvat(scratch / "cvat.xml")
    annotations.save_labelme(scratch / "labelme")
    annotations.save_pascal_voc(scratch / "voc")
    annotations.save_openimage(scratch / "openimages.csv")
    for name in "coco.json", "cvat.xml", "labelme", "voc", "openimages.csv":
        yield scratch / name, {"images": photos}, boxes_of(annotations)
    annotations.save_txt(scratch / "text")
    yield scratch / "text", {"gt_box_format": "xyxy"}, boxes_of(annotations)


def by_detmap(path: Path, options: dict[str, Any], scratch: Path) -> list[Box]:
    import detmap

    [written] = detmap.convert(path, out=scratch / "read.json", **options)
    read = json.loads(written.read_text())
    images = {image["id"]: image["file_name"] for image in read["images"]}
    names = {entry["id"]: entry["name"] for entry in read["categories"]}
    boxes = []
    for row in read["annotations"]:
        x, y, width, height = row["bbox"]
        boxes.append(
            (images[row["image_id"]], names[row["category_id"]], x, y, x + width, y + height)
        )
    return boxes


def comparable(boxes: list[Box]) -> list[tuple[Any, ...]]:
    return sorted(
        (Path(image).stem.lstrip("0"), name, *(round(float(side), 2) for side in corners))
        for image, name, *corners in boxes
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datumaro", type=Path, metavar="FOLDER")
    parser.add_argument("--globox", type=Path, metavar="FOLDER")
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    args = parser.parse_args()
    if not (args.datumaro or args.globox):
        parser.error("give --datumaro or --globox")
    if not args.no_install:
        harness.rerun_in_environment("samples", [*TOOLS, "pyarrow"])
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cases = [*by_datumaro(args.datumaro)] if args.datumaro else []
        cases += by_globox(args.globox, scratch) if args.globox else []
        for path, options, expected in cases:
            ours = comparable(by_detmap(path, options, scratch))
            differing = sorted(set(ours) ^ set(comparable(expected)))
            is_same = bool(ours) and ours == comparable(expected)
            failures += not is_same
            print(path, f"{len(ours)} boxes:", "same" if is_same else f"DIFFERENT {differing[:4]}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
