"""LVIS against the lvis package, and Open Images against the challenge's evaluator."""

import copy
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pytest
from common import INTERPRETED, ROOT, run
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import quietly
from references import reference
from scenes import scenes

import detmap


def by_lvis(truth, results, geometry="bbox", limit=300):
    with (
        reference("lvis", "lvis", "results", "eval") as (data, loading, scoring),
        tempfile.TemporaryDirectory() as folder,
    ):
        (path := Path(folder, "gt.json")).write_text(json.dumps(truth))
        logging.getLogger("lvis").setLevel(logging.ERROR)
        dataset = data.LVIS(str(path))
        found = loading.LVISResults(dataset, copy.deepcopy(results), limit)
        evaluation = scoring.LVISEval(dataset, found, geometry)
        evaluation.run()
    return list(evaluation.results.values())


@st.composite
def federated_scenes(draw):
    truth, results = draw(scenes())
    some = st.lists(
        st.sampled_from([c["id"] for c in truth["categories"]]), max_size=2, unique=True
    )
    for image in truth["images"]:
        image.update(neg_category_ids=draw(some), not_exhaustive_category_ids=draw(some))
    for category in truth["categories"]:
        category["frequency"] = draw(st.sampled_from("rcf"))
    return truth, results


@given(federated_scenes(), st.sampled_from([2, 5, 300]), st.booleans())
def test_lvis_scenes(scene, limit, stray):
    truth, results = scene
    for annotation in truth["annotations"][::5]:
        annotation["ignore"] = 1
    results += [results[0] | {"category_id": 77, "score": 0.95}] * stray
    protocol = detmap.get_protocol("lvis").replace(max_per_image=limit)
    result = quietly(detmap.evaluate, truth, results, protocol=protocol)
    assert result.stats == pytest.approx(by_lvis(truth, results, limit=limit), abs=1e-12)

    evaluator = detmap.Evaluator(protocol, gt=truth, box_format="xywh")
    for image in truth["images"]:
        own = [row for row in results if row["image_id"] == image["id"]]
        fields = {"boxes": "bbox", "labels": "category_id", "scores": "score"}
        evaluator.update(
            [{"image_id": image["id"]} | {k: [row[f] for row in own] for k, f in fields.items()}]
        )
    assert quietly(evaluator.compute).stats == result.stats


@pytest.mark.long
@pytest.mark.skipif(INTERPRETED, reason="too slow")
@pytest.mark.parametrize("geometry", ["bbox", "segm"])
def test_lvis100(shared, geometry, tmp_path):
    path, rng, results = shared / "data/lvis100/gt.json", np.random.default_rng(0), []
    truth = json.loads(path.read_text())
    absent = {image["id"]: image["neg_category_ids"] for image in truth["images"]}
    for annotation in truth["annotations"] * 6:
        size, image = np.array(annotation["bbox"][2:]), annotation["image_id"]
        shift = rng.normal(0, 0.12, 2) * size
        label = rng.choice([annotation["category_id"]] * 9 + absent[image][:2] + [1, 2])
        polygons = [
            (np.reshape(p, (-1, 2)) + shift).ravel().tolist() for p in annotation["segmentation"]
        ]
        box = np.add(annotation["bbox"], [*shift, 0, 0]).tolist()
        results.append(
            {
                "image_id": image,
                "category_id": int(label),
                "bbox": box,
                "segmentation": polygons,
                "score": round(rng.random(), 2),
            }
        )
    saved = tmp_path / "matches.npz"
    with pytest.warns(detmap.DetmapWarning, match="caps recall"):
        result = detmap.evaluate(
            path, results, protocol="lvis", geometry=geometry, save_matches=saved
        )
    assert result.stats == pytest.approx(by_lvis(truth, results, geometry), abs=1e-12)
    assert result.accumulated.past_limit > 100 and 0.05 < result.metrics["APf"] < 0.9
    assert quietly(detmap.merge, [saved]).metrics == result.metrics
    with pytest.warns(detmap.DetmapWarning, match=r"labelled in every image\.$|caps recall"):
        explained = detmap.explain(path, results, to_protocol="lvis", geometry=geometry)
    assert explained.end == result.metrics["AP"]


def by_challenge(truth, results, iou=0.5):
    """AP by class. It numbers classes from 1, wants y before x, and needs distinct scores."""
    labels = sorted(category["id"] for category in truth["categories"])

    def numbered(ids):
        return np.array([labels.index(label) + 1 for label in ids], int)

    def columns(records, image):
        own = [record for record in records if record["image_id"] == image["id"]]
        boxes = np.array([[y, x, y + h, x + w] for x, y, w, h in (r["bbox"] for r in own)], float)
        return own, boxes.reshape(-1, 4), numbered(r["category_id"] for r in own)

    modules = "evaluation.detection_evaluator", "evaluation.fields"
    with reference("effdet", *modules) as (scoring, fields), np.errstate(all="ignore"):
        categories = [{"id": k + 1, "name": str(label)} for k, label in enumerate(labels)]
        evaluator = scoring.OpenImagesChallengeEvaluator(categories, matching_iou_threshold=iou)
        true, found = fields.InputDataFields, fields.DetectionResultFields
        for image in truth["images"]:
            own, boxes, classes = columns(truth["annotations"], image)
            checked = numbered(image["neg_category_ids"] + image.get("pos_category_ids", []))
            groups = np.array([record["iscrowd"] for record in own], bool)
            evaluator.add_single_ground_truth_image_info(
                image["id"],
                {
                    true.gt_boxes: boxes,
                    true.gt_classes: classes,
                    true.gt_group_of: groups,
                    true.gt_image_classes: checked,
                },
            )
            own, boxes, classes = columns(results, image)
            scores = np.array([record["score"] for record in own], float)
            evaluator.add_single_detected_image_info(
                image["id"],
                {
                    found.detection_boxes: boxes,
                    found.detection_classes: classes,
                    found.detection_scores: scores,
                },
            )
        aps = evaluator._evaluation.evaluate()["per_class_ap"]
    return {label: ap for label, ap in zip(labels, aps, strict=True) if not np.isnan(ap)}


