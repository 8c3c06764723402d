"""Tests the dashboard in Chromium, and saves screenshots in build/test-results/."""

import re

from selenium.webdriver.common.by import By

from harness import REPOSITORY_ROOT
from harness.clients.browser import emulate_screen, start_chromium
from harness.faults.write_workload import run_write_workload
from support.service_helpers import Service

MARKUP = "<img src=x onerror=alert(1)>"


def test_dashboard_displays_live_workload(tailrace, source, postgres_target):
    source.sql(f"""
        create table hot (id int primary key, n int); insert into hot values (1, 0);
        create table "{MARKUP}" (id text primary key)""")
    postgres_target.sql(f"""create table "{MARKUP}" (id text primary key check (id < ''))""")
    endpoints = {"source": source.url, "target": postgres_target.url}
    service = Service.start_pipelines(
        tailrace,
        {
            "live": {**endpoints, "on-error": "skip-row"},
            MARKUP: {
                **endpoints,
                "command": "verify",
                "schedule": "0 0 29 2 *",
                "time-zone": "Asia/Tokyo",
            },
            "broken": {**endpoints, "table": "missing"},
        },
    )
    service.wait_for("live", lambda live: live["state"] == "following")
    source.sql(f"""insert into "{MARKUP}" values ('<script>{"x" * 60}')""")

    with run_write_workload(source, "update hot set n = n + 1"), start_chromium() as browser:

        def get_text(selector):
            return browser.execute_script(
                "return document.querySelector(arguments[0])?.innerText ?? ''", selector
            )

        def wait_for(selector, pattern):
            service.run.wait_until(pattern, lambda: re.search(pattern, get_text(selector), re.S))

        def click(selector):
            browser.find_element(By.CSS_SELECTOR, selector).click()

        emulate_screen(browser, 1280, 1100, "light")
        browser.get(service.url)
        wait_for("header", "1 of 3 pipelines failing")
        wait_for(
            ".card.warning", r"live.*Lag\s+[\d.]+ m?s.*Log retained\s+[\d.]+ \w*B.*1 row rejected"
        )
        wait_for(".card.failing", "broken.*missing")
        wait_for(".charts", r"changes [1-9][\d.K]*/s.*commit [\d.]+ m?s")
        wait_for(".tables", rf"{re.escape(MARKUP)}.*public.hot.*merge, bulk.*\d\.\d : 1")
        wait_for(".rejects", "id=<script>x")
        before = get_text(".tables")
        service.run.wait_until("the page to move on", lambda: get_text(".tables") != before)

        browser.find_element(By.TAG_NAME, "input").send_keys("HOT")
        click(".opener")
        assert MARKUP not in get_text(".tables")
        wait_for(".more", "rows identified by.*id.*its primary key")

        backgrounds = set()
        for width, scheme in (1280, "light"), (1280, "dark"), (360, "light"):
            emulate_screen(browser, width, 1100, scheme)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            body = browser.find_element(By.TAG_NAME, "body")
            backgrounds.add(body.value_of_css_property("background-color"))
            (REPOSITORY_ROOT / "build/test-results").mkdir(exist_ok=True)
            browser.save_screenshot(
                REPOSITORY_ROOT / f"build/test-results/dashboard-{width}-{scheme}.png"
            )
        assert len(backgrounds) == 2

        click(".card.healthy")
        wait_for("article", rf"{re.escape(MARKUP)}.*0 0 29 2 \* in Asia/Tokyo.*Feb 29.*scheduled")
        click(".card.failing")
        wait_for(".runs", "failed.*missing")

        assert not browser.find_elements(By.CSS_SELECTOR, "main img, main script")
        loaded = browser.execute_script("return performance.getEntriesByType('resource')")
        assert {item["name"][: len(service.url)] for item in loaded} == {service.url}
        assert browser.get_log("browser") == []

        service.run.stop()
        browser.implicitly_wait(15)
        browser.find_element(By.CSS_SELECTOR, ".stale")
        assert "is not responding" in get_text("[role=alert]")
