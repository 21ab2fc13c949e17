"""Every command and method counts as a plain oracle does, and shows one operating point."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import oracle
import pytest
from common import ROOT, run
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scenes import scenes
from viewing import ask
from writers import Writer, per_image

import detmap

pytestmark = pytest.mark.filterwarnings("ignore::detmap.errors.DetmapWarning")

PROTOCOLS = st.sampled_from(["coco", "voc", "voc07", "ultralytics", "ultralytics@8.3.100"]).map(
    detmap.get_protocol
) | st.builds(
    detmap.get_protocol("coco").replace,
    crowds=st.sampled_from(["region", "ignored", "dropped", "counted"]),
    matcher=st.sampled_from(["greedy", "best-first"]),
    max_detections=st.sampled_from([1, 2, 100]),
)
CONFIDENCES = st.sampled_from([None, 0.0, 0.1, 0.5, 0.75, 1.0])
IOUS = st.sampled_from([0.5, 0.75, 0.3])
LISTS_ITS_CLASSES = {"coco": True, "voc": False, "csv": False, "text": False}
UNKNOWN = 99


class Case(NamedTuple):
    truth: dict
    results: list
    protocol: detmap.Protocol
    confidence: float | None
    iou: float
    label_format: str

    def counts(self, confidence, key, iou=None):
        """By each key: the objects, true positives and false positives. It knows of no limit."""
        annotations = self.truth["annotations"]
        judged = {row["category_id"] for row in annotations}
        if LISTS_ITS_CLASSES[self.label_format]:
            judged |= {row["id"] for row in self.truth["categories"]}
        kept = [r for r in self.results if r["score"] >= confidence and r["category_id"] in judged]
        flags = oracle.outcomes(annotations, kept, self.protocol, iou or self.iou)
        counted = [a for a in annotations if oracle.treatment(a, self.protocol) == "counted"]
        columns = [Counter(map(key, counted))]
        for wanted in True, False:
            columns.append(Counter(key(r) for r, f in zip(kept, flags, strict=True) if f is wanted))
        return {own: tuple(column[own] for column in columns) for own in set().union(*columns)}

    def pooled(self, confidence):
        return self.counts(confidence, lambda _: "all")["all"]

    def best_mean_f1(self):
        return max(map(self.mean_f1, {row["score"] for row in self.results}))

    def mean_f1(self, confidence):
        rows = self.counts(confidence, class_of).values()
        return np.mean([2 * tp / (tp + fp + objects) for objects, tp, fp in rows if objects])

    def written(self, folder):
        """The two files, and the options that read them."""

        def save(name, content):
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
            return path

        writer = Writer(self.truth, self.results, save)
        writer.pictures = lambda _: None
        gt, options = getattr(writer, f"gt_{self.label_format}")()
        if self.label_format != "coco":
            names = {"category_id": class_of, "image_id": file_of}
            found = [row | {key: of(row) for key, of in names.items()} for row in self.results]
        else:
            found = self.results
        self.protocol.save(rules := Path(folder, "rules.json"))
        options = {name: value for name, value in options.items() if value}
        return (gt, save("dt.json", found)), options | {"protocol": rules}


def class_of(row):
    return f"class{row['category_id']}"


def file_of(row):
    return f"photo_{row['image_id']}.jpg"


@st.composite
def cases(draw):
    truth, results = draw(scenes(st.sampled_from([0.1, 0.3, 0.5, 0.55, 0.9, 1.0])))
    label_format = draw(st.sampled_from(list(LISTS_ITS_CLASSES)))
    protocol = draw(PROTOCOLS)
    for row in truth["annotations"] + results:  # whole pixels survive every format
        x, y, w, h = row["bbox"]
        row["bbox"] = [int(x) + 10, int(y) + 10, int(w) + 1, int(h) + 1]
    for row in truth["annotations"]:
        row["area"] = row["bbox"][2] * row["bbox"][3]
        row["iscrowd"] *= label_format == "coco"
        row["difficult"] = int(label_format in ("coco", "voc") and row["id"] % 5 == 0)
    for image in truth["images"]:
        image.update(file_name=file_of({"image_id": image["id"]}), width=1280, height=720)
    for category in truth["categories"]:
        category["name"] = class_of({"category_id": category["id"]})
    results.append(results[0] | {"category_id": UNKNOWN})
    assume(any(oracle.treatment(a, protocol) == "counted" for a in truth["annotations"]))
    labelled = {row["category_id"] for row in truth["annotations"]}
    assume(any(row["category_id"] in labelled for row in results))
    return Case(truth, results, protocol, draw(CONFIDENCES), draw(IOUS), label_format)


def triple(counts):
    return counts["tp"] + counts["fn"], counts["tp"], counts["fp"]


def by_value(rows, name=lambda row: row["value"]):
    return {name(row): triple(row) for row in rows if any(triple(row))}


@given(cases())
def test_every_method_counts_as_the_oracle_does(case):
    with tempfile.TemporaryDirectory() as folder:
        files, options = case.written(folder)
        evaluation = detmap.evaluate(*files, **options, iou=case.iou, confidence=case.confidence)
        every_iou = detmap.evaluate(*files, **options)
    point = evaluation.operating_point
    confidence = point.confidence
    by_class = case.counts(confidence, class_of)
    assert case.confidence in (None, confidence) and triple(point.pooled) == case.pooled(confidence)
    if case.protocol.summary != "ultralytics":
        for row in (row for row in evaluation.per_class if row.objects):
            objects, tp, fp = by_class[row.name]
            assert (row.precision, row.recall) == (
                tp / (tp + fp) if tp + fp else None,
                tp / objects,
            )
        assert point.f1 == pytest.approx(case.mean_f1(confidence))
        assert case.confidence is not None or point.f1 >= case.best_mean_f1() - 0.008

    for outcomes in evaluation.outcomes(), every_iou.outcomes(confidence, case.iou):
        assert by_value(outcomes.counts("class")) == by_class
        images = outcomes.to_frame("images").to_dict("records")
        by_image = by_value(images, lambda row: Path(row["file_name"]).stem)
        assert by_image == case.counts(confidence, lambda row: file_of(row)[:-4])
        assert list(map(triple, outcomes.counts("image"))) == list(map(triple, images))
        sizes = np.array(list(map(triple, outcomes.counts("size"))))
        assert tuple(sizes.sum(axis=0)) == case.pooled(confidence)
        assert_rows_and_matrix_agree(outcomes, by_class)

    errors = evaluation.errors()
    assert errors.operating_point == point
    assert sum(row.deployed for row in errors.errors[:-1]) == point.pooled.fp
    choice = evaluation.threshold()
    for own in choice.neighbours:
        assert triple(own) == case.pooled(own.confidence)
    assert triple(choice.pooled) == case.pooled(choice.confidence)
    if case.confidence is None and case.protocol.summary != "ultralytics":
        assert choice.confidence == confidence


def assert_rows_and_matrix_agree(outcomes, by_class):
    found = outcomes.to_frame("detections").query("deployed")
    objects = outcomes.to_frame("objects").query("outcome != 'ignored'")
    hits = found.query("outcome == 'hit'")
    pairs = objects.query("outcome == 'hit'")[["object", "detection"]]
    assert sorted(hits[["object", "detection"]].values.tolist()) == pairs.values.tolist()
    matrix = outcomes.confusion()
    for place, name in enumerate(outcomes.class_names):
        count, tp, fp = by_class.get(name, (0, 0, 0))
        rows = [(own["class"] == name).sum() for own in (objects, hits, found)]
        cells = [matrix[place].sum(), matrix[place, place], matrix[:, place].sum()]
        assert rows == cells == [count, tp, tp + fp]


@settings(max_examples=max(settings().max_examples // 5, 4))
@given(cases())
def test_every_command_counts_as_the_oracle_does(case):
    with tempfile.TemporaryDirectory() as folder:
        (gt, dt), options = case.written(folder)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        flags += ["--iou", case.iou]
        at = [] if case.confidence is None else ["--confidence", case.confidence]

        def printed(*words):
            outcome = run(*words, *flags, "--json")
            assert outcome.exit_code == 0, outcome.stderr
            return json.loads(outcome.stdout)

        saved = Path(folder, "matches.npz")
        point = printed("eval", gt, dt, *at, "--save-matches", saved)["operating_point"]
        expected = case.pooled(point["confidence"])
        assert triple(point["pooled"]) == expected
        assert printed("errors", gt, dt, *at)["operating_point"] == point
        assert json.loads(run("merge", saved, *at, "--json").stdout)["operating_point"] == point
        choice = printed("threshold", gt, dt)
        assert triple(choice["pooled"]) == case.pooled(choice["confidence"])

        (nothing := Path(folder, "nothing.json")).write_text("[]")
        images = printed("diff", gt, dt, nothing, *at, "--bootstrap", 10)["images"]
        by_image = case.counts(point["confidence"], file_of).values()
        assert images["worse"] == sum(tp > fp for _, tp, fp in by_image)
        assert images["better"] == sum(tp < fp for _, tp, fp in by_image)

        printed("report", gt, dt, *at, "--bootstrap", 0, "-o", page := Path(folder, "r.html"))
        slider = slider_of(page)
        assert slider["chosen"] == point["confidence"]
        for level, hits, kept in zip(*map(slider.get, ("confidence", "hits", "kept")), strict=True):
            assert (slider["objects"], hits, kept - hits) == case.pooled(level)

        with detmap.view(gt, dt, **options, iou=case.iou, confidence=case.confidence) as viewer:
            assert triple(ask(viewer, "overview")["totals"][0]) == expected
            [moved] = ask(viewer, "overview", iou=0.6, confidence=0.3)["totals"]
            assert triple(moved) == case._replace(iou=0.6).pooled(0.3)


def slider_of(page):
    text = page.read_text(encoding="utf-8")
    start = re.search(r'"slider": ?', text).end()
    return json.JSONDecoder().raw_decode(text, start)[0]


@given(cases())
def test_an_evaluator_counts_as_the_oracle_does(case):
    case = case._replace(label_format="coco")
    evaluator = detmap.Evaluator(
        protocol=case.protocol, iou=case.iou, gt=case.truth, box_format="xywh"
    )
    evaluator.update([pred for pred, _ in per_image(case.truth, case.results)])
    evaluation = evaluator.compute()
    counts = evaluation.outcomes(case.confidence).counts()
    confidence = (
        evaluation.operating_point.confidence if case.confidence is None else case.confidence
    )
    assert by_value(counts) == case.counts(confidence, class_of)


BENCHMARKS = ROOT / "fixtures/benchmarks"
GOLDEN = json.loads((BENCHMARKS / "golden.json").read_text())


@pytest.mark.parametrize("name", GOLDEN)
def test_under_a_benchmarks_rules_every_method_gives_one_count(name):
    """These rules are held to their own scripts elsewhere."""
    own = GOLDEN[name]
    protocol = detmap.get_protocol(own["protocol"]).replace(**own["rules"])
    evaluation = detmap.evaluate(*(BENCHMARKS / file for file in own["files"]), protocol=protocol)
    point = evaluation.operating_point
    choice = evaluation.threshold()
    assert (choice.confidence, triple(choice.pooled)) == (point.confidence, triple(point.pooled))
    assert evaluation.errors().operating_point == point
    outcomes = evaluation.outcomes()
    assert_rows_and_matrix_agree(outcomes, by_value(outcomes.counts()))


@pytest.mark.parametrize("name", ["voc07", "voc100"])
def test_one_operating_point_on_real_output(name, shared, detr, tmp_path):
    files = [shared / "data/voc07" / own for own in ("gt.json.gz", "yolov2.json.gz")]
    options = {"skip_invalid": True}
    if name == "voc100":
        files, options = [detr[0], detr[1][512]], detr[2]
    evaluation = detmap.evaluate(*files, **options)
    point = evaluation.operating_point
    expected = point.confidence, triple(point.pooled)
    assert name != "voc07" or round(point.confidence, 3) == 0.402

    choice = detmap.threshold(*files, **options)
    assert (choice.confidence, triple(choice.pooled)) == expected
    assert detmap.find_errors(*files, **options).operating_point == point
    findings = " ".join(detmap.report(*files, **options, out=tmp_path / "r.html", bootstrap=0))
    assert f"confidence {point.confidence:.6g}" in findings
    assert slider_of(tmp_path / "r.html")["chosen"] == point.confidence
    with detmap.view(*files, **options) as viewer:
        overview = ask(viewer, "overview")
    assert (overview["totals"][0]["confidence"], triple(overview["totals"][0])) == expected
    shown = [row["precision"] for row in overview["models"][0]["classes"] if triple(row)[0]]
    assert shown == [row.precision for row in evaluation.per_class if row.objects]
    difference = detmap.diff(files[0], [], files[1], **options, bootstrap=10, top=10_000)
    errors = evaluation.outcomes().to_frame("images").set_index("image_id")["errors"]
    assert all(row.b == errors[row.image_id] for row in difference.worse_images)
    assert difference.worse_images
