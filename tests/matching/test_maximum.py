"""Matching without scores, against SciPy's assignment."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import iou, quietly
from scenes import scenes
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import cKDTree

import detmap


def best_counts(objects, found, threshold):
    """The most hits, and then the fewest false positives. A crowd excuses, and so does a marked object once."""
    excused = [
        any(o["iscrowd"] and iou(d["bbox"], o["bbox"], region=True) >= threshold for o in objects)
        for d in found
    ]
    single = [o for o in objects if not o["iscrowd"]]
    worth = np.zeros((len(found), len(single)))
    for row, d in enumerate(found):
        for column, o in enumerate(single):
            if iou(d["bbox"], o["bbox"]) >= threshold:
                worth[row, column] = 1000 * (not o.get("ignore")) + (not excused[row])
    hits, saved = divmod(int(worth[linear_sum_assignment(worth, maximize=True)].sum()), 1000)
    return hits, excused.count(False) - saved, sum(not o.get("ignore") for o in single)


def pooled(truth, results, threshold):
    keys = {(row["image_id"], row["category_id"]) for row in truth["annotations"] + results}
    totals = np.zeros(3, int)
    for key in keys:
        objects, found = (
            [row for row in side if (row["image_id"], row["category_id"]) == key]
            for side in (truth["annotations"], results)
        )
        totals += best_counts(objects, found, threshold)
    return totals.tolist()


@given(scenes(), st.randoms(use_true_random=False))
def test_the_counts_are_scipys_in_any_order(scene, random):
    truth, results = scene
    for row in truth["annotations"]:
        row["ignore"] = int(random.random() < 0.2)
    options = {"no_scores": True, "iou": [0.1, 0.5, 0.75], "rule": "ignore_field=true"}
    result = quietly(detmap.evaluate, truth, results, **options, metrics="mIoU")
    f1 = []
    for threshold in options["iou"]:
        tp, fp, objects = pooled(truth, results, threshold)
        rows = result.outcomes(iou=threshold).counts()
        assert [sum(row[name] for row in rows) for name in ("tp", "fp")] == [tp, fp]
        f1 += [2 * tp / (tp + fp + objects)] if tp + fp + objects else []
    assert result.metrics["F1"] == (pytest.approx(np.mean(f1)) if f1 else None)
    assert "AP" not in result.metrics and all(row.AP is None for row in result.per_class)

    shuffled = truth | {
        "annotations": random.sample(truth["annotations"], len(truth["annotations"]))
    }
    unscored = [{k: v for k, v in row.items() if k != "score"} for row in results]
    random.shuffle(unscored)
    again = quietly(detmap.evaluate, shuffled, unscored, **options, metrics="mIoU")
    assert again.metrics == pytest.approx(result.metrics)


def test_the_closest_pair_gives_way_to_two_pairs():
    def side(*lefts):
        return [{"image_id": 1, "category_id": 1, "bbox": [left, 0, 10, 10]} for left in lefts]

    assert detmap.evaluate(side(0, 3), side(0, -3), no_scores=True).metrics["F1_50"] == 1


@pytest.mark.parametrize(("points", "radius"), [(300, 5), (3000, 9), (3000, 25)])
def test_crowded_points_match_as_scipy_has_them(points, radius):
    rng = np.random.default_rng(points + radius)
    true, found = rng.integers(0, 10 * points**0.5, (2, points, 2)).astype(float)
    pairs = [
        (d, o) for d, near in enumerate(cKDTree(true).query_ball_point(found, radius)) for o in near
    ]
    graph = coo_matrix((np.ones(len(pairs)), np.transpose(pairs)), (points, points)).tocsr()
    sides = (
        {"image_id": np.ones(points, int), "category_id": np.ones(points, int), "point": own}
        for own in (true, found)
    )
    result = quietly(detmap.evaluate, *sides, geometry="point", radius=radius, no_scores=True)
    assert result.operating_point.pooled.tp == (maximum_bipartite_matching(graph) >= 0).sum()


def test_a_group_is_one_object_and_excuses_the_rest():
    group = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 99, 99], "iscrowd": 1}]
    found = [{"image_id": 1, "category_id": 1, "bbox": [at, 5, 9, 9]} for at in (5, 30, 200)]
    result = quietly(detmap.evaluate, group, found, no_scores=True, rule="crowds=group")
    assert [result.operating_point.pooled[name] for name in ("tp", "fp", "fn")] == [1, 1, 0]
