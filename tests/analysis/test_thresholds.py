import json
import sys

import pytest
from common import ROOT, WAREHOUSE, run
from oracle import outcomes

import detmap

sys.path.append(str(ROOT / "validation"))
import assurance


def every_point(truth, results, iou=0.5, label=None):
    flags = outcomes(truth["annotations"], results, detmap.get_protocol("coco"), iou)
    rows = [
        (r["score"], f)
        for r, f in zip(results, flags, strict=True)
        if f is not None and label in (None, r["category_id"])
    ]
    objects = sum(
        not a["iscrowd"] and label in (None, a["category_id"]) for a in truth["annotations"]
    )
    for level in sorted({score for score, _ in rows}, reverse=True):
        tp, fp = (
            sum(score >= level and flag == kind for score, flag in rows) for kind in (True, False)
        )
        yield {
            "confidence": level,
            "tp": tp,
            "fp": fp,
            "fn": objects - tp,
            "precision": tp / (tp + fp),
            "recall": tp / objects,
        }


def f_beta(beta):
    return lambda p: (
        (1 + beta**2) * p["tp"] / ((1 + beta**2) * p["tp"] + beta**2 * p["fn"] + p["fp"])
    )


GOALS = [
    ({"beta": 1}, lambda p: True, f_beta(1)),
    ({"beta": 3}, lambda p: True, f_beta(3)),
    ({"min_precision": 0.9}, lambda p: p["precision"] >= 0.9, lambda p: p["recall"]),
    (
        {"min_recall": 0.6, "iou": 0.62},
        lambda p: p["recall"] >= 0.6,
        lambda p: (p["precision"], p["recall"]),
    ),
    ({"max_fp_per_image": 0.2}, lambda p: p["fp"] <= 8, lambda p: p["recall"]),
    (
        {"min_precision": 0.7, "min_recall": 0.5},
        lambda p: p["precision"] >= 0.7 and p["recall"] >= 0.5,
        f_beta(1),
    ),
]


@pytest.mark.long
@pytest.mark.parametrize(("goal", "allowed", "merit"), GOALS)
@pytest.mark.parametrize("per_class", [False, True])
def test_the_best_point_by_exhaustive_search(goal, allowed, merit, per_class, warehouse):
    choice = detmap.threshold(*warehouse, per_class=per_class, **goal)
    for point in choice.per_class or [choice.pooled | {"met": choice.met}]:
        feasible = list(
            filter(allowed, every_point(*warehouse, goal.get("iou", 0.5), point.get("id")))
        )
        assert point["met"] == bool(feasible)
        if feasible:
            assert max(feasible, key=merit).items() <= point.items()
            low, high = point["interval"]["precision"]
            assert 0 < low < point["precision"] <= high + 1e-12


@pytest.mark.long
def test_the_default_is_a_score_close_to_the_best_mean_f1(warehouse):
    gt, dt = warehouse
    by_score = {
        score: detmap.evaluate(gt, dt, iou=0.5, confidence=score).operating_point.f1
        for score in {row["score"] for row in dt}
    }
    choice = detmap.threshold(gt, dt)
    assert choice.class_mean["f1"] == by_score[choice.confidence] > max(by_score.values()) - 0.008


@pytest.mark.filterwarnings("ignore:.*lowest score")
@pytest.mark.parametrize("per_class", [False, True])
def test_scores_crowded_near_one(per_class):
    gt = [{"image_id": n, "category_id": 1, "bbox": [0, 0, 50, 50]} for n in range(100)]
    hits = [row | {"score": 0.99 + n * 9e-5} for n, row in enumerate(gt)]
    false = [row | {"bbox": [90, 90, 9, 9], "score": 0.9 + n * 8e-4} for n, row in enumerate(gt)]
    pooled = detmap.threshold(gt, hits + false, per_class=per_class).pooled
    assert pooled["fp"] == 0 and pooled["recall"] > 0.98


def test_an_unreachable_target_says_how_close_it_comes():
    outcome = run("threshold", *WAREHOUSE, "--min-recall", "0.99", "--json")
    assert (outcome.exit_code, json.loads(outcome.stdout)["met"]) == (1, False)
    assert "The closest" in outcome.stderr
    assert "recall 0.867" in outcome.stderr


@pytest.mark.parametrize("options", [[], ["--per-class"], ["--iou", "0.42"]])
def test_a_saved_choice_checks_other_data(options, warehouse, save, tmp_path):
    assert (
        run(
            "threshold",
            *WAREHOUSE,
            "--min-precision",
            "0.85",
            "--save",
            tmp_path / "t.json",
            *options,
        ).exit_code
        == 0
    )
    saved = json.loads((tmp_path / "t.json").read_text())
    point = json.loads(
        run("eval", *WAREHOUSE, "--confidence", tmp_path / "t.json", "--json").stdout
    )["operating_point"]
    assert point["pooled"].items() <= saved["pooled"].items()
    assert (point["targets_met"], point["iou"], point["precision"]) == (
        True,
        saved["iou"],
        saved["class_mean"]["precision"],
    )
    doubled = save("dt.json", warehouse[1] * 2)
    outcome = run(
        "eval",
        WAREHOUSE[0],
        doubled,
        "--confidence",
        tmp_path / "t.json",
        "--fail-under",
        "pooled_precision=0.85",
    )
    assert (outcome.exit_code, "NOT MET" in outcome.stdout) == (1, True)


def test_a_version_1_file_still_opens():
    point = detmap.evaluate(
        *WAREHOUSE, confidence=ROOT / "fixtures/threshold-v1.json"
    ).operating_point
    assert (
        point.pooled.items()
        <= json.loads((ROOT / "fixtures/threshold-v1.json").read_text())["pooled"].items()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [({"format_version": 2}, "later detmap"), ([1], "the content is"), ({}, "kind is missing")],
)
def test_other_files_are_refused(content, message, save):
    with pytest.raises(detmap.InputError, match=message):
        detmap.evaluate(*WAREHOUSE, confidence=save("t.json", content))


def test_detections_that_were_already_cut(warehouse):
    with pytest.warns(detmap.DetmapWarning, match="cut at a confidence already"):
        detmap.threshold(warehouse[0], [row for row in warehouse[1] if row["score"] >= 0.25])


@pytest.mark.long
@pytest.mark.parametrize(
    "target", [{"min_precision": 0.8}, {"min_recall": 0.6}, {"max_fp_per_image": 1.0}]
)
def test_assurance_holds_on_fresh_data(target):
    plain, assured = (
        assurance.simulate(target, level, images=200, trials=300) for level in (None, 0.95)
    )
    assert plain.fresh < 0.7
    assert assured.chosen > 0.9
    assert min(assured.fresh, assured.truth) >= 0.93
