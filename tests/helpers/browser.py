"""Real Chromium, from PATH."""

import base64
import contextlib
import json
import os
import shutil
import subprocess

import pytest
from common import ROOT
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.wait import WebDriverWait


@contextlib.contextmanager
def chromium():
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not (browser and shutil.which("chromedriver")):
        (pytest.fail if os.environ.get("DETMAP_NEEDS_BROWSER") else pytest.skip)("no Chromium")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    quiet = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"
    for flag in (
        "headless",
        "no-first-run",
        "hide-scrollbars",
        *(f"disable-{part}" for part in quiet),
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def show(driver, url, width=1200, height=900):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    driver.get("about:blank")
    driver.get_log("performance")
    driver.get_log("browser")
    driver.get(url if isinstance(url, str) else url.as_uri())


def each(driver, selector, expression):
    """The value of some JavaScript for each `node`."""
    script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
    return driver.execute_script(script, selector)


def texts(driver, selector):
    return each(driver, selector, "node.textContent.trim()")


def until(driver, condition):
    WebDriverWait(driver, 60, 0.02).until(lambda _: condition())


def requested(driver):
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
    urls = [event["params"]["request"]["url"] for event in sent]
    return [url for url in urls if not url.startswith(("data:", "about:"))]


def fits_its_width(driver):
    return driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def labels_that_overlap(driver):
    boxes = "[...node.querySelectorAll('.tag rect')].map((r) => r.getBoundingClientRect().toJSON())"
    return [
        (a, b)
        for tags in each(driver, ".drawing", boxes)
        for at, a in enumerate(tags)
        for b in tags[:at]
        if min(a["right"], b["right"]) - max(a["left"], b["left"]) > 0.5
        and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 0.5
    ]


def serious_faults(driver):
    """As axe-core finds them."""
    axe = ROOT / ".ci/pages/node_modules/axe-core/axe.min.js"
    if not axe.exists():
        needed = os.environ.get("DETMAP_NEEDS_BROWSER")
        (pytest.fail if needed else pytest.skip)("no axe-core: npm ci --prefix .ci/pages")
    driver.execute_script(axe.read_text(encoding="utf-8"))
    faults = driver.execute_async_script("axe.run().then((own) => arguments[0](own.violations))")
    return [
        (fault["id"], [node["html"][:120] for node in fault["nodes"][:3]])
        for fault in faults
        if fault["impact"] in ("serious", "critical")
    ]


def unreached_by_tab(driver):
    """The controls in sight that pressing Tab never comes to."""
    count = driver.execute_script("""
        const controls = document.querySelectorAll("a[href], button, input, select, summary, [tabindex]");
        window.left = new Set([...controls].filter((node) =>
            node.tabIndex >= 0 && !node.disabled && node.checkVisibility({visibilityProperty: true})));
        addEventListener("focusin", (event) => left.delete(event.target));
        return left.size;""")
    assert count > 5
    ActionChains(driver, duration=0).send_keys(Keys.TAB * (count + 10)).perform()
    return driver.execute_script("return [...left].map((node) => node.outerHTML.slice(0, 120))")


def words_broken_across_lines(driver):
    return driver.execute_script("""
        const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
          const node = texts.currentNode, range = new Range();
          if (node.parentElement.closest("script, style, svg, pre")) continue;
          for (const word of node.data.matchAll(/[A-Za-z]{2,20}/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
          }
        }
        return broken;""")


def wider_than_a4(driver):
    """What passes the edge of the paper, within margins of 1 cm."""
    screen = {"width": 718, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    edges = each(
        driver, "th, td, p, figure, .tile", "[node.getBoundingClientRect().right, node.textContent]"
    )
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    return [text[:40] for right, text in edges if right > 718.5]


def a4():
    paper = PrintOptions()
    paper.page_width = 21.0
    paper.page_height = 29.7
    return paper


def printed_pages(driver):
    """The text of each page, with single spaces."""
    if not shutil.which("pdftotext"):
        (pytest.fail if os.environ.get("DETMAP_NEEDS_BROWSER") else pytest.skip)("no pdftotext")
    pdf = base64.b64decode(driver.print_page(a4()))
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=pdf).decode()
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]
