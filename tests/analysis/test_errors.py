"""The error breakdown against tidecv, and its tables against the counts of `evaluate`."""

import csv
import json

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import quietly
from references import reference
from scenes import scenes
from sklearn.calibration import calibration_curve

import detmap

TIDE_NAMES = "Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"


def by_tidecv(truth, results, monkeypatch):
    def mean_over_classes_with_objects(data):
        return np.mean([own.get_ap() for own in data.objs.values() if own.num_gt_positives > 0])

    with reference("tidecv", "quantify", "data", "ap") as (quantify, data, ap):
        monkeypatch.setattr(ap.ClassedAPDataObject, "get_mAP", mean_over_classes_with_objects)
        true, found = data.Data("gt"), data.Data("dt")
        for image in truth["images"]:
            true.add_image(image["id"], "")
        for category in truth["categories"]:
            true.add_class(category["id"], "")
        for row in truth["annotations"]:
            add = true.add_ignore_region if row["iscrowd"] else true.add_ground_truth
            add(row["image_id"], row["category_id"], row["bbox"])
        for row in results:
            found.add_detection(row["image_id"], row["category_id"], row["score"], row["bbox"])
        outcome = quantify.TIDE().evaluate(true, found, mode=quantify.TIDE.BOX)
        costs = outcome.fix_main_errors() | outcome.fix_special_errors()
        counts = {kind.short_name: count for kind, count in outcome.count_errors().items()}
    costs = {kind.short_name: cost / 100 for kind, cost in costs.items()}
    return [costs[name] for name in (*TIDE_NAMES, "FalsePos", "FalseNeg")], [
        counts[n] for n in TIDE_NAMES
    ]


def costs_of(analysis):
    return [*(row["cost"] for row in analysis.errors), *analysis.bounds.values()]


def test_coco100_matches_tidecv(shared, monkeypatch):
    scene = [
        json.loads((shared / "data/coco100" / name).read_text())
        for name in ("gt.json", "bbox.json")
    ]
    (costs, counts), analysis = by_tidecv(*scene, monkeypatch), detmap.find_errors(*scene)
    assert costs_of(analysis) == pytest.approx(costs, abs=1e-4)
    assert [row["count"] for row in analysis.errors] == counts


def test_every_kind_matches_tidecv_when_no_scores_tie(warehouse, monkeypatch):
    truth, results = warehouse
    rng = np.random.default_rng(0)
    results += [
        row
        | {
            "bbox": (row["bbox"] * rng.normal(1, [0.03, 0.03, 0.3, 0.3])).clip(0).tolist(),
            "category_id": int(rng.integers(1, 6)),
        }
        for row in results
    ]
    results = [row | {"score": rng.random()} for row in results]
    costs, _ = by_tidecv(truth, results, monkeypatch)
    assert costs_of(quietly(detmap.find_errors, truth, results)) == pytest.approx(costs, abs=1e-12)
    assert min(costs) > 0.001


@given(
    scenes(),
    st.sampled_from(["coco", "ultralytics@8.3.100", "voc", "lvis", "openimages"]),
    st.booleans(),
)
def test_every_table_adds_up_to_the_operating_point(scene, protocol, agnostic):
    options = {"protocol": protocol, "confidence": 0.5, "class_agnostic": agnostic}
    result = quietly(detmap.evaluate, *scene, **options)
    assume(result.metrics["AP"] is not None)
    analysis, pooled = quietly(detmap.find_errors, *scene, **options), result.operating_point.pooled
    matrix, images = analysis.confusion_matrix, analysis._columns("images")
    assert (analysis.AP, analysis.operating_point.pooled) == (result.metrics["AP50"], pooled)
    assert matrix[:-1].sum(axis=1).tolist() == [row.objects for row in result.per_class]
    assert (matrix.trace(), matrix[:, :-1].sum()) == (pooled.tp, pooled.tp + pooled.fp)
    assert [images[count].sum() for count in ("tp", "fp", "fn")] == [
        pooled.tp,
        pooled.fp,
        pooled.fn,
    ]
    assert sum(row["deployed"] for row in analysis.errors[:5]) == pooled.fp
    assert len(analysis._columns("missed")["object"]) == pooled.fn
    assert analysis._columns("detections")["score"].tolist() == [row["score"] for row in scene[1]]
    json.dumps(analysis.to_dict(), allow_nan=False)


