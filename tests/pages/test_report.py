"""The report, in real Chromium."""

import io
import json
import re
import warnings

import numpy as np
import pytest
from browser import (
    chromium,
    each,
    fits_its_width,
    labels_that_overlap,
    printed_pages,
    requested,
    serious_faults,
    show,
    texts,
    unreached_by_tab,
    until,
    wider_than_a4,
    words_broken_across_lines,
)
from common import WAREHOUSE, run
from hypothesis import given
from hypothesis import strategies as st
from oracle import quietly
from PIL import Image
from selenium.webdriver import Keys

import detmap
import detmap.plots
from detmap.support.display import shortened

AWKWARD = "</script><b>x"
RETRAINED = WAREHOUSE[0].with_name("retrained.json")
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def driver():
    with chromium() as opened:
        yield opened


def assert_quiet(driver):
    assert driver.get_log("browser") == [] and requested(driver) == [driver.current_url]
    assert fits_its_width(driver)


def enter(driver, name, value):
    driver.find_element("id", name).send_keys(Keys.CONTROL, "a", Keys.NULL, str(value), Keys.ENTER)


def counts(driver):
    return [int(texts(driver, f"#{name}")[0]) for name in ("tp", "fp", "fn")]


def cut(driver):
    return float(each(driver, "#cut", "node.value")[0])


def counts_of(point):
    return [point.pooled.tp, point.pooled.fp, point.pooled.fn]


def test_the_whole_report(driver, warehouse, save, tmp_path):
    truth, _ = warehouse
    truth["categories"][2]["name"] = AWKWARD
    for image in truth["images"]:
        image.update(file_name=f"<i>{image['id']}&amp;\"'.png", light=f"<u>{image['id'] % 2}")
        (tmp_path / "images").mkdir(exist_ok=True)
        Image.new("L", (320, 180), 90).save(tmp_path / "images" / image["file_name"])
    gt, out = save("gt.json", truth), tmp_path / "report.html"
    options = "--images", tmp_path / "images", "--slice-by", "light", "--top", 3, "--json"
    outcome = run("report", gt, WAREHOUSE[1], RETRAINED, "-o", out, *options)
    assert "retrained.json is better than dt.json" in json.loads(outcome.stdout)["findings"][1]
    assert out.stat().st_size < 10e6
    show(driver, out)

    assert texts(driver, "b, i, u") == [] and len(texts(driver, ".chart.js-plotly-plot")) == 5
    for place in "#classes td", "#class-shown option", ".matrix th", "#confusions td":
        assert AWKWARD in texts(driver, place)
    assert AWKWARD in texts(driver, "#findings")[0] and "<u>1" in texts(driver, "#slices td")

    for at, dt in [(1, RETRAINED), (0, WAREHOUSE[1])]:
        part, result = f"[data-model='{at}']", detmap.evaluate(gt, dt)
        if at == 0:  # the page opens on the better model
            driver.find_element("css selector", "[data-show='0']").click()
        assert driver.find_element("css selector", f"#classes {part}").is_displayed()
        driver.find_element("id", "reset").click()
        assert counts(driver) == counts_of(detmap.threshold(gt, dt))
        enter(driver, "cut", 0.7)
        point = detmap.evaluate(gt, dt, confidence=0.7).operating_point
        pooled = point.pooled
        assert counts(driver) == counts_of(point)
        assert texts(driver, "#precision, #recall") == [
            f"{pooled.precision:.3f}",
            f"{pooled.recall:.3f}",
        ]

        by_ap = [row.name for row in sorted(result.per_class, key=lambda row: row.AP)]
        for expected in by_ap[::-1], by_ap:
            driver.find_element(
                "css selector", f"#classes {part} th:nth-child(3) button"
            ).send_keys(Keys.ENTER)
            assert texts(driver, f"#classes {part} td:first-child") == expected

    analysis = detmap.find_errors(gt, WAREHOUSE[1], top=3, confidence=detmap.threshold(gt, dt))
    for kind, count in ("false", "fp"), ("missed", "fn"), ("hit", "tp"):
        assert len(texts(driver, f"#worst {part} .mark.{kind}")) == sum(
            r[count] for r in analysis.worst_images
        )
    missed = analysis.to_frame("missed").query(
        f"image_id == {analysis.worst_images[0]['image_id']}"
    )
    corners = each(
        driver,
        f"#worst {part} figure:first-child .missed .line",
        "[node.getBBox().x, node.getBBox().y]",
    )
    assert np.ravel(sorted(corners)) == pytest.approx(
        np.ravel(sorted(missed[["x", "y"]].values.tolist())), abs=0.01
    )
    assert texts(driver, f"#worst {part} .tag") and labels_that_overlap(driver) == []
    shown = each(
        driver,
        f"#confusions {part} .mix-up",
        "[node.dataset.true, node.querySelectorAll('image').length]",
    )
    assert shown == [[pair.true, min(pair["count"], 6)] for pair in analysis.confusions]
    assert len(texts(driver, f"#labels {part} image")) == len(analysis.possible_label_errors) > 0
    assert_quiet(driver)
    show(driver, out, 380)
    assert_quiet(driver)


