"""Points: by radius, by box and by centre, from each format that holds them."""

import json
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from common import WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from scipy.optimize import linear_sum_assignment

import detmap
from detmap import InputError

TRUE = [("a", "cell", 10, 10), ("a", "cell", 40, 10), ("a", "dust", 70, 70), ("b", "cell", 20, 30)]
FOUND = [("a", "cell", 13, 14), ("a", "cell", 46, 10), ("a", "dust", 70, 71), ("b", "cell", 20, 30)]
PLACE = st.tuples(st.integers(0, 12), st.integers(0, 12))


def rows(places, **more):
    return [{"image_id": 1, "category_id": 1, "point": list(place), **more} for place in places]


def counts(*sides, **options):
    pooled = quietly(detmap.evaluate, *sides, geometry="point", **options).operating_point.pooled
    return pooled.tp, pooled.fp, pooled.fn


@given(st.lists(st.tuples(PLACE, st.integers(0, 5)), min_size=1), st.lists(PLACE, min_size=1))
def test_own_radii_are_inclusive_with_scores_and_without(objects, found):
    truth = [row for place, radius in objects for row in rows([place], radius=radius)]
    near = np.array([[math.dist(d, o) <= radius for o, radius in objects] for d in found])
    most = near[linear_sum_assignment(near, maximize=True)].sum()
    assert counts(truth, rows(found), no_scores=True)[0] == most
    alone = [counts(truth, rows([place], score=0.5), confidence=0)[0] for place in found[:3]]
    assert alone == near[:3].any(axis=1).tolist()


def test_a_point_in_a_box_and_boxes_by_their_centres():
    box = [{"image_id": 1, "category_id": 1, "bbox": [0.1, 0.1, 30, 10]}]
    for place, hits in ((30.1, 10.1), 1), ((0.1, 0.1), 1), ((30.11, 5), 0), ((15, 10.2), 0):
        assert counts(box, rows([place]), no_scores=True)[0] == hits
    small = [box[0] | {"bbox": [17.1, 8.1, 2, 2], "score": 0.5}]
    assert [counts(box, small, radius=radius, confidence=0)[0] for radius in (4.9, 5.01)] == [0, 1]


def test_with_scores_there_is_ap_and_no_limit():
    places = [(10 * at, 0) for at in range(300)]
    found = [row | {"score": at / 300} for at, row in enumerate(rows(places))]
    result = detmap.evaluate(rows(places), found, geometry="point", radius=2)
    assert (
        result.metrics == pytest.approx({"AP": 1, "AP50": 1, "AR": 1}) and result.deviations == []
    )
    assert pickle.loads(pickle.dumps(result)).outcomes().counts() == result.outcomes().counts()
    assert not any(row.count for row in result.errors(radius=3).errors)


def as_table(points, separator=","):
    return "image,class,x,y\n".replace(",", separator) + "".join(
        separator.join(map(str, (f"{row[0]}.jpg", *row[1:]))) + "\n" for row in points
    )


def as_coco(points, shape):
    return {
        "images": [{"id": at, "file_name": f"{name}.jpg"} for at, name in enumerate("ab")],
        "categories": [{"id": 1, "name": "cell"}, {"id": 2, "name": "dust"}],
        "annotations": [
            {"id": at, "image_id": "ab".index(image), "category_id": 1 + (name == "dust")}
            | shape(x, y)
            for at, (image, name, x, y) in enumerate(points)
        ],
    }


def as_cvat(points):
    def image(own):
        shapes = (
            f'<points label="{name}" points="{";".join(places)}" group_id="1"/>'
            for name in ("cell", "dust")
            if (places := [f"{x},{y}" for i, n, x, y in points if (i, n) == (own, name)])
        )
        return f'<image name="{own}.jpg" width="200" height="100">{"".join(shapes)}</image>'

    return f"<annotations><version>1.1</version>{image('a')}{image('b')}</annotations>"


def as_label_studio(points):
    def region(name, x, y):
        value = {"x": x / 2, "y": y, "width": 0.4, "keypointlabels": [name]}
        sizes = {"original_width": 200, "original_height": 100}
        return {
            "type": "keypointlabels",
            "from_name": "kp",
            "to_name": "image",
            "value": value,
        } | sizes

    return [
        {
            "id": at,
            "data": {"image": f"{own}.jpg"},
            "annotations": [{"result": [region(*row[1:]) for row in points if row[0] == own]}],
        }
        for at, own in enumerate("ab")
    ]


def written(kind, points, save, name):
    if kind == "labelme":
        for own in "ab":
            shapes = [
                {"label": n, "points": [[x, y]], "shape_type": "point", "group_id": 1}
                for image, n, x, y in points
                if image == own
            ]
            path = save(f"{name}/{own}.json", {"shapes": shapes, "imagePath": f"{own}.jpg"})
        return path.parent
    contents = {
        "csv": as_table(points),
        "tsv": "My points\n\n" + as_table(points, "\t").replace("x\ty", "X\tY"),
        "point.json": as_coco(points, lambda x, y: {"point": [x, y]}),
        "keypoints.json": as_coco(points, lambda x, y: {"keypoints": [x, y, 2]}),
        "bbox.json": as_coco(points, lambda x, y: {"bbox": [x, y, 0, 0]}),
        "xml": as_cvat(points),
        "tasks.json": as_label_studio(points),
    }
    return save(f"{name}.{kind}", contents[kind])


