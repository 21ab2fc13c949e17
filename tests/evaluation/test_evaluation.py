"""An evaluation answers the next question, and each figure has one right value."""

import inspect
import json
import pickle
import shutil

import pytest
from common import WAREHOUSE, run
from matplotlib.figure import Figure
from oracle import quietly
from viewing import ask, boxes
from writers import per_image

import detmap
from detmap import InputError
from detmap.cli import cli
from detmap.evaluation.options import ScoringOptions

FOLDER = WAREHOUSE[0].parent
RETRAINED = FOLDER / "retrained.json"
pytestmark = pytest.mark.filterwarnings("ignore:.*treat them as rough")


def box(image=1, left=0, label=1, side=50, **more):
    return {"image_id": image, "category_id": label, "bbox": [left, 0, side, side], **more}


@pytest.mark.long
def test_methods_need_no_files_and_give_what_the_functions_do(tmp_path):
    copies = [shutil.copy(path, tmp_path) for path in (*WAREHOUSE, RETRAINED)]
    first, second = (detmap.evaluate(copies[0], dt) for dt in copies[1:])
    shutil.rmtree(tmp_path)
    for evaluation in first, pickle.loads(pickle.dumps(first)):
        for method, function, keywords in [
            ("errors", detmap.find_errors, {"iou": 0.62, "top": 3}),
            ("errors", detmap.find_errors, {"protocol": "voc", "classes": ["pallet"]}),
            ("threshold", detmap.threshold, {"min_precision": 0.9, "per_class": True}),
            ("explain", detmap.explain, {}),
            ("audit", detmap.audit, {}),
            ("tune", detmap.tune, {"bootstrap": 10}),
        ]:
            answer = getattr(evaluation, method)(**keywords)
            assert answer.to_dict() == function(*WAREHOUSE, **keywords).to_dict(), method
        assert detmap.diff(evaluation, second, bootstrap=20) == detmap.diff(
            *WAREHOUSE, RETRAINED, bootstrap=20
        )
    page = tmp_path / "report.html"
    assert first.report(page, bootstrap=0) == detmap.report(*WAREHOUSE, out=page, bootstrap=0)
    with first.view(images=FOLDER / "images") as viewer:
        assert boxes(viewer, outcome="hit") == first.operating_point.pooled.tp


def test_the_next_question_matches_nothing_again(monkeypatch):
    evaluation = detmap.evaluate(*WAREHOUSE)
    for module in "pipeline", "basis", "outcomes.overlaps":
        monkeypatch.setattr(f"detmap.evaluation.{module}.find_matches", None)
    assert evaluation.errors(confidence=0.2).operating_point.confidence == 0.2
    assert evaluation.threshold(iou=0.75).iou == 0.75


@pytest.mark.long
def test_every_answer_has_a_frame_a_plot_and_a_repr():
    evaluation = detmap.evaluate(*WAREHOUSE)
    other = detmap.evaluate(WAREHOUSE[0], RETRAINED)
    answers = [evaluation, evaluation.outcomes(), evaluation.errors(), evaluation.threshold()]
    answers += [evaluation.explain(), evaluation.tune(bootstrap=10), evaluation.audit()]
    for answer in [*answers, detmap.diff(evaluation, other, bootstrap=10)]:
        assert len(answer.to_frame()) and answer._repr_html_().startswith("<div")
        assert " object at 0x" not in repr(answer)
        if not isinstance(answer, detmap.Audit):
            ax = Figure().subplots()
            assert answer.plot(ax=ax) is ax and ax.has_data()


def test_without_shapes_only_counts_are_given(warehouse):
    evaluator = detmap.Evaluator(box_format="xywh")
    evaluator.update(*zip(*per_image(*warehouse), strict=True))
    evaluation = evaluator.compute()
    whole = detmap.evaluate(*warehouse)
    assert evaluation.outcomes().counts("image") == whole.outcomes().counts("image")
    assert evaluation.threshold().confidence == whole.threshold().confidence
    for method in evaluation.errors, evaluation.audit, evaluation.outcomes().confusion:
        with pytest.raises(InputError, match="keep_shapes=True"):
            method()


