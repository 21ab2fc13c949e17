import copy
import pickle
import random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from scenes import scenes
from writers import per_image

import detmap
from detmap import DetmapWarning, Evaluator, InputError

PROTOCOLS = ["coco", "ultralytics", "ultralytics@8.3.100", "voc", "voc07"]


def fed(pairs, **options):
    evaluator = Evaluator(box_format="xywh", **options)
    evaluator.update([pair[0] for pair in pairs], [pair[1] for pair in pairs])
    return evaluator


def names_of(truth):
    return {category["id"]: category["name"] for category in truth["categories"]}


@given(
    scenes(),
    st.sampled_from(PROTOCOLS),
    st.booleans(),
    st.booleans(),
    st.randoms(),
    st.sampled_from([1, 30, 10**6]),
)
def test_any_split_order_and_merge_tree(scene, protocol, agnostic, from_file, rng, pending):
    rules, pairs = {"protocol": protocol, "class_agnostic": agnostic}, per_image(*scene)
    pairs += rng.choices(pairs, k=rng.randrange(3))  # a sampler's padding
    rng.shuffle(pairs)
    source = {"gt": scene[0]} if from_file else {"names": names_of(scene[0])}
    evaluators = [Evaluator(box_format="xywh", **rules, **source) for _ in range(rng.randint(1, 4))]
    with mock.patch("detmap.streaming.stream.PENDING_BOXES", pending):
        while pairs:
            size, evaluator = rng.randint(1, 3), rng.choice(evaluators)
            batch, pairs = pairs[:size], pairs[size:]
            evaluator.update(*map(list, zip(*batch, strict=True)))
            if rng.random() < 0.2:
                quietly(evaluator.compute)
    while len(evaluators) > 1:
        other = pickle.loads(pickle.dumps(evaluators.pop(rng.randrange(len(evaluators)))))
        rng.choice(evaluators).merge(other)
    streamed, whole = quietly(evaluators[0].compute), quietly(detmap.evaluate, *scene, **rules)
    own = {"warnings": [], "reading": None}
    assert streamed.to_dict() | own == whole.to_dict() | own


def test_images_without_ids_keep_the_order_fed(warehouse):
    results = [row | {"score": round(row["score"], 1)} for row in warehouse[1]]
    pairs = [
        [{k: v for k, v in side.items() if k != "image_id"} for side in pair]
        for pair in per_image(warehouse[0], results)
    ]
    first, second = fed(pairs[:15]), fed(pairs[15:])
    first.merge(second)
    assert first.compute().stats == detmap.evaluate(warehouse[0], results).stats
    with pytest.raises(InputError, match="some images have an image_id"):
        first.merge(fed(per_image(*warehouse)))


@pytest.mark.parametrize(
    ("side", "change", "message"),
    [
        (
            0,
            {"scores": [np.nan], "boxes": [[0, 0, 1, 1]], "labels": [1]},
            r"preds\[1\], row 0: score",
        ),
        (0, {"scores": [1], "boxes": [[0, 0, -1, 1]], "labels": [1]}, "negative width"),
        (0, {"scores": [1], "boxes": [[0, 0, 1, 1]], "labels": [0.7]}, "label 0.7"),
        (0, {"scores": [1]}, r"scores has shape \(1,\)"),
        (0, {"scores": None}, "has no scores"),
        (0, {"image_id": 77}, "but its target is"),
        (1, {"boxes": [[1, 2, 3]]}, r"boxes has shape \(1, 3\)"),
        (1, {"image_id": 1.5}, "image_id is 1.5"),
    ],
)
def test_a_refused_batch_changes_nothing(side, change, message, warehouse):
    pairs = per_image(*warehouse)
    evaluator, bad = fed(pairs[2:]), copy.deepcopy(pairs[:2])
    bad[1][side].update(change)
    bad[0][0]["scores"] = [0.5] * len(bad[0][0]["scores"])
    with pytest.raises(InputError, match=message):
        evaluator.update(*zip(*bad, strict=True))
    evaluator.update(*zip(*pairs[:2], strict=True))
    assert evaluator.compute().stats == detmap.evaluate(*warehouse).stats


@pytest.mark.parametrize(
    ("side", "key", "what"),
    [(0, "boxes", "detections"), (0, "labels", "detections"), (1, "area", "objects")],
)
def test_one_id_with_two_contents(side, key, what, warehouse):
    pairs = per_image(*warehouse)
    other = copy.deepcopy(pairs[0])
    other[side][key] = np.add(other[side][key], 1 if key == "labels" else 1e-9)
    evaluator = fed(pairs)
    for attempt in (
        lambda: evaluator.update([other[0]], [other[1]]),
        lambda: evaluator.merge(fed([other])),
        lambda: fed([other, pairs[0]]),
    ):
        with pytest.raises(InputError, match=f"image 1 came twice, with different {what}"):
            attempt()
    assert evaluator.compute().stats == detmap.evaluate(*warehouse).stats


