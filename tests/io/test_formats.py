import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from common import ROOT, run
from oracle import pycocotools, quietly
from PIL import Image
from writers import Writer, corners

import detmap
from detmap import DetmapWarning, InputError
from detmap.io.image_headers import size_of
from detmap.io.load import load
from detmap.io.options import InputOptions

TRUTHS = ["coco", "yolo", "yolo_labels", "text", "voc", "cvat", "labelme", "csv"]
DETECTIONS = ["dataset", "yolo", "text", "text_fractions", "devkit", "tsv", "parquet"]

# Each of these is tried with one other side.
NAMED = {
    "gt_kitti": "dt_kitti",
    "gt_visdrone": "dt_visdrone",
    "gt_mot": "dt_mot",
    "gt_labelstudio": "dt_labelstudio",
    "gt_huggingface": "dt_coco",
    "gt_voc": "dt_darknet",
    "gt_coco": "dt_kaggle",
}


@pytest.fixture
def writer(warehouse, save):
    """The warehouse without what most formats cannot hold: crowds, and areas of their own."""
    truth, results = warehouse
    truth["annotations"] = [
        a | {"area": a["bbox"][2] * a["bbox"][3]} for a in truth["annotations"] if not a["iscrowd"]
    ]
    return Writer(truth, results, save)


@pytest.fixture
def expected(writer):
    return pytest.approx(detmap.evaluate(writer.truth, writer.results).stats, abs=1e-12)


@pytest.mark.parametrize("gt", TRUTHS)
@pytest.mark.parametrize("dt", DETECTIONS)
def test_any_pairing(gt, dt, writer, expected):
    (truth, gt_options), (found, dt_options) = (
        getattr(writer, f"gt_{gt}")(),
        getattr(writer, f"dt_{dt}")(),
    )
    result = detmap.evaluate(truth, found, **gt_options | dt_options)
    assert result.stats == expected
    assert sorted(row.name for row in result.per_class) == sorted(writer.names.values())


@pytest.mark.parametrize(("gt", "dt"), NAMED.items())
def test_formats_that_are_read_by_name(gt, dt, writer, expected):
    (truth, options), (found, _) = getattr(writer, gt)(), getattr(writer, dt)()
    formats = {"gt_format": gt[3:], "dt_format": dt[3:]}
    for result in (detmap.evaluate(truth, found, **options | given) for given in ({}, formats)):
        assert result.stats == expected
        assert [result.reading.gt.format, result.reading.dt.format] == [*formats.values()]


@pytest.mark.long
@pytest.mark.parametrize("gt", TRUTHS)
def test_convert_gives_files_that_pycocotools_scores_alike(gt, writer, expected, tmp_path):
    (truth, gt_options), (found, dt_options) = getattr(writer, f"gt_{gt}")(), writer.dt_text()
    paths = detmap.convert(truth, found, out=tmp_path / "out", **gt_options | dt_options)
    assert pycocotools(*(json.loads(path.read_text()) for path in paths)).stats.tolist() == expected


def test_a_data_yaml_names_its_images_from_their_own_folder(tmp_path):
    [path] = detmap.convert(ROOT / "fixtures/formats/set/data.yaml", out=tmp_path / "gt.json")
    names = [image["file_name"] for image in json.loads(path.read_text())["images"]]
    assert names == ["dock_1.jpg", "dock_2.jpg"]


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"comment": b"\xff\xc0" * 9}, {"icc_profile": bytes(40_000)}],
)
def test_a_jpegs_size_is_pillows(options, tmp_path):
    Image.new("RGB", (300, 517)).save(path := tmp_path / "a.jpg", **options)
    assert size_of(str(path)) == {"width": 300, "height": 517}


def test_a_table_is_read_without_pandas():
    files = [str(ROOT / "fixtures/formats" / name) for name in ("gt.csv", "dt.tsv")]
    code = f"import sys, detmap; detmap.evaluate(*{files}); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_convert_keeps_its_input(writer, tmp_path):
    assert run("convert", writer.gt_voc()[0], "-o", tmp_path / "one.json").exit_code == 0
    assert (
        "one of the inputs"
        in run("convert", tmp_path / "one.json", "-o", tmp_path / "one.json").stderr
    )


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda c: pd.DataFrame(c).astype({"Label": "category"}),
        lambda c: pl.DataFrame(c).cast({"Label": pl.Categorical}),
    ],
)
def test_data_frames(frame, writer, expected):
    assert detmap.evaluate(writer.truth, frame(writer.dt_columns())).stats == expected


