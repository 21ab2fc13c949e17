import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import average_precision
from scenes import SCORES

import detmap

INTERPOLATIONS = ["trapezoid", "trapezoid-cut", "coco", "continuous", "11-point"]


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [("trapezoid", [0.6672, 0.6225]), ("trapezoid-cut", [0.555, 0.495])],
)
def test_worked_example(interpolation, expected):
    classes = ["1", "1", "1", "2", "2"]
    scores = detmap.ap_per_class(
        [1, 0, 1, 1, 0], [1] * 5, classes, classes, interpolation=interpolation
    )
    assert scores.ap[:, 0].round(4).tolist() == expected
    assert scores.unique_classes.tolist() == ["1", "2"]
    assert len(scores) == 12


@st.composite
def flags(draw):
    rows = draw(
        st.lists(
            st.tuples(st.integers(0, 3), SCORES.map(lambda score: round(score, 6))), max_size=40
        )
    )
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    tp = rng.random((len(rows), draw(st.sampled_from([1, 3, 66])))) < draw(
        st.sampled_from([0.3, 0.9])
    )
    classes, conf = np.array([row[0] for row in rows], int), np.array([row[1] for row in rows])
    counts = [
        tp[classes == label].sum(0).max() + draw(st.sampled_from([0, 0, 1, 7]))
        for label in range(3)
    ]
    return tp, conf, classes, np.repeat(np.arange(3), counts)


@given(flags(), st.sampled_from(INTERPOLATIONS))
def test_every_output_against_the_oracle(inputs, interpolation):
    tp, conf, classes, targets = inputs
    scores = detmap.ap_per_class(*inputs, interpolation=interpolation)
    assert scores.unique_classes.tolist() == sorted(set(targets))
    x = np.linspace(0, 1, 1000)
    for row, label in enumerate(scores.unique_classes):
        mine = sorted(np.flatnonzero(classes == label), key=lambda place: -conf[place])
        objects = (targets == label).sum()
        expected = [average_precision(column, objects, interpolation) for column in tp[mine].T]
        np.testing.assert_allclose(scores.ap[row], expected, rtol=0, atol=1e-12)
        if not mine:
            assert not (
                scores.p_curve[row].any()
                or scores.r_curve[row].any()
                or scores.prec_values[row].any()
            )
            continue
        found = tp[mine, 0].cumsum()
        recall, precision = found / objects, found / np.arange(1, len(mine) + 1)
        for curve, values, above in (scores.r_curve, recall, 0), (scores.p_curve, precision, 1):
            np.testing.assert_allclose(
                curve[row], np.interp(-x, -conf[mine], values, left=above), rtol=0, atol=1e-12
            )
        ap, envelope, recalls = detmap.compute_ap(recall, precision, interpolation=interpolation)
        assert ap == pytest.approx(expected[0], abs=1e-12)
        if interpolation.startswith("trapezoid"):
            np.testing.assert_allclose(
                scores.prec_values[row], np.interp(x, recalls, envelope), rtol=0, atol=1e-12
            )


def test_operating_point_lies_between_the_hits_and_the_clutter():
    conf = np.r_[np.linspace(0.9, 0.6, 50), np.linspace(0.59, 0.01, 300)]
    scores = detmap.ap_per_class(conf >= 0.6, conf, np.zeros(350), np.zeros(50))
    smoothed = [np.pad(scores.f1_curve[0], 50, "edge")[at : at + 101].mean() for at in range(1000)]
    best = int(np.argmax(smoothed))
    assert scores.confidence == best / 999 == pytest.approx(0.6, abs=0.03)
    assert scores.tp[0] == (conf[:50] >= scores.confidence).sum().round() + round(
        scores.r[0] * 50 % 1
    )
    assert scores.f1[0] == scores.f1_curve[0, best]
    assert scores.unique_classes.dtype.kind == "i"


def test_takes_the_call_that_ultralytics_makes():
    call = {"plot": False, "save_dir": ".", "names": {0: "a"}, "on_plot": None, "prefix": "Box"}
    assert detmap.ap_per_class([[True]], [0.5], [0.0], [0.0], **call).ap[0, 0] == pytest.approx(
        0.995
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 1], [0, 0], [0]), "tp holds 2"),
        (([1], [np.nan], [0], [0]), r"conf\[0\] is nan"),
        (([1], [1, 1], [0], [0]), "conf has shape"),
        (([1], [1], ["0"], [0]), "both as numbers or both as strings"),
        (([1, 1], [1, 1], [0, 0], [0]), "more true positives than objects"),
    ],
)
def test_bad_flags_are_refused(arguments, message):
    with pytest.raises(detmap.InputError, match=message):
        detmap.ap_per_class(*arguments)


def test_scores_past_one_are_warned_of():
    with pytest.warns(detmap.DetmapWarning, match="cover only 0 to 1"):
        detmap.ap_per_class([1], [95], [0], [0])
