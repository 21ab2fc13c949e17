"""The viewer's server: its counts, its photos and its guards."""

import io
import queue
import signal
import socket
import struct
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from PIL import Image
from viewing import ask, boxes, get

import detmap

FOLDER = WAREHOUSE[0].parent
RETRAINED, SHAPES = FOLDER / "retrained.json", ROOT / "fixtures/shapes"


@pytest.fixture(scope="module")
def viewer():
    options = {"images": FOLDER / "images", "attributes": FOLDER / "attributes.csv"}
    with detmap.view(*WAREHOUSE, RETRAINED, **options) as running:
        yield running


def assert_counts_as_errors_does(viewer, errors, **at):
    overview, pooled = ask(viewer, "overview", **at), errors.operating_point.pooled
    expected = {"hit": pooled.tp, "false": pooled.fp, "missed": pooled.fn}
    assert [overview["totals"][-1][key] for key in ("tp", "fp", "fn")] == list(expected.values())
    expected |= {row.kind.replace("missed", "unexplained"): row.deployed for row in errors.errors}
    assert {kind: boxes(viewer, outcome=kind, **at) for kind in expected} == expected
    names = errors.confusion_labels
    cells = {(names[r], names[c]): n for r, c, n in errors.to_dict()["confusion"]["cells"]}
    assert {(true, other): n for true, other, n in overview["confusions"]} == cells
    assert {cell: boxes(viewer, true=cell[0], predicted=cell[1], **at) for cell in cells} == cells
    for name, count in Counter(errors.to_frame("missed")["class"]).items():
        assert boxes(viewer, outcome="missed", **{"class": name}, **at) == count
    exported = {row["image_id"]: int(row["errors"]) for row in ask(viewer, "selection.csv", **at)}
    images = errors.to_frame("images")
    assert exported == dict(zip(images.image_id.astype(str), images.errors, strict=True))


@pytest.mark.long
@pytest.mark.parametrize(
    "at", [{}, {"confidence": 0.2}, {"iou": 0.75}, {"iou": 0.3, "confidence": 0.8}]
)
def test_counts_follow_the_confidence_and_iou(viewer, at):
    assert_counts_as_errors_does(viewer, detmap.find_errors(*WAREHOUSE, **at), model=0, **at)


@pytest.mark.long
@pytest.mark.parametrize(
    ("files", "options"),
    [
        (WAREHOUSE, {"classes": ["pallet"]}),
        (WAREHOUSE, {"class_agnostic": True}),
        (WAREHOUSE, {"protocol": "voc"}),
        (WAREHOUSE, {"protocol": "ultralytics"}),
        (WAREHOUSE, {"max_detections": 1}),
        ((WAREHOUSE[0], []), {}),
        ((SHAPES / "gt.json", SHAPES / "masks.json"), {"geometry": "segm"}),
        ((SHAPES / "gt.json", SHAPES / "keypoints.json"), {"geometry": "keypoints"}),
        ((SHAPES / "lvis.json", SHAPES / "masks.json"), {"protocol": "lvis", "geometry": "segm"}),
        ((SHAPES / "dota", SHAPES / "dota_results"), {"geometry": "obb"}),
        ((ROOT / "fixtures/formats/set/data.yaml", ROOT / "fixtures/formats/run/labels"), {}),
    ],
)
def test_any_input_is_counted_and_drawn(files, options):
    errors = quietly(detmap.find_errors, *files, **options)
    with quietly(detmap.view, *files, **options) as viewer:
        assert_counts_as_errors_does(viewer, errors)
        assert ask(viewer, "costs") == [row.cost for row in errors.errors]
        shape = {"segm": "mask", "keypoints": "points", "obb": "corners"}.get(
            options.get("geometry"), "box"
        )
        scenes = (
            ask(viewer, "image", image=at)["scene"] for at in range(ask(viewer, "study")["images"])
        )
        marks = [mark for scene in scenes for mark in scene["panes"][0]["marks"]]
        assert marks and all(mark[shape] and mark["reason"].endswith(".") for mark in marks)
        assert len(ask(viewer, "selection.csv", show="boxes")) == boxes(viewer)
        assert all(tile["reason"].endswith(".") for tile in ask(viewer, "labels")["tiles"])
        assert all(row["now"] == row["fixed"] for row in ask(viewer, "effect"))


