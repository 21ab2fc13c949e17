"""Each benchmark's protocol gives its script's figures, from either form of file and by any way in."""

import json
import pickle
import subprocess
import sys
import tarfile

import pytest
from common import ROOT, WAREHOUSE, run

import detmap
from detmap import DetmapWarning, InputError

HERE = ROOT / "fixtures/benchmarks"
GOLDEN = json.loads((HERE / "golden.json").read_text())
BENCHMARKS = [name for name, case in GOLDEN.items() if name == case["protocol"]]

pytestmark = pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")


def case(name):
    own = GOLDEN[name]
    protocol = detmap.get_protocol(own["protocol"]).replace(**own["rules"])
    return *(HERE / file for file in own["files"]), protocol


def assert_golden(result, name):
    expected = GOLDEN[name]["metrics"]
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", GOLDEN)
def test_the_scripts_figures(name):
    gt, dt, protocol = case(name)
    assert_golden(detmap.evaluate(gt, dt, protocol=protocol), name)


@pytest.mark.parametrize("name", GOLDEN)
def test_saved_matches_pickles_and_protocol_files(name, tmp_path):
    gt, dt, protocol = case(name)
    protocol.save(saved := tmp_path / "rules.yaml")
    result = detmap.evaluate(gt, dt, protocol=str(saved), save_matches=tmp_path / "all.npz")
    assert_golden(result, name)
    assert_golden(detmap.merge(tmp_path / "all.npz"), name)
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("name", ["citypersons", "oLRP"])
def test_an_evaluator_gives_the_same(name):
    gt, dt, protocol = case(name)
    rows = json.loads(dt.read_text())
    evaluator = detmap.Evaluator(protocol=protocol, gt=gt, box_format="xywh")
    for image in json.loads(gt.read_text())["images"]:
        own = [row for row in rows if row["image_id"] == image["id"]]
        keys = {"boxes": "bbox", "scores": "score", "labels": "category_id"}
        found = {key: [row[field] for row in own] for key, field in keys.items()}
        evaluator.update([found | {"image_id": image["id"]}])
        evaluator = pickle.loads(pickle.dumps(evaluator))
    assert_golden(evaluator.compute(), name)


@pytest.mark.long
@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_analyses_follow(name, tmp_path):
    gt, dt, protocol = case(name)
    result = detmap.evaluate(gt, dt, protocol=protocol, bootstrap=40)
    headline = result.metrics[result.headline]
    low, high = result.intervals[result.headline]
    assert low < headline < high
    difference = detmap.diff(gt, dt, dt, protocol=protocol, bootstrap=10)
    assert (difference.metric, difference.delta) == (result.headline, 0)
    start = detmap.get_protocol("coco")
    explained = detmap.explain(gt, dt, from_protocol=start, to_protocol=protocol)
    assert explained.end == pytest.approx(result.metrics["AP"], abs=1e-12)
    detmap.find_errors(gt, dt, protocol=protocol).to_dict()
    detmap.threshold(gt, dt, protocol=protocol).to_dict()
    detmap.report(gt, dt, out=tmp_path / "a.html", protocol=protocol, bootstrap=10)
    assert result.headline in (tmp_path / "a.html").read_text(encoding="utf-8")


def as_coco(images, names, objects):
    return {
        "images": images,
        "categories": [{"id": key, "name": name} for key, name in names.items()],
        "annotations": [{"id": at} | row for at, row in enumerate(objects, start=1)],
    }


def test_crowdhuman_as_coco_json():
    gt, dt, protocol = case("crowdhuman")
    truth, found = ([json.loads(line) for line in f.read_text().splitlines()] for f in (gt, dt))
    images = [{"id": at, "width": 200, "height": 150} for at in range(len(truth))]
    objects = [
        {"image_id": at, "category_id": 1, "bbox": box["fbox"]}
        | {"iscrowd": int(box["tag"] != "person" or "extra" in box)}
        for at, line in enumerate(truth)
        for box in line["gtboxes"]
    ]
    rows = [
        {"image_id": at, "category_id": 1, "bbox": box["box"], "score": box["score"]}
        for at, line in enumerate(found)
        for box in line["dtboxes"]
    ]
    coco = as_coco(images, {1: "person"}, objects)
    assert_golden(detmap.evaluate(coco, rows, protocol=protocol), "crowdhuman")