def test_the_labels_format_does_not_decide_precision(detr, tmp_path):
    xml, models, options = detr
    [converted] = detmap.convert(xml, out=tmp_path / "gt.json")
    [_, found] = quietly(detmap.convert, xml, models[512], out=tmp_path / "both", **options)
    for files, reading in ((xml, models[512]), options), ((converted, found), {}):
        evaluation = quietly(detmap.evaluate, *files, confidence=0.9, **reading)
        assert round(evaluation.operating_point.pooled.precision, 3) == 0.737
        assert round(quietly(evaluation.threshold, min_precision=0.9).pooled.recall, 3) == 0.744


def test_a_class_is_judged_only_if_it_is_listed_or_labelled():
    found = [box(score=0.05), box(label=2, score=0.9), box(label=3, score=0.9)]
    listed = [{"id": 1, "name": "sofa"}, {"id": 2, "name": "tie"}]
    truth = {"images": [{"id": 1}], "annotations": [box()], "categories": listed}
    for gt, false, left_out in (truth, 1, "1 detection of"), ([box()], 0, "2 detections of"):
        result = quietly(detmap.evaluate, gt, found, confidence=0)
        assert result.operating_point.pooled.fp == false
        assert sum(left_out in line for line in result.deviations) == 1
    nothing = {"images": [{"id": 1}], "annotations": []}
    assert quietly(detmap.evaluate, nothing, found, confidence=0).operating_point.pooled.fp == 3


def test_the_default_confidence_is_good_on_crowded_scores():
    gt = [box(n) for n in range(100)]
    dt = [box(n, score=0.99 + n * 9e-5) for n in range(100)]
    dt += [box(n, 90, score=0.9 + n * 8e-4) for n in range(100)]
    evaluation = quietly(detmap.evaluate, gt, dt)
    assert (evaluation.operating_point.confidence, evaluation.operating_point.f1) == (0.99, 1)
    assert not any("threshold" in warning for warning in evaluation.warnings)


def test_counts_include_what_is_past_the_limit_and_eval_says_so():
    gt = [box(left=60 * n) for n in range(110)]
    dt = [row | {"score": 0.9} for row in gt] + [box(left=-99, score=0.9)] * 55
    with pytest.warns(detmap.DetmapWarning, match="caps recall: for 10 objects"):
        evaluation = detmap.evaluate(gt, [*dt, box(left=-99, score=0.01)])
    assert evaluation.metrics["AR100"] == pytest.approx(100 / 110)
    pooled = quietly(evaluation.threshold).pooled
    assert (pooled.precision, pooled.recall) == (2 / 3, 1)


def test_a_hit_has_its_objects_size_and_attributes():
    gt = [box(n, side=31, occluded=n % 2) for n in range(10)]
    dt = [box(n, side=33, score=0.9) for n in range(5)] + [box(0, 200, side=99, score=0.9)]
    evaluation = quietly(detmap.evaluate, gt, dt)
    rows = evaluation.outcomes().counts("size")
    counts = [(row.value, row.objects, row.tp, row.fp) for row in rows]
    assert counts == [("small", 10, 5, 0), ("medium", 0, 0, 0), ("large", 0, 0, 1)]
    with quietly(evaluation.view) as viewer:
        assert ask(viewer, "overview")["models"][0]["sizes"][0]["recall"] == 0.5
    rows = evaluation.outcomes().counts("occluded")
    counts = [(row.value, row.objects, row.tp, row.fp) for row in rows]
    assert counts == [("0", 5, 3, 0), ("1", 5, 2, 0), (None, 0, 0, 1)]
    with pytest.raises(
        InputError, match=r"no image or object has the attribute 'dark'.*\n.*occluded"
    ):
        evaluation.outcomes().counts("dark")


def test_counts_by_an_images_attribute_are_the_slices():
    evaluation = detmap.evaluate(*WAREHOUSE, attributes=FOLDER / "attributes.csv", slice_by="light")
    figures = "value", "objects", "precision", "recall"
    counts, slices = evaluation.outcomes().counts("light"), evaluation.slices
    assert [[*map(row.get, figures)] for row in counts] == [[*map(s.get, figures)] for s in slices]


def test_a_confusion_is_counted_and_shown_with_one_partner():
    """The dog overlaps the found cat more, but is counted against the missed bird."""
    gt = [box(label="cat"), box(left=8, label="bird"), box(left=500, label="dog")]
    dt = [box(label="cat", score=0.9), box(left=1, label="dog", score=0.8)]
    evaluation = quietly(detmap.evaluate, gt, dt, confidence=0.5)
    row = evaluation.outcomes().to_frame("detections").iloc[1]
    assert (row["outcome"], row["object"], row["object_class"]) == ("class", 1, "bird")
    assert quietly(evaluation.errors).confusions == [
        {"true": "bird", "predicted": "dog", "count": 1}
    ]
    with quietly(evaluation.view) as viewer:
        [shown] = ask(viewer, "selection.csv", show="boxes", true="bird", predicted="dog")
    assert (shown["detection"], shown["object"]) == ("1", "1")


