import csv
import json

import pytest
from common import WAREHOUSE, run
from oracle import outcomes, pycocotools
from writers import corners

import detmap


def test_json_holds_the_documented_fields(warehouse):
    outcome = run("eval", *WAREHOUSE, "--json")
    document = json.loads(outcome.stdout)
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    assert " ".join(document) == (
        "format_version protocol metrics stats per_class operating_point "
        "settings deviations reading headline detmap_version warnings"
    )
    reference = pycocotools(*warehouse)
    assert document["stats"] == list(document["metrics"].values()) == reference.stats.tolist()
    for row, precision in zip(
        document["per_class"], reference.eval["precision"][..., 0, -1].T, strict=True
    ):
        assert (row["AP"], row["AP50"]) == pytest.approx(
            (precision.mean(), precision[:, 0].mean()), abs=1e-12
        )


@pytest.mark.parametrize("options", [[], ["--confidence", "0.7"]])
def test_pooled_counts_are_true_counts(options, warehouse):
    point = json.loads(run("eval", *WAREHOUSE, "--json", *options).stdout)["operating_point"]
    kept = [row for row in warehouse[1] if row["score"] >= point["confidence"]]
    flags = outcomes(warehouse[0]["annotations"], kept, detmap.get_protocol("coco"), 0.5)
    expected = flags.count(True), flags.count(False), 195 - flags.count(True)
    assert tuple(point["pooled"][name] for name in ("tp", "fp", "fn")) == expected


@pytest.mark.parametrize(
    "words",
    [
        [*WAREHOUSE, "--iou", "0.5", "0.75", "--max-detections", "1", "10", "300"],
        ["--iou", "0.75", "0.5", "--max-detections=1,10,300", *WAREHOUSE],
    ],
)
def test_lists_of_values(words):
    document = json.loads(run("eval", "--json", *words).stdout)
    assert document["settings"]["iou_thresholds"] == [0.5, 0.75]
    assert document["metrics"]["AR300"] == document["stats"][8]
    assert document["deviations"][1] == "max_detections is 1 10 300, where coco has 1 10 100"


@pytest.mark.parametrize(
    ("gate", "code"),
    [("0.5", 0), ("0.7", 1), ("AP50=0.7", 0), ("recall=0.99", 1), ("50", 2), ("mAP=0.1", 2)],
)
def test_fail_under(gate, code):
    assert run("eval", *WAREHOUSE, "--fail-under", gate).exit_code == code


@pytest.mark.parametrize(
    "options",
    [
        ["--iou", "50"],
        ["--iou"],
        ["--max-detections", "0"],
        ["--protocol", "x"],
        ["--classes", "cat"],
        ["--confidence", "nan"],
    ],
)
def test_bad_usage(options):
    outcome = run("eval", *WAREHOUSE, "--json", *options)
    assert (outcome.exit_code, outcome.stdout) == (2, "")


def test_a_missing_file_is_named():
    outcome = run("eval", WAREHOUSE[0], "nowhere.json")
    assert outcome.exit_code == 2
    assert outcome.stderr.startswith("error: cannot read nowhere.json")


def test_users_names_stay_text(warehouse, save, tmp_path):
    names = ["=1+1", "<b>x</b>", "\x1b[2Jred", "@sum", "a,b"]
    for category, name in zip(warehouse[0]["categories"], names, strict=True):
        category["name"] = name
    outcome = run(
        "eval", save("gt.json", warehouse[0]), WAREHOUSE[1], "--csv", tmp_path / "out/classes.csv"
    )
    assert "\\x1b[2Jred" in outcome.stdout
    with open(tmp_path / "out/classes.csv", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [
            "'=1+1",
            *names[1:3],
            "'@sum",
            "a,b",
        ]
    assert "&lt;b&gt;x" in detmap.evaluate(*warehouse)._repr_html_()


def test_compare_agrees():
    outcome = run("compare", *WAREHOUSE, "--json")
    document = json.loads(outcome.stdout)
    assert (outcome.exit_code, document["max_difference"], document["max_curve_difference"]) == (
        0,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda gt, dt: gt["annotations"][0].update(id=0), [], "annotation id 0"),
        (lambda gt, dt: gt["annotations"][0].update(id=50), [], "repeated annotation ids"),
        (lambda gt, dt: gt["annotations"][0].pop("area"), [], "no area"),
        (lambda gt, dt: gt["annotations"][0].update(iscrowd="0"), [], "iscrowd"),
        (lambda gt, dt: [row.update(area=0) for row in gt["annotations"]], [], "placeholder area"),
        (lambda gt, dt: [row.update(category_name="crate") for row in dt], [], "classes' names"),
        (
            lambda gt, dt: [
                row.update(bbox=corners(row), area=row["bbox"][2] * row["bbox"][3])
                for row in gt["annotations"]
            ],
            [],
            "two corners",
        ),
        (lambda gt, dt: dt.clear(), [], "empty results"),
        (lambda gt, dt: None, ["--max-detections", "1", "10", "300"], "headline AP"),
    ],
)
def test_compare_names_the_fault(spoil, options, message, warehouse, save):
    spoil(*warehouse)
    outcome = run("compare", save("gt.json", warehouse[0]), save("dt.json", warehouse[1]), *options)
    assert outcome.exit_code == 1
    assert message in outcome.stdout
