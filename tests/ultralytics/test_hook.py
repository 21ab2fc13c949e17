"""What ultralytics printed for the runs in fixtures/frameworks, and the hook in the real package."""

import base64
import hashlib
import importlib.util
import json
import os
import runpy
import subprocess
import sys
import types

import numpy as np
import pytest
from common import ROOT, WAREHOUSE

import detmap

RUNS = ROOT / "fixtures/frameworks"
GOLDEN = json.loads((RUNS / "golden.json").read_text())
GEOMETRIES = {"detect": "bbox", "segment": "segm", "pose": "keypoints", "obb": "obb"}
needs_ultralytics = pytest.mark.skipif(
    not importlib.util.find_spec("ultralytics"), reason="ultralytics is not installed"
)


def matched(task, suffix=""):
    return RUNS / task / f"matched/gt{suffix}.json", RUNS / task / f"matched/dt{suffix}.json"


def own_files(task):
    return RUNS / task / "data.yaml", RUNS / task / "predictions.json"


def in_a_process(code, tmp_path):
    settings = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, *code],
        env=os.environ | settings,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("task", GEOMETRIES)
def test_files_saved_as_matched_give_the_printed_numbers(task):
    printed, files = GOLDEN[task]["printed"], matched(task, "_segm" * (task == "segment"))
    result = detmap.evaluate(*files, protocol="ultralytics", geometry=GEOMETRIES[task])
    assert result.stats == pytest.approx(printed[-4:], abs=1e-9)
    if task != "obb":
        boxes = detmap.evaluate(*matched(task), protocol="ultralytics")
        assert boxes.stats == pytest.approx(printed[:4], abs=1e-9)


@pytest.mark.parametrize("protocol", ["coco", "ultralytics@8.4.36"])
def test_those_files_name_their_protocol(protocol):
    with pytest.warns(detmap.DetmapWarning, match="pass protocol='ultralytics@8.4.190'"):
        detmap.evaluate(*matched("detect"), protocol=protocol)


@pytest.mark.filterwarnings("ignore:.*has no area")
@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_its_own_saved_files_give_its_map_by_its_overlaps(task):
    result = detmap.evaluate(*own_files(task), protocol="ultralytics", geometry=GEOMETRIES[task])
    assert result.metrics["AP"] == pytest.approx(GOLDEN[task]["printed when saving"][-1], abs=1e-9)
    assert not result.deviations


def test_clipped_boxes_get_a_warning_where_it_matched_unclipped_ones():
    with pytest.warns(detmap.DetmapWarning, match="seem to be clipped.*save=True"):
        result = detmap.evaluate(*own_files("detect"), protocol="ultralytics")
    assert result.metrics["AP"] > GOLDEN["detect"]["printed"][-1]
    for protocol in "ultralytics@8.3.167", "coco":
        assert not detmap.evaluate(*own_files("detect"), protocol=protocol).warnings


@pytest.mark.parametrize(
    ("task", "sigmas", "rules"),
    [("segment", None, {"mask_overlap"}), ("pose", [0.2] * 5, {"oks_area", "without_keypoints"})],
)
def test_explain_steps_through_its_overlaps(task, sigmas, rules):
    options = {"geometry": GEOMETRIES[task], "sigmas": sigmas}
    walk = detmap.explain(*own_files(task), **options)
    assert rules <= {step.rule for step in walk.steps if step.changed and step.before != step.after}
    assert any(step.delta for step in walk.steps if step.rule in rules)
    for protocol, ap in ("coco", walk.start), ("ultralytics", walk.end):
        assert detmap.evaluate(*own_files(task), protocol=protocol, **options).metrics["AP"] == ap


def test_seventeen_points_without_visibilities_get_equal_sigmas(save, tmp_path):
    from PIL import Image

    points = np.linspace(0.3, 0.7, 34)
    save("labels/a.txt", " ".join(map(str, [0, 0.5, 0.5, 0.5, 0.5, *points])))
    save("images/.keep", "")
    Image.new("1", (100, 100)).save(tmp_path / "images/a.png")
    gt = save("data.yaml", "val: images\nnames: [person]\nkpt_shape: [17, 2]")
    dt = [
        {"image_id": "a", "category_id": 1, "keypoints": (points * 100 + 2).tolist(), "score": 0.5}
    ]
    walk = detmap.explain(gt, dt, geometry="keypoints")
    [step] = [step for step in walk.steps if step.rule == "sigmas"]
    assert "0.0588" in step.after and step.delta
    oks = np.exp(-8 / (2 / 17) ** 2 / (50 * 50 * 0.53) / 2)
    assert walk.end == pytest.approx(0.995 * (np.linspace(0.5, 0.95, 10) <= oks).mean())


