"""Counts, presence, the fit of the hits and rates at a target, against scikit-learn and plain loops."""

import json
from collections import Counter

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from scenes import scenes
from sklearn import metrics as sklearn

import detmap
from detmap.protocols.kinds import EXTRA_METRICS
from detmap.scoring.figures import scorer_for
from detmap.scoring.measures import resampled_scopes

PLAIN = {"rule": ["crowds=counted", 'area_ranges=[["all", 0, null]]']}
EVERY = [*EXTRA_METRICS, "recall@P0.7", "precision@R0.5"]
FOLDER = WAREHOUSE[0].parent


def close(value):
    return None if value is None or np.isnan(value) else pytest.approx(value, abs=1e-12)


def by_image(truth, results, label):
    """Whether each image holds the class, and its highest score, or -1."""
    images = [image["id"] for image in truth["images"]]
    held = {row["image_id"] for row in truth["annotations"] if row["category_id"] == label}
    own = [row for row in results if row["category_id"] == label]
    tops = [max((r["score"] for r in own if r["image_id"] == i), default=-1) for i in images]
    return np.array([image in held for image in images]), np.array(tops)


@given(scenes(), st.sampled_from([0.1, 0.5, 0.9]))
def test_presence_is_scikit_learns(scene, confidence):
    truth, results = scene
    truth["images"] += [{"id": 98}, {"id": 99}]
    results += [results[0] | {"image_id": 99}]
    result = quietly(
        detmap.evaluate, truth, results, metrics="AUROC", confidence=confidence, **PLAIN
    )
    pairs = [by_image(truth, results, row.id) for row in result.per_class]
    areas = []
    for row, (holds, top) in zip(result.per_class, pairs, strict=True):
        if holds.any():
            areas.append(
                [sklearn.roc_auc_score(holds, top), sklearn.average_precision_score(holds, top)]
            )
            assert [row.metrics["AUROC"], row.metrics["AUPR"]] == pytest.approx(areas[-1])
            assert detmap.curves.presence(result)[row.name].roc.auc == pytest.approx(areas[-1][0])
    means = np.mean(areas, axis=0) if areas else [None, None]
    assert [result.metrics["AUROC"], result.metrics["AUPR"]] == list(map(close, means))
    holds, top = map(np.array, zip(*pairs, strict=True))
    called = top >= confidence
    (tn, fp), (fn, tp) = sklearn.confusion_matrix(holds.ravel(), called.ravel(), labels=[0, 1])
    assert result.metrics["sensitivity"] == close(tp / (tp + fn) if tp + fn else None)
    assert result.metrics["specificity"] == close(tn / (tn + fp))
    assert result.metrics["false_alarms"] == close(called.any(axis=0)[~holds.any(axis=0)].mean())


@given(scenes(), st.sampled_from([0.1, 0.5, 0.9]))
def test_counts_are_scikit_learns(scene, confidence):
    truth, results = scene
    result = quietly(
        detmap.evaluate, *scene, metrics="MAE,RMSE,NAE", confidence=confidence, **PLAIN
    )
    kept = [row for row in results if row["score"] >= confidence]
    for label, figures in [
        (None, result.metrics),
        *((row.id, row.metrics) for row in result.per_class),
    ]:
        true, counted = (
            np.array([tally[image["id"]] for image in truth["images"]])
            for rows in (truth["annotations"], kept)
            for tally in [Counter(r["image_id"] for r in rows if label in (None, r["category_id"]))]
        )
        assert figures["MAE"] == close(sklearn.mean_absolute_error(true, counted))
        assert figures["RMSE"] == close(sklearn.mean_squared_error(true, counted) ** 0.5)
        assert figures["bias"] == close((counted - true).mean())
        relative = np.abs(counted - true)[true > 0] / true[true > 0]
        assert figures["NAE"] == close(relative.mean() if true.any() else None)


@given(scenes())
def test_a_rate_at_a_target_is_the_best_of_every_confidence(scene):
    result = quietly(detmap.evaluate, *scene, metrics=["R@P0.7", "precision@recall=.5"])
    points = [result.outcomes(score) for score in {row["score"] for row in scene[1]}]
    columns = zip(*([own.operating_point().pooled, *own.counts()] for own in points), strict=True)
    for figures, rows in zip(
        [result.metrics, *(r.metrics for r in result.per_class)], columns, strict=True
    ):
        hits = [row for row in rows if row.tp]
        nothing = None if rows[0].recall is None else 0
        assert figures["recall@P0.7"] == max(
            (r.recall for r in hits if r.precision >= 0.7), default=nothing
        )
        assert figures["precision@R0.5"] == max(
            (r.precision for r in hits if r.recall >= 0.5), default=nothing
        )


