import numpy as np
import pytest
from common import WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from oracle import outcomes, pycocotools
from scenes import SCORES
from sklearn import metrics

import detmap
from detmap import curves, plots


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@given(st.lists(st.tuples(st.booleans(), SCORES | st.floats(-1e9, 1e9))), SCORES, SCORES)
def test_against_scikit_learn(rows, one, other):
    labels, scores = map(np.array, zip((True, one), (False, other), *rows, strict=True))
    pr, roc = curves.precision_recall(labels, scores), curves.roc(labels, scores)
    for ours, theirs in zip(
        (pr.precision, pr.recall, pr.thresholds[:-1]),
        metrics.precision_recall_curve(labels, scores),
        strict=True,
    ):
        close(ours, theirs)
    for ours, theirs in zip(
        (roc.fpr, roc.tpr, roc.thresholds),
        metrics.roc_curve(labels, scores, drop_intermediate=False),
        strict=True,
    ):
        close(ours, theirs)
    close(roc.auc, metrics.roc_auc_score(labels, scores))
    close(curves.average_precision(labels, scores), metrics.average_precision_score(labels, scores))


def test_the_worked_example():
    labels = ["positive" if letter == "P" else "negative" for letter in "PNNPPPNPNPPPPNNN"]
    scores = [0.7, 0.3, 0.5, 0.6, 0.55, 0.9, 0.4, 0.2, 0.4, 0.3, 0.7, 0.5, 0.8, 0.2, 0.3, 0.35]
    curve = curves.precision_recall(
        labels, scores, [*np.arange(0.2, 0.7, 0.05), 0.9], positive="positive"
    )
    close(curve.precision, [9 / 16, 4 / 7, 4 / 7, 7 / 11, 7 / 10, 7 / 8, 7 / 8, 1, 1, 1, 1])
    close(curve.recall * 9, [9, 8, 8, 7, 7, 7, 7, 6, 5, 4, 1])
    close(curve.meeting(min_precision=0.8, min_recall=0.6), [0.45, 0.5, 0.55])
    with pytest.raises(detmap.InputError, match="positive="):
        curves.roc(labels, scores)


@pytest.mark.parametrize(("alarms", "precision", "fpr"), [(51, 0.66, 0.0005), (901, 0.099, 0.009)])
def test_the_imbalance_example(alarms, precision, fpr):
    labels = np.arange(100_100) < 100
    scores = np.r_[0, np.ones(99 + alarms), np.zeros(100_000 - alarms)]
    close(curves.precision_recall(labels, scores, [0.5]).precision, precision)
    roc = curves.roc(labels, scores)
    assert roc.fpr[1] == alarms / 100_000 == pytest.approx(fpr, abs=2e-5)
    assert roc.meeting(min_tpr=0.99, max_fpr=0.01).tolist() == [1]


def test_detection_curves(warehouse):
    result, precision = (
        detmap.evaluate(*warehouse),
        pycocotools(*warehouse).eval["precision"][..., 0, -1],
    )
    close(curves.class_curves(result).precision, precision.transpose(2, 0, 1))
    close(curves.ap_by_iou(result).ap, precision.mean(axis=(1, 2)))
    flags = outcomes(warehouse[0]["annotations"], warehouse[1], detmap.get_protocol("coco"), 0.75)
    froc = curves.froc(result, iou=0.75)
    for level, false, recall in zip(froc.thresholds, froc.fp_per_image, froc.recall, strict=True):
        kept = [
            flag for flag, row in zip(flags, warehouse[1], strict=True) if row["score"] >= level
        ]
        assert (false, recall) == (kept.count(False) / 40, kept.count(True) / 195)


def test_plots_name_each_model_as_typed():
    result, name = detmap.evaluate(*WAREHOUSE), r"$\nosuch$ <b>"
    binary = [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]
    for draw, model, targets, figure in [
        (plots.precision_recall, result, {"min_precision": 0.9}, "AP 0.836"),
        (plots.precision_recall, curves.precision_recall(*binary), {"min_recall": 0.5}, "AP 0.833"),
        (plots.roc, curves.roc(*binary), {"max_fpr": 0.1}, "AUC 0.750"),
        (plots.froc, result, {"max_fp_per_image": 1}, "AP 0.836"),
        (plots.by_confidence, result, {}, "F1 0.856 at confidence 0.42"),
        (plots.ap_by_iou, result, {}, "AP 0.586"),
    ]:
        ax = Figure().subplots()
        assert draw({name: model, "_base": model}, ax, **targets) is ax
        ax.figure.draw_without_rendering()
        legend = [text.get_text().strip("\u200b") for text in ax.get_legend().get_texts()]
        assert {f"{name}: {figure}", f"_base: {figure}"} <= set(legend)
        assert ("target" in legend) == bool(targets)


def test_eval_writes_the_plots(tmp_path):
    assert run("eval", *WAREHOUSE, "--plots", tmp_path / "plots").exit_code == 0
    assert [path.read_bytes()[:4] for path in (tmp_path / "plots").iterdir()] == [b"\x89PNG"] * 4
