"""What a file states is used, and a line means what its writer meant."""

import math

import numpy as np
import pytest
from oracle import quietly
from PIL import Image
from writers import line

import detmap
from detmap import InputError

BOX = [0.5, 0.5, 0.2, 0.4]
POINTS = [[0.5, 0.35], [0.45, 0.5], [0.55, 0.5], [0.5, 0.65]]
POLYGON = [0.4, 0.3, 0.6, 0.3, 0.6, 0.7, 0.5, 0.7, 0.4, 0.7]


def scored(*sides, **options):
    result = quietly(detmap.evaluate, *sides, **options)
    return round(result.metrics["AP"], 6), " ".join(result.warnings + result.deviations)


def found(*boxes, image="a.jpg", key="bbox"):
    return [{"image_id": image, "category_id": "car", key: box, "score": 1} for box in boxes]


@pytest.fixture
def data_yaml(save):
    def write(labels, more=""):
        for name, text in labels.items():
            Image.new("L", (200, 100)).save(save(f"set/images/val/{name}.jpg", b""))
            save(f"set/labels/val/{name}.txt", text)
        return save("set/data.yaml", f"val: images/val\nnames: [car]\n{more}")

    return write


@pytest.mark.parametrize("track", [[], [7]])
@pytest.mark.parametrize(
    "shape",
    [BOX, POLYGON, [*BOX, *np.ravel(POINTS)], [*BOX, *(n for p in POINTS for n in (*p, 0.9))]],
    ids=["detect", "segment", "pose", "pose with confidences"],
)
def test_each_task_of_ultralytics_with_and_without_scores(shape, track, data_yaml, save):
    truth = data_yaml({"a": line(0, *BOX)})
    folder = save("run/a.txt", line(0, *shape, 0.25, *track)).parent
    result = quietly(detmap.evaluate, truth, folder)
    assert (round(result.metrics["AP"], 6), result.matches.score.tolist()) == (1, [0.25])
    if len(shape) != 12:  # with one number fewer, that is also a polygon's length
        save("run/a.txt", line(0, *shape, *track))
        with pytest.raises(InputError, match="save_conf"):
            detmap.evaluate(truth, folder)


def test_a_stray_number_is_no_part_of_a_name(save):
    truth = save("gt/a.txt", "car 10 10 50 50\ncar 90 10 50 50\ncar 10 90 50 50 1\n").parent
    with pytest.raises(InputError, match="line 3"):
        detmap.evaluate(truth, found([10, 10, 50, 50]), gt_box_format="xywh")


@pytest.mark.parametrize(
    ("other", "lost"),
    [(line(0, *BOX) * 2, "1 repeated row"), (line(0, 1.2, 0.5, 0.1, 0.1), "1 image")],
)
def test_ultralytics_leaves_bad_labels_out(other, lost, data_yaml, save):
    truth = data_yaml({"a": line(0, *BOX), "b": other})
    for name in "ab":
        folder = save(f"run/{name}.txt", line(0, *BOX, 0.9)).parent
    ap, said = scored(truth, folder, protocol="ultralytics")
    assert ap == 0.995 and f"left out {lost}" in said
    ap, said = scored(truth, folder)
    assert ap < 0.7 and f"scored {lost}" in said


def test_the_sigmas_of_a_data_yaml_reach_every_entry_point(data_yaml):
    truth = data_yaml(
        {"a": line(0, *BOX, *np.ravel(POINTS[:3]), -1, -1)},
        "kpt_shape: [4, 2]\nkpt_oks_sigmas: [0.5, 0.5, 0.5, 0.5]\n",
    )
    points = np.array(POINTS) * [200, 100] + 3
    results = found(points.ravel().tolist(), key="keypoints")
    ap, said = scored(truth, results, geometry="keypoints")
    assert ap == 1 and "kpt_oks_sigmas" in said and "negative keypoint" in said
    assert scored(truth, results, geometry="keypoints", sigmas=[0.01] * 4)[0] == 0
    evaluator = detmap.Evaluator(gt=truth, geometry="keypoints")
    evaluator.update(
        [{"image_id": "a.jpg", "keypoints": points[None], "labels": [0], "scores": [1]}]
    )
    result = quietly(evaluator.compute)
    assert (round(result.metrics["AP"], 6), result.settings["sigmas"]) == (1, [0.5] * 4)