def test_merging_refuses_other_rules():
    with pytest.raises(InputError, match="differ in max_detections"):
        Evaluator().merge(Evaluator(max_detections=5))


def test_images_never_fed_are_missed_once(warehouse):
    evaluator, preds = (
        Evaluator(box_format="xywh", gt=WAREHOUSE[0]),
        [pair[0] for pair in per_image(*warehouse)],
    )
    evaluator.update(preds[:30])
    expected = quietly(
        detmap.evaluate, warehouse[0], [row for row in warehouse[1] if row["image_id"] <= 30]
    )
    for _ in range(2):
        with pytest.warns(DetmapWarning, match="10 of the ground truth's 40 images were never fed"):
            assert evaluator.compute().stats == expected.stats
    evaluator.update(preds[30:])
    assert evaluator.compute() == detmap.evaluate(*warehouse)
    evaluator.reset()
    assert quietly(evaluator.compute).stats == [0] * 12


def test_the_callers_arrays_may_be_reused_and_are_not_kept():
    evaluator, boxes = Evaluator(), np.array([[0.0, 0, 123.456, 10]])
    evaluator.update(
        [{"boxes": boxes, "scores": [1], "labels": ["cat"]}],
        [{"boxes": boxes.copy(), "labels": ["cat"]}],
    )
    boxes[:] = 0
    assert np.float64(123.456).tobytes() not in pickle.dumps(evaluator)
    assert [(row.name, round(row.AP, 9)) for row in evaluator.compute().per_class] == [("cat", 1)]


def test_objects_shaped_like_supervisions():
    def detections(confidence):
        return SimpleNamespace(
            xyxy=np.array([[0.0, 0, 9, 9]]),
            class_id=np.array([3]),
            confidence=confidence,
            data={},
            metadata={},
        )

    evaluator = Evaluator()
    evaluator.update(detections(np.array([0.4])), detections(None))
    assert evaluator.compute().metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("whole_truth", [False, True])
def test_shards_on_the_command_line(whole_truth, warehouse, save, tmp_path):
    for part in range(3):
        mine = [image for image in range(1, 41) if image % 3 == part]
        found = save("dt.json", [row for row in warehouse[1] if row["image_id"] in mine])
        subset = [] if whole_truth else ["--image-ids", *mine]
        assert (
            run(
                "eval", WAREHOUSE[0], found, "--save-matches", tmp_path / f"{part}.npz", *subset
            ).exit_code
            == 0
        )
    files = sorted(tmp_path.glob("*.npz"))
    merged = detmap.merge(files).to_dict()
    whole = detmap.evaluate(*WAREHOUSE).to_dict()
    assert merged | {"deviations": [], "reading": whole["reading"]} == whole
    assert run("merge", *files, "--fail-under", "0.9").exit_code == 1
    assert ("no shard is missing" in run("merge", files[0]).stderr) == whole_truth


def test_a_version_1_file_still_opens_and_merges_with_a_new_one(warehouse, tmp_path):
    """The fixture must never be written again: it stands for the files that users have."""
    detmap.evaluate(*WAREHOUSE, save_matches=tmp_path / "new")
    fed(per_image(*warehouse)).save(tmp_path / "streamed")
    for others in [], [tmp_path / "new", tmp_path / "streamed"]:
        assert detmap.merge([ROOT / "fixtures/matches-v1.npz", *others]) == detmap.evaluate(
            *WAREHOUSE
        )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("label", lambda column: column + 5, "label is out of range"),
        ("rank", lambda column: column[1:], "rank has the wrong length"),
        ("score", lambda column: column.astype(object), "score holds object"),
        (
            "header",
            lambda column: np.frombuffer(b'{"kind": "matches", "format_version": 99}', np.uint8),
            "later detmap",
        ),
    ],
)
def test_a_file_that_was_tampered_with(name, change, message, tmp_path):
    arrays = dict(np.load(ROOT / "fixtures/matches-v1.npz"))
    np.savez(tmp_path / "a.npz", **arrays | {name: change(arrays[name])})
    with pytest.raises(InputError, match=message):
        detmap.merge(tmp_path / "a.npz")


def test_a_damaged_file_is_refused_or_unharmed(save):
    whole, rng = (ROOT / "fixtures/matches-v1.npz").read_bytes(), random.Random(0)
    expected, refusals = detmap.evaluate(*WAREHOUSE), 0
    for _ in range(200):
        at = rng.choice([rng.randrange(len(whole)), len(whole) - rng.randrange(1, 900)])
        try:
            assert (
                detmap.merge(
                    save(
                        "a", whole[:at] + rng.randbytes(1) + whole[at + rng.choice([1, 1, 10**6]) :]
                    )
                )
                == expected
            )
        except InputError:
            refusals += 1
    assert refusals > 100