def test_cocos_side_of_explain_never_borrows_its_sigmas():
    with pytest.raises(detmap.InputError, match="sigmas"):
        detmap.explain(
            *own_files("pose"),
            from_protocol="ultralytics",
            to_protocol="coco",
            geometry="keypoints",
        )


@pytest.mark.parametrize("version", ["8.1.47", "9.0.0", "main"])
def test_an_unknown_version_is_left_alone(version, monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics", types.SimpleNamespace(__version__=version))
    with pytest.raises(detmap.DetmapError, match=f"ultralytics {version} is not a version"):
        detmap.ultralytics.install()


@pytest.mark.long
@needs_ultralytics
def test_the_hook_in_the_real_validator(tmp_path):
    output = in_a_process([ROOT / "validation/frameworks/yolo_runs.py", tmp_path, "8"], tmp_path)
    for report in json.loads(output.splitlines()[-1]).values():
        assert report["printed"][-1] > 0.3 and report["plots"]
        assert max(report["hook"], report["as matched"]) < 1e-9
    assert (tmp_path / "pose/hooked/PosePR_curve.png").exists()
    options = {"images": tmp_path / "detect/images", "protocol": "ultralytics", "bootstrap": 0}
    files = (tmp_path / f"detect/hooked/detmap/{side}.json" for side in ("gt", "dt"))
    with pytest.warns(detmap.DetmapWarning, match="cut at a confidence"):  # no score here is low
        detmap.report(*files, out=tmp_path / "report.html", **options)
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


@pytest.mark.long
@needs_ultralytics
def test_a_later_release_is_tried_on_a_sample(tmp_path):
    code = """
import numpy, pytest, ultralytics, detmap
from ultralytics.utils import metrics
own, ultralytics.__version__ = metrics.ap_per_class, "8.5.3"
with pytest.warns(detmap.DetmapWarning, match="newer than detmap knows"):
    detmap.ultralytics.install()
nothing = numpy.zeros((0, 10), bool), *numpy.zeros((3, 0))
assert metrics.ap_per_class is not own
for ours, theirs in zip(metrics.ap_per_class(*nothing)[:-1], own(*nothing)):
    assert numpy.array_equal(ours, theirs)
detmap.ultralytics.uninstall()
metrics.compute_ap = lambda recall, precision: (0.5, precision, recall)
with pytest.raises(detmap.DetmapError, match="a way that detmap does not know"):
    detmap.ultralytics.install()
assert metrics.ap_per_class is own
"""
    in_a_process(["-c", code], tmp_path)


@pytest.mark.long
@needs_ultralytics
def test_a_changed_step_runs_as_it_is(tmp_path):
    output = in_a_process([ROOT / "validation/frameworks/yolo_changes.py"], tmp_path)
    report = json.loads(output.splitlines()[-1])
    assert report.pop("overlaps that it took itself") == 0
    for change, (effect, difference) in report.items():
        assert effect > 1e-4 and difference < 1e-9, change


def test_only_the_files_of_its_wheel_pass_for_released(tmp_path, monkeypatch):
    from detmap.ultralytics import originals

    def is_released(name, written, *, from_source=False):
        text = "def box_iou(): return 1\n"
        path = tmp_path / name / "ultralytics/__init__.py"
        record = tmp_path / name / "ultralytics-8.4.190.dist-info/RECORD"
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        for file in path, record:
            file.parent.mkdir(parents=True)
        record.write_text(f"ultralytics/__init__.py,sha256={digest.decode()},{len(text)}\n")
        if from_source:
            record.with_name("direct_url.json").write_text("{}")
        path.write_bytes(text.replace("1", written).encode())
        monkeypatch.setitem(sys.modules, "ultralytics", types.SimpleNamespace(__file__=str(path)))
        originals._recorded_files.cache_clear()
        return originals.is_released(runpy.run_path(str(path))["box_iou"], "box_iou")

    assert is_released("wheel", "1")
    assert not is_released("edited", "2")
    assert not is_released("fork", "1", from_source=True)
    originals._recorded_files.cache_clear()


def test_sound_files_that_pass_the_border_get_no_warning():
    assert not detmap.evaluate(*WAREHOUSE, protocol="ultralytics").warnings