@pytest.mark.parametrize("case", ["no detections", "logits", "voc", "lost images"])
def test_reports_on_odd_input(driver, warehouse, save, tmp_path, case):
    truth, results = warehouse
    folder = save("images/dock_033.jpg", b"no image").parent
    dt, options = {
        "no detections": ([], {}),
        "logits": ([row | {"score": 9 * row["score"] - 4} for row in results], {"bootstrap": 0}),
        "voc": (results, {"protocol": "voc", "iou": 0.3, "confidence": 2}),
        "lost images": (results, {"images": folder}),
    }[case]
    findings = quietly(
        detmap.report, truth, dt, out=tmp_path / "r.html", **{"bootstrap": 20} | options
    )
    show(driver, tmp_path / "r.html", 600)
    assert texts(driver, "#findings li") == findings and texts(driver, "#fn")[0].isdigit()
    assert ("is not shown" in texts(driver, "#findings")[0]) == (case == "lost images")
    assert_quiet(driver)


def test_a_report_never_replaces_its_input(save, warehouse):
    dt = save("dt.json", warehouse[1])
    assert "one of the inputs" in run("report", WAREHOUSE[0], dt, "-o", dt).stderr


def test_a_slice_that_is_low_by_chance_is_called_so(tmp_path):
    named = []
    for seed in range(8, 20):
        sites = {"image_id": range(1, 41), "site": np.random.default_rng(seed).integers(6, size=40)}
        findings = quietly(
            detmap.report, *WAREHOUSE, out=tmp_path / "r.html", attributes=sites, bootstrap=100
        )
        named += [finding for finding in findings if "weakest slice is where site is" in finding]
    assert named and all(finding.endswith("Chance could explain that.") for finding in named)


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    out, images = tmp_path_factory.mktemp("report") / "r.html", WAREHOUSE[0].with_name("images")
    quietly(detmap.report, *WAREHOUSE, RETRAINED, out=out, images=images, bootstrap=20)
    return out


@pytest.mark.parametrize(
    "targets",
    [
        {"min_precision": 0.93},
        {"min_recall": 0.7},
        {"min_precision": 0.85, "min_recall": 0.8},
        {"min_recall": 0.99},
    ],
)
def test_targets_lead_to_the_answer_of_threshold(driver, two_models, targets):
    show(driver, two_models)
    for name, value in targets.items():
        enter(driver, name.replace("_", "-"), value)
    choice = quietly(detmap.threshold, WAREHOUSE[0], RETRAINED, **targets)
    assert (cut(driver), counts(driver)) == (choice.confidence, counts_of(choice))
    assert (texts(driver, "#verdict") == ["Met."]) == choice.met


