"""The general rules, each against an equal job done by hand."""

import json

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run

import detmap
from detmap import InputError

COCO = detmap.get_protocol("coco")


@pytest.fixture
def marked(warehouse):
    """The sample data, with fields of every kind on its objects and images."""
    gt, dt = warehouse
    for at, row in enumerate(gt["annotations"]):
        row |= {"attributes": {"occluded": at % 3 == 0}, "pose": ["Left", "right"][at % 2]}
        row |= {"visible": at % 10 / 10} if at % 7 else {}
    for at, image in enumerate(gt["images"]):
        image["shift"] = ["day", "night"][at % 2]
    return gt, dt


def with_difficult(gt, holds):
    return gt | {"annotations": [row | {"difficult": int(holds(row))} for row in gt["annotations"]]}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("height < 60", lambda row: row["bbox"][3] < 60),
        (
            "Height<60px OR occluded",
            lambda row: row["bbox"][3] < 60 or row["attributes"]["occluded"],
        ),
        (
            "not attributes.occluded and pose = left",
            lambda r: not r["attributes"]["occluded"] and r["pose"] == "Left",
        ),
        ("visible <= 0.3", lambda row: row.get("visible", 1) <= 0.3),
        ("visible != 0.3", lambda row: row.get("visible", 0.3) != 0.3),
        ("right > 400 or absent?", lambda row: row["bbox"][0] + row["bbox"][2] > 400),
    ],
)
def test_ignoring_equals_marking_as_difficult(condition, holds, marked):
    gt, dt = marked
    expected = detmap.evaluate(
        with_difficult(gt, holds), dt, protocol=COCO.replace(difficult="ignored")
    )
    assert detmap.evaluate(gt, dt, ignore=condition).metrics == expected.metrics
    assert expected.metrics != detmap.evaluate(gt, dt).metrics
    subset = COCO.replace(subsets=[{"name": "a", "objects": "height >= 0"}], ignore=condition)
    assert detmap.evaluate(gt, dt, protocol=subset).metrics["AP_a"] == expected.metrics["AP"]


def test_subsets_from_the_command_line(marked, save):
    gt, dt = marked
    subsets = "--subset", "tall: height >= 60", "--subset", "night: image.shift = night"
    outcome = run(
        "eval", save("gt.json", gt), save("dt.json", dt), *subsets, "--metrics", "MR", "--json"
    )
    metrics = json.loads(outcome.stdout)["metrics"]
    night = [image["id"] for image in gt["images"] if image["shift"] == "night"]
    for name, options in ("tall", {"ignore": "height < 60"}), ("night", {"image_ids": night}):
        alone = detmap.evaluate(gt, dt, metrics="MR", **options).metrics
        assert (metrics[f"AP_{name}"], metrics[f"MR_{name}"]) == (alone["AP"], alone["MR"])
    assert metrics["AP"] == detmap.evaluate(gt, dt).metrics["AP"]


def test_an_evaluator_reads_fields_from_its_targets():
    found = {"boxes": [[0, 0, 10, 10]], "scores": [0.9], "labels": [1]}
    target = {"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]], "labels": [1, 1], "occluded": [0, 1]}
    evaluator = detmap.Evaluator(ignore="occluded")
    evaluator.update([found], [target])
    assert evaluator.compute().metrics["AP"] == pytest.approx(1)


def test_a_tables_columns_are_fields(save):
    gt = save(
        "gt.csv",
        "image,class,xmin,ymin,xmax,ymax,Occluded\na,cat,0,0,9,9,no\na,cat,20,20,40,40,YES\n",
    )
    dt = save("dt.csv", "image,class,xmin,ymin,xmax,ymax,score\na,cat,0,0,9,9,0.05\n")
    assert detmap.evaluate(gt, dt, ignore="occluded").metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("ocluded", "no object has the field 'ocluded'.*occluded"),
        ("height < tall", "Give a number"),
        ("(height < 20)", "is not a condition"),
        ("pose > 1", "cannot be compared"),
        ("a or " * 1000 + "a", "4,000"),
    ],
)
def test_a_bad_condition(condition, message, marked):
    with pytest.raises(InputError, match=message):
        detmap.evaluate(*marked, ignore=condition)


@pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")
def test_a_limit_per_class(warehouse):
    gt, dt = warehouse
    ranked = sorted(dt, key=lambda row: -row["score"])
    best = [
        row
        for entry in gt["categories"]
        for row in [own for own in ranked if own["category_id"] == entry["id"]][:20]
    ]
    limited = detmap.evaluate(gt, dt, protocol=COCO.replace(max_per_class=20))
    assert limited.metrics == detmap.evaluate(gt, best).metrics != detmap.evaluate(gt, dt).metrics


def ranking(outcomes, objects, images):
    """One class, with hits and false detections in this order."""
    boxes = [[20 * at, 0, 10, 10] for at in range(objects)]
    rows = [
        {"id": at + 1, "image_id": 0, "category_id": 1, "bbox": b} for at, b in enumerate(boxes)
    ]
    gt = {"images": [{"id": at} for at in range(images)], "annotations": rows}
    free = iter(boxes)
    return gt | {"categories": [{"id": 1, "name": "a"}]}, [
        {"image_id": 0, "category_id": 1, "score": 0.09 - at / 1000}
        | {"bbox": next(free) if hit else [0, 50, 10, 10]}
        for at, hit in enumerate(outcomes)
    ]


@pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")
@pytest.mark.parametrize(
    ("reading", "misses"),
    [
        ("last-within", [1, 0.5]),
        ("last-within-or-final", [0.25, 0.5]),
        ("first-reaching", [1, 0.5]),
    ],
)
def test_readings_of_the_miss_rate(reading, misses):
    rules = COCO.replace(metrics="MR", fp_rates=[0.1, 0.3], fp_reading=reading)
    result = detmap.evaluate(*ranking([0, 1, 1, 0, 1], 4, 4), protocol=rules)
    assert result.metrics["MR"] == pytest.approx(np.prod(misses) ** 0.5)
    assert any("too low" in text for text in result.warnings) == ("final" in reading)


def test_froc_and_olrp_by_hand():
    metrics = detmap.evaluate(*ranking([1, 0, 1, 0, 1], 4, 4), metrics=["FROC", "oLRP"]).metrics
    assert metrics["FROC"] == pytest.approx(np.mean([0.25, 0.5, *[0.75] * 5]))
    assert metrics["oLRP"] == pytest.approx((2 + 1) / 6)


def test_lower_is_better_for_the_miss_rate(warehouse, save):
    worse = save("worse.json", warehouse[1][::3])
    options = "--metrics", "MR", "--metric", "MR", "--fail-on-regression"
    assert "MR rose" in run("diff", *WAREHOUSE, worse, *options).stderr
    assert run("diff", WAREHOUSE[0], worse, WAREHOUSE[1], *options).exit_code == 0
    rate = detmap.evaluate(*WAREHOUSE, metrics="MR").metrics["MR"]
    gated = ("eval", *WAREHOUSE, "--metrics", "MR", "--fail-over")
    assert [run(*gated, rate + step).exit_code for step in (0.01, -0.01)] == [0, 1]


def test_the_miss_rate_plot(tmp_path):
    assert run("eval", *WAREHOUSE, "--metrics", "MR", "--plots", tmp_path).exit_code == 0
    assert any("miss" in path.name for path in tmp_path.iterdir())


def test_the_protocol_file_in_the_docs(save):
    text = (ROOT / "docs/rules.md").read_text().partition("```yaml\n")[2].partition("```")[0]
    result = detmap.evaluate(*WAREHOUSE, protocol=str(save("a.yml", text)))
    assert (result.protocol, result.settings["ignore"]) == ("loading-dock", "height < 20")
    assert {"MR", "AP_tall", "MR_tall"} < result.metrics.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: {crowd: dropped}", "crowd"),
        ("rules: {crowds: gone}", "gone"),
        ("rule: {}", "rule is not right"),
        ("format_version: 9", "later detmap"),
        ("based_on: a.yaml", "not a file"),
        ("rules: [", "cannot read"),
        ("a: &a [1]\nb: *a", "alias"),
        ("[" * 500, "nests"),
    ],
)
def test_a_bad_protocol_file(text, message, save):
    with pytest.raises(InputError, match=f"(?s)a.yaml.*{message}|{message}.*a.yaml"):
        detmap.get_protocol(str(save("a.yaml", text)))