@pytest.mark.parametrize(("area", "says"), [({"area": 0}, "area of 0"), ({}, "has no area")])
def test_oks_says_what_it_does_without_an_area(area, says):
    row = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "keypoints": [5, 5, 2]}
    assert says in scored([row | area], [row | {"score": 1}], geometry="keypoints", sigmas=[0.1])[1]


def test_sizes_and_names_come_from_whatever_has_them(save):
    labels = save("set/labels/a.txt", line(1, *BOX)).parent
    save("set/classes.txt", "bus\ncar\n")
    results = {
        "images": [{"id": "a.jpg", "width": 200, "height": 100}],
        "annotations": found([80, 30, 40, 40]),
    }
    assert scored(labels, results) == (1, "")


def cvat(*images):
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


def image(*boxes, name="a.jpg", more=""):
    shapes = (
        '<box label="car" xtl="{}" ytl="{}" xbr="{}" ybr="{}" {}/>'.format(*box) for box in boxes
    )
    return f'<image name="{name}" width="200" height="200" {more}>{"".join(shapes)}</image>'


def test_the_shapes_of_a_group_are_one_object(save):
    halves = [10, 10, 30, 50], [40, 10, 60, 50]
    shapes = [
        {"label": "car", "shape_type": "rectangle", "group_id": 0, "points": [h[:2], h[2:]]}
        for h in halves
    ]
    for truth in (
        save("a.json", {"imagePath": "a.jpg", "shapes": shapes}),
        save("a.xml", cvat(image(*([*half, 'group_id="3"'] for half in halves)))),
    ):
        assert scored(truth, found([10, 10, 50, 40]))[0] == 1


def test_cvats_subsets(save):
    images = (
        image([0, 0, 9, 9, ""], name=f"{n}.jpg", more=f'subset="{s}"') for n, s in ("aV", "bT")
    )
    truth, results = save("a.xml", cvat(*images)), found([0, 0, 9, 9])
    assert scored(truth, results, split="V") == (1, "")
    assert "holds the subsets" in scored(truth, results)[1]


def test_cvats_rotation_in_both_its_exports(save):
    row = {"image_id": "a.jpg", "category_id": "car", "bbox": [50, 90, 100, 20]}
    as_coco = save("a.json", [row | {"attributes": {"rotation": 90}}])
    as_xml = save("a.xml", cvat(image([50, 90, 150, 110, 'rotation="90"'])))
    for truth in as_coco, as_xml:
        assert (
            scored(truth, found([100, 100, 100, 20, math.pi / 2], key="rbox"), geometry="obb")[0]
            == 1
        )
    assert scored(as_xml, found([90, 50, 20, 100]))[0] == 1
    assert "has a rotation" in scored(as_coco, found([90, 50, 20, 100]))[1]


def test_a_voc_flag_may_be_unspecified_and_an_image_may_lack_its_file(save):
    box = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    item = f"<object><name>car</name><difficult>Unspecified</difficult>{box}</object>"
    root = save("voc/Annotations/a.xml", f"<annotation>{item}</annotation>").parent.parent
    assert scored(root, found([0, 0, 9, 9])) == (1, "")
    for name in "ab":
        save(f"voc/JPEGImages/{name}.jpg", b"")
    results = [row | {"score": 2} for row in found([0, 0, 9, 9], image="b.jpg")] + found(
        [0, 0, 9, 9]
    )
    ap, said = scored(root, results)
    assert ap == 0.5 and "scored as images with no objects" in said


@pytest.mark.parametrize(
    "first",
    ["#REF!,1,0,0,9,9,1,1,1", ",1,0,0,9,9,1,1,1", "1,1,nan,0,9,9,1,1,1", "1,1,n/a,0,9,9,1,1,1"],
)
def test_an_odd_first_line_is_an_odd_line(first, save):
    truth = save("gt.txt", f"{first}\n1,2,20,0,9,9,1,1,1\n2,2,20,0,9,9,1,1,1\n")
    with pytest.raises(InputError, match=r"gt.txt, line 1: "):
        detmap.evaluate(truth, [])


def test_ignored_regions_excuse_every_class(save):
    rest = "0 0 0 0 0 0 0"
    kitti = save("k/a.txt", f"car 0 0 0 0 0 9 9 {rest}\nDontCare -1 -1 -10 50 50 99 99 {rest}\n")
    visdrone = save("v/a.txt", "0,0,9,9,1,4,0,0\n50,50,49,49,0,0,0,0\n")
    for truth in kitti, visdrone:
        ap, said = scored(truth.parent, found([60, 60, 9, 9], [0, 0, 9, 9]))
        assert ap == 1 and "crowds of every class" in said
