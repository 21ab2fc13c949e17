"""`rank`, the gate by class and slice, and the summaries to paste."""

import gc
import json
import os
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import yaml
from common import ROOT, WAREHOUSE, run
from markdown_it import MarkdownIt
from oracle import quietly

import detmap
from detmap import InputError
from detmap.analysis.rank.runs import Runs
from detmap.schemas import DOCUMENTS

GT, DT = WAREHOUSE
RETRAINED = GT.with_name("retrained.json")
ATTRIBUTES = GT.with_name("attributes.csv")
QUICK = "--bootstrap", 200
pytestmark = pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")


def retrained():
    return json.loads(RETRAINED.read_text())


def test_a_better_whole_does_not_hide_a_dead_class(warehouse, save):
    truth, _ = warehouse
    ids = {own["name"]: own["id"] for own in truth["categories"]}
    perfect = [row | {"score": 0.02 + at / 200} for at, row in enumerate(truth["annotations"])]
    dead = save("dead.json", [row for row in perfect if row["category_id"] != ids["crate"]])
    words = "diff", GT, DT, dead, *QUICK, "--fail-on-regression"
    outcome = run(*words)
    assert outcome.exit_code == 1 and "in the class crate" in outcome.stderr
    assert outcome.stdout.startswith("B is better") and "worse in the class crate" in outcome.stdout
    [found] = json.loads(run(*words, "--json").stdout)["regressions"]
    assert (found["where"], found["name"], found["b"]) == ("class", "crate", 0)
    assert run(*words, "--markdown").stdout.startswith("**Failed: AP fell")
    assert run(*words, "--whole-only").exit_code == run(*words, "--tolerance", 0.9).exit_code == 0


def test_a_slice_and_each_metric_are_checked(warehouse, save):
    truth, results = warehouse
    table = save(
        "a.csv",
        "image_id,light\n" + "".join(f"{n},{'dim' * (n < 12) or 'day'}\n" for n in range(1, 41)),
    )
    perfect = [row | {"score": 0.02 + at / 200} for at, row in enumerate(truth["annotations"])]
    blind = [row for row in perfect if row["image_id"] >= 12]
    difference = detmap.diff(
        truth, results, blind, metric=["AP", "R@P0.9"], attributes=table, bootstrap=200
    )
    named = [(own.metric, own.name) for own in difference.regressions() if own.where == "slice"]
    assert named == [("AP", "light=dim"), ("recall@P0.9", "light=dim")]
    alone = detmap.diff(truth, results, blind, image_ids=range(12, 41), bootstrap=200)
    assert [difference.slices[0][key] for key in ("a", "b", "interval")] == [
        alone.a,
        alone.b,
        alone.interval,
    ]
    loose = [row | {"bbox": [*row["bbox"][:3], 0.7 * row["bbox"][3]]} for row in perfect]
    words = (
        "diff",
        GT,
        DT,
        save("loose.json", loose),
        *QUICK,
        "--fail-on-regression",
        "--metric",
        "AP50",
    )
    assert [run(*words).exit_code, run(*words, "--metric", "AP75").exit_code] == [0, 1]


def test_fail_under_names_a_class_or_a_slice():
    result = detmap.evaluate(GT, DT, attributes=ATTRIBUTES)
    crate = next(row for row in result.per_class if row.name == "crate")
    tight = detmap.evaluate(GT, DT, classes="crate").metrics["AP75"]
    row = result.slices[0]
    figures = {
        "AP:crate": crate.AP,
        "recall: Crate": crate.recall,
        "ap75:crate": tight,
        f"AP50:{row.attribute}={row.value}": row.AP50,
    }
    for name, value in figures.items():
        for step, code in (-1e-6, 0), (1e-6, 1):
            words = "--attributes", ATTRIBUTES, "--fail-under", f"{name}={value + step}"
            assert run("eval", GT, DT, *words).exit_code == code, name
    assert "not one class or slice" in run("eval", GT, DT, "--fail-under", "AP:crat=0.1").stderr


