import copy
import csv
import gzip
import json
import runpy
import sys

import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import given, settings
from oracle import quietly
from scenes import scenes
from sklearn.metrics import average_precision_score

import detmap


def test_what_the_ground_truth_shows_by_itself():
    def label(image, name, *box):
        return {"image_id": image, "category_id": names.index(name), "bbox": list(box)}

    names = ["horse", "house", "hrose", "zebra", "unused"]
    rows = [
        label(n, name, 60 * at, 0, 40, 90) for n in range(30) for at, name in enumerate(names[:2])
    ]
    rows += [
        label(0, "horse", 0, 0, 40, 90),
        label(1, "house", 0, 0, 40, 90),
        label(2, "horse", 150, 0, 0, 9),
        label(3, "horse", 180, 0, 40, 50),
        label(4, "hrose", 150, 0, 9, 9),
        label(5, "zebra", 150, 0, 9, 9),
    ]
    truth = {
        "images": [{"id": n, "width": 200, "height": 100} for n in range(31)],
        "annotations": rows,
        "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
    }
    audit = quietly(detmap.audit, truth)
    kinds = "duplicate two_classes no_size outside_image misspelt_class rare_class"
    issues = sorted(audit.issues, key=lambda row: row.object)
    assert [(row.object, row.kind) for row in issues] == list(enumerate(kinds.split(), 60))
    assert (issues[3].new_w, issues[4].new_class) == (20, "horse")
    assert len(audit.images) == 31 and {row.image_id for row in audit.images[:6]} == set(range(6))
    assert [(row.objects, row.median) for row in audit.classes[1::3]] == [(31, 60), (0, None)]


@pytest.mark.long
@pytest.mark.parametrize("models", [1, 2])
def test_each_kind_of_error_is_found_with_its_fix(warehouse, models):
    truth, _ = warehouse
    sound = [row for row in truth["annotations"] if not row.get("iscrowd")]
    found = [
        {key: row[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9 + at / 1e4}
        for at, row in enumerate(sound)
    ]
    truth = copy.deepcopy(truth | {"annotations": sound})
    relabelled, moved, removed = (truth["annotations"][at] for at in (0, 30, 60))
    relabelled["category_id"] = next(
        row["id"] for row in truth["categories"] if row["id"] != relabelled["category_id"]
    )
    moved["bbox"][0] -= moved["bbox"][2] * 0.45
    truth["annotations"].remove(removed)
    truth["annotations"].append(sound[90] | {"id": 9999, "bbox": [5, 5, 60, 50]})
    before = copy.deepcopy(truth)
    audit = quietly(detmap.audit, truth, *[found] * models)
    top = {row.kind: row for row in audit.issues[:4]}
    names = {row["id"]: row["name"] for row in truth["categories"]}
    assert (top["wrong_class"].object, top["wrong_class"].new_class) == (
        0,
        names[sound[0]["category_id"]],
    )
    assert (top["misplaced"].object, top["misplaced"].new_x) == (30, sound[30]["bbox"][0])
    assert (top["missing"].image_id, top["missing"].x) == (removed["image_id"], removed["bbox"][0])
    assert top["spurious"].object == len(sound) - 1
    assert audit.if_fixed[0].fixed > audit.if_fixed[0].AP and truth == before


@pytest.mark.long
def test_planted_errors_on_voc07_rank_well_above_the_obvious_rule(shared, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "validation"), *sys.path])
    import audit_check

    truth, found = quietly(audit_check.read, *audit_check.SETS["voc07"])
    truth, spoilt = audit_check.spoil(truth, seed=7)
    ours, obvious = (
        average_precision_score(spoilt, quietly(rank, truth, found))
        for rank in (audit_check.by_audit, audit_check.obvious_rule)
    )
    assert ours > obvious + 0.15


@pytest.mark.long
def test_the_review_list(warehouse, save, tmp_path):
    truth, _ = warehouse
    truth["categories"][0]["name"] = "=1+1"
    gt, out = save("gt.json", truth), tmp_path / "review.csv"
    outcome = run("audit", gt, WAREHOUSE[1], "--csv", out)
    assert (outcome.exit_code, outcome.stderr) == (0, "") and "AP if fixed" in outcome.stdout
    rows, audit = (
        list(csv.DictReader(out.read_text().splitlines())),
        detmap.audit(gt, WAREHOUSE[1], threads=1),
    )
    assert [float(row["suspicion"]) for row in rows] == [row.suspicion for row in audit.issues]
    assert "'=1+1" in {row["class"] for row in rows}
    assert "one of the inputs" in run("audit", gt, "--csv", gt).stderr


@pytest.mark.long
@settings(max_examples=15)
@given(scenes())
def test_any_scene_gives_a_row_for_every_image(scene):
    truth, _ = scene
    has_labels = any(not row["iscrowd"] for row in truth["annotations"])
    audit = quietly(detmap.audit, *scene[: 1 + has_labels])
    assert {row.image_id for row in audit.images} == {row["id"] for row in truth["images"]}
    assert all(0 <= row.suspicion <= 1 for row in [*audit.images, *audit.issues])


@pytest.mark.long
def test_missing_labels_are_listed_even_where_half_are_missing(shared):
    truth = json.loads(gzip.decompress((shared / "data/voc07/gt.json.gz").read_bytes()))
    truth["annotations"] = truth["annotations"][::2]
    issues = quietly(detmap.audit, truth, shared / "data/voc07/yolov2.json.gz").issues
    assert sum(row.kind == "missing" and row.suspicion > 0.1 for row in issues) > 3000


@pytest.mark.long
def test_real_errors_are_found_sooner_than_by_the_obvious_rule(shared):
    tool = runpy.run_path(str(shared / "tools/real_label_errors.py"))
    files = (tool["FOLDER"] / f"{name}.json.gz" for name in ("gt", "cascade-rcnn"))
    ours = tool["found"](quietly(detmap.audit, *files).issues)
    obvious = tool["found"](tool["obvious_rule"]())
    assert all(ours[depth] >= obvious[depth] for depth in obvious)
    assert sum(ours.values()) >= 1.2 * sum(obvious.values())