def assert_changes_as_diff_does(viewer, difference):
    overview = ask(viewer, "overview")
    changes = overview["changes"]
    for change in "worse", "better":
        shown = ask(viewer, "gallery", change=change)["images"]
        assert shown == changes[change] == difference.images[change]
    before, after = (own["fp"] + own["fn"] for own in overview["totals"])
    assert boxes(viewer, change="broken") - boxes(viewer, change="fixed") == after - before


def test_changes_between_two_models(viewer):
    assert_changes_as_diff_does(viewer, quietly(detmap.diff, *WAREHOUSE, RETRAINED, bootstrap=10))


@pytest.mark.long
def test_every_count_on_real_output(detr):
    truth, models, options = detr
    with quietly(detmap.view, truth, *models.values(), **options) as viewer:
        for at, model in enumerate(models.values()):
            errors = quietly(detmap.find_errors, truth, model, **options)
            assert_counts_as_errors_does(viewer, errors, model=at)
        difference = quietly(detmap.diff, truth, *models.values(), bootstrap=10, **options)
        assert_changes_as_diff_does(viewer, difference)


def test_filters_and_sorts_agree_with_the_table_of_errors(viewer):
    errors = detmap.find_errors(WAREHOUSE[0], RETRAINED)
    kept = errors.to_frame("detections").query(f"score >= {errors.operating_point.confidence}")
    size = kept.w * kept.h  # but a hit has its object's
    objects = detmap.evaluate(WAREHOUSE[0], RETRAINED).outcomes().to_frame("objects")
    size = size.mask(kept.outcome == "hit", kept.object.map(objects.area))
    night = {"attribute": "light", "value": "night"}
    for query, wanted in [
        ({"min_score": 0.6, "max_score": 0.8}, kept.score.between(0.6, 0.8)),
        ({"min_score": 0, "max_size": 50}, size < 50**2),
        ({"min_score": 0, "name": " DOCK_02"}, kept.file_name.str.startswith("dock_02")),
        ({"outcome": "hit", **night}, (kept.outcome == "hit") & (kept.image_id % 2 == 1)),
    ]:
        rows = ask(viewer, "selection.csv", show="boxes", sort="score", **query)
        assert sorted(int(row["detection"]) for row in rows) == sorted(kept.detection[wanted])
        assert [float(row["score"]) for row in rows] == sorted(kept.score[wanted], reverse=True)


def test_the_top_bar_follows_the_iou_and_the_slice(viewer):
    errors = detmap.find_errors(WAREHOUSE[0], RETRAINED, iou=0.75)
    assert ask(viewer, "gallery", iou=0.75)["totals"][-1]["figure"] == ["AP at IoU 0.75", errors.AP]
    assert ask(viewer, "costs", iou=0.75) == [row.cost for row in errors.errors]
    sliced = detmap.evaluate(WAREHOUSE[0], RETRAINED, attributes=FOLDER / "attributes.csv")
    for row in sliced.slices:
        totals = ask(viewer, "gallery", attribute=row.attribute, value=row.value)["totals"][-1]
        assert totals["figure"] == ["AP", pytest.approx(row.AP)]
        assert (totals["images"], totals["recall"]) == (row.images, row.recall)


def test_each_model_has_its_own_confidence(viewer):
    usual = ask(viewer, "gallery")["totals"]
    assert ask(viewer, "gallery", confidence=0.9)["totals"][0] == usual[0]
    other, own = ask(viewer, "gallery", against_confidence=0.9)["totals"]
    assert (other["confidence"], own) == (0.9, usual[1])
    assert ask(viewer, "verdict").startswith("retrained.json is better than dt.json")


def test_labelled_as_and_detected_as_take_in_every_outcome(viewer):
    for name in detmap.evaluate(*WAREHOUSE).outcomes().class_names:
        at = {"model": 0, "confidence": 0.7}
        for side, outcome in ("true", "missed"), ("true", "hit"), ("predicted", "false"):
            expected = boxes(viewer, outcome=outcome, **{"class": name}, **at)
            assert boxes(viewer, outcome=outcome, **{side: name}, **at) == expected


