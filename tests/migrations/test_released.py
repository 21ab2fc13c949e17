"""What a release offered, and what users stored with it, keeps working."""

import gzip
import inspect
import itertools
import pickle
import re
import runpy

import pytest
import surface
from common import ROOT, WAREHOUSE
from oracle import quietly

import detmap

RELEASED = ROOT / "fixtures/released"
MAKER = runpy.run_path(str(ROOT / "fixtures/make_pickles.py"))
GT_OPTIONS = {
    "gt_format": "coco",
    "gt_box_format": "xywh",
    "gt_normalized": False,
    "images": None,
    "split": None,
    "image_labels": None,
    "hierarchy": None,
}
INPUT_OPTIONS = GT_OPTIONS | {
    "dt_format": "JSON",
    "box_format": "xywh",
    "normalized": 0,
    "names": None,
    "class_map": "+0",
    "skip_invalid": None,
    "only_detected_images": False,
    "classes": None,
    "image_ids": None,
}

# None means the same for files, and for an evaluation its own.
DEFAULT_IS_NOW_NONE = re.compile(r"\(((from_)?protocol='coco'|metric='AP'|iou=0\.5)\)")
# Each with some words of its upgrade step.
BREAKS = {
    "detmap.Result.to_flat_dict(safe_keys)": "Remove `safe_keys`",
    "detmap.Result.to_flat_dict(safe_keys=False)": "Remove `safe_keys`",
}


def stored(*patterns):
    paths = sorted(path for own in patterns for path in RELEASED.glob(f"*/{own}.pkl.gz"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.name}")


def opened(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.long
def test_no_name_parameter_flag_or_json_field_is_lost():
    released = set((RELEASED / "surface.txt").read_text().splitlines())
    if ".torch" not in surface.MODULES:
        released = {line for line in released if not line.startswith("detmap.torch")}
    lost = {line for line in released - surface.surface() if not DEFAULT_IS_NOW_NONE.search(line)}
    assert lost == BREAKS.keys()
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert all(step in changelog for step in BREAKS.values())


def test_no_parameter_has_become_required():
    released = (RELEASED / "surface.txt").read_text().splitlines()
    for name in detmap.__all__:
        if f"detmap.{name}" in released and inspect.isfunction(function := getattr(detmap, name)):
            for own in inspect.signature(function).parameters.values():
                if own.default is own.empty and not own.kind.name.startswith("VAR"):
                    assert f"detmap.{name}({own.name})" in released


def test_the_options_behind_the_double_star_are_still_taken():
    stats = detmap.evaluate(*WAREHOUSE).stats
    assert detmap.evaluate(*WAREHOUSE, **INPUT_OPTIONS).stats == stats
    evaluator = detmap.Evaluator(box_format="xywh", gt=WAREHOUSE[0], **GT_OPTIONS)
    evaluator.update([pred for pred, _ in MAKER["batches"](*WAREHOUSE)])
    assert evaluator.compute().stats == stats


@stored("evaluator*")
def test_a_stored_evaluator_carries_on(path):
    name = path.name.removesuffix(".pkl.gz")
    fresh, pairs = next(rest for own, *rest in MAKER["evaluators"]() if own == name)
    half = len(pairs) // 2
    resumed = opened(path)
    fresh.update(*zip(*pairs[:half], strict=True))
    assert quietly(resumed.compute) == quietly(fresh.compute)

    if name != "evaluator-no-ids":
        resumed.update(*zip(*pairs[:2], strict=True))  # it still knows the images it has seen
        resumed.merge(fresh)
    for evaluator in resumed, fresh:
        evaluator.update(*zip(*pairs[half:], strict=True))
    assert quietly(resumed.compute) == quietly(fresh.compute)
    assert quietly(resumed.compute).metrics["AP"] > 0.1


@pytest.fixture(scope="module")
def results():
    return quietly(dict, itertools.islice(MAKER["results"](), 3))


@stored("*")
def test_every_pickle_opens_and_can_be_pickled_again(path):
    value = opened(path)
    assert type(pickle.loads(pickle.dumps(value))) is type(value)


@stored("result*", "threshold", "explanation", "errors*", "difference", "tuning", "audit")
def test_a_stored_result_is_whole(path):
    result, document = opened(path)
    for own in result, pickle.loads(pickle.dumps(result)):
        assert {key: own.to_dict()[key] for key in document} == document
        assert str(own) == str(result) and own._repr_html_().startswith("<div")
        assert len(own.to_frame())


@stored("result")
def test_a_stored_result_still_gives_curves(path, results):
    curves = (detmap.curves.froc(result) for result in (opened(path)[0], results["result"]))
    assert next(curves).recall.tolist() == next(curves).recall.tolist()


@stored("tables-of-errors*")
def test_a_stored_analysis_gives_the_tables_that_it_gave(path):
    """The earlier releases' fixtures hold the same analyses, but not their tables."""
    name = path.name.removeprefix("tables-of-")
    for analysis, _ in map(opened, RELEASED.glob(f"*/{name}")):
        assert {table: analysis.to_frame(table).to_csv() for table in opened(path)} == opened(path)


@stored("result")
def test_a_stored_result_answers_what_needs_no_shapes(path, results):
    result, _ = opened(path)
    assert result.threshold(min_precision=0.9) == results["result"].threshold(min_precision=0.9)
    with pytest.raises(detmap.InputError, match="Evaluate its files again"):
        result.errors()


def test_saved_matches_and_a_protocol_file_of_fe674c2_open():
    protocol = detmap.get_protocol(str(ROOT / "fixtures/protocol-v1.yaml"))
    with pytest.warns(detmap.DetmapWarning, match="caps recall"):
        fresh = detmap.evaluate(*WAREHOUSE, protocol=protocol)
    with pytest.warns(detmap.DetmapWarning, match="without matching them"):
        merged = detmap.merge(ROOT / "fixtures/matches-v3.npz")
    assert merged.metrics == fresh.metrics and "oLRP" in merged.metrics


@stored("threshold")
def test_a_stored_threshold_still_applies(path, results):
    choices = opened(path)[0], results["threshold"]
    assert len({str(detmap.evaluate(*WAREHOUSE, confidence=choice)) for choice in choices}) == 1


@stored("cocoeval")
def test_a_stored_cocoeval_still_summarises(path):
    evaluation = opened(path)
    evaluation.summarize()
    assert evaluation.stats.tolist() == detmap.evaluate(*WAREHOUSE).stats


def test_a_stored_torch_metric_keeps_its_settings_and_its_batches():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchmetrics")
    with pytest.warns(detmap.DetmapWarning, match="earlier_evaluators"):
        metric = pickle.loads((RELEASED / "fe674c2/torch-metric.pickle").read_bytes())
    assert metric.earlier_evaluators[-1].compute().metrics["AP"] == pytest.approx(1)
    target = {"boxes": torch.tensor([[5.0, 5, 10, 10]]), "labels": torch.tensor([1])}
    found = {"boxes": torch.tensor([[5.0, 5, 10, 6]]), "labels": torch.tensor([2])}
    metric.update([found | {"scores": torch.tensor([0.05])}], [target])
    figures = quietly(metric.compute)
    assert (figures["map"], figures["mar_50"]) == (0.5, 0.5)
