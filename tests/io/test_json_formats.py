"""Each tool's JSON gives what the same boxes give as COCO's."""

import json

import pytest
from common import WAREHOUSE
from oracle import quietly
from PIL import Image

import detmap
from detmap import InputError

SIZE = {"width": 1280, "height": 720}


class Scene:
    """The warehouse by file name and class name, without the areas and crowds that some formats lack."""

    def __init__(self, truth, results):
        self.names = {entry["id"]: entry["name"] for entry in truth["categories"]}
        self.files = {entry["id"]: entry["file_name"] for entry in truth["images"]}
        objects = [row | {"area": None} for row in truth["annotations"] if not row["iscrowd"]]
        self.gt = truth | {"annotations": objects}
        self.dt = results
        self.expected = pytest.approx(detmap.evaluate(self.gt, self.dt).stats, abs=1e-9)

    def by_image(self, rows, write):
        return {
            file: [
                write(self.names[row["category_id"]], *row["bbox"], row.get("score"))
                for row in rows
                if row["image_id"] == image
            ]
            for image, file in self.files.items()
        }


@pytest.fixture
def scene(warehouse):
    return Scene(*warehouse)


def bdd100k(scene, rows):
    def label(name, x, y, w, h, score):
        box = {"x1": x, "y1": y, "x2": x + w - 1, "y2": y + h - 1}
        return {"id": "0", "category": name, "box2d": box, "score": score}

    lane = {"id": "9", "category": "lane", "poly2d": []}
    images = scene.by_image(rows, label).items()
    return [{"name": file, "labels": [*own, lane] if own else None} for file, own in images]


def scalabel(scene, rows):
    classes = [{"name": "all", "subcategories": [{"name": name} for name in scene.names.values()]}]
    return {"config": {"imageSize": SIZE, "categories": classes}, "frames": bdd100k(scene, rows)}


def centred(x, y, w, h):
    return {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h}


def createml(scene, rows, keys=("image", "annotations")):
    def drawn(name, *numbers):
        return {"label": name, "coordinates": centred(*numbers[:4]), "confidence": numbers[4]}

    return [dict(zip(keys, pair, strict=True)) for pair in scene.by_image(rows, drawn).items()]


def apples_createml(scene, rows):
    return createml(scene, rows, ("imagefilename", "annotation"))


def in_fractions(x, y, w, h):
    return [x / 1280, y / 720, w / 1280, h / 720]


def fiftyone(scene, rows, classes=None):
    def drawn(name, *numbers):
        label = classes.index(name) if classes else name
        return {
            "label": label,
            "bounding_box": in_fractions(*numbers[:4]),
            "confidence": numbers[4],
        }

    labels = {file[:-4]: own or None for file, own in scene.by_image(rows, drawn).items()}
    return {"classes": classes, "labels": labels}


def numbered_fiftyone(scene, rows):
    return fiftyone(scene, rows, sorted(scene.names.values()))


def megadetector(scene, rows):
    ids = {name: str(at) for at, name in enumerate(sorted(scene.names.values()), start=1)}

    def found(name, *numbers):
        return {"category": ids[name], "conf": numbers[4], "bbox": in_fractions(*numbers[:4])}

    images = [
        {"file": file, "detections": own} for file, own in scene.by_image(rows, found).items()
    ]
    return {"images": images, "detection_categories": {key: name for name, key in ids.items()}}


def roboflow(scene, rows, scale=1):
    names = sorted(scene.names.values())

    def found(name, *numbers):
        box = centred(*(side * scale for side in numbers[:4]))
        return box | {"confidence": numbers[4], "class": name, "class_id": names.index(name)}

    size = {side: value * scale for side, value in SIZE.items()}
    images = scene.by_image(rows, found).items()
    return {file: {"image": size, "predictions": own} for file, own in images}


def resized_roboflow(scene, rows):
    return roboflow(scene, rows, 0.5)


def job(objects, name="job", **about):
    """Its classes are numbered anew on each line."""
    names = sorted({own[0] for own in objects})
    keys = "left", "top", "width", "height"
    boxes = [dict(zip(keys, o[1:], strict=False), class_id=names.index(o[0])) for o in objects]
    about["class-map"] = {str(at): name for at, name in enumerate(names)}
    about["objects"] = [{"confidence": own[5]} for own in objects]
    return {name: {"annotations": boxes, "image_size": [SIZE]}, f"{name}-metadata": about}


def sagemaker(scene, rows):
    images = scene.by_image(rows, lambda *own: own).items()
    return [{"source-ref": f"s3://bucket/{file}"} | job(own) for file, own in images]


BOTH = [bdd100k, scalabel, createml, apples_createml, fiftyone, numbered_fiftyone, sagemaker]


@pytest.mark.parametrize("write", [*BOTH, megadetector, roboflow, resized_roboflow])
def test_detections(write, scene, save):
    document = write(scene, scene.dt)
    for given in save("dt.json", document), document:
        assert detmap.evaluate(scene.gt, given).stats == scene.expected


@pytest.mark.parametrize("write", BOTH)
def test_ground_truth(write, scene, save, tmp_path):
    path = save("set/labels.json", write(scene, scene.gt["annotations"]))
    if "fiftyone" in write.__name__:
        for file in scene.files.values():
            Image.new("1", (1280, 720)).save(save(f"set/data/{file}", b""), "PNG")
    found = [
        row
        | {"file_name": scene.files[row["image_id"]], "class_name": scene.names[row["category_id"]]}
        for row in scene.dt
    ]
    for given in path, tmp_path / "set":
        assert detmap.evaluate(given, found).stats == scene.expected


