"""Options are checked, rows are typed, documents fit their schemas, and the seams take additions."""

import inspect
import json
import sys
import types
from dataclasses import fields

import numpy as np
import pytest
import surface
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from pydantic import ValidationError

import detmap
from detmap import InputError
from detmap.geometry.spec import GEOMETRIES
from detmap.io import formats
from detmap.io.options import InputKeywords, InputOptions
from detmap.protocols import benchmarks, kinds
from detmap.schemas import DOCUMENTS


@pytest.mark.parametrize(
    "option",
    [
        {"normalized": "false"},
        {"gt_normalized": "no"},
        {"skip_invalid": 2},
        {"only_detected_images": [True]},
        {"images": 3},
        {"split": ["val"]},
        {"hierarchy": 1},
        {"names": 7},
        {"class_map": 1.5},
        {"dt_format": "cvat"},
        {"box_format": "ltrb"},
        {"image_labels": 3},
    ],
)
def test_an_option_of_the_wrong_kind_is_refused(option):
    with pytest.raises(InputError, match=next(iter(option)).replace("_", ".")):
        detmap.evaluate(*WAREHOUSE, **option)


def test_a_misspelt_option_gets_the_list():
    with pytest.raises(TypeError, match=r"'normalised'.*normalized"):
        detmap.evaluate(*WAREHOUSE, normalised=True)


def test_the_typed_keywords_are_the_options():
    options = {field.name for field in fields(InputOptions)} - {"protocol", "offered"}
    assert options == InputKeywords.__annotations__.keys()


@pytest.mark.parametrize("kind", [np.array, set, iter, tuple])
def test_classes_and_images_as_any_collection(kind):
    expected = detmap.evaluate(*WAREHOUSE, classes=[1, 2], image_ids=[3, 4])
    assert detmap.evaluate(*WAREHOUSE, classes=kind([1, 2]), image_ids=kind([3, 4])) == expected


@pytest.mark.parametrize("entry", ["evaluate", "threshold", "explain", "find_errors"])
def test_to_dict_gives_a_copy(entry):
    def empty(value):
        if isinstance(value, dict | list):
            list(map(empty, list(value.values() if isinstance(value, dict) else value)))
            value.clear()

    answer = getattr(detmap, entry)(*WAREHOUSE)
    before = json.dumps(answer.to_dict())
    empty(answer.to_dict())
    assert json.dumps(answer.to_dict()) == before


@pytest.mark.long
def test_real_output_fits_the_schemas():
    documents = list(surface.documents())
    with_json = detmap.cli.cli.commands.keys() - {"view"}
    assert DOCUMENTS["predict"] is DOCUMENTS["eval"]  # it needs a model, so is not run here
    assert {"predict", *(command for command, _ in documents)} == DOCUMENTS.keys() == with_json
    for command, document in documents:
        DOCUMENTS[command].model_validate_json(json.dumps(document))
        assert DOCUMENTS[command].model_json_schema()["required"]


@pytest.mark.parametrize("change", [{"AP": "high"}, {"surprise": 1}])
def test_the_schemas_look_inside_rows(change):
    document = detmap.evaluate(*WAREHOUSE).to_dict()
    document["per_class"][0].update(change)
    with pytest.raises(ValidationError):
        DOCUMENTS["eval"].model_validate_json(json.dumps(document))


