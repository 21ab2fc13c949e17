"""The report, in real Chromium."""

import json

import numpy as np
import pytest
from browser import chromium, show
from conftest import WAREHOUSE, run
from oracle import quietly
from PIL import Image
from selenium.webdriver import Keys

import detmap

AWKWARD = "</script><b>x"
RETRAINED = WAREHOUSE[0].with_name("retrained.json")


@pytest.fixture(scope="module")
def driver():
    with chromium() as opened:
        yield opened


def texts(driver, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
    )
    return driver.execute_script(script, selector)


def assert_quiet(driver):
    assert driver.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    urls = [
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    ]
    assert [url for url in urls if not url.startswith("data:")] == [driver.current_url]
    assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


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
    driver.get_log("performance")
    show(driver, out)

    assert texts(driver, "b, i, u") == [] and len(texts(driver, ".chart.js-plotly-plot")) == 6
    for place in "#classes td", "#class-shown option", "#confusion .ytick text", "#confusions td":
        assert AWKWARD in texts(driver, place)
    assert AWKWARD in texts(driver, "#findings")[0] and "<u>1" in texts(driver, "#slices td")

    for at, dt in [(1, RETRAINED), (0, WAREHOUSE[1])]:
        part, result = f"[data-model='{at}']", detmap.evaluate(gt, dt)
        if at == 0:  # the page opens on the better model
            driver.find_element("css selector", "[data-show='0']").click()
        assert driver.find_element("css selector", f"#classes {part}").is_displayed()

        def counts():
            return [int(texts(driver, f"#{name}")[0]) for name in ("tp", "fp", "fn")]

        advised = detmap.threshold(gt, dt).pooled
        assert counts() == [advised.tp, advised.fp, advised.fn]
        driver.find_element("id", "slider").send_keys(Keys.HOME, *[Keys.PAGE_UP] * 7)
        pooled = detmap.evaluate(gt, dt, confidence=0.7).operating_point.pooled
        assert texts(driver, "#cut") == ["0.700"] and counts() == [pooled.tp, pooled.fp, pooled.fn]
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
        assert len(texts(driver, f"#worst {part} polygon.{kind}")) == sum(
            r[count] for r in analysis.worst_images
        )
    missed = analysis.to_frame("missed").query(
        f"image_id == {analysis.worst_images[0]['image_id']}"
    )
    points = driver.find_element("css selector", f"#worst {part} polygon.missed").get_attribute(
        "points"
    )
    assert list(map(float, points.split()[:2])) == pytest.approx(
        missed[["x", "y"]].values[0] / 4, abs=0.1
    )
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
    driver.get_log("performance")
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
        named += [finding for finding in findings if "where site is" in finding]
    assert named and all(finding.endswith("Chance could explain that.") for finding in named)
