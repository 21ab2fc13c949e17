"""Where the input says a thing twice, both are read, and the more telling one decides."""

import json
import os
import pickle
from types import SimpleNamespace

import dask
import numpy as np
import pyarrow as pa
import pytest
from common import WAREHOUSE, run
from oracle import quietly
from pyarrow import parquet
from writers import corners, per_image

import detmap
import detmap.dask
from detmap import Evaluator, InputError

NAMES = {1: "person", 2: "forklift", 3: "pallet", 4: "crate", 5: "safety cone"}
SWAP = {1: 1, 2: 3, 3: 2, 4: 4, 5: 5}


@pytest.fixture(scope="module")
def clean():
    return pytest.approx(detmap.evaluate(*WAREHOUSE).stats, abs=1e-12)


def named(rows, key="category_name", ids=SWAP):
    return [
        row | {"category_id": ids[row["category_id"]], key: NAMES[row["category_id"]]}
        for row in rows
    ]


def one_nameless(rows):
    return [*named(rows[:-1]), rows[-1] | {"category_id": SWAP[rows[-1]["category_id"]]}]


NAMED = {
    "SAHI": named,
    "class_name": lambda rows: named(rows, "class_name"),
    "two runs, numbered apart": lambda rows: named(rows[:99]) + named(rows[99:], ids=SWAP | {1: 2}),
    "one record has no name": one_nameless,
    "one record is odd": lambda rows: named(
        [rows[0] | {"score": str(rows[0]["score"])}, *rows[1:]]
    ),
    "its own list": lambda rows: {
        "annotations": [row | {"category_id": SWAP[row["category_id"]]} for row in rows],
        "categories": [{"id": SWAP[key], "name": name} for key, name in NAMES.items()],
    },
    "names that only repeat the id": lambda rows: [
        row | {"category_name": f"LABEL_{row['category_id']}"} for row in rows
    ],
}


@pytest.mark.parametrize("kind", NAMED)
def test_a_detections_name_decides(kind, warehouse, save, clean):
    found = NAMED[kind](warehouse[1])
    for given in found, save("dt.json", found):
        assert detmap.evaluate(WAREHOUSE[0], given).stats == clean


def test_names_in_columns(warehouse, clean):
    rows = named(warehouse[1])
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    assert detmap.evaluate(warehouse[0], columns).stats == clean


def test_an_annotations_name_decides(warehouse, save, clean):
    truth, results = warehouse
    unlisted = truth | {"annotations": named(truth["annotations"]), "categories": []}
    found = named(results, ids={key: key for key in NAMES})
    assert detmap.evaluate(save("gt.json", unlisted), found).stats == clean
    result = quietly(detmap.evaluate, unlisted | {"categories": truth["categories"]}, results)
    assert result.stats == clean
    assert "The name decides" in result.warnings[0]


def test_a_name_that_the_list_lacks_leaves_the_id(warehouse, clean):
    truth, results = warehouse
    truth["annotations"] = [row | {"category_name": "old"} for row in truth["annotations"]]
    assert detmap.evaluate(truth, results).stats == clean


def test_both_sides_named_by_digits(warehouse, clean):
    truth, results = warehouse
    truth["categories"] = [{"id": key, "name": str(key)} for key in NAMES]
    found = [
        row | {"category_id": SWAP[row["category_id"]], "category_name": str(row["category_id"])}
        for row in results
    ]
    assert detmap.evaluate(truth, found).stats == clean


def as_supervisions(entry, ids):
    labels = entry["labels"]
    boxes = [corners({"bbox": box}) for box in entry["boxes"]]
    data = {key: entry[key] for key in ("area", "iscrowd") if key in entry}
    return SimpleNamespace(
        xyxy=np.reshape(boxes, (-1, 4)),
        class_id=ids and np.array([ids[label] for label in labels], int),
        confidence=entry.get("scores"),
        data=data | ({"class_name": np.array([NAMES[x] for x in labels])} if labels else {}),
        metadata={"image_id": entry["image_id"]},
    )


@pytest.mark.long
@pytest.mark.parametrize("ids", [SWAP, None])
@pytest.mark.parametrize("known", ["gt", "names", "targets"])
def test_names_in_a_loop_however_it_is_divided(known, ids, warehouse, clean):
    options = {"gt": {"gt": warehouse[0]}, "names": {"names": NAMES}, "targets": {}}[known]
    whole = Evaluator(**options)
    merged = Evaluator(**options)
    for pred, target in per_image(*warehouse):
        batch = [as_supervisions(pred, ids)]
        if known == "targets":
            target = as_supervisions(target, {key: key for key in NAMES})
        else:
            target = target | {"boxes": [corners({"bbox": box}) for box in target["boxes"]]}
        alone = Evaluator(**options)
        for evaluator in whole, alone:
            evaluator.update(batch, None if known == "gt" else [target])
        merged.merge(pickle.loads(pickle.dumps(alone)))
    for evaluator in whole, merged:
        result = evaluator.compute()
        assert result.stats == clean
        assert [row["name"] for row in result.per_class] == list(NAMES.values())


