"""How images and classes are joined, and how a result shows it."""

import gzip
import json

import pandas as pd
import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import quietly

import detmap
from detmap import InputError
from detmap.data import Images
from detmap.io.file_names import FileNames
from detmap.io.join.images import ImageFinder

BOX = [10, 10, 50, 50]
MANY = settings(max_examples=5 * settings.default.max_examples)
FOLDERS = st.lists(st.sampled_from(["cam1", "cam2", "val"]), max_size=2)
PATHS = st.builds(
    lambda folders, name: "/".join([*folders, name]),
    FOLDERS,
    st.sampled_from(["1.jpg", "0001.jpg", "2.jpg", "a.jpg", "a.png", "A.jpg"]),
)


def truth_of(*files, names=("thing",)):
    """An object of the first class on the first image."""
    return {
        "images": [{"id": n, "file_name": file} for n, file in enumerate(files, start=1)],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": BOX}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, start=1)],
    }


def found_on(*images, label=1):
    return [{"image_id": image, "category_id": label, "bbox": BOX, "score": 1} for image in images]


def ap(*sides, **options):
    return round(quietly(detmap.evaluate, *sides, **options).metrics["AP"], 9)


@MANY
@given(st.lists(PATHS, unique=True, min_size=1), st.lists(PATHS, unique=True))
def test_two_different_images_never_merge(known, asked):
    places, _ = FileNames(known).each(asked)
    joined = [place for place in places if place >= 0]
    assert len(set(joined)) == len(joined)
    for name, place in zip(asked, places, strict=True):
        if name in known:
            assert known[place] == name


@MANY
@given(st.lists(PATHS, unique=True, min_size=1), st.data(), PATHS | st.integers(0, 9))
def test_an_added_record_never_moves_the_others(files, data, added):
    finder = ImageFinder(Images([*range(1, len(files) + 1)], [{"file_name": f} for f in files]))
    spelling = data.draw(st.sampled_from([finder.images.ids, files]))
    keys = data.draw(st.lists(st.sampled_from(spelling), unique=True, min_size=1))
    if added not in keys:
        right = [spelling.index(key) for key in keys]
        assert finder.by_keys(keys).places == finder.by_keys([*keys, added]).places[:-1] == right


@pytest.mark.parametrize(
    ("files", "images", "message"),
    [
        (["cam1/1.jpg"], ["cam1/1.jpg", "cam2/1.jpg"], "'cam2/1.jpg' is not in the ground truth"),
        (["cam1/f.jpg", "cam2/f.jpg"], ["f.jpg"], "fits several.*cam1/f.jpg.*cam2/f.jpg"),
        (["f.jpg"], ["cam1/f.jpg", "cam2/f.jpg"], "and another both fit"),
        (["2.jpg", "1.jpg", "7.jpg"], [1, 2, 7], "7 is not in the ground truth"),
    ],
)
def test_a_join_that_would_reach_too_far_is_refused(files, images, message):
    with pytest.raises(InputError, match=message):
        detmap.evaluate(truth_of(*files), found_on(*images))


def test_a_moved_folder_is_joined_with_a_warning():
    result = quietly(detmap.evaluate, truth_of("old/a.jpg"), found_on("/new/a.jpg"))
    assert (
        result.metrics["AP"] > 0.99
        and "'new' where the ground truth has 'old'" in result.warnings[0]
    )


@pytest.mark.parametrize("column", ["video", "Sequence", "camera_id"])
def test_a_frame_belongs_to_its_video(column):
    box = {"frame": 1, "class": "car", "xmin": 0, "ymin": 0, "xmax": 9, "ymax": 9}
    truth = pd.DataFrame([box | {column: "a"}, box | {column: "b", "xmin": 50, "xmax": 59}])
    assert ap(truth, truth.assign(score=1)) == 1
    assert ap(truth, truth.assign(score=1, **{column: ["b", "a"]})) == 0