def ap_by_class(result):
    return {row.id: row.AP for row in result.per_class if row.objects}


@given(federated_scenes(), st.sampled_from([0.5, 0.3, 0.75]))
def test_open_images_scenes(scene, iou):
    truth, results = scene
    assume(truth["annotations"])
    for image in truth["images"]:
        del image["not_exhaustive_category_ids"]
    for annotation in truth["annotations"][::4]:
        annotation["iscrowd"] = 1
    for place, result in enumerate(results):
        result["score"] = (place + 1) / 100
    result = quietly(detmap.evaluate, truth, results, protocol="openimages", iou=iou)
    assert ap_by_class(result) == pytest.approx(by_challenge(truth, results, iou), abs=1e-12)


def test_open_images_own_files_with_a_hierarchy(save):
    rng = np.random.default_rng(0)
    above = {"/m/cat": ["/m/pet", "/m/animal"], "/m/dog": ["/m/pet", "/m/animal", "/m/help"]}
    above |= {"/m/pet": ["/m/animal"], "/m/car": [], "/m/animal": [], "/m/help": []}
    cat, dog = {"LabelName": "/m/cat"}, {"LabelName": "/m/dog", "Part": [{"LabelName": "/m/car"}]}
    animal = {
        "LabelName": "/m/animal",
        "Subcategory": [{"LabelName": "/m/pet", "Subcategory": [cat, dog]}],
    }
    tree = {
        "LabelName": "/m/all",
        "Subcategory": [animal, {"LabelName": "/m/help", "Subcategory": [dog]}],
    }

    def row(image, label, box, last):
        x, y, w, h = box
        return f"{image},{label},{x},{x + w},{y},{y + h},{last}\n"

    header = "ImageID,LabelName,XMin,XMax,YMin,YMax,"
    boxes, expanded, found = header + "IsGroupOf\n", header + "IsGroupOf\n", header + "Score\n"
    marks = "ImageID,Source,LabelName,Confidence\n"
    truth, results = {"images": [], "annotations": [], "categories": [{"id": k} for k in above]}, []
    for image in (f"{k:015x}f" for k in range(40)):
        absent, present = rng.choice(list(above), 2).tolist()
        marks += f"{image},verification,{absent},0\n{image},verification,{present},1\n"
        below = [label for label in above if absent in above[label]]
        lists = {
            "neg_category_ids": [absent, *below],
            "pos_category_ids": [present, *above[present]],
        }
        truth["images"].append({"id": image} | lists)
        for place in range(4):
            label, group = str(rng.choice(list(above)[:4])), int(rng.random() < 0.2)
            box = (rng.integers(20, 120, 4) / 256).tolist()
            if place < int(image, 16) % 7 - 1:
                boxes += row(image, label, box, group)
                for own in label, *above[label]:
                    expanded += row(image, own, box, group)
                    truth["annotations"].append(
                        {"image_id": image, "category_id": own, "bbox": box, "iscrowd": group}
                    )
            for guess in rng.choice([label, *above], 4).tolist():
                moved, score = (box + rng.integers(-9, 9, 4) / 256).tolist(), rng.random()
                found += row(image, guess, moved, score)
                results.append(
                    {"image_id": image, "category_id": guess, "bbox": moved, "score": score}
                )
    expected = by_challenge(truth, results)
    options = "--image-labels", save("labels.csv", marks), "--hierarchy", save("tree.json", tree)
    for gt in save("boxes.csv", boxes), save("expanded.csv", expanded):
        outcome = run(
            "eval", gt, save("dt.csv", found), "--protocol", "openimages", *options, "--json"
        )
        rows = json.loads(outcome.stdout)["per_class"]
        assert {r["id"]: r["AP"] for r in rows if r["objects"]} == pytest.approx(
            expected, abs=1e-12
        )
        assert outcome.stderr == ""
    assert len(expected) == 6
    assert (
        "raises the score"
        in run("eval", gt, gt.with_name("dt.csv"), "--protocol", "openimages").stderr
    )
    for option, wrong in [
        ("--image-labels", save("named.csv", marks.replace("/m/", ""))),
        ("--hierarchy", save("odd.json", {"Subcategory": 5})),
    ]:
        assert run("eval", gt, gt.with_name("dt.csv"), option, wrong).exit_code == 2
    machine = save("machine.csv", marks + f"{image},machine,/m/cat,0.8\n")
    assert "line 82" in run("eval", gt, gt.with_name("dt.csv"), "--image-labels", machine).stderr


def test_stored_matches_of_version_2():
    result = detmap.merge([ROOT / "fixtures/matches-v2.npz"])
    assert result.protocol == "lvis" and result.deviations == []
    assert (
        result.metrics
        == detmap.evaluate(
            *(ROOT / "fixtures/shapes" / name for name in ("lvis.json", "masks.json")),
            protocol="lvis",
            geometry="segm",
        ).metrics
    )
