"""Intervals, diff and slices."""

import csv
import json
import sys

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly

import detmap
from detmap.support.advice import with_keywords
from detmap.uncertainty.intervals import Estimate

sys.path.append(str(ROOT / "validation"))
import coverage_check

GT, DT = WAREHOUSE
RETRAINED, ATTRIBUTES = GT.with_name("retrained.json"), GT.with_name("attributes.csv")
pytestmark = pytest.mark.filterwarnings("ignore:.*treat them as rough")


@pytest.mark.long
def test_intervals_cover_the_truth():
    """Coverage differs from one pair of models to the next, so it takes many pairs."""
    found = coverage_check.measure(
        classes=3, images=150, trials=40, worlds=10, population=20_000, replicates=60
    )
    assert 0.92 <= found["one model"] <= 0.98 and 0.92 <= found["difference"] <= 0.98
    assert found["plain percentiles"] < 0.85


@pytest.mark.long
def test_intervals_hold_with_many_rare_classes():
    found = coverage_check.measure(
        classes=80, images=100, trials=25, worlds=2, population=20_000, replicates=40
    )
    assert found["one model"] >= 0.9 and found["difference"] >= 0.9


def test_the_bootstrap_is_seeded_and_marks_thin_classes():
    one, again, other = (
        detmap.evaluate(GT, DT, bootstrap=200, seed=seed, threads=threads)
        for seed, threads in [(1, 1), (1, 3), (2, 1)]
    )
    assert one == again and one.intervals != other.intervals
    assert all(low < one.metrics[name] < high for name, (low, high) in one.intervals.items())
    assert [row.name for row in one.per_class if row.thin and row.interval is None] == ["forklift"]
    assert "too few objects" in str(one) and one.warnings == []
    document = json.loads(run("eval", GT, DT, "--bootstrap", 200, "--seed", 1, "--json").stdout)
    document["warnings"] = list(map(with_keywords, document["warnings"]))
    assert document == one.to_dict()
    assert "in only 2 images" in run("eval", GT, DT, "--bootstrap", 10, "--image-ids", 1, 4).stderr
    assert run("eval", GT, DT, "--bootstrap", 3).exit_code == 2


def test_merged_shards_and_empty_data_have_intervals_too(tmp_path):
    whole = detmap.evaluate(GT, DT, bootstrap=20, save_matches=tmp_path / "m.npz")
    assert detmap.merge([tmp_path / "m.npz"], bootstrap=20).intervals == whole.intervals
    assert quietly(detmap.Evaluator().compute, bootstrap=20).intervals["AP"] is None
    assert detmap.evaluate(GT, [], bootstrap=20).intervals["AP"] == [0, 0]


def test_rare_classes_do_not_lift_the_interval(shared):
    files = shared / "data/coco100/gt.json", shared / "data/coco100/bbox.json"
    result = detmap.evaluate(*files, bootstrap=500)
    low, high = result.intervals["AP"]
    assert (low + high) / 2 < result.metrics["AP"] < high and result.bootstrap["bias"]["AP"] > 0


@pytest.mark.parametrize(("freedom", "quantile"), [(4, 2.776), (30, 2.042), (1000, 1.962)])
def test_students_t(freedom, quantile):
    low, _ = Estimate(0.5, 0.01, 0, freedom).interval()
    assert (0.5 - low) / 0.01 == pytest.approx(quantile, abs=0.02)
    assert Estimate(0.5 - low, 0.01, 0, freedom).p_value() == pytest.approx(0.05)


def test_a_model_against_itself_gives_exactly_0():
    outcome = run("diff", GT, DT, DT, "--json", "--fail-on-regression")
    document = json.loads(outcome.stdout)
    assert (outcome.exit_code, document["delta"], document["interval"]) == (0, 0, [0, 0])
    assert (document["verdict"], document["worse_images"]) == ("no difference", [])
    assert not any(row["moved"] or row["delta"] for row in document["per_class"])