def test_the_fit_of_masks_is_that_of_their_outcomes(tmp_path):
    files = ROOT / "fixtures/shapes/gt.json", ROOT / "fixtures/shapes/masks.json"
    saved = tmp_path / "a.npz"
    result = detmap.evaluate(*files, geometry="segm", metrics=["miou", "dice"], save_matches=saved)
    hits = result.outcomes().to_frame().query("outcome == 'hit' and deployed")
    assert result.metrics["mIoU"] == pytest.approx(hits.iou.mean())
    assert result.metrics["Dice"] == pytest.approx((2 * hits.iou / (1 + hits.iou)).mean())
    assert detmap.merge([saved]).metrics == result.metrics


@pytest.mark.parametrize("options", [{"metrics": EVERY, "confidence": 0.4}, {"no_scores": True}])
def test_a_resample_is_the_images_repeated(options, warehouse):
    truth, results = warehouse
    times = np.random.default_rng(0).poisson(1, 40).astype(np.int32)
    place = {image["id"]: at for at, image in enumerate(truth["images"])}

    def repeated(rows, key):
        return [
            row | {key: 10 * row[key] + copy}
            for row in rows
            for copy in range(times[place[row[key]]])
        ]

    whole = truth | {"images": repeated(truth["images"], "id")}
    whole["annotations"] = repeated(truth["annotations"], "image_id")
    expected = quietly(detmap.evaluate, whole, repeated(results, "image_id"), **options).metrics
    result = detmap.evaluate(truth, results, **options)
    for metric, scope in resampled_scopes(result.matches).items():
        if not metric.is_of_curves:
            drawn = scorer_for(scope.asked(result.matches, result.basis.point.choice))(times).whole
            assert expected[metric.name] == close(drawn), metric.name


def test_slices_subsets_and_intervals_follow(warehouse):
    names = ["MAE", "AUROC", "mIoU", "recall@P0.7"]
    options = {"metrics": names, "confidence": 0.4, "rule": "headline=MAE"}
    table = {"image_id": [own["id"] for own in warehouse[0]["images"]], "half": [0] * 20 + [1] * 20}
    result = quietly(
        detmap.evaluate,
        *warehouse,
        **options,
        attributes=table,
        subset="first: image.position <= 20",
        bootstrap=50,
    )
    alone = detmap.evaluate(*warehouse, **options, image_ids=table["image_id"][:20]).metrics
    for name in names:
        assert result.slices[0].metrics[name] == pytest.approx(alone[name])
        assert name == "mIoU" or result.metrics[f"{name}_first"] == pytest.approx(alone[name])
        assert result.intervals[name][0] < result.metrics[name] < result.intervals[name][1]
    assert "MAE's 95% interval" in str(result) and "AUROC" in result.to_frame("slices")


def test_kaists_slices_give_its_miss_rate(shared):
    folder = shared / "data/kaist"
    truth, found = next(folder.glob("*annot*")), next(folder.glob("MLPD*"))
    table = {"image_id": range(2252), "time": ["day"] * 1455 + ["night"] * 797}
    result = quietly(detmap.evaluate, truth, found, protocol="kaist", attributes=table)
    assert [row.metrics["MR"] for row in result.slices] == [
        result.metrics[f"MR_{n}"] for n in ("day", "night")
    ]


def test_counts_by_anything_on_the_command_line(warehouse, save):
    truth, results = warehouse
    for at, row in enumerate(truth["annotations"]):
        row["attributes"] = {"occluded": at % 3 == 0}
    for image in truth["images"]:
        image["file_name"] = f"cam{image['id'] % 2}/{image['file_name']}"
    words = "eval", save("gt.json", truth), WAREHOUSE[1], "--subset", "tall: height >= 60"
    words += "--counts-by", "size", "occluded", "folder", "subset"
    result = json.loads(run(*words, "--json").stdout)
    pooled = result["operating_point"]["pooled"]
    for by in "size", "occluded", "folder":
        assert all(
            sum(row[n] for row in result["counts"][by]) == pooled[n] for n in ("tp", "fp", "fn")
        )
    assert [row["value"] for row in result["counts"]["folder"]] == ["cam0", "cam1"]
    confidence = result["operating_point"]["confidence"]
    tall = detmap.evaluate(truth, results, ignore="height < 60", confidence=confidence)
    assert tall.operating_point.pooled.items() <= result["counts"]["subset"][0].items()
    assert "By occluded, at the operating point" in run(*words).stdout


def test_their_plots(tmp_path):
    assert run("eval", *WAREHOUSE, "--metrics", "MAE", "AUROC", "--plots", tmp_path).exit_code == 0
    assert {"counts", "presence_roc", "presence_pr"} <= {path.stem for path in tmp_path.iterdir()}
    result = detmap.evaluate(*WAREHOUSE, metrics="MAE")
    true, counted = result.plot("counts").lines[0].get_data()
    assert np.abs(true - counted).mean() == pytest.approx(result.metrics["MAE"])
