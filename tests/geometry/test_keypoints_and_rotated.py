"""Keypoints against pycocotools, and rotated boxes against Shapely."""

import json

import numpy as np
import pytest
from common import INTERPRETED, run
from hypothesis import given
from oracle import pycocotools, quietly
from PIL import Image
from scenes import keypoint_scenes, scenes
from shapely import Polygon, oriented_envelope

import detmap
from detmap.geometry.rotated import Gaussians, Quads, corners_of, crosses_itself
from detmap.io.load import load
from detmap.io.options import InputOptions

PAIRS = 150 if INTERPRETED else 4000


@given(keypoint_scenes())
def test_keypoints_score_as_in_pycocotools(tmp_path_factory, scene):
    expected = pycocotools(*scene, "keypoints").stats.tolist()
    paths = [tmp_path_factory.getbasetemp() / name for name in ("pose-gt.json", "pose-dt.json")]
    for path, document in zip(paths, scene, strict=True):
        path.write_text(json.dumps(document))
    for sources in scene, paths:
        result = quietly(detmap.evaluate, *sources, geometry="keypoints")
        assert result.stats == expected
    assert list(result.metrics) == [
        "AP",
        "AP50",
        "AP75",
        "APm",
        "APl",
        "AR",
        "AR50",
        "AR75",
        "ARm",
        "ARl",
    ]
    assert result.deviations == []


@given(keypoint_scenes(points=3))
def test_custom_sigmas_and_the_evaluator(scene):
    (truth, results), sigmas = scene, [0.03, 0.1, 0.2]
    results = [{key: value for key, value in row.items() if key != "bbox"} for row in results]
    expected = pycocotools(truth, results, "keypoints", kpt_oks_sigmas=np.array(sigmas))
    options = {"geometry": "keypoints", "sigmas": sigmas}
    assert quietly(detmap.evaluate, truth, results, **options).stats == expected.stats.tolist()
    with pytest.raises(
        detmap.InputError, match=r"(?s)9 numbers, but there are 17 sigmas.*as sigmas"
    ):
        detmap.evaluate(truth, results, geometry="keypoints")

    def entry(records, image, **fields):
        own = [record for record in records if record["image_id"] == image["id"]]
        columns = {key: [record[field] for record in own] for key, field in fields.items()}
        points = np.reshape([record["keypoints"] for record in own], (-1, 3, 3))
        return columns | {"image_id": image["id"], "keypoints": points}

    evaluator, marks = detmap.Evaluator(box_format="xywh", **options), ("area", "iscrowd")
    for image in truth["images"]:
        found = entry(results, image, labels="category_id", scores="score")
        true = entry(
            truth["annotations"],
            image,
            labels="category_id",
            boxes="bbox",
            **dict(zip(marks, marks, strict=True)),
        )
        evaluator.update([found | {"keypoints": found["keypoints"][..., :2]}], [true])
    assert quietly(evaluator.compute).stats == expected.stats.tolist()


def test_the_shared_keypoints(shared):
    files = shared / "data/keypoints/gt.json", shared / "data/keypoints/dt.json"
    outcome = run("compare", *files, "--geometry", "keypoints", "--json")
    document = json.loads(outcome.stdout)
    assert (document["max_difference"], document["max_curve_difference"]) == (0, 0)
    assert document["metrics"][0]["detmap"] == pytest.approx(0.504884, abs=1e-6)
    assert outcome.stderr == ""
    assert (
        "AR50    0.50       all        20" in run("eval", *files, "--geometry", "keypoints").stdout
    )


def overlaps(kind, one, other, region=False):
    rows = np.arange(len(one), dtype=np.int32)
    return kind(one).overlaps(rows, kind(other), rows, np.full(len(one), region), 0)


def rectangles(rng, least=0.01):
    return corners_of(rng.uniform([0, 0, least, least, -4], [30, 30, 60, 40, 4], (PAIRS, 5)))