def test_names_made_of_digits_are_names():
    truth = truth_of("a.jpg", names=["2", "1"])
    row = {"image": "a.jpg", "x": 10, "y": 10, "w": 50, "h": 50, "score": 1}
    assert ap(truth, pd.DataFrame([row | {"class_name": 2}])) == 1
    assert ap(truth, pd.DataFrame([row | {"class_id": 2}])) == 0
    assert ap(truth, found_on(1, label=0), names=["2", "1"]) == 1
    torn = quietly(detmap.evaluate, truth, pd.DataFrame([row | {"class": 2}]))
    assert "the id of one class and the name of another" in torn.warnings[0]


def test_a_table_with_no_classes_is_of_the_only_class(warehouse):
    found = pd.DataFrame([{"image": 1, "x": 10, "y": 10, "w": 50, "h": 50, "score": 1}])
    assert ap(truth_of("a.jpg"), found) == 1
    with pytest.raises(InputError, match=r"no classes.*\n.*class_agnostic=True"):
        detmap.evaluate(warehouse[0], found)


def test_a_class_map_of_names_works_beside_names(save):
    sides, names = (truth_of("a.jpg", names=["aeroplane"]), found_on(1, label=0)), ["airplane"]
    for class_map in "coco-voc", {"airplane": "aeroplane"}, save("map.csv", "airplane,aeroplane"):
        assert ap(*sides, names=names, class_map=class_map) == 1
    result = quietly(detmap.evaluate, *sides, names=names, class_map={"aeroplane": "airplane"})
    assert "the class map has no effect" in result.warnings[0]


@pytest.mark.parametrize(("size", "expected"), [(512, 0.89994443), (256, 0.79925036)])
def test_detr_on_voc_needs_one_flag_or_the_map_offered(size, expected, shared, save):
    folder = shared / "data/voc100"
    found = json.loads(gzip.decompress((folder / f"detr-{size}.json.gz").read_bytes()))
    sides, options = (
        (folder / "annotations", found),
        {"names": folder / "id2label.json", "protocol": "voc"},
    )
    warning = quietly(detmap.evaluate, *sides, **options).warnings[-1]
    offered = warning[warning.index("{") :]
    assert len(json.loads(offered)) == 6 and "class_map='coco-voc'" in warning
    for class_map in "coco-voc", save("map.json", offered):
        assert ap(*sides, **options, class_map=class_map) == pytest.approx(expected, abs=5e-9)


def test_the_map_offered_replaces_the_one_in_use(warehouse):
    truth, results = warehouse
    found = [
        row | {"category_id": {1: 21, 2: 22}.get(c := row["category_id"], c)} for row in results
    ]
    warning = quietly(detmap.evaluate, truth, found, class_map={21: 1}).warnings[-1]
    offered = json.loads(warning[warning.index("{") :])
    assert detmap.evaluate(truth, found, class_map=offered) == detmap.evaluate(*warehouse)


def test_the_reading_is_in_the_json_and_above_the_table():
    files = ROOT / "fixtures/formats/voc", ROOT / "fixtures/formats/darknet.json"
    assert json.loads(run("eval", *files, "--json").stdout)["reading"] == {
        "gt": {"format": "voc", "box_format": "xyxy", "units": "pixels"},
        "dt": {"format": "darknet", "box_format": "cxcywh", "units": "fractions"},
        "images": {"by": "file name", "joined": 2, "total": 2},
        "classes": {"by": "name", "joined": 2, "total": 2},
    }
    assert run("eval", *WAREHOUSE).stdout.splitlines()[1] == (
        "Read: ground truth (coco, xywh, pixels), detections (coco, xywh, pixels). "
        "Joined: 38 of 40 images by id, 5 of 5 classes by id."
    )


def test_skipping_is_advised_only_where_it_helps():
    for images, advised in ([1, 1, 9], True), ([1, 8, 9], False):
        with pytest.raises(InputError) as caught:
            detmap.evaluate(truth_of("a.jpg"), found_on(*images))
        assert ("skip_invalid=True" in str(caught.value)) == advised