@pytest.mark.long
def test_a_type_checker_knows_rows_options_and_names(save, tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    script = """import detmap
delta: float = detmap.diff("gt", "a", "b").per_class[0].delta
cost: float = detmap.find_errors("gt", "dt", classes=[1]).errors[0].cost
hits: int = detmap.threshold("gt", "dt").pooled.tp
detmap.diff("gt", "a", "b").per_class[0].delat
detmap.evaluate("gt", "dt", normalized="false")
detmap.evaluate("gt", "dt", normalised=True)
detmap.evalute
"""
    monkeypatch.chdir(ROOT)
    said = mypy.run([str(save("use.py", script)), "--no-error-summary"])[0]
    wrong = {
        line.split(":")[1] for line in said.splitlines() if "use.py" in line and "error" in line
    }
    assert wrong == {"5", "6", "7", "8"}


@pytest.mark.parametrize("module", [detmap, detmap.curves, detmap.plots, detmap.dask])
def test_each_public_function_explains_its_parameters(module):
    for function in filter(inspect.isfunction, (getattr(module, name) for name in module.__all__)):
        described, _, rest = function.__doc__.partition("Returns\n")
        assert "Examples\n" in rest and ">>> " in rest, function
        for name in inspect.signature(function).parameters:
            assert name in described.partition("Parameters\n")[2], (function, name)


def test_the_tree_stays_small_and_each_package_is_described():
    root, internals = ROOT / "detmap", (ROOT / "docs/internals.md").read_text()
    assert len(list(root.glob("*.py"))) <= 10
    for package in (path.parent for path in root.glob("*/**/__init__.py")):
        assert f"`{package.relative_to(root).as_posix()}/`" in internals
        assert len(list(package.glob("*.py"))) <= 22 or package.name == "kernels"


def example(name, monkeypatch):
    """Install the module that CONTRIBUTING.md gives as an example."""
    text = (ROOT / "CONTRIBUTING.md").read_text()
    code = text.partition(f"# {name.replace('.', '/')}.py\n")[2].partition("```")[0]
    monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
    exec(code, vars(module))
    return module


def test_a_new_format_is_a_module_and_a_line(save, monkeypatch):
    example("detmap.io.formats.boxlist", monkeypatch)
    monkeypatch.setattr(
        "detmap.io.read.FORMATS", [formats.Format("boxlist", "json"), *formats.FORMATS]
    )
    gt = save("gt.json", {"boxlist": [[1, "cat", 0, 0, 9, 9]]})
    dt = [{"image_id": 1, "category_id": "cat", "bbox": [0, 0, 9, 9], "score": 1}]
    assert detmap.evaluate(gt, dt).metrics["AP"] == pytest.approx(1)


def test_a_new_metric_is_a_module_and_a_line(warehouse, monkeypatch):
    example("detmap.scoring.silent", monkeypatch)
    kind = kinds.Kind("silent", higher_is_better=False)
    monkeypatch.setitem(kinds.EXTRA_METRICS, "silent", kind)
    truth, results = warehouse
    found = [row for row in results if row["image_id"] % 4]
    result = quietly(detmap.evaluate, truth, found, metrics="silent", confidence=0)
    assert result.metrics["silent"] == 1 - len({row["image_id"] for row in found}) / 40
    change = quietly(detmap.diff, truth, results, found, metric="silent", bootstrap=50)
    assert change.verdict == "worse"
    outcome = run("eval", *WAREHOUSE, "--metrics", "silent", "--fail-under", "silent=0.99")
    assert outcome.exit_code == 1 and "silent" in outcome.stdout


def test_a_new_protocol_is_a_value_and_two_lines(monkeypatch):
    docks = example("detmap.protocols.docks", monkeypatch).DOCKS
    monkeypatch.setitem(benchmarks.BY_NAME, "docks", docks)
    monkeypatch.setattr("detmap.protocols.standard.BENCHMARKS", ["docks"])
    result = json.loads(run("eval", *WAREHOUSE, "--protocol", "docks", "--json").stdout)
    by_hand = detmap.evaluate(*WAREHOUSE, iou=0.5, ignore="height < 40")
    assert (result["metrics"], result["deviations"]) == (by_hand.metrics, [])


def test_a_new_geometry_is_a_module_and_a_line(save, monkeypatch):
    example("detmap.io.shapes.spans", monkeypatch)
    monkeypatch.setitem(GEOMETRIES, "span", "detmap.io.shapes.spans")
    event = {"image_id": 1, "category_id": 1, "span": [10, 20]}
    files = save("gt.json", [event]), save("dt.json", [event | {"span": [10, 17.2], "score": 1}])
    assert detmap.evaluate(*files, geometry="span").metrics["AP"] == pytest.approx(0.5)
    evaluator = detmap.Evaluator(geometry="span", gt=files[0])
    evaluator.update([{"image_id": 1, "spans": [[10, 17.2]], "labels": [1], "scores": [1]}])
    assert evaluator.compute().metrics["AP"] == pytest.approx(0.5)
