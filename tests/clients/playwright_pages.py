"""Logs in, times Playwright's snapshots of some pages, and prints JSON: playwright_pages.py PLAN"""

import json
import re
import sys
import time

from playwright.sync_api import sync_playwright

plan = json.loads(sys.argv[1])
figures = []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=plan["chromium"])
    page = browser.new_page()
    login, user, password = plan["login"]
    page.goto(login)
    page.get_by_role("textbox", name=re.compile("^Username")).fill(user)
    page.locator("input[type=password]").fill(password)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/login" not in url)
    for url, text in plan["pages"]:
        page.goto(url)
        # As with hb, the first reading of a page is not timed.
        deadline = time.monotonic() + 30
        while text not in page.aria_snapshot(mode="ai"):
            assert time.monotonic() < deadline, f"{url} lacks {text}"
            time.sleep(plan["pause"])
        times = []
        for _ in range(plan["times"]):
            time.sleep(plan["pause"])
            began = time.perf_counter()
            snapshot = page.aria_snapshot(mode="ai")
            times.append((time.perf_counter() - began) * 1000)
        figures.append([times, len(snapshot.encode())])
    browser.close()
print(json.dumps(figures))