def test_tables_with_a_column_of_boxes(writer, expected, tmp_path):
    frame = pd.DataFrame(writer.results)
    frame.to_csv(tmp_path / "dt.csv")
    for found in frame, pl.DataFrame(writer.results), tmp_path / "dt.csv":
        assert detmap.evaluate(writer.truth, found).stats == expected


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: (
            "\ufeffDetections of 3 May\n\n" + text.replace("\t", ",").replace("\n", "\r\n")
        ),
        lambda text: text.replace("\t", ";").replace(".", ",").replace(",jpg", ".jpg"),
        lambda text: text.upper().replace("\t", " , ") + "\n,,,,,,\n\n",
        lambda text: text + text.partition("\n")[0] + "\n",
    ],
)
def test_tables_as_people_save_them(respell, writer, expected, save):
    assert (
        detmap.evaluate(writer.truth, save("dt.csv", respell(writer.dt_tsv()[0].read_text()))).stats
        == expected
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('dock_001.jpg,person,"1,234",1,5,5,0.5', r"line 4: x is '1,234'"),
        ("dock_001.jpg,person,1,1,5,5,", "line 4: score is missing"),
        ("dock_001.jpg,person,1,1", "line 4: .* has 4 cells"),
        ("dock_001.jpg,,1,1,5,5,0.5", "line 4: class is ''"),
        ("nowhere.jpg,person,1,1,5,5,0.5", "line 4: image 'nowhere.jpg' is not in"),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, message, writer, save):
    with pytest.raises(InputError, match=message):
        detmap.evaluate(
            writer.truth,
            save("dt.csv", f"image,class,x,y,w,h,score\n\ndock_001.jpg,crate,1,1,5,5,0.5\n{row}\n"),
        )


def test_open_images_tables(writer, expected):
    def table(rows, **more):
        left, top, right, bottom = (np.array(list(map(corners, rows))) / ([1280, 720] * 2)).T
        ids = {
            "ImageID": [f"dock_{row['image_id']:03}" for row in rows],
            "LabelName": list(map(writer.name, rows)),
        }
        return pd.DataFrame(ids | {"XMin": left, "XMax": right, "YMin": top, "YMax": bottom} | more)

    truth = table(writer.truth["annotations"], Confidence=1, IsGroupOf=-1)
    found = table(writer.results, Score=[row["score"] for row in writer.results])
    assert detmap.evaluate(truth, found, images=writer.pictures("pictures")).stats == expected
    unsized = quietly(detmap.evaluate, truth, found)
    assert unsized.stats[:6] == pytest.approx([*expected.expected[:3], -1, -1, -1], abs=1e-12)
    assert "sizes are not known" in unsized.warnings[-1]
    with pytest.raises(InputError, match="images="):
        quietly(detmap.evaluate, truth, found, protocol="voc")


def test_ultralytics_predictions_need_no_flags(writer, expected, save):
    rows = [
        row | {"image_id": (name := writer.image(row)["file_name"])[:-4], "file_name": name}
        for row in writer.results
    ]
    assert detmap.evaluate(writer.gt_yolo()[0], save("predictions.json", rows)).stats == expected


@pytest.mark.parametrize(("listing", "written"), [("coco/val2017.txt", 13), ("coco8/val.txt", 12)])
def test_ultralytics_numbers_by_cocos_ids_only_on_coco(listing, written, writer, save):
    folder = listing.partition("/")[0]
    save(f"{folder}/images/007.jpg", next(writer.pictures("p").iterdir()).read_bytes())
    save(f"{folder}/labels/007.txt", "11 0.5 0.5 1 1\n")
    save(listing, "./images/007.jpg\n")
    data = save(
        "data.yaml",
        f"path: {folder}\nval: {listing.partition('/')[2]}\nnames: {[f'c{n}' for n in range(80)]}",
    )
    found = [
        {
            "image_id": 7,
            "file_name": "007.jpg",
            "category_id": written,
            "bbox": [0, 0, 1280, 720],
            "score": 1,
        }
    ]
    assert detmap.evaluate(data, found).metrics["AP"] == pytest.approx(1)