def test_a_file_per_image(scene, save, tmp_path):
    for entry in createml(scene, scene.gt["annotations"]):
        save(f"gt/{entry['image']}.json", [entry])
    for file, reply in roboflow(scene, scene.dt).items():
        save(f"dt/{file[:-4]}.json", reply)
    assert detmap.evaluate(tmp_path / "gt", tmp_path / "dt").stats == scene.expected
    save("dt/dock_002.json", {"message": "Forbidden"})
    with pytest.raises(InputError, match=r"dock_002.json has no predictions.*Forbidden"):
        detmap.evaluate(tmp_path / "gt", tmp_path / "dt")


def test_replies_that_name_no_image_are_refused(scene, save):
    with pytest.raises(InputError, match="reply 1 does not say which image"):
        detmap.evaluate(scene.gt, save("dt.json", list(roboflow(scene, scene.dt).values())))


def test_roboflows_polygons():
    square = [10, 10, 50, 10, 50, 50, 10, 50]
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg", **SIZE}],
        "annotations": [{"image_id": 1, "category_id": "nut", "segmentation": [square]}],
    }
    for scale in 1, 0.5:
        points = [{"x": square[at] * scale, "y": square[at + 1] * scale} for at in (0, 2, 4, 6)]
        found = centred(1, 1, 9, 9) | {"class": "nut", "confidence": 0.9, "points": points}
        size = {side: value * scale for side, value in SIZE.items()}
        replies = {"a.jpg": {"image": size, "predictions": [found]}}
        assert detmap.evaluate(truth, replies, geometry="segm").metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    "extra",
    [
        {"category": "car", "attributes": {"crowd": True}},
        {"category": "car", "attributes": {"ignored": True}},
        {"category": "other vehicle"},
    ],
)
def test_bdd100ks_crowds(extra):
    def frame(*labels):
        return [{"name": "b1c66a42-6f7d68ca.jpg", "labels": list(labels)}]

    def box(x, side, **more):
        return {"category": "car", "box2d": {"x1": x, "y1": 0, "x2": x + side, "y2": side}} | more

    truth = frame(box(0, 40), box(300, 200, **extra))
    result = detmap.evaluate(truth, frame(box(0, 40, score=0.5), box(310, 40, score=0.9)))
    assert result.metrics["AP"] == pytest.approx(1)
    assert [row["objects"] for row in result.per_class] == [1]


def test_an_image_that_megadetector_failed_on(scene):
    document = megadetector(scene, scene.dt)
    document["images"][0] |= {"detections": None, "failure": "Failure image access"}
    [warning] = quietly(detmap.evaluate, scene.gt, document).warnings
    assert "failed on 1 image, such as 'dock_001.jpg'" in warning


def test_a_manifests_jobs(save):
    nut = "nut", 0, 0, 50, 50, 0.9
    moved = "nut", 200, 0, 50, 50, 0.9
    bolt = "bolt", 400, 0, 50, 50, 0.9

    def ap(jobs, *found):
        lines = [{"source-ref": "s3://b/a.jpg"} | jobs, {"source-ref": "s3://b/never.jpg"}]
        path = save("output.manifest", "\n".join(map(json.dumps, lines)))
        run = [{"source-ref": name} | job(found) for name in ("a.jpg", "never.jpg")]
        result = detmap.evaluate(path, run, confidence=0)
        assert "'never.jpg'" in result.deviations[0] and result.operating_point.pooled.fp == 0
        return round(result.metrics["AP"], 9)

    adjusted = job([moved], "again", **{"adjustment-status": "adjusted"})
    assert ap(adjusted | job([nut]), moved) == 1
    assert ap(job([nut]) | job([bolt], "bolts"), nut) == 0.5
    with pytest.raises(InputError, match="same class from the jobs 'job', 'again'"):
        ap(job([nut]) | job([moved], "again"), nut)


def test_a_bad_box_is_named_by_its_entry(scene, save):
    document = createml(scene, scene.gt["annotations"])
    del document[2]["annotations"][1]["coordinates"]["x"]
    with pytest.raises(InputError, match=r"gt.json, entry 3, object 2: bbox is \[None, "):
        detmap.evaluate(save("gt.json", document), [])


@pytest.mark.parametrize(
    "document",
    [
        [{"photo": "a.jpg", "things": [{"where": [1, 2, 3, 4]}]}],
        [{"image_id": 1, "rects": [[1, 2, 3, 4]], "kinds": [1]}] * 2,
        {"a.jpg": [[1, 2, 3, 4]]},
    ],
)
def test_json_in_no_known_format(document, save):
    with pytest.raises(InputError, match=r"x.json is in no format that detmap knows.*keys"):
        detmap.evaluate(WAREHOUSE[0], save("x.json", document))


def test_a_folder_in_no_known_format(save):
    save("run/a.json", {"things": []})
    with pytest.raises(InputError, match=r"2 files such as 'a.json', which is in no format"):
        detmap.evaluate(WAREHOUSE[0], save("run/b.json", {"things": []}).parent)


@pytest.mark.parametrize("key", ["categories", "category_id"])
def test_hugging_faces_metadata_is_not_taken_for_coco(key, save):
    objects = {"id": [1], "bbox": [[5, 5, 20, 20]], key: [0]}
    rows = [{"file_name": name, "objects": objects} for name in ("a.png", "b.png")]
    path = save("metadata.jsonl", "\n".join(map(json.dumps, rows)))
    found = [{"image_id": "a.png", "category_id": 0, "bbox": [5, 5, 20, 20], "score": 1}]
    assert detmap.evaluate(path, found).metrics["AR100"] == 0.5
    with pytest.raises(InputError, match="2 rows, but they name only 1 image"):
        detmap.evaluate(rows[:1] * 2, found)