def test_runs_in_every_form_give_one_table(warehouse, save, tmp_path):
    truth, results = warehouse
    runs = {
        "epoch9.json": results[::3],
        "epoch10.json": retrained(),
        "epoch11.json": retrained()[1:],
    }
    paths = [save(f"runs/{name}", rows) for name, rows in runs.items()]
    board = detmap.rank(GT, *paths, bootstrap=200)
    assert [(row.order, row.tied_with_best) for row in board.models] == [
        (1, True),
        (2, True),
        (0, False),
    ]
    assert sum(row.chance_of_best for row in board.models) == pytest.approx(1)
    alone = detmap.evaluate(GT, paths[1], bootstrap=200)
    assert board.models[0].value == alone.metrics["AP"]
    assert board.models[0].interval == pytest.approx(alone.intervals["AP"])
    saved = [tmp_path / f"{at}.npz" for at in range(3)]
    evaluations = [
        detmap.evaluate(GT, p, save_matches=s) for p, s in zip(paths, saved, strict=True)
    ]
    for given, labels in (
        ([GT, tmp_path / "runs/*.json"], None),
        ([GT, paths], None),
        ([dict(zip(runs, evaluations, strict=True))], None),
        (evaluations, None),
        (saved, list(runs)),
        ([truth, *runs.values()], list(runs)),
    ):
        assert detmap.rank(*given, labels=labels, bootstrap=200).models == board.models
    outcome = run("rank", GT, *paths, *QUICK, "--json", "--plots", tmp_path)
    assert json.loads(outcome.stdout)["models"] == board.models and (tmp_path / "runs.png").exists()
    assert board.plot().lines[0].get_ydata().tolist() == [own.metrics["AP"] for own in evaluations]
    assert "Chance could explain its lead over epoch11.json" in str(board)
    with pytest.raises(InputError, match="no file matches"):
        detmap.rank(GT, tmp_path / "nothing*")


@pytest.mark.parametrize("metric", ["AP", "MR", "MAE", "recall@P0.9"])
def test_two_runs_are_told_apart_just_when_diff_does(metric, warehouse):
    truth, results = warehouse
    for other in retrained(), results[::2], results[1:], [*results, results[0] | {"image_id": 99}]:
        sides = truth["annotations"], results, other
        difference = detmap.diff(*sides, metric=metric, bootstrap=100)
        best, second = detmap.rank(*sides, metric=metric, bootstrap=100).models
        assert second.tied_with_best == (difference.verdict not in ("better", "worse"))
        assert second.tied_with_best or (best.order == 1) == (difference.verdict == "better")


def test_only_one_runs_boxes_are_held(monkeypatch):
    held = []
    note = Runs.note

    def noting(self, name, evaluation, resampled):
        gc.collect()
        assert not any(boxes() is not None for boxes in held)
        held.append(weakref.ref(evaluation.basis.loaded.detections))
        note(self, name, evaluation, resampled)

    monkeypatch.setattr(Runs, "note", noting)
    detmap.rank(GT, DT, RETRAINED, DT, bootstrap=20)
    assert len(held) == 3


