import json

import distributed
import pandas as pd
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly

import detmap
from detmap.dask.pieces import pieces_of

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def client():
    with distributed.Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, set_as_default=False
    ) as client:
        yield client


@pytest.fixture
def results(warehouse):
    """With many tied scores, and each image spread over the whole input."""
    return sorted(
        ({**row, "score": round(row["score"], 1)} for row in warehouse[1]),
        key=lambda row: row["bbox"][0],
    )


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("detmap.dask.pieces.BYTES_PER_PIECE", 5000)
    monkeypatch.setattr("detmap.dask.pieces.ROWS_PER_PIECE", 20)


def as_lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def lines(results, save):
    return save("dt.jsonl", as_lines(results))


def assert_as_one_process(client, gt, dt, **options):
    ours = quietly(detmap.dask.evaluate, gt, dt, scheduler=client, **options).to_dict()
    theirs = quietly(detmap.evaluate, gt, dt, **options).to_dict()
    for name in "warnings", "deviations":
        assert sorted(ours.pop(name)) == sorted(theirs.pop(name))
    assert ours == theirs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"protocol": "ultralytics@8.3.100"},
        {"protocol": "voc", "confidence": 0.5},
        {"class_agnostic": True, "iou": [n / 40 for n in range(1, 40)]},
        {"rule": {"max_per_class": 15}},
        {"rule": {"max_per_image": 3}, "classes": [1, 2]},
        {"rule": {"interpolation": "1000-cuts", "order": "file"}},
        {"ignore": "height < 40", "metrics": ["MR", "oLRP"]},
        {"no_scores": True, "metrics": ["MAE", "mIoU"], "merge_classes": "load=pallet,crate"},
        {"geometry": "point", "radius": 10, "metrics": "AUROC", "counts_by": "folder"},
        {"image_ids": [2, 3, 5, 8], "only_detected_images": True},
        {"settings": ROOT / "fixtures/settings-v1.json"},
        {"bootstrap": 50, "attributes": ROOT / "fixtures/warehouse/attributes.csv"},
    ],
)
def test_json_lines_give_the_one_process_result(options, lines, client):
    assert_as_one_process(client, WAREHOUSE[0], lines, **options)


@pytest.mark.parametrize(
    ("truth", "found", "options"),
    [
        ("lvis.json", "masks.json", {"protocol": "lvis", "geometry": "segm", "ignore": "area<300"}),
        ("gt.json", "masks.json", {"geometry": "segm", "rule": {"mask_overlap": "boundary"}}),
        ("gt.json", "keypoints.json", {"geometry": "keypoints"}),
    ],
)
def test_shapes_are_dealt_out(truth, found, options, client, save):
    folder = ROOT / "fixtures/shapes"
    rows = json.loads((folder / found).read_text())[::-1]
    assert_as_one_process(client, folder / truth, save("dt.jsonl", as_lines(rows)), **options)


@pytest.mark.parametrize(
    ("truth", "found", "options"),
    [
        ("warehouse/gt.json", "warehouse/dt.json", {}),
        ("shapes/dota", "shapes/dota_results", {"protocol": "dota"}),
        (
            "openimages/boxes.csv",
            "openimages/detections.csv",
            {"protocol": "openimages", "image_labels": ROOT / "fixtures/openimages/labels.csv"},
        ),
    ],
)
def test_what_cannot_be_cut_is_read_by_one_worker(truth, found, options, client):
    assert_as_one_process(client, ROOT / "fixtures" / truth, ROOT / "fixtures" / found, **options)


def as_table(rows, path):
    frame = pd.DataFrame(rows)
    frame[["x", "y", "w", "h"]] = frame.pop("bbox").tolist()
    frame.to_parquet(path, row_group_size=7)
    return path


@pytest.mark.parametrize(
    "area", [lambda box: box[2] * box[3], lambda box: 0], ids=["true", "blank"]
)
def test_ground_truth_in_parquet_is_read_in_pieces(area, warehouse, results, client, tmp_path):
    """One image and one class have only detections, and a field is missing from most pieces."""
    objects = [
        {key: row[key] for key in ("image_id", "category_id", "bbox")}
        | {"area": area(row["bbox"]), "worn": True if at % 40 == 0 else None}
        for at, row in enumerate(sorted(warehouse[0]["annotations"], key=lambda row: row["bbox"]))
        if row["image_id"] != 3 and row["category_id"] != 2
    ]
    gt = as_table(objects, tmp_path / "gt.parquet")
    assert len(pieces_of(gt)) > 2
    found = as_table(results, tmp_path / "dt.parquet")
    ours = quietly(detmap.dask.evaluate, gt, found, scheduler=client, ignore="worn")
    assert ours.per_class != quietly(detmap.evaluate, gt, found).per_class
    assert_as_one_process(client, gt, found, ignore="worn")
    assert_as_one_process(client, gt, found, merge_classes="some=2,3,5", count_unknown_classes=True)


def test_parquet_parts_through_the_command_line(results, client, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for part in range(3):
        frame = pd.DataFrame(results[part::3]).eval("score = score * 100")
        frame.to_parquet(folder / f"{part}.parquet")
    on_cluster = "--scheduler", client.scheduler.address
    saved = tmp_path / "matches.npz"
    outcome = run("eval", WAREHOUSE[0], folder, "--json", "--save-matches", saved, *on_cluster)
    expected = detmap.evaluate(WAREHOUSE[0], folder)
    assert json.loads(outcome.stdout) == expected.to_dict()
    assert detmap.merge(saved).stats == expected.stats
    onto_input = "--save-matches", folder / "1.parquet"
    outcome = run("eval", WAREHOUSE[0], folder / "*.parquet", *onto_input, *on_cluster)
    assert "is one of the inputs" in outcome.stderr


def test_the_result_answers_further_questions(lines, client):
    ours = detmap.dask.evaluate(WAREHOUSE[0], lines, scheduler=client)
    theirs = detmap.evaluate(WAREHOUSE[0], lines)
    assert ours.threshold().confidence == theirs.threshold().confidence
    assert ours.outcomes().counts(by="image") == theirs.outcomes().counts(by="image")
    with pytest.raises(detmap.InputError, match="Score in one process"):
        ours.errors()


def test_bad_records_are_named_or_skipped(lines, results, client):
    lines.write_text(lines.read_text() + "\n" + json.dumps(results[0] | {"image_id": 4077}))
    with pytest.raises(detmap.InputError, match=r"dt.jsonl, part \d, detection \d+: image_id 4077"):
        detmap.dask.evaluate(WAREHOUSE[0], lines, scheduler=client)
    result = quietly(detmap.dask.evaluate, WAREHOUSE[0], lines, scheduler=client, skip_invalid=True)
    assert result.stats == detmap.evaluate(WAREHOUSE[0], results).stats
    assert "left out 1 invalid detection" in result.warnings[0]


def test_a_pattern_needs_files_that_can_be_cut(client):
    with pytest.raises(detmap.InputError, match="needs Parquet or JSON Lines"):
        detmap.dask.evaluate(WAREHOUSE[0], WAREHOUSE[1].parent / "d*.json", scheduler=client)
