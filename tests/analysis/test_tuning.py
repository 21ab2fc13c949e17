import json

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from scenes import scenes

import detmap
from detmap.data import Detections
from detmap.io.postprocessing import Postprocessing


@pytest.fixture
def doubled(warehouse):
    """Every box comes twice, the second time slightly moved and with a slightly lower score."""
    truth, results = warehouse
    copies = []
    for row in results:
        x, y, w, h = row["bbox"]
        copies.append(row | {"bbox": [x + w / 50, y, w, h], "score": row["score"] * 0.97})
    return truth, results + copies


def settings_file(**settings):
    return {"kind": "settings", "format_version": 1, "settings": settings}


@pytest.mark.parametrize("agnostic", [False, True])
@pytest.mark.parametrize("iou", [0.3, 0.5, 0.75])
def test_nms_equals_torchvisions(iou, agnostic):
    ops, torch = pytest.importorskip("torchvision.ops"), pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 12, (3000, 2))  # whole numbers, so that some IoUs sit on the bound
    boxes = np.hstack([corners, corners + rng.integers(0, 12, (3000, 2))]).astype(float)
    image, label = rng.integers(0, [[20], [3]], (2, 3000), np.int32)
    found = Detections(image, label, boxes, "xyxy", rng.random(3000))
    ours = Postprocessing(iou, agnostic).survivors(found, label, 20).every_record()
    columns = boxes, found.score, image * 3 + label * (not agnostic)
    assert sorted(ours) == sorted(ops.batched_nms(*map(torch.tensor, columns), iou).tolist())


@given(scenes(), st.sampled_from([0.3, 0.5, 0.9]), st.booleans(), st.sampled_from([1, 3, None]))
def test_settings_equal_a_plain_filter(scene, iou, agnostic, limit):
    def overlap(one, other):
        (x, y, w, h), (u, v, s, t) = one["bbox"], other["bbox"]
        shared = max(min(x + w, u + s) - max(x, u), 0) * max(min(y + h, v + t) - max(y, v), 0)
        return shared and shared / (w * h + s * t - shared)

    truth, results = scene
    results = [row | {"bbox": list(map(round, row["bbox"]))} for row in results]
    kept = []
    for row in sorted(results, key=lambda row: -row["score"]):
        earlier = [other for other in kept if other["image_id"] == row["image_id"]]
        rivals = [o for o in earlier if agnostic or o["category_id"] == row["category_id"]]
        if len(earlier) != limit and all(overlap(row, other) <= iou for other in rivals):
            kept.append(row)
    settings = settings_file(nms_iou=iou, agnostic_nms=agnostic, max_per_image=limit)
    applied = quietly(detmap.evaluate, truth, results, settings=settings)
    assert applied.stats == quietly(detmap.evaluate, truth, kept).stats


def test_planted_duplicates_are_removed(warehouse, doubled):
    tuning, sound = detmap.tune(*doubled, bootstrap=100), detmap.evaluate(*warehouse).metrics["AP"]
    assert tuning.verdict == "gain" and 0 < tuning.interval[0] < tuning.gain < tuning.interval[1]
    assert tuning.baseline == quietly(detmap.evaluate, *doubled).metrics["AP"] < sound - 0.05
    assert tuning.tuned > sound - 0.005
    applied = detmap.evaluate(*doubled, settings=tuning)
    [point] = (
        row
        for row in tuning.surface
        if row.items() - tuning.settings.items() == {("value", row.value)}
    )
    assert applied.metrics["AP"] == pytest.approx(point.value, abs=1e-12)
    assert applied.operating_point.pooled == tuning.operating_point.pooled


def test_a_file_that_has_had_nms_has_nothing_to_gain(shared):
    folder = shared / "data/voc07"
    files = folder / "gt.json.gz", folder / "yolov2.json.gz"
    tuning = quietly(detmap.tune, *files, bootstrap=50)
    assert (tuning.verdict, tuning.settings.nms_iou) == ("nothing to gain", None)
    assert any("NMS at an IoU of about 0.45" in warning for warning in tuning.warnings)
    assert tuning.calibration.after.ece < tuning.calibration.before.ece / 3


