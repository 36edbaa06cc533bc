"""Times Playwright for the benchmark, and prints JSON: playwright_peer.py CHROMIUM SITE PAUSE"""

import json
import re
import sys
import time

from playwright.sync_api import sync_playwright

chromium, site, pause = sys.argv[1], sys.argv[2], float(sys.argv[3])


def timed(call, times):
    samples = []
    for _ in range(times):
        time.sleep(pause)
        began = time.perf_counter()
        call()
        samples.append((time.perf_counter() - began) * 1000)
    return samples


began = time.perf_counter()
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium)
    page = browser.new_page(ignore_https_errors=True)
    page.goto(f"{site}/order.html")
    snapshot = page.aria_snapshot(mode="ai")
    figures = {"cold": [(time.perf_counter() - began) * 1000]}
    figures["snapshot"] = timed(lambda: page.aria_snapshot(mode="ai"), 9)
    ref = re.search(r'"Count clicks" \[ref=(\w+)\]', snapshot)[1]
    figures["click"] = timed(page.locator(f"aria-ref={ref}").click, 9)
    assert "click 9," in page.aria_snapshot(mode="ai")
    page.goto(f"{site}/table.html")
    figures["table"] = timed(lambda: page.aria_snapshot(mode="ai"), 3)
    figures["bytes"] = [len(page.aria_snapshot(mode="ai").encode())]
    browser.close()
print(json.dumps(figures))