def test_diff_names_what_moved_and_gates():
    better, worse = detmap.diff(GT, DT, RETRAINED), detmap.diff(GT, RETRAINED, DT)
    assert (
        better.delta == detmap.evaluate(GT, RETRAINED).stats[0] - detmap.evaluate(GT, DT).stats[0]
    )
    assert (better.verdict, worse.verdict) == ("better", "worse")
    assert worse.interval == pytest.approx([-end for end in reversed(better.interval)])
    assert {"pallet", "crate"} <= {row["name"] for row in better.per_class if row["moved"]}
    assert worse.worse_images[0]["file_name"].startswith("dock_") and worse.images["worse"] > 5
    for options, code in [
        ([], 1),
        (["--tolerance", 0.05], 1),  # a class falls further than the whole
        (["--tolerance", 0.05, "--whole-only"], 0),
        (["--tolerance", 0.3], 0),
        (["--metric", "ap50", "--tolerance", 0.05], 1),
    ]:
        assert run("diff", GT, RETRAINED, DT, "--fail-on-regression", *options).exit_code == code
    assert [own.name for own in better.regressions()] == ["person"]
    assert run("diff", GT, DT, RETRAINED, "--fail-on-regression", "--whole-only").exit_code == 0
    assert run("diff", GT, RETRAINED, DT).exit_code == 0
    assert "Choose from AP, AP50" in run("diff", GT, DT, DT, "--metric", "f1").stderr
    unclear = run("diff", GT, DT, RETRAINED, "--metric", "APs", "--json")
    assert json.loads(unclear.stdout)["verdict"] == "no clear difference"


def test_diff_pairs_models_that_bring_their_own_images_and_classes(warehouse):
    truth, results = warehouse
    stray = results[0] | {"image_id": 0, "category_id": 0}  # sorts first, so it shifts every place
    difference = quietly(
        detmap.diff, truth["annotations"], results, [stray, *results], bootstrap=50
    )
    assert difference.interval == pytest.approx([0, 0], abs=1e-12)
    assert not any(row["moved"] for row in difference.per_class)
    with pytest.raises(detmap.InputError, match="for one model and not"):
        quietly(detmap.diff, truth, results, results[:100], only_detected_images=True)


def test_a_slice_is_the_evaluation_of_its_images(warehouse):
    truth, results = warehouse
    for image in truth["images"]:
        image["meta"] = {"Site": ["Dock", "yard", "dock ", None][image["id"] % 4]}
        image.update(tags=["rain", "fog"][: image["id"] % 3], lux=image["id"] * 1.5)
    result = detmap.evaluate(truth, results, slice_by=["site", "tags", "lux"], confidence=0.5)
    expected = {
        "yard": lambda i: i % 4 == 1,
        "dock": lambda i: i % 2 == 0,
        "rain": lambda i: i % 3 > 0,
        "1.5 to 15": lambda i: i <= 10,
    }
    assert [row["value"] for row in result.slices[:6]] == [
        "dock",
        "yard",
        None,
        "fog",
        "rain",
        None,
    ]
    for value, chosen in expected.items():
        [row] = (row for row in result.slices if row["value"] == value)
        own = detmap.evaluate(
            truth, results, image_ids=list(filter(chosen, range(1, 41))), confidence=0.5
        )
        assert (row["AP"], row["recall"]) == (own.metrics["AP"], own.operating_point.pooled.recall)
    with pytest.raises(detmap.InputError, match="no image has the attribute 'weather'"):
        detmap.evaluate(truth, results, slice_by="weather")


def test_attributes_as_people_save_them(save):
    clean, expected = ATTRIBUTES.read_text(), detmap.evaluate(GT, DT, attributes=ATTRIBUTES).slices
    assert [row["images"] for row in expected] == [20, 20, 13, 14, 13]
    for text in [
        "\ufeffExported today\n\n" + clean.replace(",", ";").replace("\n", "\r\n") + ";;\n",
        clean.replace(",", "\t").replace("file_name", "File Name").replace("dock_", "val/dock_"),
        clean.replace("file_name", "image_id").replace("dock_", "").replace(".jpg", ""),
    ]:
        assert detmap.evaluate(GT, DT, attributes=save("a.csv", text)).slices == expected
    with pytest.raises(detmap.InputError, match="comes again with another light"):
        detmap.evaluate(GT, DT, attributes=save("a.csv", clean + "dock_001.jpg,dusk,2\n"))
    with pytest.warns(detmap.DetmapWarning, match="no row for 39 images"):
        detmap.evaluate(GT, DT, attributes={"image_id": [3], "light": ["dusk"]})


