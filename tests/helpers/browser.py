"""Real Chromium, from PATH."""

import base64
import contextlib
import json
import os
import shutil
import subprocess

import pytest
from selenium import webdriver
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


def printed_pages(driver):
    """The text of each page, with single spaces."""
    if not shutil.which("pdftotext"):
        (pytest.fail if os.environ.get("DETMAP_NEEDS_BROWSER") else pytest.skip)("no pdftotext")
    pdf = base64.b64decode(driver.print_page())
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=pdf).decode()
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]