def test_the_report_and_the_viewer_draw_the_same_classes(detr, tmp_path):
    truth, models, options = detr
    evaluation = quietly(detmap.evaluate, truth, models[256], **options)
    with quietly(evaluation.view) as viewer:
        *names, _ = ask(viewer, "overview")["matrix"]["names"]
    quietly(evaluation.report, page := tmp_path / "report.html", bootstrap=0)
    drawn = json.dumps([*names, "background"])
    assert len(names) == 12 and f'"names": {drawn}' in page.read_text(encoding="utf-8")


FUNCTIONS = {"eval": "evaluate", "errors": "find_errors"} | {
    name: name for name in ("threshold", "diff", "tune", "report", "view")
}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_each_shared_option_is_a_flag_and_a_keyword(command):
    flags = {option.name for option in cli.get_command(None, command).params}
    assert ScoringOptions.__annotations__.keys() <= flags
    function = getattr(detmap, FUNCTIONS[command])
    required = {"out": "unused"} if "out" in inspect.signature(function).parameters else {}
    models = ["missing.json"] * (1 + (command == "diff"))
    with pytest.raises(InputError, match=r"missing\.json"):
        function(
            "missing.json", *models, **required, **dict.fromkeys(ScoringOptions.__annotations__)
        )


def test_rules_act_alike_as_flags_and_as_keywords():
    keywords = {"ignore": "height < 40", "subset": "wide: width > 60", "rule": "main_subset=wide"}
    flags = [f"--{name}={value}" for name, value in keywords.items()]
    plain = detmap.threshold(*WAREHOUSE).pooled
    choice = detmap.threshold(*WAREHOUSE, **keywords)
    assert json.loads(run("threshold", *WAREHOUSE, *flags, "--json").stdout) == choice.to_dict()
    assert choice.pooled.tp + choice.pooled.fn < plain.tp + plain.fn
    assert detmap.find_errors(*WAREHOUSE, **keywords).operating_point.pooled.tp == choice.pooled.tp


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["threshold", *WAREHOUSE, "--metrics", "MR"], "MR would not be shown"),
        (["errors", *WAREHOUSE, "--metrics", "oLRP"], "oLRP would not be shown"),
        (["threshold", *WAREHOUSE, "--subset", "tall: height > 50"], "main_subset=tall"),
        (["errors", *WAREHOUSE, "--subset", "tall: height > 50"], "main_subset=tall"),
        (["eval", *WAREHOUSE, "--split", "val"], "--split"),
        (["rank", *WAREHOUSE, RETRAINED, "--metric", "AP", "--metric", "AP50"], "one value"),
        (["eval", *WAREHOUSE, "--confidence", 0.1, "--confidence=0.2"], "one value"),
    ],
)
def test_an_option_that_cannot_act_is_refused(words, message):
    outcome = run(*words)
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_a_hierarchy_acts_under_any_protocol(save):
    animal = {"LabelName": "animal", "Subcategory": [{"LabelName": "cat"}]}
    tree = save("tree.json", {"LabelName": "root", "Subcategory": [animal]})
    gt = [box(label="cat"), box(left=99, label="animal")]
    dt = [row | {"score": 0.05} for row in (*gt, box(label="animal"))]
    assert quietly(detmap.evaluate, gt, dt, hierarchy=tree).operating_point.pooled.tp == 3
    with pytest.raises(InputError, match="hierarchy"):
        detmap.evaluate(gt[1:], dt, hierarchy=tree)


def test_advice_names_only_what_the_caller_can_use(warehouse, save):
    truth, results = warehouse
    part = save("part.json", [row for row in results if row["image_id"] <= 25])
    assert "--only-detected-images" in run("eval", WAREHOUSE[0], part).stderr
    said = run("diff", *WAREHOUSE, part, "--bootstrap", 10).stderr
    assert "has detections for only" in said and "--only-detected-images" not in said
    [warning] = quietly(detmap.evaluate, truth, part).warnings
    assert "only_detected_images=True" in warning and "--" not in warning