def test_order_captions_and_got_worse_count_the_chosen_class(viewer):
    query = {"class": "crate", "model": 0, "against": 1}
    tiles = ask(viewer, "gallery", change="worse", **query)["tiles"]
    growth = [
        after["fp"] + after["fn"] - before["fp"] - before["fn"]
        for tile in tiles
        for before, after in [[pane["counts"] for pane in tile["panes"]]]
    ]
    assert growth == sorted(growth, reverse=True) == [int(t["rankedBy"].split()[0]) for t in tiles]
    confidences = (own["confidence"] for own in ask(viewer, "gallery", **query)["totals"])
    before, after = (
        np.array([row.fp + row.fn for row in own.outcomes().counts("image")])
        for dt, confidence in zip((RETRAINED, WAREHOUSE[1]), confidences, strict=True)
        for own in [
            quietly(detmap.evaluate, WAREHOUSE[0], dt, classes="crate", confidence=confidence)
        ]
    )
    assert len(tiles) == (after > before).sum() > 0


def test_the_other_models_crop_shows_what_it_found(viewer):
    tiles = ask(
        viewer, "gallery", show="boxes", model=0, against=1, change="broken", outcome="missed"
    )["tiles"]
    assert tiles
    for tile in tiles:
        other, own = (pane["marks"] for pane in tile["panes"])
        assert (own[0]["layer"], other[0]["layer"]) == ("missed", "hit")
        assert other[1]["box"] == own[0]["box"]


@pytest.mark.parametrize("kind", ["twelve bits", "float"])
def test_a_deep_photo_is_stretched_past_its_hot_pixels(kind, tmp_path):
    pixels = np.tile(np.linspace(100, 900, 64), (64, 1))
    pixels[0, :3] = 65535 if kind == "twelve bits" else [np.nan, -3e38, np.inf]
    Image.fromarray(pixels.astype(np.uint16 if kind == "twelve bits" else np.float32)).save(
        tmp_path / "1.tif"
    )
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    with quietly(detmap.view, [box], [box | {"score": 0.5}], images=tmp_path) as viewer:
        shown = np.asarray(Image.open(io.BytesIO(get(viewer.url, "/photos/0")[1])).convert("L"))
    assert shown[32, [1, 32, 62]].tolist() == pytest.approx([2, 130, 253], abs=8)


def test_pages_and_arrows_follow_one_order(viewer):
    pages = [ask(viewer, "gallery", page=number)["tiles"] for number in (1, 2)]
    order = [tile["image"] for tiles in pages for tile in tiles]
    assert sorted(order) == list(range(40))
    assert [ask(viewer, "image", image=at)["next"]["image"] for at in order[:-1]] == order[1:]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("127.0.0.1", 200),
        ("example.test", 400),
        ("localhost.example.test", 400),
    ],
)
def test_only_this_machines_names_are_answered(viewer, host, status):
    for path in "/", "/api/study", "/photos/0":
        assert get(viewer.url, path, {"Host": host})[0] == status
    assert urlsplit(viewer.url).hostname == "127.0.0.1"


def test_nothing_is_served_without_the_secret(viewer):
    root, secret, _ = viewer.url.rsplit("/", 2)
    with detmap.view(*WAREHOUSE) as other:
        assert len(secret) >= 32 and secret not in other.url
    for start in "", "/", f"/{secret[:-1]}", f"/{secret}x", "/%FF":
        for path in "/", "/main.js", "/api/study", "/api/selection.csv", "/photos/0":
            status, body = get(root, start + path)
            assert status == 403 and secret.encode() not in body


def test_behind_a_proxy_any_name_is_answered_with_the_secret():
    with detmap.view(*WAREHOUSE, proxy="https://hub.example/user/me/proxy/{port}") as viewer:
        *_, port, secret, _ = viewer.url.split("/")
        assert viewer.url == f"https://hub.example/user/me/proxy/{port}/{secret}/"
        for prefix, status in (f"/{secret}", 200), (urlsplit(viewer.url).path, 200), ("", 403):
            address = f"http://127.0.0.1:{port}{prefix}"
            assert get(address, "/api/study", {"Host": "hub.example"})[0] == status
    with pytest.raises(detmap.InputError, match="proxy is 'hub'"):
        detmap.view(*WAREHOUSE, proxy="hub")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
