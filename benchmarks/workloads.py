"""The workloads, written as gt.json and dt.json: seeded synthetic runs, and three real ones.

python benchmarks/workloads.py NAME FOLDER
"""

from __future__ import annotations

import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import REAL, SHARED

FRAME = np.array([640.0, 480.0])
POSE = np.random.default_rng(0).uniform(0.1, 0.9, (17, 2))


class Workload(NamedTuple):
    images: int
    classes: int
    objects: float  # per image, on average
    detections: int  # per image, on average
    typical_side: float
    polygons: bool = False
    full_precision: bool = False  # float32 values written in full, as tensor.tolist() gives them
    untidy: bool = False  # indented, with keys in any order, string ids and a file_name
    geometry: str = "bbox"
    long_tail: bool = True  # class k is about 1/k as common

    @property
    def limits(self) -> list[int]:
        return [1, 10, self.detections]


_COCO = Workload(5_000, 80, 7.5, 100, 60, polygons=True)
WORKLOADS = {
    "tiny": _COCO._replace(images=60),
    "coco": _COCO,
    "coco-full-precision": _COCO._replace(full_precision=True),
    "coco-untidy": _COCO._replace(full_precision=True, untidy=True),
    "masks": _COCO._replace(polygons=False, geometry="segm"),
    "keypoints": Workload(5_000, 1, 2.2, 20, 110, geometry="keypoints"),
    **{
        f"{n}-classes": Workload(2_000, n, 10, 20, 60, long_tail=False)
        for n in (80, 13_000, 20_000)
    },
    "dense": Workload(3_000, 1, 147, 300, 28),
    "large": Workload(50_000, 365, 15, 100, 50),
}


def scatter(rng: np.random.Generator, count: int, load: Workload) -> np.ndarray:
    spread = 0.9 if load.classes > 1 else 0.25
    logs = rng.normal(np.log(load.typical_side), spread, (count, 1)) + rng.normal(
        0, 0.3, (count, 2)
    )
    size = np.exp(logs).clip(2, FRAME)
    return np.c_[rng.uniform(0, FRAME - size), size]


def slipped(box: np.ndarray, slip: np.ndarray) -> np.ndarray:
    return np.c_[box[:, :2] + slip[:, :2] * box[:, 2:], box[:, 2:] * np.exp(slip[:, 2:])]


