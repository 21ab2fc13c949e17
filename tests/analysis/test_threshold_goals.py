"""Choosing a confidence for counts, presence, another prevalence and cost, against every confidence."""

import json

import numpy as np
import pytest
from common import WAREHOUSE, run
from oracle import quietly

import detmap
from detmap import InputError


@pytest.fixture(scope="module", params=[1, 3])
def inspected(request):
    """Half of 60 images hold defects. Give the files, and every confidence's evaluation."""
    rng = np.random.default_rng(request.param)
    objects, found = [], []
    for image in range(60):
        for at in range(image % 2 * rng.integers(1, 3) + rng.integers(3)):
            row = {"image_id": image, "category_id": int(rng.integers(request.param))}
            row["bbox"] = [20 * at, 0, 9, 9]
            is_real = image % 2 and at < 2
            objects += [row] if is_real else []
            found += [row | {"score": round(rng.beta(*(4, 2) if is_real else (2, 4)), 2)}]
    truth = {"images": [{"id": image} for image in range(60)], "annotations": objects}
    whole = quietly(detmap.evaluate, truth, found, metrics=["MAE", "RMSE", "AUROC"])
    levels = [2, *{row["score"] for row in found}]
    return whole, [quietly(detmap.evaluate, whole, confidence=level) for level in levels]


@pytest.mark.parametrize("metric", ["MAE", "RMSE", "bias"])
def test_the_confidence_that_counts_best(metric, inspected):
    whole, every = inspected
    choice = whole.threshold(metric=metric.lower())
    assert abs(choice.pooled[metric]) == pytest.approx(
        min(abs(own.metrics[metric]) for own in every)
    )
    for own in choice, whole.threshold(metric=metric, per_class=True):
        assert detmap.evaluate(whole, confidence=own).metrics[metric] == pytest.approx(
            own.pooled[metric]
        )


@pytest.mark.parametrize(
    ("target", "rate", "best"),
    [
        ({"min_sensitivity": 0.9}, "sensitivity", "specificity"),
        ({"min_specificity": 0.95}, "specificity", "sensitivity"),
        ({"max_false_alarms": 0.1}, "false_alarms", "sensitivity"),
    ],
)
def test_a_target_per_image(target, rate, best, inspected, tmp_path):
    whole, every = inspected
    [(name, bound)] = target.items()
    sign = 1 if name.startswith("min") else -1
    meeting = [own.metrics for own in every if sign * own.metrics[rate] >= sign * bound]
    choice = whole.threshold(**target)
    assert choice.met and choice.pooled[best] == pytest.approx(max(own[best] for own in meeting))
    low, high = choice.pooled.interval[rate]
    assert low < choice.pooled[rate] < high and rate.replace("_", " ").capitalize() in str(choice)
    for own in choice, whole.threshold(**target, per_class=True):
        own.save(tmp_path / "t.json")
        checked = detmap.evaluate(whole, confidence=tmp_path / "t.json")
        assert checked.operating_point.targets_met and checked.metrics[rate] == pytest.approx(
            own.pooled[rate]
        )
    assured = whole.threshold(**target, assurance=0.6)
    assert sign * assured.pooled.assured[rate] < sign * assured.pooled[rate]


def test_another_prevalence_is_the_empty_images_repeated(inspected):
    whole, _ = inspected
    truth, found = whole.basis.source.given
    copies = [
        row | {"image_id": row["image_id"] + 100 * n}
        for n in range(1, 9)
        for row in found
        if row["image_id"] % 2 == 0
    ]
    images = [{"id": image + 100 * n} for n in range(1, 9) for image in range(0, 60, 2)]
    rare = quietly(detmap.evaluate, truth | {"images": truth["images"] + images}, found + copies)
    for goal in {"min_precision": 0.8}, {"max_fp_per_image": 0.11}, {"beta": 2}, {"miss_cost": 7.1}:
        choice, expected = (
            whole.threshold(prevalence=0.1, **goal),
            rare.threshold(**goal, group_by="none"),
        )
        assert choice.confidence == expected.confidence
        assert choice.pooled.expected_precision == pytest.approx(expected.pooled.precision)
        assert choice.pooled.get("cost") == pytest.approx(expected.pooled.get("cost"))
    choice = whole.threshold(prevalence=0.1, min_precision=0.8)
    assert detmap.evaluate(whole, confidence=choice).operating_point.targets_met
    lax = choice.to_dict() | {"confidence": whole.threshold(min_precision=0.8).confidence}
    stated = type("Saved", (), {"to_dict": lambda _: lax})()
    assert not detmap.evaluate(whole, confidence=stated).operating_point.targets_met


def test_the_least_cost(inspected):
    whole, every = inspected
    truth, _ = whole.basis.source.given
    positives = len({(row["image_id"], row["category_id"]) for row in truth["annotations"]})
    negatives = 60 * len(whole.per_class) - positives
    costs = [
        5 * positives * (1 - own.metrics["sensitivity"])
        + 2 * negatives * (1 - own.metrics["specificity"])
        for own in every
    ]
    assert whole.threshold(miss_cost=5, false_alarm_cost=2).pooled.cost == pytest.approx(
        min(costs) / 60
    )


def test_a_set_with_no_objects(save):
    truth = save("gt.json", {"images": [{"id": at} for at in range(20)], "annotations": []})
    rows = [
        {"image_id": at // 2, "category_id": 1, "bbox": [at, 0, 9, 9], "score": at / 20}
        for at in range(20)
    ]
    found = save("dt.json", rows)
    for words, fp in ([], 0), (["--max-fp-per-image", 0.15], 3), (["--max-false-alarms", 0.1], 4):
        for more in [], ["--per-class"]:
            outcome = run("threshold", truth, found, *words, *more, "--json")
            assert (outcome.exit_code, outcome.stderr) == (0, "")
            assert json.loads(outcome.stdout)["pooled"]["fp"] == fp
        assert "lowest confidence with" in run("threshold", truth, found, *words).stdout
    assert "only false positives" in run("threshold", truth, found, "--min-recall", 0.5).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 2}, "Write 2% as 0.02"),
        ({"miss_cost": -1}, "above 0"),
        ({"metric": "MAE", "beta": 1}, "only one thing"),
        ({"metric": "AP"}, "MAE"),
        ({"prevalence": 0.1, "image_ids": [1, 2]}, "every image holds an object"),
        ({"max_false_alarms": 0.1, "image_ids": [1, 2]}, "no image is free of objects"),
    ],
)
def test_goals_that_cannot_be_met_or_measured(options, message):
    with pytest.raises(InputError, match=message):
        detmap.threshold(*WAREHOUSE, **options)
