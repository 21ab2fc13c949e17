import json
import warnings

import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly

import detmap
from detmap import DetmapWarning, InputError

SHAPES = ROOT / "fixtures/shapes"
FRAMEWORKS = ROOT / "fixtures/frameworks"


def ap(*files, **options):
    return quietly(detmap.evaluate, *files, **options).metrics["AP"]


@pytest.fixture
def plain(warehouse, save):
    """With no crowd, which only COCO can hold."""
    truth, results = warehouse
    truth["annotations"] = [row for row in truth["annotations"] if not row.get("iscrowd")]
    return save("gt.json", truth), save("dt.json", results)


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_what_is_written_scores_alike_as_it_stands(to, plain, tmp_path):
    written = json.loads(
        run("convert", *plain, "--to", to, "-o", tmp_path / "out", "--json").stdout
    )
    assert ap(written["gt"], written["dt"]) == pytest.approx(ap(*plain), abs=1e-9)
    assert ap(tmp_path / "out", written["dt"]) == pytest.approx(ap(*plain), abs=1e-9)


def test_yolo_gets_its_photos_and_otherwise_their_sizes(plain, tmp_path):
    photos = ROOT / "fixtures/warehouse/images"
    named = quietly(detmap.convert, *plain, out=tmp_path / "voc", to="voc")[1]
    for name, options in ("bare", {}), ("whole", {"images": photos}):
        [yaml] = quietly(detmap.convert, plain[0], out=tmp_path / name, to="yolo", **options)
        assert ap(yaml, named) == pytest.approx(ap(*plain), abs=1e-9)
    assert {path.name for path in (tmp_path / "whole/images/val").iterdir()} == {
        path.name for path in photos.iterdir()
    }


@pytest.mark.parametrize(
    ("geometry", "dt"), [("segm", "masks.json"), ("keypoints", "keypoints.json")]
)
def test_coco_keeps_shapes_ids_and_lists(geometry, dt, tmp_path):
    paths = quietly(
        detmap.convert, SHAPES / "gt.json", SHAPES / dt, out=tmp_path, geometry=geometry
    )
    assert ap(*paths, geometry=geometry) == ap(SHAPES / "gt.json", SHAPES / dt, geometry=geometry)
    [path] = quietly(detmap.convert, SHAPES / "gt.json", out=tmp_path / "all.json")
    written, given = (json.loads(own.read_text()) for own in (path, SHAPES / "gt.json"))
    assert {key: written[key] for key in given} == given


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_yolo_shapes_go_to_coco_and_back_unasked(task, tmp_path):
    yaml = FRAMEWORKS / task / "data.yaml"
    [coco] = quietly(detmap.convert, yaml, out=tmp_path / "gt.json")
    quietly(detmap.convert, coco, out=tmp_path / "back", to="yolo")
    for old in (FRAMEWORKS / task / "labels").iterdir():
        new = (tmp_path / "back/labels/val" / old.name).read_text()
        expected = pytest.approx(list(map(float, old.read_text().split())), abs=1e-8)
        assert list(map(float, new.split())) == expected


def test_attributes_outlast_voc(plain, save, tmp_path):
    truth = json.loads(plain[0].read_text())
    for at, row in enumerate(truth["annotations"]):
        row.update(occluded=at % 2, attributes={"paint colour": "red" if at % 3 else "blue"})
    gt = save("marked.json", truth)
    paths = quietly(detmap.convert, gt, plain[1], out=tmp_path / "voc", to="voc")
    back = quietly(detmap.convert, *paths, out=tmp_path / "back")
    for files in paths, back:
        assert ap(*files, ignore="occluded") == pytest.approx(ap(gt, plain[1], ignore="occluded"))
    rows = json.loads(back[0].read_text())["annotations"]
    assert {row["paint colour"] for row in rows} == {"red", "blue"}


def test_a_converted_kaist_file_gives_the_same_miss_rates(shared, tmp_path):
    files = shared / "data/kaist/KAIST_annotation.json", shared / "data/kaist/MLPD_result.txt"
    paths = quietly(detmap.convert, *files, out=tmp_path)
    ours, theirs = (quietly(detmap.evaluate, *own, protocol="kaist") for own in (paths, files))
    assert ours.metrics == theirs.metrics


def test_what_a_format_cannot_hold_is_named(tmp_path):
    with pytest.warns(
        DetmapWarning, match="VOC cannot hold .*the segmentation of .*the keypoints of"
    ):
        detmap.convert(SHAPES / "gt.json", out=tmp_path / "voc", to="voc")
    with pytest.warns(DetmapWarning, match="YOLO cannot hold .*masks beside keypoints"):
        detmap.convert(SHAPES / "gt.json", out=tmp_path / "yolo", to="yolo")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        detmap.convert(SHAPES / "gt.json", out=tmp_path / "coco")


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_an_images_name_cannot_leave_the_folder(to, warehouse, save, tmp_path):
    truth, _ = warehouse
    truth["images"][0]["file_name"] = "../../../outside.jpg"
    gt = save("gt.json", truth)
    quietly(detmap.convert, gt, out=tmp_path / "a/b/out", to=to)
    [written] = tmp_path.rglob("outside.*")
    assert written.is_relative_to(tmp_path / "a/b/out")
    truth["images"][1]["file_name"] = "Outside.png"
    with pytest.raises(InputError, match="several images are named 'outside'"):
        detmap.convert(save("gt.json", truth), out=tmp_path / "other", to=to)


def test_an_evaluation_is_written_as_it_was_read(tmp_path):
    evaluation = detmap.evaluate(*WAREHOUSE, classes=[1, 2])
    assert ap(*detmap.convert(evaluation, out=tmp_path)) == evaluation.metrics["AP"]