def test_a_result_as_a_frame_and_a_flat_dict(tmp_path):
    result = detmap.evaluate(GT, DT, bootstrap=20, attributes=ATTRIBUTES, slice_by="light")
    frame, flat = result.to_frame(), result.to_flat_dict("val/", per_class=True)
    assert frame["AP"].tolist() == [row.AP for row in result.per_class]
    assert np.isnan(frame["AP_low"]).tolist() == frame["thin"].tolist()
    assert (
        flat["val/AP"] == result.metrics["AP"] and flat["val/AP_by_class/crate"] == frame["AP"][3]
    )
    assert flat["val/AP_by_slice/light/night"] == result.to_frame("slices")["AP"][1]
    assert {type(value) for value in flat.values()} == {int, float}
    result.to_csv(tmp_path / "slices.csv", "slices")
    rows = csv.DictReader((tmp_path / "slices.csv").read_text().splitlines())
    assert [row["value"] for row in rows] == ["day", "night"]
    assert result._repr_html_().count("<table>") == 4


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.1", "1.10", "1.0", "1", "n/a"], ["1", "1.1", "1.10", None]),
        (["20240101120000001", "20240101120000000"], ["20240101120000000", "20240101120000001"]),
        (["No", "no", "NA", "EU", "nan"], ["EU", "NA", "No", None]),
        (
            ["NA", *(f"{k},5" for k in range(39))],
            ["0,5 to 9,5", "10,5 to 19,5", "20,5 to 29,5", "30,5 to 38,5", None],
        ),
        ([["rain", "fog"], ["fog"], []], ["fog", "rain", None]),
    ],
)
def test_which_values_make_one_slice(cells, expected):
    table = {"id": range(1, 41), "Unnamed: 0": range(40), "a": (cells * 40)[:40]}
    assert [row["value"] for row in detmap.evaluate(GT, DT, attributes=table).slices] == expected


@pytest.mark.parametrize("other", ["frame", "image_id"])
def test_a_file_name_outranks_another_numbering(other):
    names, light, _ = zip(*csv.reader(ATTRIBUTES.read_text().splitlines()[1:]), strict=True)
    table = {other: range(40, 0, -1), "file_name": names, "light": light}
    ours, expected = (
        detmap.evaluate(GT, DT, attributes=t, slice_by="light") for t in (table, ATTRIBUTES)
    )
    assert ours.slices == expected.slices


def test_a_threshold_saved_at_another_iou_holds_for_slices_and_diff():
    choice = quietly(detmap.threshold, GT, DT, iou=0.75)
    result = detmap.evaluate(GT, DT, confidence=choice, slice_by="width")
    pooled = result.operating_point.pooled
    assert [(row["precision"], row["recall"]) for row in result.slices] == [
        (pooled.precision, pooled.recall)
    ]
    worse = detmap.diff(GT, DT, [], confidence=choice, bootstrap=10, top=40).worse_images
    errors = (
        detmap.find_errors(GT, DT, confidence=choice).to_frame().set_index("image_id")["errors"]
    )
    assert [row["a"] for row in worse] == errors[[row["image_id"] for row in worse]].tolist()


def test_diff_says_whose_note_it_is_and_when_it_cannot_tell(warehouse):
    truth, results = warehouse
    broken = [*results, results[0] | {"score": None}]
    difference = quietly(
        detmap.diff, truth, [], broken, skip_invalid=True, image_ids=[1], bootstrap=10
    )
    assert "too few images to tell B from A" in str(difference)
    assert [note.startswith("for B, ") for note in difference.deviations] == [False, True]