def boxed(rows):
    return [row | {"area": row["bbox"][2] * row["bbox"][3]} for row in rows]


def as_corners(rows):
    return [row | {"bbox": corners(row)} for row in boxed(rows)]


def test_areas_prove_corners_on_either_side(warehouse, save):
    truth, results = warehouse
    expected = detmap.evaluate(truth | {"annotations": boxed(truth["annotations"])}, results)
    truth["annotations"] = as_corners(truth["annotations"])
    for found in results, as_corners(results), save("dt.json", as_corners(results)):
        result = quietly(detmap.evaluate, truth, found)
        assert "gt_box_format='xyxy'" in result.warnings[0]
        assert result.stats == pytest.approx(expected.stats, abs=1e-12)
        assert "two corners" in result.deviations[0]
        assert result.reading.gt.box_format == "xyxy"
    overruled = quietly(detmap.evaluate, truth, [], gt_box_format="xywh")
    assert "gt_box_format='xyxy'" in overruled.warnings[0]


def test_areas_show_a_loops_targets_to_be_xywh():
    boxes = np.array([[1, 2, 60, 70], [30, 40, 80, 90], [50, 20, 100, 60]])
    target = {"boxes": boxes, "labels": [1] * 3, "area": boxes[:, 2] * boxes[:, 3]}
    evaluator = Evaluator()
    evaluator.update([target | {"scores": [0.9, 0.8, 0.7]}], [target])
    assert "areas are those of the boxes read as xywh" in quietly(evaluator.compute).warnings[0]


@pytest.mark.parametrize("area", [0, 1, -1, 0.02, 1280 * 720])
def test_a_placeholder_is_no_area(area, warehouse):
    truth, results = warehouse
    expected = detmap.evaluate(truth | {"annotations": boxed(truth["annotations"])}, results)
    truth["annotations"] = [row | {"area": area} for row in truth["annotations"]]
    results_of = [detmap.evaluate(truth, results)]
    if area >= 0:  # a batch with a negative area is refused as it comes
        evaluator = Evaluator(box_format="xywh")
        evaluator.update(*zip(*per_image(truth, results), strict=True))
        results_of.append(evaluator.compute())
    for result in results_of:
        assert result.stats == expected.stats
        assert "placeholder" in result.deviations[0]


def test_areas_from_before_a_resizing(warehouse):
    truth, results = warehouse
    truth["annotations"] = [row | {"area": row["area"] * 9} for row in truth["annotations"]]
    assert "far larger than their box" in quietly(detmap.evaluate, truth, results).warnings[0]


def in_fractions(rows):
    return [row | {"bbox": (np.array(row["bbox"]) / ([1280, 720] * 2)).tolist()} for row in rows]


def test_sizes_that_the_boxes_show_to_be_swapped(warehouse, clean):
    truth, results = warehouse
    truth["images"] = [image | {"width": 720, "height": 1280} for image in truth["images"]]
    result = quietly(detmap.evaluate, truth, in_fractions(results), normalized=True)
    [warning] = result.warnings
    assert result.stats == clean and "swapped, so that was done for 40 images" in warning


def test_sizes_that_cannot_hold_the_boxes(warehouse, clean):
    truth, results = warehouse
    truth["images"] = [image | {"width": 416, "height": 416} for image in truth["images"]]
    with pytest.raises(InputError, match=r"416 by 416 pixels, but a box on it reaches"):
        detmap.evaluate(truth, in_fractions(results), normalized=True)
    result = quietly(detmap.evaluate, truth, results)
    assert result.stats == clean and "outside their image's stated size" in result.warnings[0]


BOX = [300, 200, 100, 80]
FOUND = [{"image_id": image, "category_id": 0, "bbox": BOX, "score": 0.9} for image in (7, 8, 9)]


def data_set(images, box=BOX, **more):
    objects = {"category": [0], "bbox": [box]}
    rows = [{"image_id": n, "width": 640, "height": 480, "objects": objects} for n in images]
    return pa.Table.from_pylist([row | more for row in rows])


def test_a_hugging_face_bbox_that_fits_only_as_corners():
    result = detmap.evaluate(data_set([7, 8, 9], corners({"bbox": BOX})), FOUND)
    assert result.metrics["AP"] == pytest.approx(1) and "two corners" in result.deviations[0]


