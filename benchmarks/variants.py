"""The same workload in other formats, and with one odd record.

python benchmarks/variants.py WORKLOAD_FOLDER FOLDER
"""

from __future__ import annotations

import csv
import io
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any


def write_yolo(truth: Any, found: Any, folder: Path) -> None:
    from PIL import Image

    classes = {category["id"]: number for number, category in enumerate(truth["categories"])}
    Image.new("RGB", (640, 480)).save(picture := io.BytesIO(), "JPEG")
    for name, rows in ("labels", truth["annotations"]), ("predictions", found):
        lines = defaultdict(list)
        for row in rows:
            x, y, w, h = row["bbox"]
            numbers = [
                (x + w / 2) / 640,
                (y + h / 2) / 480,
                w / 640,
                h / 480,
                *([row["score"]] if "score" in row else []),
            ]
            lines[row["image_id"]].append(
                " ".join(f"{n:g}" for n in [classes[row["category_id"]], *numbers])
            )
        (folder / name).mkdir(parents=True, exist_ok=True)
        for image, text in lines.items():
            (folder / name / f"{image:012}.txt").write_text("\n".join(text) + "\n")
    (folder / "images").mkdir(exist_ok=True)
    for image in truth["images"]:
        (folder / "images" / f"{image['id']:012}.jpg").write_bytes(picture.getvalue())
    (folder / "data.yaml").write_text(
        f"val: images\nnames: {[c['name'] for c in truth['categories']]}\n"
    )


def corners(row: dict[str, Any]) -> list[float]:
    x, y, w, h = row["bbox"]
    return [x, y, round(x + w, 3), round(y + h, 3)]


def write_voc(truth: Any, found: Any, folder: Path) -> None:
    """XML as labelImg writes it, and the devkit's results."""
    objects, results = defaultdict(str), defaultdict(list)
    for row in truth["annotations"]:
        sides = zip(["xmin", "ymin", "xmax", "ymax"], corners(row), strict=True)
        objects[row["image_id"]] += (
            f"\t<object>\n\t\t<name>class{row['category_id']}</name>\n\t\t<pose>Unspecified</pose>\n"
            "\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
            + "".join(f"\t\t\t<{name}>{side}</{name}>\n" for name, side in sides)
            + "\t\t</bndbox>\n\t</object>\n"
        )
    for row in found:
        results[row["category_id"]].append(
            " ".join(map(str, [row["image_id"], row["score"], *corners(row)]))
        )
    for name in "Annotations", "results":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for image in truth["images"]:
        (folder / f"Annotations/{image['id']}.xml").write_text(
            f"<annotation>\n\t<filename>{image['file_name']}</filename>\n\t<size>\n\t\t<width>640</width>\n"
            f"\t\t<height>480</height>\n\t</size>\n{objects[image['id']]}</annotation>\n"
        )
    for label, lines in results.items():
        (folder / f"results/comp4_det_test_class{label}.txt").write_text("\n".join(lines) + "\n")


def write_tables(truth: Any, found: Any, folder: Path) -> None:
    names = {category["id"]: category["name"] for category in truth["categories"]}
    for name, rows, more in ("gt.csv", truth["annotations"], []), ("dt.csv", found, ["score"]):
        with open(folder / name, "w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax", *more])
            for row in rows:
                keys = f"{row['image_id']}.jpg", names[row["category_id"]]
                table.writerow([*keys, *corners(row), *map(row.get, more)])
            if not more:
                empty = {image["id"] for image in truth["images"]} - {
                    row["image_id"] for row in rows
                }
                table.writerows([f"{image}.jpg", *[""] * 5] for image in empty)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    truth, found = (json.loads((source / name).read_text()) for name in ("gt.json", "dt.json"))
    for write in write_yolo, write_voc, write_tables:
        write(truth, found, target)
    middle = found[len(found) // 2]
    for name, change in ("quoted", {"score": str(middle["score"])}), ("null", {"bbox": None}):
        found[len(found) // 2] = middle | change
        (target / f"{name}.json").write_text(json.dumps(found))
