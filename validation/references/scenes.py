"""Made-up data in each benchmark's own files, full of its traps. Each maker returns the two paths.

Boxes are whole pixels on a coarse grid, so that overlaps land on thresholds and tie.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask

Random = np.random.Generator


def write(path: Path, content: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        content if isinstance(content, str) else json.dumps(content, separators=(",", ":"))
    )
    return path


def lines(rows: Any, gap: str = " ") -> str:
    return "".join(gap.join(map(str, row)) + "\n" for row in rows)


def boxes(random: Random, count: int, frame: Any, tallest: int = 110) -> np.ndarray:
    size = random.integers([2, 3], [10, tallest // 5], (count, 2)) * 5
    return np.hstack([random.integers(-2, (np.array(frame) - size) // 5 + 3) * 5, size])


def near(
    random: Random, objects: np.ndarray, frame: Any, digits: int = 2
) -> list[tuple[int, list[int], float]]:
    """Each detection's object or -1, its box and its score, by falling score."""
    owners = np.append(
        random.permutation(np.arange(len(objects)).repeat(2))[len(objects) // 2 :],
        [-1] * random.integers(3),
    )
    found = []
    for owner in owners.astype(int).tolist():
        box = (boxes(random, 1, frame)[0] if owner < 0 else objects[owner]).copy()
        kind = random.integers(5)
        box += [
            random.integers(-6, 7, 4),
            random.integers(-1, 2, 4),
            0,
            [0, 0, box[2], 0],
            [1, 1, -box[2] // 2, -box[3] // 2],
        ][kind]
        box[2:] = np.maximum(box[2:], 1)
        found.append(
            (
                owner,
                box.tolist(),
                round(random.beta(*(3, 1) if kind in (1, 2) and owner >= 0 else (1, 2)), digits),
            )
        )
    return sorted(found, key=lambda row: -row[2])


def data_set(images: list[Any], annotations: list[Any], names: dict[int, str]) -> dict[str, Any]:
    numbered = [{"id": number} | row for number, row in enumerate(annotations, start=1)]
    categories = [{"id": key, "name": name} for key, name in names.items()]
    return {"info": {}, "images": images, "annotations": numbered, "categories": categories}


def citypersons(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    images, annotations, results = [], [], []
    for image in range(1, count + 1):
        images.append(
            {"id": image, "im_name": f"town_{image}_leftImg8bit.png", "width": 300, "height": 200}
        )
        objects = boxes(random, random.integers(8), (300, 200))
        for box in objects.tolist():
            fields = {
                "height": box[3],
                "vis_ratio": random.choice([0.1, 0.2, 0.5, 0.65, 0.9, 1, 1]),
            }
            fields |= {
                "ignore": int(random.random() < 0.15),
                "category_id": 1 + int(random.random() < 0.05),
            }
            annotations.append({"image_id": image, "bbox": box, "iscrowd": 0} | fields)
        found = random.permutation(np.array(near(random, objects, (300, 200)), object)).tolist()
        results += [
            {"image_id": image, "category_id": 1, "bbox": b, "score": s} for _, b, s in found
        ]
    truth = data_set(images, annotations, {1: "pedestrian", 2: "rider"})
    return write(folder / "gt.json", truth), write(folder / "dt.json", results)


def kaist(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    """Every image with an object has a detection, sorted by score, since the script fails otherwise."""
    images = [{"id": image} for image in range(1600)]
    annotations, results = [], []
    for image in sorted({1454, 1455, *random.integers(1300, 1600, count).tolist()}):
        objects = boxes(random, random.integers(1, 7), (640, 512))
        for box in objects.tolist():
            fields = {
                "height": box[3],
                "occlusion": int(random.integers(3)),
                "ignore": int(random.random() < 0.1),
            }
            annotations.append({"image_id": image, "category_id": 1, "bbox": box} | fields)
        results += [[image + 1, *box, score] for _, box, score in near(random, objects, (640, 512))]
    truth = data_set(images, annotations, {0: "__ignore__", 1: "person"})
    truth["info"] = {"dataset": "made up, in the form of KAIST"}
    return write(folder / "gt.json", truth), write(folder / "dt.txt", lines(results, ","))


def crowdhuman(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    truth, results = [], []
    for _ in range(count):
        name, objects = (
            f"{random.integers(10**6, 10**7)},{random.bytes(6).hex()}",
            boxes(random, random.integers(1, 9), (200, 150)),
        )
        marks = [{"tag": "person"}] * 4 + [
            {"tag": "mask"},
            {"tag": "person", "extra": {"ignore": 1}},
        ]
        drawn = [
            {"fbox": box, "hbox": [0, 0, 1, 1]} | marks[random.integers(6)]
            for box in objects.tolist()
        ]
        found = [
            {"box": box, "score": score, "tag": 1}
            for _, box, score in near(random, objects, (200, 150))
        ]
        truth.append(json.dumps({"ID": name, "gtboxes": drawn}))
        results.append(
            json.dumps({"ID": name, "width": 200, "height": 150, "dtboxes": found[::-1]})
        )
    return write(folder / "gt.odgt", "\n".join(truth)), write(
        folder / "dt.json", "\n".join(results)
    )


def widerface(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    from scipy.io import savemat

    def cells(items: Any) -> np.ndarray:
        column = np.empty((len(items), 1), object)
        for row, item in enumerate(items):
            column[row, 0] = item
        return column

    events = {
        event: [f"{event[0]}_Scene_{n}" for n in range(count // 4)]
        for event in ("0--Parade", "2--Riot")
    }
    faces = {
        name: boxes(random, random.integers(12), (200, 150), 60)
        for names in events.values()
        for name in names
    }
    for event, names in events.items():
        for name in names:
            found = near(random, faces[name], (200, 150), 4)
            rows = [
                [*box, score * 3 + 0.2]
                for _, box, score in found[:: 1 if random.random() < 0.7 else -1]
            ]
            write(folder / f"dt/{event}/{name}.txt", f"{name}\n{len(rows)}\n{lines(rows)}")
            faces[name][:1, 2] *= random.choice([1, 1, 1, 1, 1, 0, -1])

    def nested(per_image: Any) -> np.ndarray:
        return cells([cells([per_image(name) for name in names]) for names in events.values()])

    (folder / "gt").mkdir()
    listing = {
        "event_list": cells(list(events)),
        "file_list": nested(str),
        "face_bbx_list": nested(faces.get),
    }
    savemat(folder / "gt/wider_face_val.mat", listing, do_compression=True)
    for level, least in ("easy", 45), ("medium", 30), ("hard", 20):
        chosen = nested(
            lambda name, least=least: np.flatnonzero(faces[name][:, 3] >= least)[:, None] + 1
        )
        savemat(folder / f"gt/wider_{level}_val.mat", {"gt_list": chosen}, do_compression=True)
    return folder / "gt", folder / "dt"


def dota(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    """The results are on overlapping tiles at two rates.

    No scores tie, since its sort is not stable. No overlap is exactly 0.5, where its rounding decides.
    """
    names, results = ["storage-tank", "baseball-diamond"], [[], []]

    def corners(box: Any, angle: float) -> np.ndarray:
        x, y, width, height = box
        ring = (
            np.array([0, width, width + 1j * height, 1j * height]) * np.exp(1j * angle) + x + 1j * y
        )
        return np.column_stack([ring.real, ring.imag]).round(1)

    for image in range(count // 4):
        objects = boxes(random, random.integers(1, 14), (300, 300))
        angles, labels = (
            random.uniform(0, 3, len(objects)) * random.integers(2, size=len(objects)),
            random.integers(2, size=len(objects)),
        )
        rows = [
            [*corners(*own).ravel(), names[label], random.choice([0, 0, 0, 1, 2])]
            for *own, label in zip(objects, angles, labels, strict=True)
        ]
        write(folder / f"gt/P{image:04}.txt", "imagesource:made up\ngsd:null\n" + lines(rows))
        for owner, box, _ in near(random, objects, (300, 300)):
            rate, offset = random.choice([1, 0.5]), random.integers(2, size=2) * 100
            on_tile = corners(box, angles[owner]) * rate - offset + random.normal(0, 0.01, (4, 2))
            tile = f"P{image:04}__{rate:g}__{offset[0]}___{offset[1]}"
            results[labels[owner]].append(
                [tile, round(random.random(), 9), *on_tile.ravel().round(3)]
            )
    for name, rows in zip(names, results, strict=True):
        write(folder / f"dt/Task1_{name}.txt", lines(rows))
    return folder / "gt", folder / "dt"


def visdrone(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    (folder / "images").mkdir(parents=True)
    for image in range(count // 4):
        Image.new("L", (120, 90)).save(folder / f"images/{image:07}.jpg")
        objects = boxes(random, random.integers(1, 14), (120, 90), 60)
        labels = random.choice([0, 0, 1, 1, 1, 4, 4, 10, 11], len(objects))
        counts = (labels % 11 > 0) & (random.random(len(objects)) < 0.85)
        rows = np.column_stack([objects, counts, labels, labels * 0, labels * 0])
        write(folder / f"annotations/{image:07}.txt", lines(rows, ","))
        found = near(random, objects, (120, 90))[:: random.choice([1, -1])]
        found += [(-1, [100, 70, 9, 9], 0.99)] * 500 * (image == 1) + found[:3]
        rows = [
            [b[0] + random.choice([0, 0, 0.5]), *b[1:], s, labels[o] or 1, -1, -1]
            for o, b, s in found
        ]
        write(folder / f"dt/{image:07}.txt", lines(rows, ","))
    return folder / "annotations", folder / "dt"


def crowdpose(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    images, annotations, results = [], [], []
    for image in range(count // 3):
        images.append({"id": image, "crowdIndex": [0, 0.2, 0.5, 0.8, 1][image % 5]})
        for box in boxes(random, random.integers(1, 4), (200, 200)):
            points = random.integers(box[:2], box[:2] + box[2:], (14, 2))
            seen = random.integers(3, size=(14, 1)) * (random.random() < 0.9)
            own = {
                "keypoints": np.hstack([points, seen]).ravel().tolist(),
                "num_keypoints": int((seen == 2).sum()),
            }
            annotations.append(
                {
                    "image_id": image,
                    "category_id": 1,
                    "bbox": box.tolist(),
                    "iscrowd": int(random.random() < 0.1),
                }
                | own
            )
            for _ in range(25 if image == 1 else 2):
                moved = np.rint(points + random.normal(0, random.uniform(0.3, 5), (14, 2))).astype(
                    int
                )
                found = (
                    np.hstack([moved, np.full((14, 1), int(random.random() < 0.8))])
                    .ravel()
                    .tolist()
                )
                results.append(
                    {
                        "image_id": image,
                        "category_id": 1,
                        "keypoints": found,
                        "score": round(random.random(), 2),
                    }
                )
    return write(folder / "gt.json", data_set(images, annotations, {1: "person"})), write(
        folder / "dt.json", results
    )


def masks(folder: Path, random: Random, count: int) -> tuple[Path, Path]:
    """With LVIS's lists, for its fixed AP, and with crowds, for boundary IoU and oLRP."""
    images, annotations, results, (rows, columns) = [], [], [], np.ogrid[:150, :200]

    def shape(box: Any) -> dict[str, Any]:
        x, y, width, height = box
        reach = ((columns - x) / width - 0.5) ** 2 + ((rows - y) / height - 0.5) ** 2
        packed = mask.encode(
            np.asfortranarray((reach < 0.25) & (reach > 0.01 * (height % 2)), np.uint8)
        )
        return {"segmentation": packed | {"counts": packed["counts"].decode()}, "bbox": box}

    for image in range(1, count // 3 + 1):
        objects = boxes(random, random.integers(1, 6), (200, 150), 150) * [1, 1, 2, 1]
        labels = random.integers(1, 4, len(objects)).tolist()
        lists = {
            "neg_category_ids": [k for k in (1, 2) if k not in labels],
            "not_exhaustive_category_ids": labels[3:4],
        }
        images.append({"id": image, "width": 200, "height": 150} | lists)
        for box, label in zip(objects.tolist(), labels, strict=True):
            own = shape(box) | {
                "image_id": image,
                "category_id": label,
                "iscrowd": int(random.random() < 0.1),
            }
            annotations.append(own | {"area": int(mask.area(own["segmentation"]))})
        for owner, box, score in near(random, objects, (200, 150), 1):
            label = labels[owner] if random.random() < 0.8 else int(random.integers(1, 4))
            results.append(shape(box) | {"image_id": image, "category_id": label, "score": score})
    truth = data_set(images, annotations, {1: "ring", 2: "disc", 3: "hoop"})
    for category, frequency in zip(truth["categories"], "rcf", strict=True):
        category["frequency"] = frequency
    return write(folder / "gt.json", truth), write(
        folder / "dt.json", random.permutation(results).tolist()
    )