def test_an_arrow_key_goes_to_the_next_score(driver, two_models):
    show(driver, two_models)
    start, kept = cut(driver), sum(counts(driver)[:2])
    driver.find_element("id", "slider").send_keys(Keys.RIGHT)
    assert cut(driver) == min(
        s for row in json.loads(RETRAINED.read_text()) if (s := row["score"]) > start
    )
    assert sum(counts(driver)[:2]) < kept


def test_the_controls_outlast_a_change_of_model_and_back(driver, two_models):
    show(driver, two_models)
    by_iou = each(driver, "#by-iou", "node.data[0].y")
    enter(driver, "cut", 0.7)
    driver.find_element(
        "css selector", "#classes [data-model='1'] th:nth-child(3) button"
    ).send_keys(Keys.ENTER)
    driver.find_element("css selector", "#class-shown option:last-child").click()
    driver.find_element("css selector", "[data-show='0']").click()
    until(driver, lambda: driver.execute_script("return history.state?.model") == 0)
    result = detmap.evaluate(*WAREHOUSE, confidence=0.7)
    for _ in range(2):
        assert (cut(driver), counts(driver)) == (0.7, counts_of(result.operating_point))
        names = texts(driver, "#classes [data-model='0'] td:first-child")
        assert names == [row.name for row in sorted(result.per_class, key=lambda row: -row.AP)]
        [of_class] = each(driver, "#by-iou", "node.data[0].y")
        assert (
            np.mean(of_class) == pytest.approx(result.per_class[-1].AP, abs=1e-3)
            and [of_class] != by_iou
        )
        assert each(driver, "#class-shown", "node.value") == ["safety cone"]
        driver.get("about:blank")
        driver.back()


def test_print_keeps_headers_names_and_whole_sections(driver, two_models):
    show(driver, two_models)
    pages = printed_pages(driver)
    for together in (
        ["Metric ● dt.json ● retrained.json"],
        ["Classes ● retrained.json", "Class Objects AP 95% interval AP50 Precision Recall F1"],
        ["Precision against recall", "AP by IoU threshold", "Recall"],
        ["Confidence ● retrained.json", "True positives", "F1"],
    ):
        assert any(all(words in page for words in together) for page in pages), together
    assert "Details for" not in " ".join(pages)


def test_on_a_phone_the_class_stays_in_sight(driver, two_models):
    show(driver, two_models, 380)
    each(driver, ".scroll", "node.scrollLeft = 999")
    lefts = each(
        driver,
        ":is(#classes [data-model='1'], #compared) td:first-child",
        "node.getBoundingClientRect().left",
    )
    assert len(lefts) == 10 and min(lefts) >= 0 and fits_its_width(driver)
    assert each(driver, "#compared .scroll", "node.scrollLeft") == [0]  # both models fit


def test_a_second_model_that_collapses_at_night_is_named(warehouse, tmp_path):
    by_day = [row for at, row in enumerate(warehouse[1]) if row["image_id"] % 2 == 0 or at % 5 == 0]
    options = {
        "attributes": WAREHOUSE[0].with_name("attributes.csv"),
        "labels": ["old", "new"],
        "bootstrap": 0,
    }
    findings = quietly(detmap.report, *WAREHOUSE, by_day, out=tmp_path / "r.html", **options)
    assert any("for new is where light is night" in finding for finding in findings)
    assert any("From old to new, AP falls furthest where light is night" in own for own in findings)


def test_the_weakest_classes_are_the_lowest_under_the_mean(detr, tmp_path):
    truth, models, options = detr
    options = options | {"protocol": "voc"}
    findings = quietly(
        detmap.report, truth, models[512], out=tmp_path / "r.html", bootstrap=0, **options
    )
    rows = quietly(detmap.evaluate, truth, models[512], **options).per_class
    lowest = sorted((row for row in rows if row.objects), key=lambda row: row.AP)[:3]
    [weakest] = (finding for finding in findings if "weakest classes" in finding)
    assert (
        all(f"{row.name} ({row.AP:.3f}" in weakest for row in lowest)
        and "under 10 objects" in weakest
    )