def test_several_data_sets(save, tmp_path):
    for path in GT, DT, RETRAINED:
        shutil.copy(path, tmp_path)
    runs = {"old": "dt.json", "new": "retrained.json"}
    sets = {
        "dock": {"gt": "gt.json", "runs": runs | {"partial": "retrained.json", "lost": "no.json"}},
        2012: {"gt": "gt.json", "protocol": "voc", "options": {"classes": ["crate"]}, "runs": runs},
    }
    path = save("sets.yaml", yaml.safe_dump({"data_sets": sets}, sort_keys=False))
    board = detmap.rank(path, bootstrap=200)
    rows = {row.name: row for row in board.models}
    figures = [
        detmap.evaluate(GT, DT, **own).metrics["AP"]
        for own in ({}, {"protocol": "voc", "classes": "crate"})
    ]
    assert list(rows["old"].data_sets.values()) == figures
    assert rows["old"].value == pytest.approx(np.mean(figures))
    assert list(rows) == ["new", "old", "partial", "lost"]
    assert (rows["partial"].value, rows["partial"].data_sets["2012"]) == (None, None)
    assert "missing" in str(board) and any(
        "no.json does not exist" in own for own in board.warnings
    )
    assert list(board.to_frame())[-2:] == ["on dock", "on 2012"]
    DOCUMENTS["rank"].model_validate_json(run("rank", path, *QUICK, "--json").stdout)
    wrong = save(
        "wrong.yaml", "data_sets:\n  a: {gt: gt.json, runs: {x: dt.json}, options: {clases: 1}}"
    )
    assert "data_sets.a.options.clases" in run("rank", wrong).stderr


NAMES = [
    "a|b",
    "*bold* _x_ `c`",
    "<img src=x> [l](u) &amp;",
    "@team #12 http://x.y|z",
    r"\\ \input{x} 5% $x^2$ ~",
]


def test_names_stay_text_in_markdown_and_latex(warehouse, save):
    truth, _ = warehouse
    for category, name in zip(truth["categories"], NAMES, strict=True):
        category["name"] = name
    gt = save("gt.json", truth)
    commands = ["eval", gt, DT], ["rank", gt, *[DT] * 5, *QUICK, "--labels", *NAMES]
    for words in *commands, ["diff", gt, DT, save("none.json", []), *QUICK]:
        blocks = (
            MarkdownIt("commonmark")
            .enable(["table", "strikethrough"])
            .parse(run(*words, "--markdown").stdout)
        )
        inlines = [block.children for block in blocks if block.type == "inline"]
        assert {token.type for own in inlines[1:] for token in own} <= {"text", "code_inline"}
        cells = {"".join(token.content for token in own) for own in inlines}
        assert len(cells & {*NAMES}) >= 4  # diff cannot judge the rarest class
    for words in commands:
        latex = run(*words, "--latex").stdout
        assert (
            r"\textbackslash{}\textbackslash{} \textbackslash{}input\{x\} 5\% \$x\textasciicircum{}2\$"
            in latex
        )
        assert latex.count(r"\begin{tabular}") == latex.count(r"\end{tabular}") > 0
    assert "only one of" in run("eval", gt, DT, "--json", "--latex").stderr


def test_the_report_leads_with_the_table_from_three_models_up(tmp_path):
    out = tmp_path / "report.html"
    for models in [DT, RETRAINED], [DT, RETRAINED, DT]:
        quietly(detmap.report, GT, *models, out=out, bootstrap=50)
        page = out.read_text(encoding="utf-8")
        assert (0 < page.find('<section id="ranking">') < page.find('<section id="findings">')) == (
            len(models) > 2
        )
    assert detmap.rank(GT, *models, bootstrap=50)._sentence() in page


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("bash"), reason="the step is a line of bash")
def test_the_recipe_for_github_actions(warehouse, save, tmp_path):
    recipe = yaml.safe_load((ROOT / "docs/examples/gate.yml").read_text())
    step = recipe["jobs"]["gate"]["steps"][-1]["run"].replace("detmap", '"$PYTHON" -m detmap', 1)
    truth, results = warehouse
    save("gt.json", truth)
    save("released.json", results)
    for found, code, verdict in (results, 0, "**Passed"), (results[::2], 1, "**Failed"):
        save("new.json", found)
        summary = save("summary.md", "")
        variables = os.environ | {"GITHUB_STEP_SUMMARY": str(summary), "PYTHON": sys.executable}
        assert (
            subprocess.run(["bash", "-e", "-c", step], cwd=tmp_path, env=variables).returncode
            == code
        )
        assert summary.read_text().startswith(verdict)
