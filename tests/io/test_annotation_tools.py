"""What Label Studio, LabelMe, CVAT, Roboflow and darknet write, field by field."""

import json

import pytest
from oracle import quietly

import detmap
from detmap import InputError

BOX = [100, 100, 100, 100]
FAR = [500, 500, 100, 100]
SIZE = {"original_width": 1000, "original_height": 1000}


def scored(*sides, **options):
    return round(quietly(detmap.evaluate, *sides, **options).metrics["AP"], 6)


def found(*entries):
    """Each is an image and a box. Later ones have higher scores."""
    return [
        {"image_id": image, "category_id": "dog", "bbox": box, "score": rank}
        for rank, (image, box) in enumerate(entries)
    ]


def percents(box):
    return dict(zip(["x", "y", "width", "height"], [side / 10 for side in box], strict=True))


def region(box, **more):
    return {"value": percents(box) | {"rectanglelabels": ["dog"]}, **SIZE, **more}


def task(name, *regions, kind="annotations", **more):
    return {"data": {"image": name}, kind: [{"result": list(regions), **more}]}


@pytest.mark.parametrize(
    ("other", "ap"),
    [
        (task("b.jpg", was_cancelled=True), 1),
        (task("b.jpg", skipped=True), 1),
        ({"data": {"image": "b.jpg"}, "annotations": []}, 1),
        (task("b.jpg"), 0.5),
        (task("b.jpg") | {"annotations": [{"result": None}]}, 0.5),
    ],
)
def test_a_task_that_nobody_labelled_is_not_scored(other, ap):
    truth = [task("a.jpg", region(BOX)), other]
    assert scored(truth, found(("a.jpg", BOX), ("b.jpg", FAR))) == ap


def test_json_min(save):
    shape = percents(BOX) | SIZE
    first = {"image": "a.jpg", "id": 1, "annotation_id": 1, "box": [percents(FAR) | SIZE]}
    second = first | {"annotation_id": 2, "box": [shape], "label": [shape | {"labels": ["dog"]}]}
    second["note"] = [shape | {"text": ["a remark"]}]
    unlabelled = {"image": "b.jpg", "id": 2, "annotation_id": None}
    truth = save("min.json", [first, second, unlabelled])
    assert scored(truth, found(("a.jpg", BOX), ("b.jpg", FAR))) == 1


@pytest.mark.parametrize(
    ("data", "marks"),
    [
        ({"left": "a.jpg", "right": "b.jpg"}, [{"to_name": "left"}, {"to_name": "right"}]),
        ({"pages": ["a.jpg", "b.jpg"]}, [{"item_index": 0}, {"item_index": 1}]),
        ({"name": "x", "left": "a", "right": "b"}, [{"to_name": "left"}, {"to_name": "right"}]),
        ({"all": [{"url": "a.jpg"}, {"url": "b.jpg"}]}, [{"to_name": "p_0"}, {"to_name": "p_1"}]),
    ],
)
def test_several_images_in_a_task(data, marks):
    truth = [task("", region(BOX, **marks[0]), region(FAR, **marks[1])) | {"data": data}]
    assert scored(truth, found(("a.jpg", BOX), ("b.jpg", FAR))) == 1


def test_a_region_that_points_at_none_of_several_images():
    data = {"left": "a.jpg", "right": "b.jpg"}
    with pytest.raises(InputError, match="several images"):
        detmap.evaluate([task("", region(BOX, to_name="other")) | {"data": data}], [])


def test_an_image_that_is_only_shown():
    data = {"example": "other.jpg", "image": "/data/upload/1/a.jpg"}
    truth = [task("", region(BOX, to_name="image")) | {"data": data}]
    assert scored(truth, found(("a.jpg", BOX))) == 1


@pytest.mark.parametrize("size", [{}, SIZE, {"original_width": 640, "original_height": 640}])
def test_a_predictions_percents_hold_at_any_size(size):
    guess = {"from_name": "label", "value": percents(BOX) | {"rectanglelabels": ["dog"]}, **size}
    predictions = [task("a.jpg", guess, {"type": "relation"}, kind="predictions", score=0.5)]
    assert scored([task("a.jpg", region(BOX))], predictions) == 1


@pytest.mark.parametrize("more", [{}, {"choices": ["dog"]}, {"taxonomy": [["animal", "dog"]]}])
def test_rectangles_with_no_tag_for_labels(more):
    plain = {"id": "r", "type": "rectangle", "value": percents(BOX), "image_rotation": 90, **SIZE}
    described = plain | {"type": "other", "value": percents(BOX) | more}
    assert scored([task("a.jpg", plain, described)], found(("a.jpg", BOX))) == 1


