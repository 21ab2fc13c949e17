"""The advice on real models: crowded scores, classes with no labels, `--classes` and video."""

import json

import numpy as np
import pytest
from common import WAREHOUSE, run
from oracle import quietly

import detmap


def box(image, left=0, label=1, **more):
    return {"image_id": image, "category_id": label, "bbox": [left, 0, 50, 50], **more}


@pytest.mark.parametrize("size", [256, 512])
def test_the_threshold_on_detr_is_close_to_the_exact_best(detr, size):
    gt, models, options = detr
    table = quietly(detmap.find_errors, gt, models[size], protocol="voc", **options)
    found, counts = (
        table.to_frame("detections"),
        quietly(detmap.evaluate, gt, models[size], protocol="voc", **options),
    )
    choice = quietly(detmap.threshold, gt, models[size], protocol="voc", **options)
    objects = {row.name: row.objects for row in counts.per_class if row.objects}
    found = found[found["outcome"] != "ignored"]
    hit, best = found["outcome"] == "hit", 0
    for level in found["score"][hit]:
        kept = found["score"] >= level
        hits, total = (found["class"][rows].value_counts() for rows in (kept & hit, kept))
        f1 = [2 * hits.get(name, 0) / (total.get(name, 0) + n) for name, n in objects.items()]
        best = max(best, np.mean(f1))
    assert best - 0.01 <= choice.class_mean.f1 <= best + 1e-12


def test_a_listed_class_with_no_labels_is_judged_and_named(tmp_path):
    truth = {
        "images": [{"id": n} for n in range(10)],
        "annotations": [box(n) for n in range(10)],
        "categories": [{"id": 1, "name": "sofa"}, {"id": 2, "name": "tie"}],
    }
    dt = [box(n, score=0.05) for n in range(8)] + [box(n, 200, score=0.8) for n in range(2)]
    dt += [box(n, 100, 2, score=0.9) for n in range(6)]
    errors = quietly(detmap.find_errors, truth, dt, confidence=0)
    point = errors.operating_point
    assert (point.pooled.precision, point.unlabelled.without.precision) == (0.5, 0.8)
    assert (point.unlabelled.classes, point.unlabelled.detections) == (["tie"], 6)
    assert {row["class"] for row in errors.possible_label_errors} == {"sofa", "tie"}
    assert sum(row.errors for row in errors.worst_images) == point.pooled.fp + point.pooled.fn
    findings = " ".join(quietly(detmap.report, truth, dt, out=tmp_path / "r.html", bootstrap=0))
    assert "Without those 6 false positives, precision is 0.800" in findings


def test_narrowing_to_a_class_changes_none_of_its_errors():
    whole = detmap.find_errors(*WAREHOUSE, confidence=0.3)
    for table in "detections", "missed":
        every = whole.to_frame(table)
        for name in every["class"].unique():
            own = detmap.find_errors(*WAREHOUSE, confidence=0.3, classes=name).to_frame(table)
            assert own.to_csv(index=False) == every[every["class"] == name].to_csv(index=False)
    assert "class" in set(whole.to_frame("detections")["outcome"])


def filmed(warehouse, frames):
    """Each image becomes a video in which nothing moves."""
    truth, results = warehouse

    def repeated(rows, key):
        return [row | {key: row[key] * frames + at} for row in rows for at in range(frames)]

    images = [
        row
        | {"clip": f"c{row['id'] // frames}", "file_name": f"{row['id'] // frames}/{row['id']}.jpg"}
        for row in repeated(truth["images"], "id")
    ]
    objects = [
        row | {"id": n} for n, row in enumerate(repeated(truth["annotations"], "image_id"), 1)
    ]
    return truth | {"images": images, "annotations": objects}, repeated(results, "image_id")


@pytest.mark.parametrize("group_by", ["clip", "folder"])
def test_repeating_each_frame_does_not_narrow_a_grouped_interval(warehouse, save, group_by):
    files = [save(f"{at}.json", side) for at, side in enumerate(filmed(warehouse, 9))]
    plain = quietly(detmap.evaluate, *warehouse, bootstrap=200).intervals["AP"]
    by_frame = quietly(detmap.evaluate, *files, bootstrap=200, group_by="none").intervals["AP"]
    outcome = run("eval", *files, "--bootstrap", 200, "--group-by", group_by, "--json")
    assert json.loads(outcome.stdout)["intervals"]["AP"] == pytest.approx(plain, abs=0.003)
    assert np.ptp(by_frame) < np.ptp(plain) / 2


def test_groups_reach_every_bootstrap(warehouse, tmp_path):
    truth, results = filmed(warehouse, 9)
    worse = [row for row in results if row["image_id"] // 9 % 7]
    widths = []
    for group_by in "none", "clip":
        difference = quietly(detmap.diff, truth, results, worse, bootstrap=100, group_by=group_by)
        choice = detmap.threshold(truth, results, group_by=group_by)
        widths.append([np.ptp(difference.interval), np.ptp(choice.pooled.interval["recall"])])
    assert (np.divide(*widths) < 0.5).all()
    quietly(detmap.report, truth, results, out=tmp_path / "r.html", bootstrap=20, group_by="clip")
    assert "20 resamples of the images" not in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--group-by", "clip"], "Add --bootstrap"),
        (["--bootstrap", 10, "--group-by", "clip"], "no image has the attribute 'clip'"),
        (["--bootstrap", 10, "--group-by", "folder"], "no two images differ"),
    ],
)
def test_groups_that_cannot_be_used(words, message):
    outcome = run("eval", *WAREHOUSE, *words)
    assert outcome.exit_code == 2 and message in outcome.stderr