def test_the_browsers_command_line_holds_no_secret(monkeypatch):
    opened = queue.Queue()
    seen = []

    def look(viewer):
        page = Path(urlsplit(opened.get(timeout=30)).path)
        seen.extend([viewer.url in page.read_text(), page.parent.stat().st_mode & 0o077])
        assert viewer.url.split("/")[-2] not in str(page)

    monkeypatch.setattr("webbrowser.open", opened.put)
    monkeypatch.setattr(detmap.Viewer, "wait", look)
    assert run("view", *WAREHOUSE).exit_code == 0 and seen == [True, 0]


@pytest.mark.parametrize(
    "path",
    [
        "/photos/dock_001.jpg",
        "/photos/../gt.json",
        "/photos/..%2Fgt.json",
        "/photos/-1",
        "/photos/40",
        "/gt.json",
        "/../routes.py",
    ],
)
def test_nothing_is_served_by_path(viewer, path):
    assert get(viewer.url, path)[0] == 404


@pytest.mark.parametrize(
    "query",
    [
        "iou=2",
        "confidence=nan",
        "class=dog",
        "model=7",
        "outcome=odd",
        "attribute=light&value=dusk",
    ],
)
def test_a_bad_address_is_told_what_is_wrong(viewer, query):
    status, body = get(viewer.url, f"/api/gallery?{query}")
    assert status == 400 and query.rpartition("=")[2].encode() in body


def claiming(side):
    """A small PNG whose header says that it is huge."""
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    png = file.getvalue()
    header = png[12:16] + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_odd_photos_and_no_file_written(save, tmp_path, monkeypatch):
    whole = (FOLDER / "images/dock_001.jpg").read_bytes()
    turned, exif = Image.new("RGB", (60, 40), "red"), Image.Exif()
    turned.paste("blue", (30, 0, 60, 40))
    exif[0x0112] = 6
    turned.save(file := io.BytesIO(), "JPEG", exif=exif)
    photos = {
        "a.jpg": file.getvalue(),
        "b.jpg": whole[:2000],
        "c.jpg": b"text",
        "d.png": claiming(10_000),
        "e.png": claiming(10**6),
    }
    for name, content in photos.items():
        save(f"images/{name}", content)
    images = [
        {"id": at, "file_name": name, "width": 40, "height": 60}
        for at, name in enumerate([*photos, "../gt.jpg"])
    ]
    save("gt.jpg", whole)
    box = {"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9]}
    truth = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "=1+1"}]}
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.warns(detmap.DetmapWarning, match="no photo was found for 1 image"):
        viewer = detmap.view(truth, [box | {"score": 0.05}], images=tmp_path / "images")
    with viewer:
        upright = Image.open(io.BytesIO(get(viewer.url, "/photos/0")[1]))
        assert (
            upright.size == (40, 60)
            and upright.getpixel((20, 5))[0] > 200 > upright.getpixel((20, 55))[0]
        )
        for at, words in enumerate(
            [b"damaged", b"damaged", b"pixels", b"pixels", b"not in the folder"], 1
        ):
            status, body = get(viewer.url, f"/photos/{at}")
            assert status == 404 and words in body
        assert ask(viewer, "selection.csv", show="boxes")[0]["class"] == "'=1+1"
    assert sorted(tmp_path.rglob("*")) == before


def test_a_port_in_use_is_refused(viewer):
    outcome = run("view", *WAREHOUSE, "--no-browser", "--port", urlsplit(viewer.url).port)
    assert outcome.exit_code == 2 and "cannot be used" in outcome.stderr


def test_a_notebook_shows_it_and_stop_frees_the_port():
    with detmap.view(*WAREHOUSE) as viewer:
        assert f'<iframe src="{viewer.url}"' in viewer._repr_html_()
    socket.create_server(("127.0.0.1", urlsplit(viewer.url).port)).close()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_the_command_prints_its_address_and_serves_until_ctrl_c():
    command = [sys.executable, "-m", "detmap", "view", *WAREHOUSE, "--no-browser"]
    # A background job inherits an ignored SIGINT.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        try:
            assert b"<title>detmap" in get(process.stdout.readline().strip(), "/")[1]
            process.send_signal(signal.SIGINT)
            assert (
                "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130
            )
        finally:
            process.kill()