def simulate(load: Workload, seed: int = 0) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return columns of objects and of detections, the latter by image and falling score."""
    rng = np.random.default_rng(seed)

    def labels(shape: Any) -> np.ndarray:
        if not load.long_tail:
            return rng.integers(1, load.classes + 1, shape)
        return np.exp(rng.uniform(0, np.log(load.classes + 1), shape)).astype(int)

    busyness = rng.gamma(k := 1.3 if load.classes > 1 else 40, load.objects / k, load.images)
    image = np.repeat(np.arange(load.images), rng.poisson(busyness))
    topics = labels((load.images, 16))  # objects come from the first four
    label, box = topics[image, rng.integers(4, size=len(image))], scatter(rng, len(image), load)
    truth = {
        "image_id": image,
        "category_id": label,
        "bbox": box.round(2),
        "area": box[:, 2] * box[:, 3] * rng.uniform(0.5, 0.9, len(box)),
        "iscrowd": (rng.random(len(box)) < 0.01).astype(int),
    }

    # Per pass: the share of objects seen, the box error, the share misnamed, the score's shape.
    parts = []
    for seen, error, misnamed, shape in [
        (0.93, 0.055, 0.07, (3, 2)),
        *[(0.7, 0.2, 0.3, (1, 6))] * 3,
    ]:
        rows = np.flatnonzero(rng.random(len(box)) < seen)
        slip = rng.normal(0, error, (len(rows), 4)) * rng.gamma(4, 0.25, (len(rows), 1))
        named = np.where(rng.random(len(rows)) < misnamed, labels(len(rows)), label[rows])
        parts.append((image[rows], named, slipped(box[rows], slip), rng.beta(*shape, len(rows))))
    # As in real output: busy images get far more detections, and false ones come in clusters of
    # near-duplicates whose scores are crowded just above the model's cut-off.
    weight = (busyness + load.objects / 2) * rng.lognormal(0, 0.4, load.images)
    wanted = 1 + rng.multinomial(load.images * (load.detections - 1), weight / weight.sum())
    clutter = np.repeat(np.arange(load.images), wanted)
    opens = (rng.random(len(clutter)) < 0.3) | (np.diff(clutter, prepend=-1) > 0)
    cluster = np.cumsum(opens) - 1
    named = topics[clutter, rng.integers(16, size=len(clutter))]
    named = np.where(rng.random(len(clutter)) < 0.6, named[opens][cluster], named)
    centres = scatter(rng, int(opens.sum()), load)[cluster]
    near = slipped(centres, rng.normal(0, 0.12, centres.shape))
    parts.append((clutter, named, near, rng.beta(0.3, 14, len(clutter))))

    image, label, box, score = map(np.concatenate, zip(*parts, strict=True))
    order, firsts = np.lexsort((-score, image)), np.cumsum(counts := np.bincount(image)) - counts
    best = order[np.arange(len(order)) - firsts.repeat(counts) < wanted.repeat(counts)]
    box, score = box[best], 0.001 + 0.998 * score[best]
    if load.full_precision:
        box, score = box.astype(np.float32), score.astype(np.float32)
    else:
        box, score = box.round(3), score.round(5)
    return truth, {"image_id": image[best], "category_id": label[best], "bbox": box, "score": score}


def rows_of(columns: dict[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    for first in range(0, len(columns["bbox"]), 100_000):
        lists = [column[first : first + 100_000].tolist() for column in columns.values()]
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))


def blob(box: list[float], rng: np.random.Generator) -> list[list[float]]:
    """A lumpy outline that roughly fills a box, so that two in the same box mostly overlap."""
    angle = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(16, 44)))
    reach = rng.uniform(0.46, 0.5, len(angle)) * (1 - 0.2 * np.sin(3 * angle) ** 2)
    points = (0.5 + reach[:, None] * np.c_[np.cos(angle), np.sin(angle)]) * box[2:] + box[:2]
    return [points.round(2).ravel().tolist()]


def with_shape(row: dict[str, Any], geometry: str, rng: np.random.Generator) -> dict[str, Any]:
    """As in COCO: objects have polygons, crowds and results have RLEs, and results keep their boxes."""
    if geometry == "keypoints":
        points = (POSE + rng.normal(0, 0.02, POSE.shape)) * row["bbox"][2:] + row["bbox"][:2]
        if "score" in row:
            return row | {"keypoints": np.c_[points, rng.random(17)].round(3).ravel().tolist()}
        seen = rng.choice([0, 1, 2, 2], 17) * (rng.random() < 0.6)
        labelled = (np.c_[points, seen] * (seen > 0)[:, None]).astype(int).ravel().tolist()
        return row | {"keypoints": labelled, "num_keypoints": int(np.count_nonzero(seen))}
    if geometry == "segm":
        from pycocotools import mask

        outline = blob(row["bbox"], rng)
        if "score" not in row and not row["iscrowd"]:
            return row | {"segmentation": outline}
        [rle] = mask.frPyObjects(outline, *FRAME[::-1].astype(int))
        return row | {"segmentation": rle | {"counts": rle["counts"].decode()}}
    return row


def write(load: Workload, folder: Path, seed: int = 0) -> None:
    truth, found = simulate(load, seed)
    rng = np.random.default_rng(seed + 1)
    numbers = rng.permutation(100 * load.images)[: load.images] + 1
    ids = np.char.add("frame_", numbers.astype(str)) if load.untidy else numbers
    truth["image_id"], found["image_id"] = ids[truth["image_id"]], ids[found["image_id"]]
    shuffled = rng.permutation(len(truth["bbox"]))
    annotations = list(rows_of({name: column[shuffled] for name, column in truth.items()}))
    for number, annotation in enumerate(annotations, start=1):
        annotation |= with_shape(annotation, load.geometry, rng) | {"id": number}
        if load.polygons:
            x, y, w, h = annotation["bbox"]
            outline = rng.uniform((x, y), (x + w, y + h), (rng.integers(8, 44), 2))
            annotation["segmentation"] = [outline.round(2).ravel().tolist()]
    dataset = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 480} for i in ids.tolist()
        ],
        "annotations": annotations,
        "categories": [{"id": k, "name": f"class {k}"} for k in range(1, load.classes + 1)],
    }
    encode = json.JSONEncoder(indent=2 if load.untidy else None).encode
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gt.json").write_text(encode(dataset))
    with open(folder / "dt.partial", "w") as file:
        for number, row in enumerate(rows_of(found)):
            row = with_shape(row, load.geometry, rng)
            if load.untidy:
                items = [*row.items(), ("file_name", f"{row['image_id']}.jpg")]
                row = dict(items[at] for at in rng.permutation(len(items)))
            file.write((", " if number else "[") + encode(row))
        file.write("]")
    (folder / "dt.partial").replace(folder / "dt.json")


def _sound(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row for row in rows if min(row["bbox"][2:]) >= 0]


def write_real(name: str, folder: Path) -> None:
    data_set, model = REAL[name]
    packed = (SHARED / data_set / f"{side}.json.gz" for side in ("gt", model))
    truth, found = (gzip.decompress(path.read_bytes()) for path in packed)
    # WIDER FACE has one face of negative width, and YOLOv3 gave three boxes of negative height.
    dataset = json.loads(truth)
    if len(sound := _sound(dataset["annotations"])) < len(dataset["annotations"]):
        truth = json.dumps(dataset | {"annotations": sound}).encode()
    detections = json.loads(found)
    if len(sound := _sound(detections)) < len(detections):
        found = json.dumps(sound).encode()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gt.json").write_bytes(truth)
    (folder / "dt.json").write_bytes(found)


if __name__ == "__main__":
    if sys.argv[1] in REAL:
        write_real(sys.argv[1], Path(sys.argv[2]))
    else:
        write(WORKLOADS[sys.argv[1]], Path(sys.argv[2]))
