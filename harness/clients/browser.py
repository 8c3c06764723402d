"""Runs the system's Chromium in headless mode."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from harness.assertions import CheckFailedError

# Prevents all network access except to the loopback interface.
_OFFLINE_OPTIONS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


@contextmanager
def start_chromium() -> Iterator[Chrome]:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        raise CheckFailedError(
            "chromium or chromedriver is missing (Debian: chromium and chromium-driver)"
        )
    options = ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for argument in (
        "--headless",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        *_OFFLINE_OPTIONS,
        *as_root,
    ):
        options.add_argument(argument)
    with Chrome(options, ChromeService(driver)) as session:
        yield session


def emulate_screen(browser: Chrome, width: int, height: int, scheme: str) -> None:
    """Sets the viewport size and the color `scheme`, which is light or dark."""
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
