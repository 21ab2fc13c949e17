"""Real Chromium, from PATH."""

import contextlib
import os
import shutil

import pytest
from selenium import webdriver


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


def show(driver, path, width=1200, height=900):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    driver.get(path.as_uri())