@pytest.mark.parametrize("case", ["rectangles", "any", "on a grid", "far away", "nudged", "same"])
def test_rotated_iou_is_shapelys(case):
    rng = np.random.default_rng(0)
    one, other = rectangles(rng), rectangles(rng)
    if case in ("any", "on a grid"):  # dents, shared sides, repeated corners, either direction
        one, other = rng.uniform(0, 4, (2, PAIRS, 4, 2)).round(0 if case == "on a grid" else 9)
    one, other = {
        "far away": (one + 1e5, other + 1e5),
        "nudged": (one, one + rng.normal(0, 1e-11, one.shape)),
        "same": (one, np.roll(one[:, ::-1], 1, axis=1)),
    }.get(case, (one, other))
    pairs = [(Polygon(a), Polygon(b)) for a, b in zip(one, other, strict=True)]
    valid = np.array([a.is_valid and b.is_valid for a, b in pairs])
    assert not (crosses_itself(one) & valid).any() and valid.sum() > PAIRS / 10
    if case == "any":
        assert crosses_itself(one).tolist() == [not a.is_valid for a, _ in pairs]
    common, own, both = np.array(
        [(a.intersection(b).area, a.area, a.area + b.area) for a, b in np.array(pairs)[valid]]
    ).T
    for region, expected in (False, common / (both - common)), (True, common / own):
        ours = overlaps(Quads.of, one[valid], other[valid], region)
        assert np.abs(ours - expected).max() < 1e-9


def test_probiou_is_one_less_the_hellinger_distance():
    rng = np.random.default_rng(1)
    one, other = rectangles(rng, 2)[:150] * 3, rectangles(rng, 2)[:150] * 3

    def normal(box):
        return box.mean(axis=0), np.cov(box.T, bias=True) / 3

    expected = []
    for (centre, spread), (centre2, spread2) in zip(
        map(normal, one), map(normal, other), strict=True
    ):
        mean, apart, det = (spread + spread2) / 2, centre - centre2, np.linalg.det
        distance = apart @ np.linalg.solve(mean, apart) / 8
        distance += np.log(det(mean) / np.sqrt(det(spread) * det(spread2))) / 2
        expected.append(1 - np.sqrt(1 - np.exp(-distance)))
    ours = overlaps(lambda corners: Gaussians.of(Quads.of(corners)), one, other)
    assert ours == pytest.approx(expected, abs=1e-6) and ours.max() > 0.6  # ultralytics adds 1e-7s


def test_probiou_takes_the_smallest_rectangle_around_any_corners():
    corners = np.random.default_rng(3).uniform(0, 50, (150, 4, 2))
    *_, xx, yy, xy = Gaussians.of(Quads.of(corners)).moments.T
    expected = [oriented_envelope(Polygon(own).convex_hull).area for own in corners]
    assert 12 * np.sqrt(xx * yy - xy**2) == pytest.approx(expected, rel=1e-9)


@given(scenes())
def test_upright_boxes_score_alike_as_rotated_ones(scene):
    truth, results = scene
    for record in truth["annotations"] + results:
        x, y, w, h = record["bbox"] = [round(number) for number in record["bbox"]]
        record["poly"] = [x, y, x, y + h, x + w, y + h, x + w, y]
    assert (
        quietly(detmap.evaluate, *scene, geometry="obb").stats == pycocotools(*scene).stats.tolist()
    )