def test_numeric_stems_are_not_taken_for_other_images_ids(writer, expected):
    for image in writer.truth["images"]:
        image["file_name"] = f"{41 - image['id']}.jpg"
    rows = [
        row | {"image_id": 41 - row["image_id"], "file_name": writer.image(row)["file_name"]}
        for row in writer.results
    ]
    assert detmap.evaluate(writer.truth, rows).stats == expected
    found, options = writer.dt_text()
    assert detmap.evaluate(writer.truth, found, **options).stats == expected


def boxes_of(gt, **options):
    truths = quietly(load, gt, [], InputOptions(**options)).truths
    return truths.boxes.round(6).tolist(), truths


def test_yolo_polygons_and_keypoints(writer, save):
    data, _ = writer.gt_yolo()
    for path in (data.parent / "labels/val").iterdir():
        path.write_text("")
    save("set/labels/val/dock_003.txt", "0 0.25 0.5 0.75 0.25 0.5 0.75\n")
    assert boxes_of(data)[0] == [[640, 360, 640, 360]]
    data.write_text(data.read_text() + "kpt_shape: [1, 2]\n")
    assert boxes_of(data)[0] == [[320, 360, 960, 180]]


def test_cvat_shapes_and_tracks(save):
    shapes = """<box label="a" xtl="0" ytl="40" xbr="100" ybr="60" rotation="90"/>
    <polygon label="a" points="1,2;9,4;5,8"/>
    <ellipse label="a" cx="9" cy="9" rx="4" ry="2"/><mask label="a" left="1" top="2" width="3" height="4"/>
    <tag label="night"/><points label="a" points="1,1"/>"""
    path = save("a.xml", f'<annotations><image id="0" name="a.png">{shapes}</image></annotations>')
    assert boxes_of(path)[0] == [[40, 0, 60, 100], [1, 2, 9, 8], [5, 7, 13, 11], [1, 2, 4, 6]]
    with pytest.warns(DetmapWarning, match=r"left out 1 shape .*points"):
        detmap.evaluate(path, [])
    meta = "<meta><task><start_frame>0</start_frame><stop_frame>2</stop_frame></task></meta>"
    box = '<box frame="{}" outside="{}" xtl="1" ytl="1" xbr="5" ybr="5"/>'.format
    _, truths = boxes_of(
        save(
            "v.xml",
            f'<annotations>{meta}<track label="a">{box(1, 0)}{box(2, 1)}</track></annotations>',
        )
    )
    assert (truths.images.ids, truths.image.tolist()) == ([0, 1, 2], [1])


def test_labelme_circle(save):
    circle = {"label": "a", "shape_type": "circle", "points": [[10, 10], [13, 14]]}
    assert boxes_of(save("a.json", {"shapes": [circle], "imagePath": "a.png"}))[0] == [
        [5, 5, 15, 15]
    ]


def test_difficult_objects(writer):
    for annotation in writer.truth["annotations"][::4]:
        annotation["difficult"] = 1
    voc, (found, _) = writer.gt_voc()[0], writer.dt_devkit()
    result = detmap.evaluate(voc, found, protocol="voc")
    assert sum(row.objects for row in result.per_class) == 146
    assert result.stats == pytest.approx(
        detmap.evaluate(writer.truth, writer.results, protocol="voc").stats
    )
    with pytest.warns(DetmapWarning, match="49 objects as difficult"):
        detmap.evaluate(voc, found)