@pytest.mark.parametrize(
    ("train", "val", "split"),
    [
        ("data/train-00000-of-00001", "data/validation-00000-of-00001", "validation"),
        ("data/train-00000-of-00001-ab12", "data/validation-00000-of-00001-cd34", "val"),
        ("easy-00000-of-00001", "test_hard-00000-of-00001", "test_hard"),
        ("parts_train", "parts_val", "val"),
        ("train/0000", "validation/0000", "valid"),
        ("default/split=train/0", "default/split=test/0", "test"),
    ],
)
def test_splits_never_merge(train, val, split, save, tmp_path):
    for name, images in (train, [1, 2]), (val, [7, 8, 9]):
        parquet.write_table(data_set(images), path := save(f"set/{name}.parquet", b""))
    folder = tmp_path / "set"
    assert detmap.evaluate(folder, FOUND, split=split).metrics["AP"] == pytest.approx(1)
    assert detmap.evaluate(path, FOUND).metrics["AP"] == pytest.approx(1)
    for wrong in None, "other":
        with pytest.raises(InputError, match="holds the splits"):
            detmap.evaluate(folder, FOUND, split=wrong)


def test_a_split_of_json_files_or_of_rows(warehouse, save, clean):
    save("set/instances_train2017.json", warehouse[0] | {"annotations": []})
    path = save("set/instances_val2017.json", warehouse[0])
    for truth in path, path.parent:
        assert detmap.evaluate(truth, warehouse[1], split="val").stats == clean
    with pytest.raises(InputError, match="not divided into splits"):
        detmap.evaluate(path, warehouse[1], split="train")
    rows = pa.concat_tables([data_set([1], split="train"), data_set([7, 8, 9], split="val")])
    assert detmap.evaluate(rows, FOUND, split="val").metrics["AP"] == pytest.approx(1)
    with pytest.raises(InputError, match="holds the splits"):
        detmap.evaluate(rows, FOUND)


def test_a_file_per_image_is_not_named_after_a_split(save):
    for name in "train_1", "train_2", "test_1":
        shape = {"label": "0", "shape_type": "rectangle", "points": [[0, 0], [9, 9]]}
        path = save(f"set/{name}.json", {"shapes": [shape]})
    assert detmap.evaluate(path.parent, []).per_class[0]["objects"] == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("val.txt", "3\r\n\r\n5\n8\n"),
        ("val.txt", "\ufeff./images/dock_003.jpg\ndock_005\ndock_008.jpg"),
        ("val.csv", "image_id;note\n3;a\n5;b\n8;c"),
        ("val.json", [3, 5, 8]),
        ("val.json", {"images": [{"id": 3}, {"id": 1, "file_name": "dock_005.jpg"}, {"id": 8}]}),
    ],
)
def test_image_ids_from_a_file(name, content, save):
    path = save(name, content)
    expected = detmap.evaluate(*WAREHOUSE, image_ids=[3, 5, 8])
    assert detmap.evaluate(*WAREHOUSE, image_ids=path) == expected
    printed = json.loads(run("eval", *WAREHOUSE, "--image-ids", path, "--json").stdout)
    assert printed["metrics"] == expected.metrics


def test_a_list_of_stems_is_not_taken_for_ids(warehouse, save):
    truth, results = warehouse
    truth["images"] = [i | {"file_name": f"{i['id'] + 1:06}.jpg"} for i in truth["images"]]
    result = quietly(detmap.evaluate, truth, results, image_ids=save("val.txt", "000004\n000006"))
    assert result.stats == detmap.evaluate(truth, results, image_ids=[3, 5]).stats


def test_saved_matches_keep_a_file_name_that_is_not_utf8(warehouse, save, tmp_path):
    truth, results = warehouse
    truth["images"][0]["file_name"] = os.fsdecode(b"caf\xe9.jpg")
    files = save("gt.json", truth), save("dt.json", results)
    saved = run("eval", *files, "--json", "--save-matches", tmp_path / "m.npz")
    merged = run("merge", tmp_path / "m.npz", "--json")
    assert json.loads(merged.stdout)["metrics"] == json.loads(saved.stdout)["metrics"]


@pytest.mark.long
def test_names_in_a_clusters_files_that_are_numbered_apart(warehouse, save, clean):
    truth, results = warehouse
    parts = named(results[:99]), named(results[99:], ids={key: key for key in NAMES})
    for at, part in enumerate(parts):
        path = save(f"run/{at}.jsonl", "\n".join(map(json.dumps, part)))
    with dask.config.set(scheduler="synchronous"):
        assert detmap.dask.evaluate(truth, str(path.with_name("*.jsonl"))).stats == clean