def test_each_outcome_by_hand(save, tmp_path):
    def box(left, label, width=10, **more):
        return {"image_id": 1, "category_id": label, "bbox": [left, 0, width, 10], **more}

    names = [{"id": 1, "name": "=cat"}, {"id": 2, "name": "dog"}]
    objects = [box(left, 1) for left in range(0, 600, 100)] + [box(700, 1, 90, iscrowd=1)]
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": objects,
        "categories": names,
    }
    results = [
        box(0, 1, 9, score=0.9),
        box(0, 1, score=0.8),
        box(100, 2, score=0.95),
        box(200, 1, 3, score=0.7),
    ]
    results += [
        box(300, 2, 3, score=0.6),
        box(900, 1, score=0.85),
        box(400, 1, score=0.1),
        box(710, 1, score=0.9),
    ]
    files = save("gt.json", truth), save("dt.json", results)
    outcome = run(
        "errors", *files, "--confidence", 0.5, "--json", "--csv", tmp_path, "--plots", tmp_path
    )
    document = json.loads(outcome.stdout)
    detections, missed = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        for name in ("detections", "missed")
    )
    outcomes = "hit duplicate class localisation both background hit ignored"
    assert [row["outcome"] for row in detections] == outcomes.split()
    assert [(row["object"], row["iou"]) for row in detections[:4]] == [
        ("0", "0.9"),
        ("0", "1.0"),
        ("1", "1.0"),
        ("2", "0.3"),
    ]
    assert [row["reason"] for row in missed] == [
        "class",
        "localisation",
        "unseen",
        "low score",
        "unseen",
    ]
    assert missed[0]["class"] == "'=cat"
    assert document["confusion"]["matrix"] == [[1, 1, 4], [0, 0, 0], [3, 1, 0]]
    assert [row["score"] for row in document["possible_label_errors"]] == [0.95, 0.85, 0.7, 0.6]
    [worst] = document["worst_images"]
    assert (worst["file_name"], worst["errors"]) == ("a.jpg", 10)
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "error_costs",
        "reliability",
        "confusion",
    }


def test_calibration_is_scikit_learns(warehouse):
    truth, results = warehouse
    results = [row | {"score": row["score"] * 0.99999} for row in results]  # off the bins' edges
    analysis = detmap.find_errors(truth, results)
    frame = analysis.to_frame("detections").query("outcome != 'ignored'")
    precision, score = calibration_curve(frame["outcome"] == "hit", frame["score"], n_bins=10)
    bins = analysis.calibration["bins"]
    np.testing.assert_allclose(
        [[b["precision"], b["score"]] for b in bins], np.c_[precision, score]
    )
    gap = np.average(abs(precision - score), weights=[b["detections"] for b in bins])
    assert analysis.calibration["ece"] == pytest.approx(gap)
    assert (
        detmap.find_errors(
            truth, [row | {"score": row["score"] * 100} for row in results]
        ).calibration
        is None
    )


def test_saved_thresholds_other_geometries_and_no_detections():
    choice = quietly(detmap.threshold, *WAREHOUSE, per_class=True, iou=0.75)
    analysis = detmap.find_errors(*WAREHOUSE, confidence=choice)
    pooled = detmap.evaluate(*WAREHOUSE, confidence=choice).operating_point.pooled
    assert (analysis.iou, analysis.to_frame()["fp"].sum()) == (0.75, pooled.fp)
    assert detmap.find_errors(WAREHOUSE[0], []).errors[-1]["count"] == 195
    for name, geometry in ("masks", "segm"), ("keypoints", "keypoints"):
        files = ROOT / "fixtures/shapes/gt.json", ROOT / f"fixtures/shapes/{name}.json"
        analysis = detmap.find_errors(*files, geometry=geometry)
        assert detmap.evaluate(*files, geometry=geometry).metrics["AP50"] == analysis.AP
        assert sum(row["count"] for row in analysis.errors) > 0


def test_the_limit_changes_no_miss_and_no_detections_cost_everything():
    with pytest.warns(detmap.DetmapWarning, match="caps recall"):
        limited = detmap.find_errors(*WAREHOUSE, max_detections=1)
    assert limited.to_frame("missed").equals(detmap.find_errors(*WAREHOUSE).to_frame("missed"))
    assert detmap.find_errors(WAREHOUSE[0], []).errors[-1]["cost"] == 1
