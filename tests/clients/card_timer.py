"""Times holds on the card page for the benchmark: card_timer.py CHROMIUM LINK PAUSE

It prints, in JSON, the milliseconds from the start of each command to the frame that has its card.
"""

import json
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

NEXT_CARD = """() => {
  window.shown = new Promise((resolve) => new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => resolve(Date.now()));
  }).observe(document.querySelector(".run .questions"), { childList: true }));
}"""

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=sys.argv[1]).new_page()
    page.goto(sys.argv[2])
    page.get_by_alt_text("Live view").first.wait_for()
    figures = {"hb": [], "the agent's result": []}
    for number in range(9):
        page.evaluate(NEXT_CARD)
        time.sleep(float(sys.argv[3]))
        began = time.time() * 1000
        write = ["hb", "browser", "fetch", "/order", "--body", f"item={number}"]
        assert subprocess.run(write, stdout=subprocess.DEVNULL).returncode == 3
        figures["the agent's result"].append(time.time() * 1000 - began)
        figures["hb"].append(page.evaluate("shown") - began)
        page.get_by_role("button", name="Deny").click()
        page.locator(".question").wait_for(state="detached")
        page.mouse.move(900, 20)
        subprocess.run(["hb", "browser", "wait"], capture_output=True)
print(json.dumps(figures))
