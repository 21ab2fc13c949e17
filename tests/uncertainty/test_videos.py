"""Frames of a video are resampled together, with no option."""

import json

import numpy as np
import pytest
from common import WAREHOUSE, run

import detmap

FRAMES = 8
pytestmark = pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")


def filmed(
    warehouse, details=lambda scene, frame: {}, number=lambda scene, frame: FRAMES * scene + frame
):
    truth, results = warehouse
    frames = range(FRAMES)
    objects, found = (
        [row | {"image_id": number(row["image_id"], at)} for row in rows for at in frames]
        for rows in (truth["annotations"], results)
    )
    images = [
        {"id": number(own["id"], at)} | details(own["id"], at)
        for own in truth["images"]
        for at in frames
    ]
    return truth | {"images": images, "annotations": objects}, found


def scattered(scene, frame):
    return int(np.random.default_rng([scene, frame]).integers(10**9))


@pytest.mark.parametrize(
    ("details", "name"),
    [
        (lambda scene, frame: {"video_id": scene}, "video_id"),
        (lambda scene, frame: {"im_name": f"set06/V{scene:03}/I{frame:05}"}, "video"),
    ],
)
def test_stated_videos_are_grouped_by_every_command(details, name, warehouse, tmp_path):
    truth, results = filmed(warehouse, details, scattered)
    plain = detmap.evaluate(*warehouse, bootstrap=200).intervals["AP"]
    result = detmap.evaluate(truth, results, bootstrap=200, save_matches=tmp_path / "a.npz")
    assert (result.bootstrap.group_by, result.bootstrap.groups) == (name, 40)
    assert np.ptp(result.intervals["AP"]) == pytest.approx(np.ptp(plain), rel=0.2)
    assert detmap.merge([tmp_path / "a.npz"], bootstrap=200).intervals == result.intervals
    for answer in (
        result,
        *(f(truth, results, results[9:], bootstrap=20) for f in (detmap.diff, detmap.rank)),
    ):
        assert f"40 groups of images by {name}" in str(answer)
    assert f"40 groups of images by {name}" in str(result.threshold())
    assert (
        "group_by" not in detmap.evaluate(truth, results, bootstrap=20, group_by="None").bootstrap
    )


def test_a_tables_column_and_a_targets_field_state_videos(warehouse, save):
    rows = [(f"v{at // 4}", at % 4, at) for at in range(40)]
    gt = save(
        "gt.csv", "video,frame,x,y,w,h\n" + "".join(f"{v},{f},{x},0,9,9\n" for v, f, x in rows)
    )
    dt = save(
        "dt.csv",
        "video,frame,x,y,w,h,score\n"
        + "".join(f"{v},{f},{x},0,9,9,{x / 50}\n" for v, f, x in rows),
    )
    assert detmap.evaluate(gt, dt, bootstrap=20).bootstrap.groups == 10
    evaluator = detmap.Evaluator()
    for video, _, at in rows:
        box = {"boxes": [[0, 0, 9, 9]], "labels": [1]}
        evaluator.update([box | {"scores": [at / 50]}], [box | {"video_id": video}])
    assert evaluator.compute(bootstrap=20).bootstrap.groups == 10


def test_near_copies_are_resampled_in_runs(warehouse, save):
    plain = np.ptp(detmap.evaluate(*warehouse, bootstrap=300).intervals["AP"])
    named = filmed(
        warehouse, lambda scene, frame: {"file_name": f"f{FRAMES * scene + frame}.jpg"}, scattered
    )
    one_video = filmed(warehouse, lambda scene, frame: {"video_id": 1})
    for sides in filmed(warehouse), named, one_video:
        result = detmap.evaluate(*sides, bootstrap=300)
        assert result.bootstrap.group_by == "runs" and "near copies" in str(result)
        assert 0.8 * plain < np.ptp(result.intervals["AP"]) < 1.5 * plain


def test_independent_images_stay_apart(warehouse):
    assert (
        "group_by"
        not in json.loads(run("eval", *WAREHOUSE, "--bootstrap", 20, "--json").stdout)["bootstrap"]
    )
    truth, results = filmed(warehouse, number=scattered)
    assert "group_by" not in detmap.evaluate(truth, results, bootstrap=20).bootstrap