KINDS = "csv", "tsv", "point.json", "keypoints.json", "bbox.json", "xml", "labelme", "tasks.json"


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_on_either_side(kind, save):
    for truth, found in (kind, "csv"), ("point.json", kind), (kind, kind):
        files = written(truth, TRUE, save, "gt"), written(found, FOUND, save, "dt")
        outcome = run("eval", *files, "--geometry", "point", "--radius", 5, "--no-scores", "--json")
        assert (outcome.exit_code, outcome.stderr) == (0, "")
        assert [row["recall"] for row in json.loads(outcome.stdout)["per_class"]] == [2 / 3, 1]


def test_radii_from_a_column_and_from_circles(save):
    found = save("dt.csv", "image,x,y,score\na.jpg,13,14,0.9\na.jpg,46,10,0.8\n")
    table = save("gt.csv", "image,x,y,radius\na.jpg,10,10,4\na.jpg,40,10,6\n")
    circles = [
        {"label": "c", "points": [[x, 10], [x + radius, 10]], "shape_type": "circle"}
        for x, radius in ((10, 4), (40, 6))
    ]
    for truth in table, save("a.json", {"shapes": circles, "imagePath": "a.jpg"}):
        assert counts(truth, found, confidence=0) == (1, 1, 1)
        assert counts(truth, found, confidence=0, radius=6) == (2, 0, 0)


def test_the_evaluator_takes_points_radii_and_boxes():
    evaluator = detmap.Evaluator(geometry="point", no_scores=True, metrics="MAE", keep_shapes=True)
    found = {"points": np.array([[3, 4], [50, 50]]), "labels": [1, 1]}
    evaluator.update([found], [{"points": [[0, 0]], "labels": [1], "radius": [5]}])
    evaluator.update([found], [{"boxes": [[40, 40, 50, 52]], "labels": [1]}])
    evaluator.update([{"points": [], "labels": []}], [{"boxes": [[0, 0, 9, 9]], "labels": [1]}])
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert (result.metrics["F1"], result.metrics["MAE"]) == (pytest.approx(4 / 7), 1)
    assert sum(row.count for row in result.errors().errors) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"geometry": "point"}, "nothing says how near.*\n.*radius"),
        ({"geometry": "point", "radius": 0}, "above 0"),
        ({"radius": 3}, "a radius is for points"),
        ({"geometry": "point", "radius": 3, "metrics": "mIoU"}, "no area"),
        ({}, "geometry='point'"),
    ],
)
def test_what_cannot_be_scored_is_refused(options, message, save):
    for truth in rows([(1, 1)]), save("gt.csv", "image,class,x,y\n1,1,1,1\n"):
        with pytest.raises(InputError, match=message):
            detmap.evaluate(truth, rows([(1, 1)], score=0.5), **options)


@pytest.mark.parametrize("command", ["tune", "explain"])
def test_what_works_on_boxes_says_so(command):
    outcome = run(command, *WAREHOUSE, "--geometry", "point")
    assert outcome.exit_code == 2 and "these are points" in outcome.stderr


@pytest.mark.parametrize("no_scores", [False, True])
def test_a_crowd_needs_no_matrix_of_all_pairs(no_scores):
    rng = np.random.default_rng(0)
    true = rng.uniform(0, 1500, (20_000, 2))
    same = {"image_id": np.ones(len(true), int), "category_id": np.ones(len(true), int)}
    found = same | {"point": true + rng.normal(0, 1, true.shape), "score": rng.random(len(true))}
    counts(rows([(0, 0)]), rows([(0, 0)], score=1), radius=1, no_scores=no_scores)
    tracemalloc.start()
    hits, *_ = counts(same | {"point": true}, found, radius=8, no_scores=no_scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hits > 19_000 and peak < 40e6  # a matrix of bits would take 50 MB


NWPU = "3 2 10 10 3 5 0 40 10 3 5 1\n4 0\n5 1 7 7 1 2 0\n", "3 3 13 14 40 13 90 90\n4 1 5 5\n5 0\n"


@pytest.mark.parametrize("ending", ["\n", " \r\n\r\n"])
def test_nwpu_by_hand(ending, save):
    files = [save(f"{at}.txt", text.replace("\n", ending)) for at, text in enumerate(NWPU)]
    result = detmap.evaluate(*files, protocol="nwpu", counts_by="level")
    expected = {"F1": 4 / 7, "precision": 1 / 2, "recall": 2 / 3, "F1_small": 2 / 7}
    assert result.metrics == pytest.approx(expected | {"MAE": 1, "RMSE": 1, "NAE": 0.75})
    assert [row.recall for row in result.counts["level"]] == [0.5, 1, None]
    assert "as many points as its count" in run("eval", *files[::-1], "--protocol", "nwpu").stderr
    gates = "--fail-under", "precision=0.5", "--fail-over", "MAE=1.5", "--fail-over", "RMSE=0.9"
    outcome = run("eval", *files, "--protocol", "nwpu", *gates)
    assert (outcome.exit_code, outcome.stderr) == (1, "failed: RMSE is 1.000000, over 0.9.\n")


@pytest.mark.long
def test_nwpus_published_figures(shared):
    truth, *models = (
        shared / "data/nwpu" / f"{name}.txt"
        for name in ("val_gt_loc", "Raz_loc_val_0.5", "fasterRCNN_val_0.8_0.3")
    )
    raz, faster = (detmap.evaluate(truth, model, protocol="nwpu") for model in models)
    expected = 0.624896, 0.692906, 0.569044, 0.545231, 128.71, 665.387645, 0.508176
    assert raz.stats == pytest.approx(expected, abs=5e-7)
    assert (faster.stats[0], faster.stats[4]) == pytest.approx((0.072645, 377.264), abs=5e-7)
    assert detmap.diff(raz, faster, bootstrap=50).verdict == "worse"