def test_a_video_task_is_refused():
    with pytest.raises(InputError, match="track in a video"):
        detmap.evaluate([task("a.mp4", {"from_name": "box", "value": {"sequence": []}})], [])


@pytest.mark.parametrize("geometry", ["bbox", "segm"])
def test_labelmes_special_labels(geometry, save):
    def shape(label, low, high):
        return {"label": label, "shape_type": "rectangle", "points": [[low, low], [high, high]]}

    shapes = [shape("__ignore__", 400, 700), shape("dog", 100, 200), shape("_background_", 0, 9)]
    truth = save("a.json", {"shapes": shapes, "imageWidth": 800, "imageHeight": 800})
    result = quietly(detmap.evaluate, truth, found(("a", BOX), ("a", FAR)), geometry=geometry)
    assert [row.name for row in result.per_class] == ["dog"]
    assert result.metrics["AP"] == pytest.approx(1)


def test_a_cvat_label_that_was_never_drawn_is_judged(save):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("cat", "dog"))
    box = '<box label="cat" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    meta = f"<meta><task><labels>{labels}</labels></task></meta>"
    truth = save("a.xml", f'<annotations>{meta}<image name="a.jpg">{box}</image></annotations>')
    counts = quietly(detmap.evaluate, truth, found(("a.jpg", BOX))).outcomes(confidence=0).counts()
    assert sum(row.fp for row in counts) == 1


def voc(corners, head=""):
    sides = zip(["xmin", "ymin", "xmax", "ymax"], corners, strict=True)
    box = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
    size = "<size><width>12</width><height>12</height></size>"
    item = f"<object><name>dog</name><bndbox>{box}</bndbox></object>"
    return f"<annotation>{head}{size}{item}</annotation>"


SUPERVISION = "<folder>VOC</folder><source><database>roboflow.ai</database></source>"
ROBOFLOW = "<folder/><path>a.jpg</path><source><database>roboflow.ai</database></source>"


@pytest.mark.parametrize(
    ("head", "written", "meant"),
    [
        (ROBOFLOW, [3, 3, 9, 9], [2, 2, 6, 6]),
        (SUPERVISION, [3, 3, 8, 8], [2, 2, 6, 6]),
        (SUPERVISION, [3, 3, 13, 9], [2, 2, 10, 6]),  # only its older releases pass the edge
        (ROBOFLOW, [0, 2, 8, 8], [0, 2, 8, 6]),  # so it does not count from 1
    ],
)
def test_who_counts_pixels_from_one(head, written, meant, save):
    save("gt/b.xml", voc([2, 2, 8, 8]))
    truth = save("gt/a.xml", voc(written, head)).parent
    assert scored(truth, found(("a", meant), ("b", [2, 2, 6, 6]))) == 1


def test_a_voc_split_may_list_a_photo_with_no_objects(save):
    root = save("voc/Annotations/my dog.xml", voc([2, 2, 8, 8])).parent.parent
    save("voc/ImageSets/Main/val.txt", "my dog  1\nb -1\n")
    with pytest.raises(InputError, match="no XML file and no photo"):
        detmap.evaluate(root, [], split="val")
    save("voc/JPEGImages/b.jpg", b"")
    assert scored(root, found(("my dog", [2, 2, 6, 6]), ("b", BOX)), split="val") == 0.5


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (r"data\obj\i.jpg", "i.jpg"),
        (r"data\test\new.jpg", "new.jpg"),
        (r"C:\users\b.jpg", "b.jpg"),
        (r"data\\caf\u00e9.jpg", "café.jpg"),
    ],
)
def test_darknet_escapes_no_backslash(written, name, save):
    place = {"center_x": 0.15, "center_y": 0.15, "width": 0.1, "height": 0.1}
    entry = {"class_id": 0, "name": "dog", "relative_coordinates": place, "confidence": 0.9}
    text = (
        f'[\n{{\n "frame_id":1, \n "filename":"{written}", \n "objects": [{json.dumps(entry)}]}}]'
    )
    truth = [task("other.jpg", was_cancelled=True), task(name, region(BOX))]
    assert scored(truth, save("result.json", text)) == 1


def test_a_brush_mask_is_not_left_out_unasked():
    brush = {"type": "brushlabels", "value": {"rle": [0, 1], "brushlabels": ["dog"]}, **SIZE}
    truth = [task("a.jpg", region(BOX), brush)]
    with pytest.raises(InputError, match="region 2: a brush mask is not read"):
        detmap.evaluate(truth, [])
    assert scored(truth, found(("a.jpg", BOX)), skip_invalid=True) == 1
