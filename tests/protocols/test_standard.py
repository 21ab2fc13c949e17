import json

import pytest
from common import WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import ap_by_class, quietly
from scenes import scenes

import detmap

NAMES = ["ultralytics@8.3.100", "ultralytics@8.4.100", "ultralytics", "voc", "voc07"]
DERIVED = st.builds(
    detmap.get_protocol("voc").replace,
    crowds=st.sampled_from(["region", "ignored", "dropped", "counted"]),
    difficult=st.sampled_from(["ignored", "dropped", "counted"]),
    iou_arithmetic=st.sampled_from(["float64", "float32", "pixels"]),
    matcher=st.sampled_from(["greedy", "best-first"]),
    ties=st.sampled_from(["later", "earlier"]),
    iou_thresholds=st.just([0.25, 0.5]),
)


@pytest.mark.parametrize(
    "protocols",
    [*(st.just(detmap.get_protocol(name)) for name in NAMES), DERIVED],
    ids=[*NAMES, "derived"],
)
@given(scene=scenes(), data=st.data())
def test_against_the_oracle(protocols, scene, data):
    protocol = data.draw(protocols)
    for annotation in scene[0]["annotations"][::4]:
        annotation["difficult"] = 1
    result = quietly(detmap.evaluate, *scene, protocol=protocol)
    assert result.protocol == protocol.name
    assert {row.id: row.AP for row in result.per_class if row.objects} == pytest.approx(
        ap_by_class(*scene, protocol), abs=1e-12
    )


@pytest.mark.parametrize(
    ("version", "matcher", "interpolation"),
    [
        ("8.2", "best-first", "trapezoid"),
        ("8.4.36", "best-first", "trapezoid"),
        ("8.4.37", "best-first", "trapezoid-cut"),
        ("8.4.175", "best-first", "trapezoid-cut"),
        ("8.4.176", "greedy", "trapezoid-cut"),
    ],
)
def test_the_eras_of_ultralytics(version, matcher, interpolation):
    protocol = detmap.get_protocol(f"ultralytics@{version}")
    assert (protocol.matcher, protocol.interpolation) == (matcher, interpolation)


@pytest.mark.parametrize(
    ("version", "aps"),
    [
        ("8.4.36", [0.77966829, 0.59554537]),
        ("8.4.100", [0.69504608, 0.50121570]),
        ("8.4.190", [0.69504608, 0.50121570]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*seem to be clipped")
def test_ultralytics_on_coco100(version, aps, shared):
    files = shared / "data/coco100/gt.json", shared / "data/coco100/bbox.json"
    result = detmap.evaluate(*files, protocol=f"ultralytics@{version}")
    assert result.stats == pytest.approx([0.81354481, 0.77168352, *aps], abs=1e-8)
    assert result.operating_point.confidence == 0


def test_a_changed_rule_is_reported():
    document = json.loads(run("eval", *WAREHOUSE, "--json", "--rule", "crowds=counted").stdout)
    assert document["deviations"] == ["crowds is counted, where coco has region"]
    assert detmap.Protocol(name="coco", **document["settings"]) == detmap.get_protocol(
        "coco"
    ).replace(crowds="counted")
    assert run("eval", *WAREHOUSE, "--rule", "crowd=counted").exit_code == 2


def test_averaging_over_every_class(warehouse):
    warehouse[0]["categories"].append({"id": 9, "name": "unseen"})
    rules = detmap.get_protocol("coco").replace(classes_averaged="all")
    assert detmap.evaluate(*warehouse, protocol=rules).stats[0] == pytest.approx(
        detmap.evaluate(*warehouse).stats[0] * 5 / 6
    )


@pytest.mark.parametrize(
    ("first", "last"),
    [("coco", "ultralytics@8.3.100"), ("voc07", "coco"), ("ultralytics", "voc"), ("coco", "coco")],
)
def test_explain_walks_from_one_ap_to_the_other(first, last):
    outcome = run("explain", *WAREHOUSE, "--from", first, "--to", last, "--json")
    document = json.loads(outcome.stdout)
    assert [document["start"], document["end"]] == [
        detmap.evaluate(*WAREHOUSE, protocol=p).metrics["AP"] for p in (first, last)
    ]
    assert sum(step["delta"] for step in document["steps"]) == pytest.approx(
        document["end"] - document["start"], abs=1e-12
    )


def test_explain_charges_each_step_to_its_rule():
    explanation = detmap.explain(*WAREHOUSE)
    crowds = explanation.steps[0]
    without = detmap.evaluate(
        *WAREHOUSE, protocol=detmap.get_protocol("coco").replace(crowds="dropped")
    )
    assert (crowds.rule, crowds.AP, [row["name"] for row in crowds.classes]) == (
        "crowds",
        without.stats[0],
        ["person"],
    )
    assert "depends on their order" in str(explanation)