@pytest.mark.parametrize(
    "text",
    [
        "level 2 0.5 10 20 30 40",
        "\ufeff# a note\r\n\r\n  Level  2\t.5 10 20 30 4e1 \r\n",
        "class score x y w h\nlevel 2,0.5,10,20,30,40",
        "level 2; 0,5; 10; 20; 30; 40",
        '"level 2" 10 20 30 40 0.5',
    ],
)
def test_lines_as_people_type_them(text, save):
    truth = [{"image_id": "a", "category_id": "level 2", "bbox": [10, 20, 30, 40]}]
    assert detmap.evaluate(truth, save("dt/a.txt", text).parent, box_format="xywh").metrics[
        "AP"
    ] == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("person 0.5 10 20 30 40", {}, "box_format='xywh'"),
        ("7 0.5 10 20 30 40\n", {"box_format": "xywh", "gt": "voc"}, "names="),
        ("0 0.5 0.5 0.2 0.2\n", {}, "no scores.*\n.*save_conf"),
        ("1 0.9 0.9 0.8 0.8 0.7\n", {}, "dt_format="),
        (
            "#\n\ncrate 1 1 1 1 1\r\n\r\nperson 0.5 10 x 30 40\n",
            {"box_format": "xywh"},
            "dock_001.txt, line 5: 'person 0.5 10 x",
        ),
        ("crate nan 1 1 1 1", {"box_format": "xywh"}, "line 1: score is missing or NaN"),
        (b"caf\xe9 1 1 1 1 1", {"box_format": "xywh"}, "not UTF-8"),
    ],
)
def test_text_that_cannot_be_known_is_asked_about(text, options, message, writer, save):
    truth, _ = getattr(writer, f"gt_{options.get('gt', 'coco')}")()
    with pytest.raises(InputError, match=message):
        detmap.evaluate(
            truth, save("dt/dock_001.txt", text).parent, box_format=options.get("box_format")
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.json", {str(n + 10): n for n in range(1, 6)}),
        ("map.yaml", "11: person\n12: 2\n13: 3\n14: 4\n15: safety cone"),
        ("map.csv", "from,to\n11,1\n12;2\n13\t3\n\n14 crate\n15 -> safety cone"),
    ],
)
def test_class_map_files(name, content, writer, expected, save):
    rows = [row | {"category_id": row["category_id"] + 10} for row in writer.results]
    assert detmap.evaluate(writer.truth, rows, class_map=save(name, content)).stats == expected


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.xml",
            f'<!DOCTYPE a [<!ENTITY e0 "x">{BOMB}]><annotation>&e12;</annotation>',
            "entities",
        ),
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><annotation>&e;</annotation>',
            "entities",
        ),
        ("a.xml", "<a>" * 100_000, "more than 64 deep"),
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("a.yaml", "val: !!python/object/apply:os.getcwd []", "no paths for the split"),
        ("a.yaml", "val: " + "[" * 100_000, "nest"),
        (
            "a.yaml",
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
            + "path: *a30\nval: *a30",
            "no paths",
        ),
        (
            "a.yaml",
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
            + "path: *a30\nval: x",
            "there is no",
        ),
        ("a.pkl", b"\x80\x04N.", "pickle"),
    ],
)
def test_hostile_files_are_refused_at_once(name, content, message, save):
    with pytest.raises(InputError, match=message):
        detmap.evaluate(save(name, content), [])


@pytest.mark.long
@pytest.mark.parametrize(
    "kind",
    sorted(
        {*(f"gt_{n}" for n in TRUTHS), *(f"dt_{n}" for n in DETECTIONS), *NAMED, *NAMED.values()}
    ),
)
def test_damaged_files_never_crash(kind, writer):
    path, options = getattr(writer, kind)()
    files = (
        [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())[:5]
    )
    rng, refusals = random.Random(kind), 0
    for _ in range(30):
        file = rng.choice(files)
        whole, at = file.read_bytes(), rng.randrange(file.stat().st_size + 1)
        file.write_bytes(
            whole[:at]
            + rng.choice([b"", b"\xff", b'"', b"-", b"\n", b"x", b"e99", b",", b"\0"])
            + whole[at + rng.choice([0, 1, 9, 10**9]) :]
        )
        try:
            quietly(
                detmap.evaluate,
                *((path, writer.results[:0]) if kind.startswith("gt") else (writer.truth, path)),
                **options,
            )
        except InputError:
            refusals += 1
        file.write_bytes(whole)
    assert refusals


