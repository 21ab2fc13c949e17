"""detmap against pycocotools, to the last bit."""

import numpy as np
import pytest
from common import INTERPRETED
from hypothesis import given
from hypothesis import strategies as st
from oracle import outcomes, pycocotools, quietly
from scenes import scenes

import detmap
from detmap.scoring.accumulate import coco_arrays
from detmap.support import parallel


def assert_same_arrays(result, reference):
    precision, recall = coco_arrays(result.matches)
    np.testing.assert_array_equal(precision, reference.eval["precision"])
    np.testing.assert_array_equal(recall, reference.eval["recall"])


@given(scenes(), st.booleans())
def test_default_rules(scene, class_agnostic):
    result = quietly(detmap.evaluate, *scene, class_agnostic=class_agnostic)
    reference = pycocotools(*scene, useCats=int(not class_agnostic))
    assert_same_arrays(result, reference)
    assert result.stats == reference.stats.tolist()


@given(
    scenes(),
    st.sets(st.sampled_from([0.0, 0.1, 0.25, 0.5, 0.6, 0.75, 1.0]), min_size=1).map(sorted)
    | st.just(np.linspace(0.05, 0.95, 37).tolist()),
    st.sets(st.integers(1, 8), min_size=3, max_size=3).map(sorted),
)
def test_any_thresholds_and_limits(scene, thresholds, limits):
    result = quietly(detmap.evaluate, *scene, iou=thresholds, max_detections=limits)
    reference = pycocotools(*scene, iouThrs=np.array(thresholds), maxDets=limits)
    assert_same_arrays(result, reference)
    assert result.stats[3:] == reference.stats[3:].tolist()
    headline = reference.eval["precision"][..., 0, -1]
    assert result.stats[0] == (headline[headline > -1].mean() if (headline > -1).any() else -1)


@given(scenes(), st.data())
def test_chosen_images_and_classes(scene, data):
    images, classes = (
        data.draw(
            st.lists(st.sampled_from([entry["id"] for entry in scene[0][section]]), min_size=1)
        )
        for section in ("images", "categories")
    )
    result = quietly(detmap.evaluate, *scene, image_ids=images, classes=classes)
    assert_same_arrays(result, pycocotools(*scene, imgIds=images, catIds=classes))


@given(scenes())
def test_each_hit_is_traced_to_its_object(scene):
    matches = quietly(detmap.evaluate, *scene).matches
    expected = {}
    for image in pycocotools(*scene).evalImgs:
        if image and image["aRng"] == [0, 1e10]:
            expected |= dict(zip(image["dtIds"], image["dtMatches"][0], strict=True))
    assert dict(zip(matches.record + 1, matches.partner + 1, strict=True)) == expected


@given(scenes())
def test_match_gives_one_images_flags_in_the_order_given(scene):
    truth, results = (
        [row | {"image_id": 0, "iscrowd": 0} for row in rows]
        for rows in (scene[0]["annotations"], scene[1])
    )
    columns = [[row[key] for row in results] for key in ("bbox", "score", "category_id")]
    columns += [[row[key] for row in truth] for key in ("bbox", "category_id")]
    coco = detmap.get_protocol("coco")
    expected = [outcomes(truth, results, coco, threshold) for threshold in coco.iou_thresholds]
    assert detmap.match(*columns, box_format="xywh").T.tolist() == expected


@pytest.mark.long
@pytest.mark.parametrize("threads", [1, 3])
def test_crowded_images_split_over_many_tasks(threads, monkeypatch):
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 50)
    monkeypatch.setattr(parallel, "_ROWS_PER_PASS", 70)
    monkeypatch.setattr("detmap.geometry.boxes._PAIRS_PER_BATCH", 7)
    rng, count = np.random.default_rng(0), 120 if INTERPRETED else 900

    def rows():
        boxes = np.c_[
            rng.integers(0, 40, (count, 2)) * 2, rng.integers(26, 40, (count, 2))
        ].tolist()
        return [
            {"image_id": int(rng.integers(3)), "category_id": int(rng.random() < 0.1), "bbox": box}
            for box in boxes
        ]

    annotations = [
        row | {"id": n + 1, "iscrowd": int(n % 97 == 0), "area": row["bbox"][2] * row["bbox"][3]}
        for n, row in enumerate(rows())
    ]
    ids = [{"id": n} for n in range(4)]
    scene = (
        {"images": ids, "categories": ids, "annotations": annotations},
        [row | {"score": int(rng.integers(20)) / 20} for row in rows()],
    )
    assert_same_arrays(quietly(detmap.evaluate, *scene, threads=threads), pycocotools(*scene))


@pytest.mark.skipif(INTERPRETED, reason="too slow")
def test_coco100(shared):
    result = detmap.evaluate(shared / "data/coco100/gt.json", shared / "data/coco100/bbox.json")
    published = "0.504581 0.696973 0.572982 0.585626 0.519400 0.501398 0.386813 0.593680 0.595353"
    assert (
        " ".join(f"{value:.6f}" for value in result.stats)
        == f"{published} 0.639811 0.566421 0.564291"
    )