def test_targets_are_met_or_the_command_fails(doubled, save):
    files = [save(f"{at}.json", side) for at, side in enumerate(doubled)]
    tuning = detmap.tune(*files, min_precision=0.8, bootstrap=50)
    assert (tuning.metric, tuning.met, tuning.verdict) == ("recall", True, "gain")
    assert detmap.evaluate(*files, settings=tuning).operating_point.pooled.precision >= 0.8
    outcome = run("tune", *files, "--min-precision", 0.99, "--min-recall", 0.99, "--bootstrap", 10)
    assert outcome.exit_code == 1 and "NOT MET" in outcome.stdout


def test_a_calibration_keeps_ap_and_makes_scores_chances(warehouse):
    truth, results = warehouse
    timid = [row | {"score": row["score"] ** 5} for row in results]
    tuning = detmap.tune(truth, timid, calibrate=True, bootstrap=20)
    assert tuning.calibration.after.ece < tuning.calibration.before.ece / 2
    settings = settings_file(calibration=tuning.settings.calibration)
    before, after = (detmap.find_errors(truth, timid, settings=own) for own in (None, settings))
    assert after.AP == before.AP and after.calibration.ece < before.calibration.ece / 2


@pytest.mark.long
def test_every_command_applies_the_saved_settings(doubled, save, tmp_path):
    gt, dt = (save(f"{at}.json", side) for at, side in enumerate(doubled))
    saved = tmp_path / "settings.json"
    assert run("tune", gt, dt, "--bootstrap", 20, "-o", saved, "--plots", tmp_path).exit_code == 0
    assert len(list(tmp_path.glob("*.png"))) == 1

    def document(*words):
        return json.loads(run(*words, "--settings", saved, "--json").stdout)

    ap = document("eval", gt, dt)["metrics"]
    assert ap["AP"] > 0.55 and document("errors", gt, dt)["AP"] == pytest.approx(ap["AP50"])
    assert document("diff", gt, dt, dt, "--bootstrap", 10)["b"] == ap["AP"]
    assert document("explain", gt, dt)["start"] == ap["AP"]
    assert document("threshold", gt, dt)["pooled"]["precision"] > 0.7
    assert document("audit", gt, dt)["if_fixed"][0]["AP"] == ap["AP"]
    findings = document("report", gt, dt, "--bootstrap", 0, "-o", tmp_path / "r.html")["findings"]
    assert findings[0] == f"AP is {ap['AP']:.3f}."
    written = document("convert", gt, dt, "-o", tmp_path / "out")
    assert detmap.evaluate(written["gt"], written["dt"]).metrics["AP"] == ap["AP"]


def test_the_first_format_of_settings_still_opens(doubled):
    result = detmap.evaluate(*doubled, settings=ROOT / "fixtures/settings-v1.json")
    saved = json.loads((ROOT / "fixtures/settings-v1.json").read_text())
    assert result.operating_point.pooled == saved["operating_point"]["pooled"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (settings_file(nms_iou=45), "nms_iou"),
        (settings_file(nms=0.5), "nms"),
        (settings_file(calibration=[[0, 1], [1, 0]]), "must rise"),
        (settings_file() | {"format_version": 2}, "2"),
        ("[", "s.json"),
    ],
)
def test_bad_settings_are_refused(save, content, message):
    outcome = run("eval", *WAREHOUSE, "--settings", save("s.json", content))
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_too_little_to_tune_on(warehouse):
    with pytest.raises(detmap.InputError, match="too few"):
        quietly(detmap.tune, *warehouse, image_ids=[1, 2])
    with pytest.raises(detmap.InputError, match="no detections"):
        quietly(detmap.tune, warehouse[0], [])