def test_the_report_suits_a_keyboard_a_screen_reader_and_a4(driver, two_models):
    show(driver, two_models)
    assert serious_faults(driver) == []
    assert unreached_by_tab(driver) == []
    assert wider_than_a4(driver) == []
    assert re.search(
        r"Confusions .* safety cone \d+ \d+ background \d", " ".join(printed_pages(driver))
    )
    show(driver, two_models, 380)
    assert words_broken_across_lines(driver) == []


def test_a_finding_opens_its_models_tables_and_a_verdict_goes_with_its_target(driver, two_models):
    show(driver, two_models)
    driver.find_element("css selector", "[data-show='0']").click()
    driver.find_element("css selector", "#findings a[href='#errors']").click()
    assert driver.find_element("css selector", "#errors div[data-model='1']").is_displayed()
    field = driver.find_element("id", "min-recall")
    field.send_keys("0.5", Keys.UP)
    assert each(driver, "#min-recall", "node.value") == ["0.51"] and texts(driver, "#verdict") == [
        "Met."
    ]
    field.send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
    assert texts(driver, "#verdict") == [""]


def test_a_perfect_model_has_no_weakest_class_and_a_high_cut_is_said(warehouse, tmp_path):
    perfect = [row | {"score": 0.9} for row in warehouse[0]["annotations"] if not row["iscrowd"]]
    with pytest.warns(detmap.DetmapWarning, match="lowest score"):
        findings = detmap.report(WAREHOUSE[0], perfect, out=tmp_path / "r.html", bootstrap=0)
    assert findings[0] == "AP is 1.000." and "weakest" not in " ".join(findings)
    assert "lowest score" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_pictures_stay_within_their_stated_size(tmp_path, monkeypatch):
    monkeypatch.setattr("detmap.pages.report.pictures.MOST_BYTES", 60_000)
    out = tmp_path / "r.html"
    detmap.report(*WAREHOUSE, out=out, bootstrap=0)
    without = out.stat().st_size
    with pytest.warns(detmap.DetmapWarning, match="left out .* pictures"):
        detmap.report(*WAREHOUSE, out=out, bootstrap=0, images=WAREHOUSE[0].with_name("images"))
    assert 30_000 < out.stat().st_size - without < 66_000


@given(
    st.lists(
        st.text("ab", max_size=3).map("a long start {} and a long end".format)
        | st.text("ab", max_size=30),
        unique=True,
    )
)
def test_shortened_names_stay_apart(names):
    assert len(set(shortened(names, 20))) == len(names)


def test_a_plot_finds_a_font_for_a_chinese_name_or_says_that_it_has_none(warehouse):
    import matplotlib.figure

    warehouse[0]["categories"][0]["name"] = "行人"
    figure = matplotlib.figure.Figure()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        detmap.plots.precision_recall(detmap.evaluate(*warehouse), figure.subplots())
        figure.savefig(io.BytesIO())
    has_font = any("CJK" in font.name for font in matplotlib.font_manager.fontManager.ttflist)
    assert said == [] if has_font else all("Noto Sans CJK" in str(own.message) for own in said[:1])


@pytest.mark.long
def test_a_report_without_scores_has_no_ap_and_no_slider(driver, tmp_path):
    folder = WAREHOUSE[0].parent
    options = {
        "images": folder / "images",
        "attributes": folder / "attributes.csv",
        "bootstrap": 20,
    }
    out = tmp_path / "report.html"
    detmap.report(*WAREHOUSE, folder / "retrained.json", out=out, no_scores=True, **options)
    show(driver, out)
    words = driver.find_element("tag name", "body").text
    assert "F1 lost" in words and not re.search(r"\bAP\b|onfidence", words)
    assert texts(driver, "#costs .main-svg") and serious_faults(driver) == []