@pytest.fixture
def harbour(save):
    """One scene of rotated boxes, saved in each format."""
    rng = np.random.default_rng(2)
    true = rng.uniform([100, 100, 20, 8, -1.5], [700, 400, 90, 30, 1.5], (60, 5))
    found = (true + rng.normal(0, [2, 2, 3, 2, 0.1], true.shape)).round(3)
    image, label, score = np.arange(60) % 3, np.arange(60) % 2, rng.random(60).round(4)
    names, corners = (
        ["ship", "small vehicle"],
        [corners_of(b).reshape(-1, 8) for b in (true, found)],
    )

    def text(numbers):
        return " ".join(map(repr, numbers.tolist()))

    for k in range(3):
        rows, frame = np.flatnonzero(image == k), np.tile([1024, 512], 4)
        header = "imagesource:GoogleEarth\r\ngsd:0.146\r\n"
        save(
            f"dota/P{k}.txt",
            header + "".join(f"{text(corners[0][r])} {names[label[r]]} 0\r\n" for r in rows),
        )
        save(
            f"per_image/P{k}.txt",
            "\n".join(f"{text(corners[1][r])} {names[label[r]]} {score[r]}" for r in rows),
        )
        save(f"yolo/P{k}.txt", "\n".join(f"{label[r]} {text(corners[0][r] / frame)}" for r in rows))
        save(
            f"run/P{k}.txt",
            "\n".join(f"{label[r]} {text(corners[1][r] / frame)} {score[r]}" for r in rows),
        )
    for k, name in enumerate(names):
        lines = (
            f"P{image[r]} {score[r]} {text(corners[1][r])}\n" for r in np.flatnonzero(label == k)
        )
        folder = save(f"task/Task1_{name}.txt", "".join(lines)).parent.parent
    ids = [{"image_id": f"P{i}", "category_id": int(k)} for i, k in zip(image, label, strict=True)]
    save(
        "rbox.json",
        [
            own | {"rbox": b, "score": s}
            for own, b, s in zip(ids, found.tolist(), score, strict=True)
        ],
    )
    truth = {
        "images": [{"id": f"P{k}", "width": 1024, "height": 512} for k in range(3)],
        "annotations": [
            own | {"segmentation": [c]} for own, c in zip(ids, corners[0].tolist(), strict=True)
        ],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names)],
    }
    save("gt.json", truth)
    evaluator = detmap.Evaluator(geometry="obb")
    for k in range(3):
        own = {"labels": label[image == k]}
        evaluator.update(
            [own | {"boxes": found[image == k], "scores": score[image == k]}],
            [own | {"boxes": true[image == k]}],
        )
    return folder, evaluator.compute().metrics["AP"]


@pytest.mark.parametrize(
    ("gt", "dt"),
    [
        ("dota", "task"),
        ("dota", "per_image"),
        ("gt.json", "rbox.json"),
        ("gt.json", "run"),
        ("yolo", "run"),
    ],
)
def test_rotated_formats_agree(harbour, gt, dt):
    folder, expected = harbour
    result = quietly(detmap.evaluate, folder / gt, folder / dt, geometry="obb")
    assert result.metrics["AP"] == expected and 0.2 < expected < 0.6
    assert len(result.warnings) == (gt == "yolo")  # that the images' sizes are unknown


def test_rotated_protocols_and_errors(harbour, save):
    folder, expected = harbour
    files = folder / "dota", folder / "task"
    explained = detmap.explain(*files, geometry="obb")
    [step] = (step for step in explained.steps if step.rule == "rotated_overlap")
    assert explained.start == expected and step.delta > 0.1
    assert (
        explained.end
        == detmap.evaluate(*files, geometry="obb", protocol="ultralytics").metrics["AP"]
    )
    assert detmap.evaluate(*files).metrics["AP"] > expected  # as upright boxes
    assert run("threshold", *files, "--geometry", "obb", "--protocol", "voc07").exit_code == 0
    with pytest.raises(detmap.InputError, match="images="):
        detmap.evaluate(folder / "yolo", folder / "run", geometry="obb", protocol="ultralytics")
    for line, message in [
        (
            "0 0 9 9 9 0 0 9 ship 0",
            r"P9.txt, line 4: the sides of \[0, 0, 9, 9, 9, 0, 0, 9\] cross",
        ),
        ("0 0 9 0 9 9 0 ship 0", "P9.txt, line 4: '0 0 9 0 9 9 0 ship 0' is not"),
    ]:
        save("dota/P9.txt", f"gsd:null\n\n0 0 9 0 9 9 0 9 ship 1\n{line}")
        with pytest.raises(detmap.InputError, match=message):
            detmap.evaluate(*files, geometry="obb")
    with pytest.warns(detmap.DetmapWarning, match="degrees"):
        found = {"image_id": "P0", "category_id": 0, "rbox": [9, 9, 5, 5, 45], "score": 1}
        detmap.evaluate(folder / "gt.json", [found], geometry="obb")