def test_the_toy_and_survey_examples(shared):
    toy = shared / "data/toy"
    for folder in sorted(toy.glob("dets_*")):
        ending = folder.name.rpartition("_")[2]
        options = {
            "box_format": {"xyx2y2": "xyxy", "xcycwh": "cxcywh"}.get(ending, "xywh"),
            "normalized": ending == "xcycwh",
        }
        for truth in "gts_vocpascal_format", "gts_coco_format":
            aps = [
                detmap.evaluate(
                    toy / truth, folder, protocol=p, iou=t, names=toy / "voc.names", **options
                ).stats[0]
                for p in ("voc", "voc07")
                for t in (0.5, 0.75)
            ]
            published = (
                [0.89583333, 0.58333333]
                if ending == "xcycwh"
                else [0.89583333, 0.50972222, 0.88636364, 0.49242424]
            )
            assert aps[: len(published)] == pytest.approx(published, abs=1e-8)
    files, options = (
        [shared / "data/survey" / name for name in ("gts", "dets")],
        {"box_format": "xywh", "gt_box_format": "xywh"},
    )
    aps = [
        detmap.evaluate(*files, protocol=p, iou=t, **options).stats[0]
        for p in ("voc", "voc07")
        for t in (0.1, 0.3, 0.5)
    ]
    assert aps == pytest.approx(
        [0.33719807, 0.24568668, 0.02222222, 0.33333333, 0.26839827, 0.03030303], abs=1e-8
    )


def test_the_shared_cases(shared):
    cases = sorted(shared.glob("cases/*/expected.json"))
    assert cases
    for path in cases:
        case = json.loads(path.read_text())
        limits = case.get("max_detections", [1, 10, 100])
        outcome = run(
            "eval",
            path.with_name("gt.json"),
            path.with_name("dt.json"),
            "--json",
            "--max-detections",
            *limits,
        )
        assert outcome.exit_code == (2 if case["outcome"] == "error" else 0), path
        assert all(
            word in outcome.stderr.replace(str(path.parent), "").lower()
            for word in case.get("mentions") or []
        ), path
        if not outcome.exit_code:
            assert json.loads(outcome.stdout)["stats"] == pytest.approx(case["stats"], abs=1e-12), (
                path
            )


def test_spellings_of_a_class_in_the_ground_truth():
    def classes(*names):
        rows = [{"image_id": 1, "category_id": name, "bbox": [0, 0, 9, 9]} for name in names]
        return {row.name: row.objects for row in detmap.evaluate(rows, []).per_class}

    assert classes("safety cone", "safety\xa0cone", "A", "a") == {"safety cone": 2, "A": 1, "a": 1}
    with pytest.warns(DetmapWarning, match="spells one class as 'cat', 'Cat'"):
        assert classes("cat", "Cat") == {"cat": 2}


def test_a_results_data_set_must_list_its_own_images(writer):
    dataset = json.loads(writer.dt_dataset()[0].read_text())
    del dataset["images"][0]
    with pytest.raises(InputError, match="image_id 40 is not among its own file's images"):
        detmap.evaluate(writer.truth, dataset)


def test_an_empty_folder_of_detections_is_warned_of(writer, tmp_path):
    (tmp_path / "run/labels").mkdir(parents=True)
    with pytest.warns(DetmapWarning, match="labels is empty"):
        assert detmap.evaluate(writer.truth, tmp_path / "run").metrics["AP"] == 0


def test_a_box_format_that_is_given_holds_for_fractions_too(writer, expected):
    def cells(row):
        return [row["category_id"] - 1, *(np.array(corners(row)) / ([1280, 720] * 2)), row["score"]]

    found = writer.lines("dt", writer.results, cells)
    assert (
        detmap.evaluate(writer.gt_yolo()[0], found, dt_format="yolo", box_format="xyxy").stats
        == expected
    )


def test_a_column_of_names_beside_one_of_ids_decides(writer, expected):
    columns = writer.dt_columns() | {"class_id": [9 - row["category_id"] for row in writer.results]}
    assert detmap.evaluate(writer.truth, pa.table(columns)).stats == expected
