import json

import distributed
import pandas as pd
import pytest
from common import WAREHOUSE, run
from oracle import quietly

import detmap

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


@pytest.fixture
def lines(results, save, monkeypatch):
    monkeypatch.setattr("detmap.dask.graph.PIECE_BYTES", 5000)
    return save("dt.jsonl", "\n".join(map(json.dumps, results)))


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"protocol": "ultralytics@8.3.100"},
        {"protocol": "voc", "confidence": 0.5},
        {"class_agnostic": True, "iou": [n / 40 for n in range(1, 40)]},
    ],
)
def test_json_lines_give_the_one_process_result(rules, lines, client):
    assert detmap.dask.evaluate(WAREHOUSE[0], lines, scheduler=client, **rules) == detmap.evaluate(
        WAREHOUSE[0], lines, **rules
    )


def test_parquet_parts_through_the_command_line(results, client, tmp_path):
    for part in range(3):
        pd.DataFrame(results[part::3]).eval("score = score * 100").to_parquet(
            tmp_path / f"{part}.parquet"
        )
    outcome = run("eval", WAREHOUSE[0], tmp_path, "--json", "--scheduler", client.scheduler.address)
    assert json.loads(outcome.stdout) == detmap.evaluate(WAREHOUSE[0], tmp_path).to_dict()


def test_bad_records_are_named_or_skipped(lines, results, client):
    lines.write_text(lines.read_text() + "\n" + json.dumps(results[0] | {"image_id": 4077}))
    with pytest.raises(detmap.InputError, match=r"dt.jsonl, part \d, detection \d+: image_id 4077"):
        detmap.dask.evaluate(WAREHOUSE[0], lines, scheduler=client)
    result = quietly(detmap.dask.evaluate, WAREHOUSE[0], lines, scheduler=client, skip_invalid=True)
    assert result.stats == detmap.evaluate(WAREHOUSE[0], results).stats
    assert "left out 1 invalid detection" in result.warnings[0]
    with pytest.raises(detmap.InputError, match="holds no matches"):
        detmap.curves.froc(result)


def test_a_json_list_cannot_be_split(client):
    with pytest.raises(detmap.InputError, match="neither Parquet nor JSON Lines"):
        detmap.dask.evaluate(*WAREHOUSE, scheduler=client)