@pytest.mark.parametrize(
    ("line", "name", "difficult"),
    [
        ("10,10,50,10,50,30,10,30,ship,0", "ship", False),
        ("10; 10; 50; 10; 50; 30; 10; 30; big ship; 1;", "big ship", True),
        ("10 10 50 10 50 30 10 30 ship difficult", "ship", True),
        ("10 10 50 10 50 30 10 30 50% ship False", "50% ship", False),
        ("gsd: 0.146\n10 10 50 10 50 30 10 30 737-800", "737-800", False),
        ("10 10 50 10 50 30 10 30 Boeing 737 2", "Boeing 737", True),
        ("10 10 50 10 50 30 10 30 3 0", "3", False),
        ("10\t10\t50\t10\t50\t30\t10\t30\t船\t0", "船", False),
    ],
)
def test_dota_as_people_write_it(save, line, name, difficult):
    for empty in range(30):
        save(f"gt/{empty}.txt", "imagesource:GF\n" * (empty % 2))
    options = InputOptions(gt_format="dota" if name == "3" else None)
    truths = load(save("gt/a.txt", line).parent, [], options).truths
    assert truths.boxes.tolist() == [[10, 10, 50, 30]]
    assert (truths.classes.names, truths.difficult.tolist()) == ([name], [difficult])


def test_dota_with_decimal_commas_is_refused(save):
    folder = save("gt/a.txt", "10,5 10,5 50,5 10,5 50,5 30,5 10,5 30,5 ship 0").parent
    with pytest.raises(detmap.InputError, match="line 1: '10,5 10,5"):
        detmap.evaluate(folder, [], gt_format="dota")


@pytest.mark.parametrize("columns", [2, 3])
def test_yolo_pose(save, columns):
    points = np.c_[np.linspace(0.3, 0.7, 8).reshape(4, 2), [2] * 4][:, :columns]
    line = "0 0.5 0.5 0.6 0.2 " + " ".join(map(str, points.ravel()))
    labels, found = save("labels/val/a.txt", line).parent, save("run/a.txt", line + " 0.9").parent
    options = {"geometry": "keypoints", "sigmas": [0.05] * 4}
    with pytest.raises(detmap.InputError, match="OKS counts pixels"):
        detmap.evaluate(labels, found, **options)
    Image.new("L", (64, 36)).save(save("images/val/a.png", b""))
    data = save("data.yaml", f"val: images/val\nnames: [person]\nkpt_shape: [4, {columns}]")
    for own in options, {}:
        assert detmap.evaluate(data, found, **own).metrics["AP"] == pytest.approx(1)


def test_arrays_of_another_shape_are_not_misread():
    def ap(geometry, key, found, true, **more):
        evaluator, entry = detmap.Evaluator(geometry=geometry), {"labels": [1], "scores": [1]}
        evaluator.update([entry | {key: found}], [entry | {key: true} | more])
        return evaluator.compute().metrics["AP"]

    square, frame = np.array([[0, 0], [9, 0], [9, 9], [0, 9]]), {"height": 40, "width": 40}
    assert ap("segm", "masks", [square + 20], [square], **frame) == 0
    assert ap("segm", "masks", square[None] + 0.1, [square], **frame) == pytest.approx(1)
    with pytest.warns(detmap.DetmapWarning, match="dense mask as an array"):
        ap("segm", "masks", np.ones((1, 8, 8), int).tolist(), np.ones((1, 8, 8), int))
    for geometry, key, wrong in [
        ("keypoints", "keypoints", np.ones((1, 3, 17))),
        ("segm", "masks", 5),
        ("segm", "masks", np.array(1)),
        ("segm", "labels", None),
    ]:
        with pytest.raises(detmap.InputError):
            ap(geometry, key, wrong, wrong, boxes=[[0, 0, 9, 9]])


def test_a_null_gives_way_to_another_field(save):
    record = {"image_id": 1, "category_id": 1, "rbox": [9, 9, 5, 5, 1], "poly": None}
    results = [record | {"score": 1}]
    for dt in results, save("dt.json", results):
        assert detmap.evaluate([record], dt, geometry="obb").metrics["AP"] == pytest.approx(1)