def test_visdrone_as_coco_json():
    gt, dt, protocol = case("visdrone")

    def rows_of(folder):
        for path in sorted(folder.iterdir()):
            for line in path.read_text().split():
                *box, score, label, _, _ = map(float, line.split(","))
                yield {"image_id": int(path.stem), "category_id": int(label), "bbox": box}, score

    images = [{"id": int(path.stem), "width": 120, "height": 90} for path in sorted(gt.iterdir())]
    names = {0: "ignored regions", 1: "pedestrian", 4: "car", 10: "motor", 11: "others"}
    coco = as_coco(images, names, [row | {"iscrowd": int(not score)} for row, score in rows_of(gt)])
    found = [row | {"score": score} for row, score in rows_of(dt)]
    assert_golden(detmap.evaluate(coco, found, protocol=protocol), "visdrone")


def test_dota_as_coco_json():
    gt, dt, protocol = case("dota")
    names, stems = ["storage-tank", "baseball-diamond"], sorted(path.stem for path in gt.iterdir())
    objects = [
        {"image_id": at, "category_id": names.index(name), "difficult": int(difficult != "0")}
        | {"segmentation": [list(map(float, corners))]}
        for at, stem in enumerate(stems)
        for *corners, name, difficult in map(
            str.split, (gt / f"{stem}.txt").read_text().splitlines()[2:]
        )
    ]
    images = [{"id": at, "file_name": f"{stem}.png"} for at, stem in enumerate(stems)]
    coco = as_coco(images, dict(enumerate(names)), objects)
    assert_golden(detmap.evaluate(coco, dt, protocol=protocol), "dota")


def test_half_an_overlap_is_no_hit_under_dota(save):
    gt = save("gt/a.txt", "0 0 10 0 10 10 0 10 ship 0\n").parent
    dt = save("dt/Task1_ship.txt", "a 0.9 0 0 20 0 20 10 0 10\n").parent
    strict = detmap.get_protocol("dota")
    rules = strict, strict.replace(strict_thresholds=False)
    assert [detmap.evaluate(gt, dt, protocol=own).metrics["AP"] for own in rules] == pytest.approx(
        [0, 1]
    )


def test_kaist_keeps_the_objects_of_an_image_with_no_detections(save):
    person = {"category_id": 1, "bbox": [20, 20, 30, 60], "occlusion": 0}
    images = [{"id": 0}, {"id": 1}]
    gt = as_coco(images, {1: "person"}, [person | {"image_id": 0}, person | {"image_id": 1}])
    result = detmap.evaluate(gt, save("dt.txt", "1,20,20,30,60,0.9\n"), protocol="kaist")
    assert result.metrics["MR"] == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["citypersons", "crowdhuman", "visdrone"])
def test_another_protocol_gets_a_warning(name):
    with pytest.warns(DetmapWarning, match=f"pass protocol='{name}'"):
        detmap.evaluate(*case(name)[:2])


@pytest.mark.parametrize("name", ["widerface", "dota", "crowdpose"])
def test_an_error_under_another_protocol_names_the_benchmark(name):
    with pytest.raises(InputError, match=f"pass protocol='{name}'"):
        detmap.evaluate(*case(name)[:2])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("MLPD", [0.07575611, 0.07963704, 0.06947610]),
        ("MBNet", [0.08129525, 0.08281887, 0.07857712]),
    ],
)
def test_real_kaist(model, expected, shared):
    files = (shared / "data/kaist" / f for f in ("KAIST_annotation.json", f"{model}_result.txt"))
    outcome = run("eval", *files, "--protocol", "kaist", "--json")
    metrics = json.loads(outcome.stdout)["metrics"]
    assert [metrics[key] for key in ("MR", "MR_day", "MR_night")] == pytest.approx(
        expected, abs=5e-9
    )
    assert not outcome.stderr


@pytest.mark.long
def test_real_wider_in_every_form(shared, tmp_path):
    folder = shared / "data/wider"
    with tarfile.open(folder / "yolov7face-text.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for gt in "ground_truth", "gt.json.gz":
        for dt in folder / "yolov7face.json.gz", tmp_path / "widerface_txt":
            result = detmap.evaluate(folder / gt, dt, protocol="widerface")
            figures = [result.metrics[f"AP_{level}"] for level in ("easy", "medium", "hard")]
            assert figures == pytest.approx([0.932493, 0.912794, 0.829721], abs=5e-7)
            assert not result.warnings


def test_a_plain_run_imports_none_of_this():
    code = f"""
import sys
from detmap.cli import cli
cli(["eval", *{list(map(str, WAREHOUSE))}], standalone_mode=False)
print(*sys.modules, file=sys.stderr)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    words = "benchmarks conditions selection pooled plain_areas boundaries suppression tiles fields files"
    loaded = [name.split(".") for name in done.stderr.split()]
    assert ["detmap", "matching", "matcher"] in loaded
    assert [parts for parts in loaded if parts[0] == "detmap" and {*parts} & {*words.split()}] == []
    assert not {"scipy", "yaml", "pydantic"} & {parts[0] for parts in loaded}
