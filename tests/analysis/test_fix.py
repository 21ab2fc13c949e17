import csv
import json
from pathlib import Path

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly

import detmap
from detmap import InputError

FRAMEWORKS = ROOT / "fixtures/frameworks"


def files_in(path):
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {own.relative_to(path): own.read_bytes() for own in paths if own.is_file()}


def objects_of(gt, **options):
    return quietly(detmap.evaluate, gt, [], **options).outcomes().to_frame("objects")


def boxes_of(gt):
    frame = objects_of(gt)
    names = [Path(name).stem for name in frame.file_name]
    return sorted(
        zip(names, frame["class"], *(frame[side].round() for side in "xywh"), strict=True)
    )


def issue(row, kind, decision="accept", **more):
    cells = {name: row[name] for name in ("image_id", "file_name", "object", "class", *"xywh")}
    return cells | {"kind": kind, "decision": decision} | more


def save_review(path, issues, **dialect):
    with open(path, "w", newline="") as file:
        names = list(dict.fromkeys(name for row in issues for name in row))
        writer = csv.DictWriter(file, names, **dialect)
        writer.writeheader()
        writer.writerows(issues)
    return path


@pytest.fixture(params=["coco", "yolo", "voc"])
def labels(request, tmp_path):
    out = tmp_path / ("labels.json" if request.param == "coco" else "labels")
    quietly(detmap.convert, WAREHOUSE[0], out=out, to=request.param)
    return out


def test_with_nothing_accepted_nothing_changes(labels, tmp_path):
    review = tmp_path / "review.csv"
    found = quietly(detmap.convert, *WAREHOUSE, out=tmp_path / "named", to="voc")[1]
    assert run("audit", labels, found, "--csv", review).exit_code == 0
    assert len(review.read_text().splitlines()) > 3
    outcome = run("fix", labels, review, "-o", tmp_path / "copy")
    assert "has no decision" in outcome.stderr
    assert files_in(tmp_path / "copy") == files_in(labels)


def test_each_kind_of_fix_is_made_and_nothing_else(labels, tmp_path):
    rows = objects_of(labels).to_dict("records")
    moved, relabelled, removed, rejected = rows[0], rows[1], rows[2], rows[20]
    other = next(row["class"] for row in rows if row["class"] != relabelled["class"])
    new_box = {"new_x": 5, "new_y": 6, "new_w": 70, "new_h": 80}
    added = rows[30] | {"object": -1, "x": 1, "y": 2, "w": 30, "h": 40}
    issues = [
        issue(moved, "misplaced", **new_box),
        issue(relabelled, "wrong_class", " Accept ", new_class=other),
        issue(removed, "spurious"),
        issue(removed, "misplaced", **new_box),
        issue(rejected, "spurious", "reject"),
        issue(added, "missing"),
    ]
    review = save_review(tmp_path / "review.csv", issues, delimiter=";")
    review.write_text("My review\n\n" + review.read_text() + ";;;\n")
    before = files_in(labels)
    answer = quietly(detmap.fix, labels, review, out=tmp_path / "fixed")
    assert (answer.added, answer.removed, answer.moved, answer.relabelled) == (1, 1, 1, 1)
    assert files_in(labels) == before

    moved.update(x=5, y=6, w=70, h=80)
    relabelled["class"] = other
    expected = [row for row in [*rows, added] if row is not removed]
    assert boxes_of(tmp_path / "fixed") == sorted(
        (Path(row["file_name"]).stem, row["class"], *(np.round(row[side]) for side in "xywh"))
        for row in expected
    )
    with pytest.raises(InputError, match=r"review.csv, line 4: .*\n.*made from other labels"):
        detmap.fix(tmp_path / "fixed", review, out=tmp_path / "twice")
    assert not (tmp_path / "twice").exists()


def test_coco_keeps_its_other_fields(warehouse, save, tmp_path):
    truth = warehouse[0] | {"info": {"year": 2020}}
    truth["annotations"][0]["attributes"] = {"worn": True}
    gt = save("gt.json", truth)
    row = objects_of(gt).set_index("object", drop=False).loc[0]
    review = save_review(
        tmp_path / "r.csv", [issue(row, "misplaced", new_x=1, new_y=1, new_w=2, new_h=3)]
    )
    detmap.fix(gt, review, out=tmp_path / "fixed.json")
    truth["annotations"][0].update(bbox=[1, 1, 2, 3], area=6)
    assert json.loads((tmp_path / "fixed.json").read_text()) == truth


@pytest.mark.parametrize("task", ["segment", "pose"])
def test_yolo_shapes_stay_readable_and_the_copy_leads_to_itself(task, tmp_path):
    yaml = tmp_path / "elsewhere.yaml"
    settings = (FRAMEWORKS / task / "data.yaml").read_text().splitlines()
    kept = [line for line in settings if not line.startswith("path")]
    yaml.write_text("\n".join([f"path: {FRAMEWORKS / task}", *kept]))
    first, second = objects_of(yaml).to_dict("records")[:2]
    issues = [
        issue(first, "misplaced", new_x=5, new_y=6, new_w=20, new_h=30),
        issue(second | {"object": -1, "x": 1, "y": 2, "w": 30, "h": 40}, "missing"),
    ]
    with pytest.warns(detmap.DetmapWarning, match="only boxes"):
        detmap.fix(yaml, save_review(tmp_path / "r.csv", issues), out=tmp_path / "fixed")
    boxes = {box[2:] for box in boxes_of(tmp_path / "fixed/elsewhere.yaml")}
    assert {(5, 6, 20, 30), (1, 2, 30, 40)} <= boxes
    geometry = {"segment": "segm", "pose": "keypoints"}[task]
    options = {"geometry": geometry, "protocol": "ultralytics"}
    assert (
        len(objects_of(tmp_path / "fixed/elsewhere.yaml", **options)) == len(objects_of(yaml)) + 1
    )


def test_a_copy_never_lands_among_the_labels_or_on_a_folder_in_use(tmp_path):
    quietly(detmap.convert, WAREHOUSE[0], out=tmp_path / "voc", to="voc")
    row = objects_of(tmp_path / "voc").iloc[0]
    review = save_review(tmp_path / "r.csv", [issue(row, "spurious")])
    before = files_in(tmp_path)
    for out, cause in ("voc", "exists"), ("voc/fixed", "among the labels"):
        with pytest.raises(InputError, match=cause):
            detmap.fix(tmp_path / "voc", review, out=tmp_path / out)
    assert files_in(tmp_path) == before


def test_a_decision_that_is_neither_is_named(tmp_path):
    review = save_review(
        tmp_path / "r.csv", [issue(objects_of(WAREHOUSE[0]).iloc[0], "spurious", "maybe")]
    )
    with pytest.raises(InputError, match="line 2: decision is 'maybe'"):
        detmap.fix(WAREHOUSE[0], review, out=tmp_path / "fixed.json")
