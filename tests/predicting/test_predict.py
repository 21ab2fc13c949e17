import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from PIL import Image

import detmap
from detmap import InputError

PHOTOS = ROOT / "fixtures/warehouse/images"


class Replay:
    """Gives the sample's detections for each photo, which it knows by its pixels."""

    def __init__(self, stop_at=None, shift=0):
        truth, results = (json.loads(path.read_text()) for path in WAREHOUSE)
        names = {entry["id"]: entry["name"] for entry in truth["categories"]}
        self.by_name = {}
        for image in truth["images"]:
            rows = [row for row in results if row["image_id"] == image["id"]]
            boxes = np.reshape([row["bbox"] for row in rows], (-1, 4)) + shift
            self.by_name[image["file_name"]] = {
                "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
                "scores": [row["score"] for row in rows],
                "labels": [row["category_id"] + 70 for row in rows],
                "class_name": [names[row["category_id"]] for row in rows],
            }
        self.names = {
            Image.open(PHOTOS / name).convert("RGB").tobytes(): name for name in self.by_name
        }
        self.calls = 0
        self.stop_at = stop_at

    def __call__(self, image):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return self.by_name[self.names[image.tobytes()]]


def predict(model, out, images=PHOTOS, **options):
    return detmap.predict(model, WAREHOUSE[0], images=images, out=out, **options)


def test_a_function_gives_the_files_score_and_every_command_reads_the_file(tmp_path):
    expected = detmap.evaluate(*WAREHOUSE).stats
    assert predict(Replay(), out := tmp_path / "dt.json").stats == pytest.approx(expected)
    assert os.listdir(tmp_path) == ["dt.json"]
    [voc] = quietly(detmap.convert, WAREHOUSE[0], out=tmp_path / "voc", to="voc")
    assert "by file name, 5 of 5 classes by name" in run("eval", voc, out).stdout


def test_a_dict_or_a_list_of_outputs_is_a_run():
    expected = pytest.approx(detmap.evaluate(*WAREHOUSE).stats)
    by_name = Replay().by_name
    assert (
        detmap.evaluate(WAREHOUSE[0], {PHOTOS / name: own for name, own in by_name.items()}).stats
        == expected
    )
    named = [own | {"file_name": name} for name, own in by_name.items()]
    assert detmap.evaluate(WAREHOUSE[0], named).stats == expected
    assert detmap.evaluate(WAREHOUSE[0], iter(named)).stats == expected
    with pytest.raises(InputError, match=r"detections\[0\] does not name its image"):
        detmap.evaluate(WAREHOUSE[0], list(by_name.values()))
    with pytest.raises(InputError, match="is not in the ground truth"):
        detmap.evaluate(WAREHOUSE[0], by_name | {"other.jpg": named[0]})


def test_a_stopped_run_cannot_be_scored_and_resumes_to_the_same_file(tmp_path):
    predict(Replay(), whole := tmp_path / "whole.json")
    with pytest.raises(KeyboardInterrupt):
        predict(Replay(stop_at=21), out := tmp_path / "dt.json")
    journal = tmp_path / "dt.json.unfinished"
    assert not out.exists() and "unfinished run" in run("eval", WAREHOUSE[0], journal).stderr
    journal.write_bytes(journal.read_bytes()[:-9])  # as if it were killed while writing
    predict(model := Replay(), out)
    assert out.read_bytes() == whole.read_bytes() and not journal.exists()
    assert model.calls <= 23  # with one to see that it is the same model


def test_another_model_never_finishes_a_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        predict(Replay(stop_at=21, shift=5), out := tmp_path / "dt.json")
    with pytest.raises(InputError, match="with other options"):
        predict(Replay(), out, image_ids=[1, 2])
    with pytest.warns(detmap.DetmapWarning, match="started afresh"):
        assert predict(Replay(), out).stats == pytest.approx(detmap.evaluate(*WAREHOUSE).stats)


def test_an_unreadable_photo_is_named_and_loses_nothing(tmp_path):
    photos = shutil.copytree(PHOTOS, tmp_path / "images")
    (photos / "dock_030.jpg").write_bytes((PHOTOS / "dock_030.jpg").read_bytes()[:2000])
    with pytest.raises(InputError, match=r"cannot read .*dock_030.jpg: its file is damaged"):
        predict(Replay(), tmp_path / "dt.json", photos)
    shutil.copy(PHOTOS / "dock_030.jpg", photos)
    predict(model := Replay(), tmp_path / "dt.json", photos)
    assert model.calls == 11 + 1


def test_a_photo_is_turned_as_its_labels_mean_it_and_backgrounds_are_run(save, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in "turned", "stored", "background":
        Image.new("RGB", (60, 40)).save(save(f"images/{name}.jpg", b""), exif=exif)
    gt = save(
        "gt.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nturned.jpg,40,60,cat,1,1,30,55\nstored.jpg,60,40,cat,1,1,55,30\n",
    )
    sizes = []

    def model(image):
        sizes.append(image.size)
        return [
            {
                "label": "kitten",
                "score": 0.04,
                "box": {"xmin": 1, "ymin": 1, "xmax": 30, "ymax": 55},
            }
        ]

    out = tmp_path / "dt.json"
    result = quietly(
        detmap.predict, model, gt, images=tmp_path / "images", out=out, class_map={"kitten": "cat"}
    )
    assert sizes == [(40, 60), (60, 40), (40, 60)]
    assert (
        quietly(detmap.evaluate, gt, out).operating_point.pooled.tp
        == result.operating_point.pooled.tp
        == 1
    )


def test_inputs_are_safe_and_remote_code_is_refused(tmp_path):
    photos = shutil.copytree(PHOTOS, tmp_path / "images")
    with pytest.raises(InputError, match="one of the inputs"):
        predict(Replay(), photos / "dock_001.jpg", photos)
    words = "predict", "some/model", WAREHOUSE[0], "--images", PHOTOS, "-o", tmp_path / "dt.json"
    assert (
        "never runs a model's own code" in run(*words, "--option", "trust_remote_code=True").stderr
    )


NEEDS = {
    "detect segment pose obb": ["ultralytics", "torchvision"],
    "onnx": ["ultralytics", "onnx", "onnxruntime"],
    "tiled": ["ultralytics", "sahi"],
    "supervision vlm": ["supervision"],
    "torchvision": ["torchvision"],
}


@pytest.mark.long
@pytest.mark.parametrize("checks", NEEDS)
def test_the_real_libraries_give_what_converting_by_hand_does(checks, tmp_path):
    if not all(map(find_spec, NEEDS[checks])):
        pytest.skip(f"it needs {NEEDS[checks]}")
    script = ROOT / "validation/frameworks/predict_runs.py"
    offline = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path),
    }
    command = [sys.executable, script, tmp_path, *checks.split()]
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(": the same") == len(checks.split())
